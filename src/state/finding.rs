//! What a check reports. The serialized names are the public contract of `--json`.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::advice;
use super::error::Unreadable;
use super::json::Edit;
use super::pulumi::OwnCredentials;
use super::rules::{Fault, Violation};

/// How bad a finding is, from the least to the worst.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Rank {
    /// Worth knowing, but by default it does not fail the gate.
    Info,
    Notice,
    PinnedIdentity,
    /// The setting sends sign-in elsewhere. This rank and those above it bypass the broker.
    PinnedEndpoint,
    EncryptedCredential,
    ClearCredential,
}

impl Rank {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FileKind {
    PulumiCheckpoint,
    PulumiConfig,
    PulumiExport,
    PulumiHistory,
    TerraformBackendCache,
    TerraformBackendConfig,
    TerraformPlan,
    TerraformSource,
    TerraformState,
    TerraformVariables,
    TerragruntConfig,
}

impl FileKind {
    /// Whether `scrub` rewrites such a file. It only reports the others.
    pub(crate) fn is_scrubbed(self) -> bool {
        matches!(
            self,
            Self::PulumiExport | Self::PulumiCheckpoint | Self::TerraformBackendCache
        )
    }

    /// Whether people write such a file, so that it can have comments.
    pub(super) fn is_source(self) -> bool {
        !self.is_scrubbed()
            && !matches!(
                self,
                Self::PulumiHistory | Self::TerraformPlan | Self::TerraformState
            )
    }
}

/// When `scrub` removes a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Removal {
    Default,
    AllProviders,
    Never,
}

/// One setting in one provider or block. It holds names from the file, but no value.
///
/// A file can have very many, so they share all that they can.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    #[serde(serialize_with = "lossy")]
    pub path: Arc<Path>,
    pub line: Option<u32>,
    /// A provider's URN, a config namespace, a Terraform block or a stack.
    pub provider: Arc<str>,
    pub key: Box<str>,
    pub rank: Rank,
    #[serde(flatten)]
    pub advice: Arc<Advice>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Advice {
    pub breaks: String,
    pub fix: String,
    pub command: Option<String>,
    pub scrub: Removal,
    pub age_seconds: Option<u64>,
    /// The rank's name, unless that would misdescribe the setting.
    pub heading: &'static str,
    #[serde(skip)]
    pub own_credentials: Option<OwnCredentials>,
}

impl Advice {
    /// For a finding that is no setting, which `scrub` therefore leaves.
    pub(crate) fn plain(rank: Rank, breaks: String, fix: &str) -> Self {
        Self {
            breaks,
            fix: fix.to_owned(),
            command: None,
            scrub: Removal::Never,
            age_seconds: None,
            heading: rank.name(),
            own_credentials: None,
        }
    }
}

impl Finding {
    const UNREAD: &str = "unread";

    /// Names a file, or a `part` of one, that could not be checked.
    pub(crate) fn unread(path: Arc<Path>, line: Option<u32>, part: &str, why: &Unreadable) -> Self {
        let breaks = format!("It was not checked and may hold a credential: {why}.");
        let (initial, rest) = why.fix().split_at(1);
        let fix = format!("{}{rest}.", initial.to_uppercase());
        let advice = Arc::new(Advice::plain(Rank::Info, breaks, &fix));
        Self {
            path,
            line,
            provider: part.into(),
            key: Self::UNREAD.into(),
            rank: Rank::Info,
            advice,
        }
    }

    pub(crate) fn is_unread(&self) -> bool {
        *self.key == *Self::UNREAD
    }
}

pub(super) fn put_worst_first(findings: &mut [Finding]) {
    sort(findings, |a, b| b.rank.cmp(&a.rank));
}

/// It takes a pointer, because the binary would get a whole copy of the sort for each closure.
fn sort<T>(items: &mut [T], order: fn(&T, &T) -> Ordering) {
    items.sort_by(order);
}

pub(super) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// What a check leaves out on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Omission {
    DownloadedCode,
    LinkedFolder,
    /// The file has the name of one of ours, but other content.
    OtherContent,
    ProgramCode,
    EscEnvironment,
    PlanBackend,
}

/// Where the content came from, which decides how it is ranked and how it is mended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A place where any sign-in setting fails the gate, and so does a file that cannot be read.
    Strict,
    /// A place where only a credential fails the gate.
    Lenient,
    /// History or a backup, which no run uses. It is lenient too.
    Copy,
    /// What `pulumi` exported for `--stacks`.
    Backend,
}

impl Origin {
    pub(crate) fn is_lenient(self) -> bool {
        matches!(self, Self::Lenient | Self::Copy)
    }
}

/// Where a setting is kept, which decides how to get rid of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Home {
    PulumiProvider(Option<OwnCredentials>),
    /// A stored provider of another service, which the broker may not be able to sign in for.
    OtherPulumiProvider,
    /// The copy of the stack's config that old checkpoints carry.
    CheckpointConfig,
    StackConfig,
    YamlProgram,
    BackendCache,
    TerraformBlock,
    Variable,
    RemoteStateData,
    Plan,
    Copy,
}

impl Home {
    pub(crate) fn removal(self) -> Removal {
        match self {
            Self::PulumiProvider(None) | Self::BackendCache => Removal::Default,
            Self::PulumiProvider(Some(_)) => Removal::AllProviders,
            _ => Removal::Never,
        }
    }
}

/// The edits that scrub one provider or backend.
pub(crate) struct Repair {
    pub removal: Removal,
    pub edits: Vec<Edit>,
    pub encrypted_ids: bool,
}

/// Collects what a reader finds in one file.
pub(crate) struct Findings {
    pub path: Arc<Path>,
    pub format: FileKind,
    pub origin: Origin,
    /// The stack that a Pulumi state belongs to.
    pub stack: Option<String>,
    pub pending_operations: usize,
    pub list: Vec<Finding>,
    pub accepted: Vec<Finding>,
    pub repairs: Vec<Repair>,
    pub omissions: Vec<Omission>,
    /// Kubeconfigs named by path, each with the finding that holds if that file has a credential.
    pub kubeconfig_files: Vec<(String, Finding)>,
    advice: HashMap<(Fault, Rank, Home), Arc<Advice>>,
}

impl Findings {
    pub(crate) fn new(path: &Path, format: FileKind, origin: Origin) -> Self {
        Self {
            path: path.into(),
            format,
            origin,
            stack: None,
            pending_operations: 0,
            list: Vec::new(),
            accepted: Vec::new(),
            repairs: Vec::new(),
            omissions: Vec::new(),
            kubeconfig_files: Vec::new(),
            advice: HashMap::new(),
        }
    }

    /// Adds one finding for each key, at its worst rank: Pulumi repeats inputs in outputs.
    pub(crate) fn add(
        &mut self,
        provider: &str,
        home: Home,
        is_exact: bool,
        mut violations: Vec<Violation>,
    ) {
        sort(&mut violations, |a, b| {
            a.key.cmp(&b.key).then(b.rank.cmp(&a.rank))
        });
        violations.dedup_by(|later, first| later.key == first.key);
        sort(&mut violations, |a, b| {
            b.rank.cmp(&a.rank).then(a.line.cmp(&b.line))
        });
        for violation in violations {
            self.push(provider, home, is_exact, violation);
        }
    }

    /// Unless we know the place exactly, only a credential ranks above `info`.
    pub(crate) fn push(
        &mut self,
        provider: &str,
        home: Home,
        is_exact: bool,
        mut violation: Violation,
    ) {
        if !is_exact || self.origin.is_lenient() {
            violation = violation.lenient();
        }
        let home = if self.origin == Origin::Copy {
            Home::Copy
        } else {
            home
        };
        let (fault, rank) = (violation.fault, violation.rank);
        let advice = match self.advice.get(&(fault, rank, home)) {
            Some(known) => Arc::clone(known),
            None => Arc::new(advice::on(fault, rank, home, self)),
        };
        self.advice.insert((fault, rank, home), Arc::clone(&advice));
        let same_provider = self.list.last().filter(|last| *last.provider == *provider);
        let finding = Finding {
            path: Arc::clone(&self.path),
            line: Some(violation.line),
            provider: same_provider
                .map_or_else(|| provider.into(), |last| Arc::clone(&last.provider)),
            key: violation.key.into(),
            rank,
            advice,
        };
        match violation.kubeconfig_file {
            Some(file) => self.kubeconfig_files.push((file, finding)),
            None => self.list.push(finding),
        }
    }

    /// Puts the findings in the file's order, and keeps the worst where two readers saw one setting.
    pub(crate) fn merge_repeats(&mut self) {
        sort(&mut self.list, |a, b| {
            (a.line, &a.key)
                .cmp(&(b.line, &b.key))
                .then(b.rank.cmp(&a.rank))
        });
        self.list
            .dedup_by(|a, b| (a.line, &a.key, &a.provider) == (b.line, &b.key, &b.provider));
    }
}
