//! What the program behind a command says about signing in. The answer depends on its files alone,
//! and never on how long they take to read.

mod command;
mod packer;
mod pulumi;
mod root_module;
mod terraform;
mod terragrunt;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) use command::Command;

use super::keys::Provider;
use super::limits::MIB;
use super::printable;
use super::terms::{Fault, StoredSetting, Value};
use crate::env::Env;
use crate::model::{Id, Principal};
use crate::os::text;

/// Generated modules can be far larger than the files that people write.
const LARGEST_FILE: u64 = 64 * MIB;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Program {
    pub blocks: Vec<SignIn>,
    /// Where it reads the client id of a `*_client_config`.
    pub reads_client_id: Option<Place>,
    /// The type of each provider that it uses, such as `azurerm`.
    pub providers: BTreeMap<String, Place>,
    /// The values of the variables from which its providers take their tenants.
    pub tenants_of_variables: BTreeSet<String>,
    /// Where a Pulumi stack takes settings from an ESC environment, which can replace the run's variables.
    pub environment: Option<Place>,
    /// The first file that may hold more of all this, and why it was not read.
    pub unread: Option<(PathBuf, String)>,
}

/// The sign-in settings of one provider, backend or builder. It keeps no credential's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SignIn {
    pub place: Place,
    /// The provider's type, or `SignIn::BACKEND`.
    pub kind: String,
    /// The command will sign in with it. `terraform init`, for one, configures no provider.
    pub is_configured: bool,
    pub tenant: Given,
    pub client: Given,
    pub subscription: Given,
    pub auxiliary_tenants: Given,
    pub use_cli: Given,
    pub use_msi: Given,
    pub use_oidc: Given,
    /// The key by which it signs in by itself, and whether an expression gives that its value.
    pub credential: Option<(String, bool)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Given {
    #[default]
    Unset,
    /// It is in lower case.
    Literal(String),
    /// Only the tool can work it out.
    Expression,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub file: PathBuf,
    /// It is 0 for a setting that stands in no file.
    pub line: u32,
}

impl Program {
    /// It is empty unless the command is a tool that we know. This call blocks.
    pub(crate) fn of(command: &Command, env: &Env) -> Self {
        let mut program = Self::default();
        match command.name.as_str() {
            _ if command.is_terraform() => root_module::read(command, env, &mut program),
            "terragrunt" => terragrunt::read(command, &mut program),
            "pulumi" => pulumi::read(command, env, &mut program),
            "packer" => packer::read(command, &mut program),
            _ => {}
        }
        program
    }

    pub(crate) fn configured(&self) -> impl Iterator<Item = &SignIn> + Clone {
        self.blocks.iter().filter(|block| block.is_configured)
    }

    /// The blocks that have no credential of their own, and so depend on the run.
    pub(crate) fn served(&self) -> impl Iterator<Item = &SignIn> + Clone {
        self.configured().filter(|block| block.credential.is_none())
    }

    /// The tenants in which its providers may look for a subscription.
    pub(crate) fn tenants(&self) -> Vec<Id> {
        let named = self.served().filter_map(|block| block.tenant.literal());
        let possible = self.tenants_of_variables.iter().map(String::as_str);
        let all = BTreeSet::from_iter(named.chain(possible));
        all.into_iter().filter_map(Id::parse).collect()
    }

    /// The text of a file that the tool would load. A missing file is no gap.
    fn text(&mut self, path: &Path) -> Option<String> {
        // The kernel's own files claim to be empty, and reading one can wait for ever.
        if path.metadata().ok()?.len() == 0 {
            return None;
        }
        self.or_unread(path, text::read(path, LARGEST_FILE))
    }

    fn or_unread<T>(&mut self, path: &Path, read: Result<T, impl fmt::Display>) -> Option<T> {
        read.inspect_err(|why| _ = self.unread.get_or_insert((path.into(), why.to_string())))
            .ok()
    }
}

impl SignIn {
    pub(crate) const BACKEND: &str = "backend";
    /// The kinds that call ARM or a storage account, and not Graph or another service of a whole tenant.
    pub(crate) const IN_SUBSCRIPTION: [&str; 3] = ["azurerm", "azapi", Self::BACKEND];

    pub(crate) fn new(place: Place, kind: &str) -> Self {
        Self {
            place,
            kind: kind.into(),
            is_configured: true,
            tenant: Given::Unset,
            client: Given::Unset,
            subscription: Given::Unset,
            auxiliary_tenants: Given::Unset,
            use_cli: Given::Unset,
            use_msi: Given::Unset,
            use_oidc: Given::Unset,
            credential: None,
        }
    }

    pub(crate) fn works_in_subscription(&self) -> bool {
        Self::IN_SUBSCRIPTION.contains(&self.kind.as_str())
    }

    pub(crate) fn may_name_another_client(&self, ours: &Principal, aliases: &[Id]) -> bool {
        let named = self.client.literal().and_then(Id::parse);
        self.client != Given::Unset && !named.is_some_and(|id| ours.answers_for(&id, aliases))
    }

    /// A later setting outranks an earlier one, as an override file or `-backend-config` does.
    fn take(&mut self, provider: Provider, settings: impl IntoIterator<Item = StoredSetting>) {
        for StoredSetting { key, value, .. } in settings {
            let given = match &value {
                Value::Clear(text) if !["", "[]"].contains(&text.trim()) => {
                    Given::Literal(text.trim().to_lowercase())
                }
                Value::Computed | Value::Encrypted => Given::Expression,
                _ => continue,
            };
            match key.to_lowercase().replace('_', "").as_str() {
                "tenantid" => self.tenant = given,
                "clientid" => self.client = given,
                "clientidfilepath" => self.client = Given::Expression,
                "subscriptionid" => self.subscription = given,
                "auxiliarytenantids" => self.auxiliary_tenants = given,
                "usecli" => self.use_cli = given,
                "usemsi" => self.use_msi = given,
                "useoidc" => self.use_oidc = given,
                _ if provider.fault_of(&key).is_some_and(signs_in) => {
                    self.credential = Some((key, matches!(value, Value::Computed)));
                }
                _ => {}
            }
        }
    }
}

/// `provider` is a type, or a whole source address.
pub(crate) fn signs_in_to_azure(provider: &str) -> bool {
    Provider::of_source(provider) != Provider::Other
}

fn signs_in(fault: Fault) -> bool {
    fault.is_credential() || fault == Fault::CredentialFile
}

impl Given {
    pub(crate) fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn is(&self, flag: bool) -> bool {
        self.literal() == Some(if flag { "true" } else { "false" })
    }
}

impl Place {
    pub(crate) fn new(file: impl AsRef<Path>, line: u32) -> Self {
        let file = file.as_ref();
        let file = file.strip_prefix(".").unwrap_or(file).into();
        Self { file, line }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file.to_string_lossy()))?;
        if self.line > 0 {
            write!(f, ":{}", self.line)?;
        }
        Ok(())
    }
}

/// The entries of a folder whose names have one of these endings, in order. Tools skip hidden files.
fn files_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut files = Vec::from_iter(
        entries
            .map(|entry| entry.path())
            .filter(|path| is_named(path, endings)),
    );
    files.sort();
    files
}

fn is_named(path: &Path, endings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.') && endings.iter().any(|ending| name.ends_with(ending))
}

/// The folder and those above it, up to the top of its repository.
fn up_from(folder: &Path) -> Vec<PathBuf> {
    let start = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
    let above = |folder: &PathBuf| {
        if folder.join(".git").exists() {
            return None;
        }
        folder.parent().map(PathBuf::from)
    };
    std::iter::successors(Some(start), above).collect()
}
