//! A quick look at a Terraform or Pulumi program, from which `exec` chooses its route.

mod pulumi;
mod scripts;
mod terraform;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;

use super::finding::Rank;
use super::keys::Provider;
use super::limits::MIB;
use super::mentions::Mention;
use super::rules::{self, Fault, StoredSetting, Value};
use crate::os::text;

const LEVELS_ABOVE: usize = 8;
const MOST_ENTRIES: usize = 2000;
const LARGEST_FILE: u64 = MIB;
/// Examples and tests are not part of the program, and may be set up for other tenants.
const SKIPPED_FOLDERS: &[&str] = &["node_modules", "venv", "examples", "test", "tests"];

/// What the command line says about the program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hints {
    pub tool: Tool,
    /// Without one, the look reads the selected stack's config, or else that of every stack.
    pub stack: Option<String>,
    /// Pulumi records the selected stack here.
    pub pulumi_home: Option<PathBuf>,
    /// The command line, whose words may be scripts or name them.
    pub words: Vec<String>,
    pub kubeconfigs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tool {
    Terraform,
    Terragrunt,
    Pulumi,
    /// A script or a shell, which may run any of them.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Program {
    /// A provider or a backend has `use_cli = false`, or may have.
    pub cli_off: bool,
    /// The tenants that providers and backends name with a literal, in lower case.
    pub tenants: BTreeSet<String>,
    /// The same for client ids.
    pub clients: BTreeSet<String>,
    /// A tenant comes from an expression, or is encrypted.
    pub computed_tenant: bool,
    pub computed_client: bool,
    /// A Terraform provider leaves its client id to the environment.
    pub unnamed_client: bool,
    pub auxiliary_tenants: bool,
    pub databricks: bool,
    pub pulumi: bool,
    /// The Pulumi project depends on azuread.
    pub azuread: bool,
    pub credentials: Vec<Bypass>,
    /// What the command's scripts and templates say.
    pub mentions: BTreeSet<Mention>,
    /// The look ended by itself, before its deadline.
    pub is_complete: bool,
    pub terraform: bool,
    /// The look passed over a Terraform file, or reached its limit of folders.
    pub has_gaps: bool,
}

/// A credential that a provider or a backend would use in place of the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bypass {
    pub path: PathBuf,

    pub key: String,
    /// It comes from an expression, which may turn out null.
    pub is_computed: bool,
}

/// Adds to `found` after each file, so a caller that stops waiting has all that was read so far.
/// Files that are huge, broken or not regular are passed over.
pub(crate) fn look(folder: &Path, hints: &Hints, deadline: Instant, found: &Mutex<Program>) {
    let look = Reader { deadline, found };
    let absolute = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    if matches!(hints.tool, Tool::Pulumi | Tool::Unknown) {
        look.at_pulumi(&absolute, hints);
    }
    if hints.tool != Tool::Pulumi {
        look.at_backend_config(folder, &hints.words);
        look.at_terraform(folder, &absolute, hints.tool);
    }
    look.at_command(hints);
    if hints.tool == Tool::Unknown {
        look.at_scripts(folder);
    }
    found.lock().is_complete = look.has_time();
}

struct Reader<'a> {
    deadline: Instant,
    found: &'a Mutex<Program>,
}

impl Reader<'_> {
    fn text(&self, path: &Path) -> Option<String> {
        // The kernel's own files claim to be empty, and reading one can wait for ever.
        let fits = self.has_time() && (1..=LARGEST_FILE).contains(&path.metadata().ok()?.len());
        fits.then(|| text::read(path, LARGEST_FILE).ok())?
    }

    /// A folder's files and its subfolders, each by name. A link counts as a file.
    fn list(&self, folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        let entries = self.has_time().then(|| fs::read_dir(folder).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten().take(MOST_ENTRIES) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(entry.path());
            } else if !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&&*name) {
                folders.push(entry.path());
            }
        }
        files.sort();
        folders.sort();
        (files, folders)
    }

    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }
}

/// The folder and those above it, up to the top of its repository.
fn parents(folder: &Path) -> impl Iterator<Item = &Path> {
    let above = std::iter::successors(Some(folder), |current| {
        current.parent().filter(|_| !current.join(".git").exists())
    });
    above.take(LEVELS_ABOVE + 1)
}

impl Program {
    fn note_settings(&mut self, path: &Path, provider: Provider, settings: &[StoredSetting]) {
        for setting in settings {
            match (setting.key.as_str(), &setting.value) {
                ("use_cli" | "useCli", Value::Clear(flag)) => {
                    self.cli_off |= flag.eq_ignore_ascii_case("false")
                }
                ("use_cli" | "useCli", Value::Computed) => self.cli_off = true,
                ("tenant_id" | "tenantId", Value::Clear(id)) => self
                    .tenants
                    .extend(Some(id.trim().to_lowercase()).filter(|id| !id.is_empty())),
                ("client_id" | "clientId", Value::Clear(id)) => self
                    .clients
                    .extend(Some(id.trim().to_lowercase()).filter(|id| !id.is_empty())),
                ("client_id" | "clientId", Value::Computed | Value::Encrypted) => {
                    self.computed_client = true
                }
                ("tenant_id" | "tenantId", Value::Computed | Value::Encrypted) => {
                    self.computed_tenant = true
                }
                _ => {}
            }
        }
        for violation in rules::judge(provider, settings).unwrap_or_default() {
            self.auxiliary_tenants |= violation.fault == Fault::AuxiliaryTenants;
            let is_computed = matches!(settings[violation.index].value, Value::Computed);
            if violation.rank >= Rank::EncryptedCredential
                || matches!(
                    violation.fault,
                    Fault::ComputedCredential | Fault::CredentialFile
                )
            {
                self.credentials.push(Bypass {
                    path: path.to_owned(),
                    key: violation.key,
                    is_computed,
                });
            }
        }
    }
}
