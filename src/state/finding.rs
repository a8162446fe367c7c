//! What a check reports. The serialized names are the public contract of `--json`.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::json::Edit;
use super::pulumi::OwnCredentials;
use super::rules::Violation;
use super::{advice, shell};

/// How bad a finding is, from the least to the worst.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rank {
    Notice,
    PinnedIdentity,
    /// The setting sends sign-in elsewhere. This rank and those above it bypass the broker.
    PinnedEndpoint,
    EncryptedCredential,
    ClearCredential,
}

impl Rank {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    PulumiExport,
    PulumiCheckpoint,
    PulumiConfig,
    TerraformBackendCache,
    TerraformSource,
}

/// When `scrub` removes a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Removal {
    Default,
    AllProviders,
    Never,
}

/// One setting in one provider or block. It holds no value from the file.
///
/// `path`, `provider` and `command` hold the user's own names. The other fields hold only our words.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub line: Option<usize>,
    /// A provider's URN, a config namespace, a Terraform block or a stack.
    pub provider: String,
    pub key: String,
    pub rank: Rank,
    pub breaks: String,
    pub fix: String,
    pub command: Option<String>,
    pub scrub: Removal,
    pub age_seconds: Option<u64>,
    #[serde(skip)]
    pub own_credentials: Option<OwnCredentials>,
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// Where a setting is kept, which decides how to get rid of it.
#[derive(Clone, Copy)]
pub enum Home {
    PulumiProvider(Option<OwnCredentials>),
    /// The copy of the stack's config that old checkpoints carry.
    CheckpointConfig,
    StackConfig,
    YamlProgram,
    BackendCache,
    TerraformBlock,
}

impl Home {
    pub fn removal(self) -> Removal {
        match self {
            Self::PulumiProvider(None) | Self::BackendCache => Removal::Default,
            Self::PulumiProvider(Some(_)) => Removal::AllProviders,
            Self::CheckpointConfig
            | Self::StackConfig
            | Self::YamlProgram
            | Self::TerraformBlock => Removal::Never,
        }
    }
}

/// The edits that scrub one provider or backend.
pub struct Repair {
    pub removal: Removal,
    pub edits: Vec<Edit>,
    pub encrypted_ids: bool,
}

/// Collects what a reader finds in one file.
pub struct Findings {
    path: PathBuf,
    pub format: FileKind,
    pub list: Vec<Finding>,
    pub repairs: Vec<Repair>,
    pub kubeconfig_files: Vec<(String, Finding)>,
}

impl Findings {
    pub fn new(path: &Path, format: FileKind) -> Self {
        Self {
            path: path.to_owned(),
            format,
            list: Vec::new(),
            repairs: Vec::new(),
            kubeconfig_files: Vec::new(),
        }
    }

    /// Adds one finding for each key, at its worst rank: Pulumi repeats inputs in outputs.
    pub fn add(&mut self, provider: &str, home: Home, mut violations: Vec<Violation>) {
        violations.sort_by(|a, b| a.key.cmp(&b.key).then(b.rank.cmp(&a.rank)));
        violations.dedup_by(|later, first| later.key == first.key);
        violations.sort_by_key(|violation| (std::cmp::Reverse(violation.rank), violation.line));
        for violation in violations {
            let scrub = if violation.fault.is_removable() {
                home.removal()
            } else {
                Removal::Never
            };
            let finding = Finding {
                path: self.path.clone(),
                line: Some(violation.line),
                provider: provider.to_owned(),
                rank: violation.rank,
                breaks: advice::breaks(&violation),
                fix: advice::fix(&violation, home, self.format),
                command: (scrub == Removal::Default)
                    .then(|| shell::scrub_command(&self.path))
                    .flatten(),
                scrub,
                age_seconds: None,
                own_credentials: match (home, scrub) {
                    (Home::PulumiProvider(why), Removal::AllProviders) => why,
                    _ => None,
                },
                key: violation.key,
            };
            match violation.kubeconfig_file {
                Some(file) => self.kubeconfig_files.push((file, finding)),
                None => self.list.push(finding),
            }
        }
    }
}
