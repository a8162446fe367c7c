//! Words in a script, a template or a kubeconfig that show how a tool will sign in.

use std::path::Path;

use crate::vars;

const SCRIPT_ENDINGS: [&str; 6] = [".py", ".cs", ".js", ".ts", ".pkr.hcl", ".pkr.json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mention {
    /// `DefaultAzureCredential` is told to skip managed identity, and so the endpoint.
    EndpointExcluded,
    /// An SDK credential that works only with a secret or an assertion of its own.
    OwnCredential,
    /// A shell reads this variable, which holds a credential.
    Variable(&'static str),
    Databricks,
    PackerForAzure,
    PackerWithCli,
    /// A mode of kubelogin that takes its credential from variables.
    KubeloginWithVariables,
    KubeloginOtherwise,
}

/// A text must have the first word, and any of the others. White space and quotes do not count.
#[rustfmt::skip]
const WORDS: [(&str, &[&str], Mention); 7] = [
    ("",          &["exclude_managed_identity_credential", "ExcludeManagedIdentityCredential"], Mention::EndpointExcluded),
    ("",          &["EnvironmentCredential(", "WorkloadIdentityCredential(", "ClientSecretCredential("], Mention::OwnCredential),
    ("",          &["databricks.sdk"], Mention::Databricks),
    ("",          &["sourceazure-", "type:azure-"], Mention::PackerForAzure),
    ("",          &["use_azure_cli_auth=true", "use_azure_cli_auth:true"], Mention::PackerWithCli),
    ("kubelogin", &["workloadidentity", "loginspn", "login=spn", "login,spn", "login-spn", "-lspn"], Mention::KubeloginWithVariables),
    ("kubelogin", &["azurecli", "devicecode", "logininteractive", "login-interactive", "--client-secret"], Mention::KubeloginOtherwise),
];

/// Whether a file is worth reading just for lying near the command.
pub(crate) fn is_script(file: &Path) -> bool {
    SCRIPT_ENDINGS
        .iter()
        .any(|ending| file.to_string_lossy().ends_with(ending))
}

pub(crate) fn in_text(text: &str) -> Vec<Mention> {
    let mut bare = text.to_owned();
    bare.retain(|c| !c.is_ascii_whitespace() && c != '"' && c != '\'');
    let found = WORDS.into_iter().filter(|(first, others, _)| {
        bare.contains(first) && others.iter().any(|word| bare.contains(word))
    });
    let is_read = |name: &&str| {
        ["$", "${", "$env:"]
            .iter()
            .any(|sign| text.contains(&format!("{sign}{name}")))
    };
    let variables = vars::of_applications()
        .filter(is_read)
        .map(Mention::Variable);
    found
        .map(|(.., mention)| mention)
        .chain(variables)
        .collect()
}
