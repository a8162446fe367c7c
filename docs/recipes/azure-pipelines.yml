trigger: [main]

pool:
  vmImage: ubuntu-24.04

variables:
  ARM_SUBSCRIPTION_ID: 00000000-0000-0000-0000-000000000000
  RELEASE: https://github.com/your-org/azbroker/releases/download/v0.2.0

steps:
  - bash: |
      set -e
      cd "$(mktemp -d)"
      curl -fsSL -o terraform.zip https://releases.hashicorp.com/terraform/1.15.5/terraform_1.15.5_linux_amd64.zip
      unzip terraform.zip terraform
      echo "##vso[task.prependpath]$PWD"
    displayName: Install Terraform

  - bash: |
      set -e
      cd "$(mktemp -d)"
      archive=azbroker-$(uname -m)-unknown-linux-gnu.tar.gz
      curl -fsSL -O "$RELEASE/$archive" -O "$RELEASE/SHA256SUMS"
      grep "$archive" SHA256SUMS | sha256sum -c
      tar -xzf "$archive" azbroker
      echo "##vso[task.prependpath]$PWD"
    displayName: Install azbroker

  # The task authorises the service connection and exports its ids.
  - task: AzureCLI@2
    displayName: Sign in
    env:
      SYSTEM_ACCESSTOKEN: $(System.AccessToken)
    inputs:
      azureSubscription: your-service-connection
      scriptType: bash
      scriptLocation: inlineScript
      inlineScript: azbroker job start --format azure-pipelines

  - bash: |
      set -e
      terraform init -input=false
      terraform plan -input=false
    displayName: Plan

  - bash: azbroker job stop
    displayName: Sign out
    condition: always()
