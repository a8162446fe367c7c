//! Checks that need more than a file's bytes: reading it, and the kubeconfigs that it names.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::Unreadable;
use super::kubeconfig::{self, Kubeconfig};
use super::limits::{SOURCE_BYTES, STATE_BYTES};
use super::search::Syntax;
use super::{Checked, check_bytes};
use crate::os::text;

pub enum Input {
    Stdin,
    Named(PathBuf),
    /// A search found this file. Unless `certain`, only its first bytes suggest that it is a state.
    Found {
        path: PathBuf,
        certain: bool,
    },
}

impl Input {
    pub fn path(&self) -> &Path {
        match self {
            Self::Stdin => Path::new("-"),
            Self::Named(path) | Self::Found { path, .. } => path,
        }
    }

    pub fn read(&self, stdin: impl Read) -> Result<Vec<u8>, Unreadable> {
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

    /// Whether `error` only shows that a search picked up a file with nothing of ours in it.
    /// An empty `outputs.tf` is common and valid.
    pub fn excuses(&self, error: &Unreadable) -> bool {
        match (self, error) {
            (Self::Found { certain, .. }, Unreadable::Unknown | Unreadable::NoVersion) => !certain,
            (Self::Found { path, .. }, Unreadable::Empty) => Syntax::of(path) != Syntax::State,
            _ => false,
        }
    }
}

/// Checks a file's bytes, and then each kubeconfig that it names by path and this machine has.
/// `home` stands for `~` in such a path.
pub fn check_file(path: &Path, bytes: &[u8], home: Option<&Path>) -> Result<Checked, Unreadable> {
    let mut checked = check_bytes(path, bytes)?;
    let mut violations = HashMap::new();
    for (file, finding) in std::mem::take(&mut checked.kubeconfig_files) {
        let is_static = violations.entry(file).or_insert_with_key(|file| {
            locate(file, path, home).is_some_and(|file| holds_credential(&file))
        });
        checked.findings.extend(is_static.then_some(finding));
    }
    Ok(checked)
}

fn locate(kubeconfig: &str, named_in: &Path, home: Option<&Path>) -> Option<PathBuf> {
    // Opening a share on Windows would sign in to a host of the file's choosing.
    let is_share = matches!(
        kubeconfig.as_bytes(),
        [b'\\', ..] | [b'/', b'/' | b'\\' | b'?', ..]
    );
    match kubeconfig.strip_prefix("~/") {
        Some(rest) => Some(home?.join(rest.trim_start_matches(['/', '\\']))),
        None if is_share => None,
        None => Some(named_in.parent()?.join(kubeconfig)),
    }
}

fn holds_credential(file: &Path) -> bool {
    // The kernel's own files claim to be empty, and reading one can wait for ever.
    file.metadata().is_ok_and(|metadata| metadata.len() > 0)
        && text::read(file, SOURCE_BYTES)
            .is_ok_and(|text| matches!(kubeconfig::inspect(&text), Ok(Kubeconfig::Static(_))))
}
