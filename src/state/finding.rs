//! What a check reports. The serialized names are the public contract of `--json`.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::advice::{self, Advice, Subject};
use super::error::Unreadable;
use super::json::Edit;
use super::quoting::printable;

use super::terms::{Fault, FileKind, Location, Meaning, Omission, Origin, Rank};

use super::rules::Violation;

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

impl Finding {
    pub(crate) const UNREAD: &str = "unread";

    /// Stands for a file, or a `part` of one, that the user accepts unread.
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

/// The order is a function pointer, because the binary would get a whole copy of the sort for each closure.
fn sort<T>(items: &mut [T], order: fn(&T, &T) -> Ordering) {
    items.sort_by(order);
}

pub(super) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// A part of a file that could not be read, such as the text of a `generate` block.
pub(crate) struct UnreadPart {
    pub name: String,
    pub line: Option<u32>,
    pub why: Unreadable,
}

impl fmt::Display for UnreadPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(" at line {line}"));
        write!(
            f,
            "{}{}: {}",
            printable(&self.name),
            line.unwrap_or_default(),
            self.why
        )
    }
}

/// The edits of `scrub`, without `--all-providers` and with it.
#[derive(Default)]
pub(crate) struct Repairs {
    pub default: Vec<Edit>,
    pub all_providers: Vec<Edit>,
}

impl Repairs {
    /// `edits` gives the edits that remove the settings at some indexes of one object.
    pub(crate) fn add(
        &mut self,
        location: Location,
        violations: &[Violation],
        edits: impl Fn(&[usize]) -> Vec<Edit>,
    ) {
        for (list, all_providers) in [(&mut self.default, false), (&mut self.all_providers, true)] {
            let removed = violations
                .iter()
                .filter(|violation| location.removal(violation.fault).applies(all_providers));
            list.extend(edits(&Vec::from_iter(
                removed.map(|violation| violation.index),
            )));
        }
    }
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
    pub unread: Vec<UnreadPart>,
    pub repairs: Repairs,
    pub omissions: Vec<Omission>,
    /// Kubeconfigs named by path, each with the finding that holds if that file has a credential.
    pub kubeconfig_files: Vec<(String, Finding)>,
    advice: HashMap<(Fault, Rank, Location), Arc<Advice>>,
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
            unread: Vec::new(),
            repairs: Repairs::default(),
            omissions: Vec::new(),
            kubeconfig_files: Vec::new(),
            advice: HashMap::new(),
        }
    }

    /// Adds one finding for each key, at its worst rank: Pulumi repeats inputs in outputs.
    pub(crate) fn add(
        &mut self,
        provider: &str,
        location: Location,
        meaning: Meaning,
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
            self.push(provider, location, meaning, violation);
        }
    }

    pub(crate) fn push(
        &mut self,
        provider: &str,
        location: Location,
        meaning: Meaning,
        mut violation: Violation,
    ) {
        if meaning == Meaning::Guessed || self.origin == Origin::Unused {
            violation = violation.discounted();
        }
        let location = match (self.origin, self.format) {
            (Origin::Unused, _) => Location::Copy,
            (_, FileKind::TerraformPlan) => Location::Plan,
            _ => location,
        };
        let (fault, rank) = (violation.fault, violation.rank);
        let subject = Subject {
            path: &self.path,
            format: self.format,
            origin: self.origin,
            stack: self.stack.as_deref(),
        };
        let advice = self.advice.entry((fault, rank, location));
        let advice = Arc::clone(
            advice.or_insert_with(|| advice::on(fault, rank, location, &subject).into()),
        );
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

    /// Collects for one part of this file, such as a source in a saved plan.
    pub(crate) fn for_part(&self) -> Self {
        Self::new(&self.path, self.format, self.origin)
    }

    /// Takes over what was found in the part with that name.
    pub(crate) fn absorb(&mut self, name: &str, part: Self) {
        let placed = |finding: Finding| Finding {
            provider: format!("{} of {name}", finding.provider).into(),
            ..finding
        };
        self.list.extend(part.list.into_iter().map(placed));
        self.accepted.extend(part.accepted.into_iter().map(placed));
        self.unread.extend(part.unread);
    }

    /// Keeps the worst finding for each key of a provider, since a plan repeats its settings in several places.
    pub(crate) fn keep_worst_of_each(&mut self) {
        put_worst_first(&mut self.list);
        let mut seen = HashSet::new();
        self.list
            .retain(|finding| seen.insert((finding.provider.clone(), finding.key.clone())));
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
