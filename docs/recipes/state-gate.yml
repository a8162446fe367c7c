name: State gate

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    env:
      RELEASE: https://github.com/your-org/azbroker/releases/download/v0.2.0
    steps:
      - uses: actions/checkout@v6
      - name: Install azbroker
        run: |
          cd "$(mktemp -d)"
          archive=azbroker-$(uname -m)-unknown-linux-gnu.tar.gz
          curl -fsSL -O "$RELEASE/$archive" -O "$RELEASE/SHA256SUMS"
          grep "$archive" SHA256SUMS | sha256sum -c
          tar -xzf "$archive" azbroker
          pwd >>"$GITHUB_PATH"
      - run: azbroker state check --fail-on pinned-endpoint --format github
