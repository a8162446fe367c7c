name: Terraform

on:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write

jobs:
  plan:
    runs-on: ubuntu-24.04
    env:
      ARM_TENANT_ID: ${{ vars.ARM_TENANT_ID }}
      ARM_SUBSCRIPTION_ID: ${{ vars.ARM_SUBSCRIPTION_ID }}
      ARM_CLIENT_ID: ${{ vars.ARM_CLIENT_ID }}
      RELEASE: https://github.com/your-org/azbroker/releases/download/v0.2.0
    steps:
      - uses: actions/checkout@v6
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false
      - name: Install azbroker
        run: |
          cd "$(mktemp -d)"
          archive=azbroker-$(uname -m)-unknown-linux-gnu.tar.gz
          curl -fsSL -O "$RELEASE/$archive" -O "$RELEASE/SHA256SUMS"
          grep "$archive" SHA256SUMS | sha256sum -c
          tar -xzf "$archive" azbroker
          pwd >>"$GITHUB_PATH"
      - run: azbroker exec -- terraform init -input=false
      - run: azbroker exec -- terraform plan -input=false
