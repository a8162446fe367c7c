//! Which settings are faults, and how bad. The same rules serve every kind of file.

use super::error::Unreadable;
use super::finding::Rank;
use super::kubeconfig::{self, Kubeconfig};
use crate::config::STANDARD_TOKEN_URL;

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
const BACKEND_KEYS: &[&str] = &["access_key", "sas_token"];
const KAFKA_KEYS: &[&str] = &[
    "saslPassword",
    "clientKey",
    "clientKeyPassphrase",
    "saslAwsSecretKey",
    "saslAwsToken",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    PulumiAzure,
    /// It takes the first method that is set, and never falls through to the next.
    PulumiAzureNative,
    /// Its SDK copies `ARM_MSI_ENDPOINT` and `ARM_USE_MSI` into every explicit provider.
    PulumiAzuread,
    PulumiKubernetes,
    PulumiKafka,
    TerraformAzure,
    TerraformBackend,
}

impl Provider {
    pub fn of_pulumi_package(package: &str) -> Option<Self> {
        match package {
            "azure-native" => Some(Self::PulumiAzureNative),
            "azure" | "azapi" => Some(Self::PulumiAzure),
            "azuread" => Some(Self::PulumiAzuread),
            "kubernetes" => Some(Self::PulumiKubernetes),
            "kafka" => Some(Self::PulumiKafka),
            _ => None,
        }
    }

    pub fn is_pulumi_azure(self) -> bool {
        matches!(
            self,
            Self::PulumiAzure | Self::PulumiAzureNative | Self::PulumiAzuread
        )
    }

    fn fault_of(self, key: &str) -> Option<Fault> {
        let azure = |same: fn(&str, &str) -> bool| {
            let found = AZURE_KEYS.iter().find(|(name, _)| same(name, key));
            found.map(|&(_, fault)| fault)
        };
        match self {
            Self::PulumiAzureNative if key == "useOidc" => Some(Fault::OidcOnly),
            Self::PulumiAzure | Self::PulumiAzureNative | Self::PulumiAzuread => {
                azure(is_camel_case_of)
            }
            Self::PulumiKubernetes => (key == "kubeconfig").then_some(Fault::Kubeconfig),
            Self::PulumiKafka => KAFKA_KEYS.contains(&key).then_some(Fault::Kafka),
            Self::TerraformBackend if BACKEND_KEYS.contains(&key) => Some(Fault::StorageKey),
            Self::TerraformBackend | Self::TerraformAzure => azure(|name, key| name == key),
        }
    }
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

/// A setting's value. It has no `Debug`, since it may be a secret.
pub enum Value {
    Unset,
    /// A string's content, or any other value as JSON.
    Clear(String),
    Encrypted,
    /// An expression that only Terraform or Pulumi can work out.
    Computed,
}

pub struct StoredSetting {
    pub key: String,
    pub value: Value,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Secret,
    ShortLivedToken,
    StorageKey,
    ComputedCredential,
    TokenEndpoint,
    OidcEndpoint,
    OidcOnly,
    CredentialFile,
    Identity,
    Mode,
    Blank,
    AuxiliaryTenants,
    Kubeconfig,
    KubeconfigFile,
    BrokenKubeconfig,
    Kafka,
}

impl Fault {
    /// Whether `scrub` may remove it. Other faults are only reported, because the broker cannot replace
    /// those settings.
    pub fn is_removable(self) -> bool {
        !matches!(
            self,
            Self::AuxiliaryTenants
                | Self::Kubeconfig
                | Self::KubeconfigFile
                | Self::BrokenKubeconfig
                | Self::Kafka
        )
    }
}

pub struct Violation {
    /// The setting's place in the list that was judged.
    pub index: usize,
    /// This is always one of the keys above, so it is safe to print.
    pub key: String,
    pub line: usize,
    pub fault: Fault,
    pub rank: Rank,
    pub kubeconfig_file: Option<String>,
}

/// Judges the settings of one provider or block.
pub fn judge(provider: Provider, settings: &[StoredSetting]) -> Result<Vec<Violation>, Unreadable> {
    let recorded_under_broker = provider == Provider::PulumiAzuread
        && settings.iter().any(|setting| {
            setting.key == "msiEndpoint"
                && matches!(&setting.value, Value::Clear(url) if is_standard(url))
        });
    let mut violations = Vec::new();
    for (index, StoredSetting { key, value, line }) in settings.iter().enumerate() {
        let Some(fault) = provider.fault_of(key) else {
            continue;
        };
        if recorded_under_broker && key == "useMsi" {
            continue;
        }
        let mut kubeconfig_file = None;
        let ranked = match (fault, value) {
            (Fault::Kubeconfig, Value::Clear(text)) => match kubeconfig::inspect(text)? {
                Kubeconfig::Static(rank) => Some((fault, rank)),
                Kubeconfig::Path => {
                    kubeconfig_file = Some(text.trim().to_owned());
                    Some((Fault::KubeconfigFile, Rank::PinnedEndpoint))
                }
                Kubeconfig::Broken => Some((Fault::BrokenKubeconfig, Rank::Notice)),
                Kubeconfig::Clean => None,
            },
            _ => rank(fault, value),
        };
        violations.extend(ranked.map(|(fault, rank)| Violation {
            index,
            key: key.clone(),
            line: *line,
            fault,
            rank,
            kubeconfig_file,
        }));
    }
    Ok(violations)
}

fn rank(fault: Fault, value: &Value) -> Option<(Fault, Rank)> {
    use Fault::{OidcEndpoint, Secret, ShortLivedToken, StorageKey, TokenEndpoint};
    let rank = match (fault, value) {
        (_, Value::Unset) | (Fault::Kubeconfig, _) => return None,
        (Fault::AuxiliaryTenants, Value::Clear(list)) if is_empty_list(list) => return None,
        (Fault::AuxiliaryTenants, _) => Rank::Notice,
        (Fault::Kafka, Value::Clear(text)) if !text.is_empty() => Rank::ClearCredential,
        (Fault::Kafka, _) => return None,
        (_, Value::Clear(text)) if text.is_empty() => {
            return Some((Fault::Blank, Rank::PinnedIdentity));
        }
        (Secret | ShortLivedToken | StorageKey, Value::Clear(_)) => Rank::ClearCredential,
        (Secret | ShortLivedToken | StorageKey, Value::Encrypted) => Rank::EncryptedCredential,
        (Secret | ShortLivedToken | StorageKey, Value::Computed) => {
            return Some((Fault::ComputedCredential, Rank::PinnedEndpoint));
        }
        (TokenEndpoint, Value::Clear(url)) if is_standard(url) => return None,
        (TokenEndpoint | OidcEndpoint, Value::Clear(url)) if has_password(url) => {
            Rank::ClearCredential
        }
        (Fault::OidcOnly, Value::Clear(flag)) if flag.eq_ignore_ascii_case("false") => {
            return Some((Fault::Mode, Rank::PinnedIdentity));
        }
        (TokenEndpoint | OidcEndpoint | Fault::OidcOnly | Fault::CredentialFile, _) => {
            Rank::PinnedEndpoint
        }
        _ => Rank::PinnedIdentity,
    };
    Some((fault, rank))
}

fn is_standard(url: &str) -> bool {
    url.strip_suffix('/').unwrap_or(url) == STANDARD_TOKEN_URL
}

/// A broker across a network is given its key as `http://azbroker:KEY@host/`.
fn has_password(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| url.password().is_some())
}

fn is_empty_list(text: &str) -> bool {
    text == "null" || text.chars().all(|c| "[]".contains(c) || c.is_whitespace())
}
