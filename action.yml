name: azbroker
description: Sign every later step of a job in to Azure, with the inputs of azure/login
branding:
  icon: log-in
  color: blue

inputs:
  client-id:
    description: The application, or the user-assigned managed identity
  tenant-id:
    description: The tenant to sign in to
  subscription-id:
    description: The subscription that tools are given, by id or name
  creds:
    description: JSON with clientId, clientSecret, tenantId and subscriptionId, in place of the three ids and OIDC
  auth-type:
    description: SERVICE_PRINCIPAL, or IDENTITY for the runner's managed identity
    default: SERVICE_PRINCIPAL
  environment:
    description: azurecloud, azureusgovernment or azurechinacloud. The default is the job's ARM_ENVIRONMENT, else azurecloud
  audience:
    description: The audience of the OIDC assertions. The default is the cloud's
  allow-no-subscriptions:
    description: Sign in with no subscription-id
    default: "false"
  enable-AzPSSession:
    description: Not supported, so true is an error. Azure PowerShell needs its own Connect-AzAccount
    default: "false"
  via:
    description: How providers get tokens, which is auto, oidc, cli or endpoint
  expect-principal:
    description: Fail unless the job signs in as one of these object ids or client ids
  binary:
    description: An azbroker that is installed already. The default is to download this Action's release

runs:
  using: node24
  main: .github/action/main.mjs
  post: .github/action/post.mjs
