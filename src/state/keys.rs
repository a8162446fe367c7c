//! Which keys are sign-in settings, for each kind of provider.

use super::terms::{Fault, Meaning};
use crate::vars::{self, Role};

/// Azure's auth keys as Terraform spells them. Pulumi has the same in camel case.
const AZURE_KEYS: &[(&str, Fault)] = &[
    ("client_secret", Fault::Secret),
    ("client_certificate", Fault::Secret),
    ("client_certificate_password", Fault::Secret),
    ("oidc_token", Fault::ShortLivedToken),
    ("oidc_request_token", Fault::ShortLivedToken),
    ("msi_endpoint", Fault::TokenEndpoint),
    ("oidc_request_url", Fault::OidcEndpoint),
    ("client_certificate_path", Fault::CredentialFile),
    ("client_secret_file_path", Fault::CredentialFile),
    ("oidc_token_file_path", Fault::CredentialFile),
    ("client_id", Fault::Identity),
    ("client_id_file_path", Fault::Identity),
    ("ado_pipeline_service_connection_id", Fault::Identity),
    ("ado_service_connection_id", Fault::Identity),
    ("oidc_azure_service_connection_id", Fault::Identity),
    ("use_msi", Fault::Mode),
    ("use_oidc", Fault::Mode),
    ("use_cli", Fault::Mode),
    ("use_aks_workload_identity", Fault::Mode),
    ("use_default_azure_credential", Fault::Mode),
    ("msi_api_version", Fault::Mode),
    ("oidc_audience", Fault::Mode),
    ("auxiliary_tenant_ids", Fault::AuxiliaryTenants),
];
const BACKEND_KEYS: &[(&str, Fault)] = &[
    ("access_key", Fault::StorageKey),
    ("sas_token", Fault::StorageKey),
];
/// The other arguments of the azurerm backend, which say where the state is.
const BACKEND_TARGETS: &[&str] = &[
    "container_name",
    "customer_provided_key",
    "encryption_scope",
    "endpoint",
    "environment",
    "key",
    "lookup_blob_endpoint",
    "metadata_host",
    "resource_group_name",
    "snapshot",
    "storage_account_name",
    "subscription_id",
    "tenant_id",
    "timeout_seconds",
    "use_azuread_auth",
    "use_microsoft_graph",
];
/// The further keys of the providers for Azure DevOps, Fabric and Power Platform.
const SERVICE_KEYS: &[(&str, Fault)] = &[
    ("personal_access_token", Fault::Secret),
    ("client_secret_path", Fault::CredentialFile),
    ("client_certificate_file_path", Fault::CredentialFile),
    ("azure_devops_service_connection_id", Fault::Identity),
    ("use_dev_cli", Fault::Mode),
];
const KAFKA_KEYS: &[&str] = &[
    "saslPassword",
    "clientKey",
    "clientKeyPassphrase",
    "saslAwsSecretKey",
    "saslAwsToken",
];

/// How the types start of the providers that sign in to Entra and to nothing else.
const SERVICES: &[&str] = &[
    "adx",
    "alz",
    "azapi",
    "azure",
    "fabric",
    "microsoft",
    "msgraph",
    "power-platform",
    "powerbi",
    "powerplatform",
];
/// The words, besides any that starts with `azure`, by which a name says that it is about Azure.
const AZURE_WORDS: &[&str] = &[
    "aad",
    "arm",
    "az",
    "azdo",
    "entra",
    "principal",
    "sp",
    "spn",
];
/// Keys that show the credentials beside them to be Azure's.
const AZURE_NEIGHBOURS: &[&str] = &["tenant_id", "storage_account_name", "container_name"];
/// Keys that show an `access_key` beside them to be for S3.
const S3_NEIGHBOURS: &[&str] = &["secret_key", "bucket"];
/// Under these keys lies the environment of a child process.
const ENVIRONMENTS: &[&str] = &["env", "env_vars"];

/// Whose settings are being judged, which decides the keys that matter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provider {
    PulumiAzure,
    /// It takes the first method that is set, and never falls through to the next.
    PulumiAzureNative,
    /// Its SDK copies `ARM_MSI_ENDPOINT` and `ARM_USE_MSI` into every explicit provider.
    PulumiAzuread,
    PulumiKubernetes,
    PulumiKafka,
    TerraformAzure,
    TerraformBackend,
    /// Another provider that signs in to Entra, such as azuredevops.
    Service,
    /// Any other provider. Only a key that names Azure counts, as in databricks' `azure_use_msi`.
    Other,
    /// Only its name shows what a variable is for. A bare `client_secret` counts among Azure's variables alone.
    Variables {
        are_for_azure: bool,
    },
}

impl Provider {
    pub(crate) fn of_pulumi_package(package: &str) -> Self {
        match package {
            "azure-native" => Self::PulumiAzureNative,
            // `azurerm` is Terraform's provider behind Pulumi's bridge.
            "azure" | "azurerm" | "azapi" => Self::PulumiAzure,
            "azuread" => Self::PulumiAzuread,
            "kubernetes" => Self::PulumiKubernetes,
            "kafka" => Self::PulumiKafka,
            _ => Self::of_source(package),
        }
    }

    /// Takes a type or a whole source address, such as `microsoft/azuredevops`.
    pub(crate) fn of_source(source: &str) -> Self {
        let kind = source
            .rsplit('/')
            .next()
            .unwrap_or(source)
            .to_ascii_lowercase();
        if SERVICES.iter().any(|start| kind.starts_with(start)) {
            Self::Service
        } else {
            Self::Other
        }
    }

    pub(crate) fn is_pulumi_azure(self) -> bool {
        matches!(
            self,
            Self::PulumiAzure | Self::PulumiAzureNative | Self::PulumiAzuread
        )
    }

    pub(crate) fn meaning(self) -> Meaning {
        if self.is_exact() {
            Meaning::Known
        } else {
            Meaning::Guessed
        }
    }

    /// Whether its keys are known exactly.
    pub(crate) fn is_exact(self) -> bool {
        !matches!(self, Self::Service | Self::Other | Self::Variables { .. })
    }

    /// Whose settings lie in the block or the map under `key`.
    pub(crate) fn inside(self, key: &str) -> Self {
        match self {
            _ if ENVIRONMENTS.contains(&key) => Self::Variables {
                are_for_azure: false,
            },
            Self::Variables { .. } => Self::Variables {
                are_for_azure: names_azure(key),
            },
            Self::Other if !names_azure(key) => Self::Other,
            _ => Self::Service,
        }
    }

    /// What the keys of one map say about whose settings it holds.
    pub(crate) fn beside<'a>(self, keys: impl Iterator<Item = &'a str>) -> Self {
        if self.is_exact() || self == Self::Service {
            return self;
        }
        let (mut has_azure, mut has_s3) = (false, false);
        for key in keys {
            let is_among =
                |names: &[&str]| names.iter().any(|name| prefix_of(key, name) == Some(""));
            has_azure |= is_among(AZURE_NEIGHBOURS);
            has_s3 |= is_among(S3_NEIGHBOURS);
        }
        match self {
            Self::Other if has_azure => Self::Service,
            Self::Variables { are_for_azure } => Self::Variables {
                are_for_azure: has_azure || (are_for_azure && !has_s3),
            },
            _ => self,
        }
    }

    pub(crate) fn fault_of(self, key: &str) -> Option<Fault> {
        let exact = |name: &str| name == key;
        match self {
            Self::PulumiAzureNative if key == "useOidc" => Some(Fault::OidcOnly),
            Self::PulumiAzure | Self::PulumiAzureNative | Self::PulumiAzuread => {
                find(&[AZURE_KEYS], |name| is_camel_case_of(name, key))
            }
            Self::PulumiKubernetes => (key == "kubeconfig").then_some(Fault::Kubeconfig),
            Self::PulumiKafka => KAFKA_KEYS.contains(&key).then_some(Fault::Kafka),
            Self::TerraformAzure => find(&[AZURE_KEYS], exact),
            Self::TerraformBackend => find(&[AZURE_KEYS, BACKEND_KEYS], exact),
            Self::Service | Self::Other => find(&[AZURE_KEYS, SERVICE_KEYS], |name| {
                prefix_of(key, name).is_some_and(|prefix| {
                    names_azure(prefix) || (prefix.is_empty() && self == Self::Service)
                })
            }),
            Self::Variables { are_for_azure } => fault_of_variable(key, are_for_azure),
        }
    }
}

pub(super) fn is_backend_argument(key: &str) -> bool {
    BACKEND_TARGETS.contains(&key) || Provider::TerraformBackend.fault_of(key).is_some()
}

/// The keys of a backend that hold a credential.
pub(super) fn backend_credentials() -> impl Iterator<Item = (&'static str, Fault)> {
    AZURE_KEYS
        .iter()
        .chain(BACKEND_KEYS)
        .copied()
        .filter(|(_, fault)| fault.is_credential())
}

fn fault_of_variable(name: &str, is_for_azure: bool) -> Option<Fault> {
    let (name, is_for_azure) = name
        .strip_prefix("TF_VAR_")
        .map_or((name, is_for_azure), |bare| (bare, true));
    let by_ending = find(
        &[AZURE_KEYS, BACKEND_KEYS, SERVICE_KEYS],
        |key| match prefix_of(name, key) {
            // With no prefix, these are more often a cluster's public certificate and a Git host's token.
            Some("") => {
                is_for_azure && !matches!(key, "client_certificate" | "personal_access_token")
            }
            prefix => prefix.is_some_and(names_azure),
        },
    );
    let is_in_capitals = name.starts_with(|c: char| c.is_ascii_uppercase());
    by_ending
        .or_else(|| (is_in_capitals && vars::has_role(name, Role::Secret)).then_some(Fault::Secret))
}

fn find(tables: &[&[(&str, Fault)]], matches: impl Fn(&str) -> bool) -> Option<Fault> {
    let mut rows = tables.iter().copied().flatten();
    rows.find(|(name, _)| matches(name))
        .map(|&(_, fault)| fault)
}

/// What comes before `key` in a `name` that ends with it. Case, `_` and `-` do not count.
///
/// The name is printed in reports, so one with other characters than a name's has no prefix.
pub(super) fn prefix_of<'a>(name: &'a str, key: &str) -> Option<&'a str> {
    let mut rest = name.as_bytes();
    for wanted in key.bytes().rev().filter(|&byte| byte != b'_') {
        while let [before @ .., b'_' | b'-'] = rest {
            rest = before;
        }
        let (last, before) = rest.split_last()?;
        if !last.eq_ignore_ascii_case(&wanted) {
            return None;
        }
        rest = before;
    }
    let is_name = rest
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte));
    is_name.then(|| &name[..rest.len()])
}

pub(super) fn names_azure(name: &str) -> bool {
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| {
            word.get(..5)
                .is_some_and(|start| start.eq_ignore_ascii_case("azure"))
                || AZURE_WORDS
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(word))
        })
}

fn is_camel_case_of(snake: &str, key: &str) -> bool {
    let camel = snake.split('_').enumerate().flat_map(|(index, word)| {
        word.bytes().enumerate().map(move |(at, byte)| match at {
            0 if index > 0 => byte.to_ascii_uppercase(),
            _ => byte,
        })
    });
    camel.eq(key.bytes())
}
