//! Which values of a sign-in setting are faults, and how bad. The same rules serve every kind of file.

pub(crate) mod kubeconfig;
pub(crate) mod walk;

use kubeconfig::Kubeconfig;

use super::error::Unreadable;
use super::keys::{self, Provider};
use super::terms::{Fault, Rank, StoredSetting, Value};

use super::placeholder::is_placeholder;
use super::tree;
use crate::config::STANDARD_TOKEN_URL;

pub(crate) struct Violation {
    /// The setting's place in the list that was judged.
    pub index: usize,
    pub key: String,
    pub line: u32,
    pub fault: Fault,
    pub rank: Rank,
    pub kubeconfig_file: Option<String>,
    is_placeholder: bool,
}

impl Violation {
    /// Ranks a setting whose key has `fault`. A value that is harmless gives none.
    pub(crate) fn of(key: &str, line: u32, fault: Fault, value: &Value) -> Option<Self> {
        let (fault, rank) = rank(fault, value)?;
        let is_placeholder = fault.is_credential()
            && matches!(value, Value::Clear(text) if is_placeholder(key, text));
        Some(Self {
            is_placeholder,
            ..Self::new(key, line, fault, rank)
        })
    }

    pub(crate) fn new(key: &str, line: u32, fault: Fault, rank: Rank) -> Self {
        Self {
            index: 0,
            key: key.to_owned(),
            line,
            fault,
            rank,
            kubeconfig_file: None,
            is_placeholder: false,
        }
    }

    /// Where the key's meaning is a guess, or no run uses the file, all but a real credential ranks as `info`.
    pub(crate) fn discounted(mut self) -> Self {
        if self.is_placeholder {
            self.fault = Fault::Placeholder;
        }
        if self.is_placeholder || self.rank < Rank::EncryptedCredential {
            self.rank = Rank::Info;
        }
        self
    }

    pub(crate) fn is_clear_credential(&self) -> bool {
        self.rank == Rank::ClearCredential && !self.is_placeholder
    }
}

/// Judges the settings of one provider or block.
pub(crate) fn judge(
    provider: Provider,
    settings: &[StoredSetting],
) -> Result<Vec<Violation>, Unreadable> {
    let provider = provider.beside(settings.iter().map(|setting| setting.key.as_str()));
    let has = |key: &str, test: fn(&str) -> bool| {
        settings.iter().any(|setting| {
            setting.key == key && matches!(&setting.value, Value::Clear(text) if test(text))
        })
    };
    let has_idle_broker_url = provider == Provider::PulumiAzuread
        && has("msiEndpoint", is_standard)
        && has("useMsi", is_false);
    let mut violations = Vec::new();
    for (index, StoredSetting { key, value, line }) in settings.iter().enumerate() {
        let violation = match (provider.fault_of(key), value) {
            _ if has_idle_broker_url && matches!(key.as_str(), "msiEndpoint" | "useMsi") => {
                Some(Violation::new(key, *line, Fault::IdleBrokerUrl, Rank::Info))
            }
            (None, Value::Clear(json)) if key == "__internal" => tree::json::parse(json, *line)
                .ok()
                .and_then(|options| of_options(options.root())),
            (Some(Fault::Kubeconfig), Value::Clear(text)) => of_kubeconfig(key, *line, text)?,
            (Some(fault), _) => Violation::of(key, *line, fault, value),
            (None, Value::Clear(json)) if !provider.is_exact() && keys::names_azure(key) => {
                of_object(key, *line, json)
            }
            (None, _) => None,
        };
        violations.extend(violation.map(|violation| Violation { index, ..violation }));
    }
    Ok(violations)
}

/// Judges the options of a Pulumi provider, which can give it any variable under the name of a credential.
pub(crate) fn of_options(options: tree::Node) -> Option<Violation> {
    const KEY: &str = "envVarMappings";
    let holds_credential = |variable: &str| {
        let fault = Provider::Variables {
            are_for_azure: false,
        }
        .fault_of(variable);
        fault.is_some_and(|fault| fault.is_credential() || fault == Fault::CredentialFile)
    };
    let mapping = options
        .entries_at(KEY)
        .find(|mapping| holds_credential(mapping.value.text()))?;
    Some(Violation::new(
        KEY,
        mapping.line,
        Fault::MappedCredential,
        Rank::PinnedEndpoint,
    ))
}

fn of_kubeconfig(key: &str, line: u32, text: &str) -> Result<Option<Violation>, Unreadable> {
    let new = |fault, rank| Violation::new(key, line, fault, rank);
    Ok(match kubeconfig::inspect(text)? {
        Kubeconfig::Static(rank) => Some(new(Fault::Kubeconfig, rank)),
        Kubeconfig::Path => Some(Violation {
            kubeconfig_file: Some(text.trim().to_owned()),
            ..new(Fault::KubeconfigFile, Rank::PinnedEndpoint)
        }),
        Kubeconfig::Broken => Some(new(Fault::BrokenKubeconfig, Rank::Notice)),
        Kubeconfig::Clean => None,
    })
}

/// Pulumi keeps a provider's nested block, such as `azureAuth`, as JSON in one setting. Its worst key counts.
fn of_object(key: &str, line: u32, json: &str) -> Option<Violation> {
    let object = tree::json::parse(json, line).ok()?;
    let mut worst: Option<Violation> = None;
    walk::settings(Provider::Service, object.root(), &mut |spot| {
        let found = spot.violation().map(Violation::discounted);
        worst = worst
            .take()
            .into_iter()
            .chain(found)
            .max_by_key(|violation| violation.rank);
    });
    worst.map(|worst| Violation::new(key, line, worst.fault, worst.rank))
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
        (TokenEndpoint, Value::Clear(url)) if is_standard(url) => {
            return Some((Fault::BrokerUrl, Rank::PinnedEndpoint));
        }
        (TokenEndpoint | OidcEndpoint, Value::Clear(url)) if has_password(url) => {
            Rank::ClearCredential
        }
        (Fault::OidcOnly, Value::Clear(flag)) if is_false(flag) => {
            return Some((Fault::Mode, Rank::PinnedIdentity));
        }
        (TokenEndpoint | OidcEndpoint | Fault::OidcOnly | Fault::CredentialFile, _) => {
            Rank::PinnedEndpoint
        }
        _ => Rank::PinnedIdentity,
    };
    Some((fault, rank))
}

fn is_false(flag: &str) -> bool {
    flag.eq_ignore_ascii_case("false")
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
