//! Words in a script or a template that show how it will sign in.

use std::path::Path;

const SCRIPT_ENDINGS: [&str; 6] = [".py", ".cs", ".js", ".ts", ".pkr.hcl", ".pkr.json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    /// `DefaultAzureCredential` is told to skip managed identity, and so the endpoint.
    EndpointExcluded,
    /// An SDK credential that works only with a secret or an assertion of its own.
    OwnCredential,
    Databricks,
    PackerForAzure,
    PackerWithCli,
}

const WORDS: [(&str, Mention); 10] = [
    (
        "exclude_managed_identity_credential",
        Mention::EndpointExcluded,
    ),
    (
        "ExcludeManagedIdentityCredential",
        Mention::EndpointExcluded,
    ),
    ("EnvironmentCredential(", Mention::OwnCredential),
    ("WorkloadIdentityCredential(", Mention::OwnCredential),
    ("ClientSecretCredential(", Mention::OwnCredential),
    ("databricks.sdk", Mention::Databricks),
    ("\"azure-arm\"", Mention::PackerForAzure),
    ("\"azure-chroot\"", Mention::PackerForAzure),
    ("\"azure-dtl\"", Mention::PackerForAzure),
    ("use_azure_cli_auth", Mention::PackerWithCli),
];

pub fn is_script(file: &Path) -> bool {
    SCRIPT_ENDINGS
        .iter()
        .any(|ending| file.to_string_lossy().ends_with(ending))
}

pub fn in_text(text: &str) -> impl Iterator<Item = Mention> {
    WORDS
        .into_iter()
        .filter(|(word, _)| text.contains(word))
        .map(|(_, mention)| mention)
}
