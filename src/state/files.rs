//! Checks that need more than a file's bytes: reading it, and the kubeconfigs that it names.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::accept::AcceptedUnread;
use super::error::Unreadable;
use super::finding::{Findings, UnreadPart};
use super::limits::{SOURCE_BYTES, STATE_BYTES};
use super::rules::kubeconfig::{self, Kubeconfig};
use super::syntax::{Name, Syntax};
use super::terms::Origin;
use crate::os::text::{self, Text};

pub(crate) enum Input {
    Stdin,
    Named(PathBuf),
    Found {
        path: PathBuf,
        origin: Origin,
        evidence: Evidence,
    },
}

/// Why a search takes a file for one of these tools', from the strongest reason to the weakest.
#[derive(Clone, Copy)]
pub(crate) enum Evidence {
    /// The file lies where only a backend writes.
    Place,
    Name,
    /// Its first bytes look right.
    Content,
    /// Other programs have such files too, so only reading it can tell.
    Hint,
}

/// What it means that a file could not be read.
pub(crate) enum OnReadError {
    /// A search picked up a file with nothing of ours in it.
    Nothing,
    /// The file looks like one of ours, but is some other program's.
    OtherContent,
    /// The file may hold a credential, so the command fails unless the user accepts the file.
    Error,
}

impl Input {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Stdin => Path::new("-"),
            Self::Named(path) | Self::Found { path, .. } => path,
        }
    }

    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::Found { origin, .. } => *origin,
            _ => Origin::InUse,
        }
    }

    pub(crate) fn read(&self, stdin: impl Read) -> Result<Vec<u8>, Unreadable> {
        if let Self::Stdin = self {
            let mut bytes = Vec::new();
            stdin.take(STATE_BYTES + 1).read_to_end(&mut bytes)?;
            return Ok(bytes);
        }
        let limit = Syntax::of(self.path()).size_limit();
        if self.path().metadata()?.len() > limit {
            return Err(Unreadable::TooLarge(limit));
        }
        Ok(text::read_bytes(self.path(), limit)?)
    }

    pub(crate) fn on_read_error(&self, error: &Unreadable) -> OnReadError {
        use Unreadable::{Empty, NoVersion, Unknown};
        let name = Name::of(self.path());
        let Self::Found { evidence, .. } = self else {
            return match error {
                Unknown if name.is_pulumi_file => OnReadError::OtherContent,
                _ => OnReadError::Error,
            };
        };
        match (evidence, error) {
            (Evidence::Place, _) => OnReadError::Error,
            // Terraform leaves an empty state after moving it to a backend.
            (_, Empty) | (Evidence::Content, Unknown | NoVersion) => OnReadError::Nothing,
            (Evidence::Hint, _) => OnReadError::OtherContent,
            (_, Unknown) if !name.is_state_or_plan() => OnReadError::OtherContent,
            _ => OnReadError::Error,
        }
    }

    /// Whoever names a file can leave it out, so only a found one needs the way to accept it.
    pub(crate) fn fix(&self, error: &Unreadable) -> String {
        match self {
            Self::Found { path, .. } => AcceptedUnread::fix(path, error),
            _ => error.fix().to_owned(),
        }
    }
}

/// Checks each kubeconfig that a file names by path and this machine has. `home` stands for `~` in such a path.
pub(super) fn check_kubeconfigs(findings: &mut Findings, home: Option<&Path>) {
    let mut violations = HashMap::new();
    for (file, finding) in std::mem::take(&mut findings.kubeconfig_files) {
        let is_static = violations.entry(file).or_insert_with_key(|file| {
            let outcome = locate(file, &findings.path, home)
                .map_or(Ok(false), |file| holds_credential(&file));
            outcome.unwrap_or_else(|why| {
                findings.unread.push(UnreadPart {
                    name: format!("the kubeconfig of {}", finding.provider),
                    line: finding.line,
                    why,
                });
                false
            })
        });
        findings.list.extend(is_static.then_some(finding));
    }
}

fn locate(kubeconfig: &str, named_in: &Path, home: Option<&Path>) -> Option<PathBuf> {
    // Opening a share on Windows would sign in to a host of the file's choosing.
    let is_share = matches!(
        kubeconfig.as_bytes(),
        [b'\\', ..] | [b'/', b'/' | b'\\' | b'?', ..]
    );
    match kubeconfig
        .strip_prefix('~')
        .filter(|rest| rest.starts_with(std::path::is_separator))
    {
        Some(rest) => Some(home?.join(rest.trim_start_matches(['/', '\\']))),
        None if is_share => None,
        None => Some(named_in.parent()?.join(kubeconfig)),
    }
}

fn holds_credential(file: &Path) -> Result<bool, Unreadable> {
    // The kernel's own files claim to be empty, and reading one can wait for ever.
    if !file
        .metadata()
        .is_ok_and(|file| file.is_file() && file.len() > 0)
    {
        return Ok(false);
    }
    // The file is never written, so a stray byte need not stop the check.
    let bytes = text::read_bytes(file, SOURCE_BYTES)?;
    match kubeconfig::inspect(&Text::decode(&bytes).content)? {
        Kubeconfig::Static(_) => Ok(true),
        Kubeconfig::Clean => Ok(false),
        Kubeconfig::Path | Kubeconfig::Broken => Err(Unreadable::NotAKubeconfig),
    }
}
