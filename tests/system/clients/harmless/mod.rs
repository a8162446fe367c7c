//! Whatever works with no broker works under `exec`, and reaches its service as the same caller.

mod ansible;
mod databricks;
mod helm;
mod kubelogin;
mod rclone;
mod sops;
mod terragrunt;

/// These keep `DefaultAzureCredential` from the metadata address, which Go's azidentity has no setting for.
const ONLY_AZ: &str = "AZURE_TOKEN_CREDENTIALS=AzureCLICredential";
const ONLY_VARIABLES: &str = "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential";
