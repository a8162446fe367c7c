# Set ARM_TENANT_ID, ARM_SUBSCRIPTION_ID and ARM_CLIENT_ID as CI/CD variables.
plan:
  image:
    name: docker.io/hashicorp/terraform:1.15.5
    entrypoint: [""]
  # The ID token cannot be renewed, and lasts as long as this.
  timeout: 1h
  id_tokens:
    ARM_OIDC_TOKEN:
      aud: api://AzureADTokenExchange
  variables:
    RELEASE: https://github.com/your-org/azbroker/releases/download/v0.2.0
  before_script:
    - cd "$(mktemp -d)"
    - archive=azbroker-$(uname -m)-unknown-linux-gnu.tar.gz
    - wget -q "$RELEASE/$archive" "$RELEASE/SHA256SUMS"
    - grep "$archive" SHA256SUMS | sha256sum -c
    - tar -xzf "$archive" azbroker
    - export PATH="$PWD:$PATH"
    - cd "$CI_PROJECT_DIR"
    - eval "$(azbroker job start --format sh)"
    # after_script has a shell of its own, which does not know the run.
    - trap 'azbroker job stop' EXIT
  script:
    - terraform init -input=false
    - terraform plan -input=false
