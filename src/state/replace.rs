//! Replaces a state file so that it is, at every moment, the old one or the new one, whole.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::backups::{self, Backups, sync_folder_of, write_private};
use super::error::Unreadable;
use super::finding::Finding;
use super::lock;
use crate::os::{held_signals::HeldSignals, out_of_memory, permissions};

/// Pulumi takes the newest of the files that one stack has under these endings.
const TWIN_ENDINGS: [&str; 3] = [".json", ".json.gz", ".json.zst"];

pub(crate) struct Replaced {
    pub backup: PathBuf,
    /// The old content lives on under another name.
    pub hard_linked: bool,
    /// Another program wrote the file in the instant before it was replaced, and this is what it wrote.
    pub overwritten: Option<PathBuf>,
}

/// Why the file was left as it was.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotReplaced {
    #[error("its stack is locked")]
    Locked(Box<Finding>),
    #[error("it changed while it was being scrubbed")]
    Changed,
    #[error("the scrub was interrupted")]
    Interrupted,
    #[error("{0}")]
    Unreadable(#[from] Unreadable),
    #[error("its backup cannot be written: {0}")]
    Backup(io::Error),
    #[error("who may use it cannot be kept: {0}")]
    Access(io::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

impl NotReplaced {
    pub(crate) fn fix(&self) -> &'static str {
        match self {
            Self::Locked(_) => "scrub again once the lock is gone; azbroker never removes one",
            Self::Changed => "wait for whatever is writing it, then scrub again",
            Self::Interrupted => "scrub again",
            Self::Unreadable(why) => why.fix(),
            Self::Backup(_) => backups::FIX,
            Self::Access(_) => "scrub it as its owner or as root",
            Self::Io(error) if cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32)) => {
                "close any program that has the file open, and check that its folder is writable"
            }
            Self::Io(_) => "its folder must be writable, with room for another copy of the file",
        }
    }
}

/// Puts `new` in the place of `old`, which is what was read from `path`. A link stays a link.
pub(crate) fn replace(
    path: &Path,
    old: &[u8],
    new: &[u8],
    backups: &Backups,
) -> Result<Replaced, NotReplaced> {
    let target = dunce::canonicalize(path)?;
    let folder = target.parent().unwrap_or(&target);

    // Neither a signal nor a lack of memory may end the process while it has temporary files.
    out_of_memory::ensure_headroom();
    let _signals = HeldSignals::hold();
    let replacement = write_private(folder, new)?;
    if has_twin(path) || has_twin(&target) {
        replacement
            .as_file()
            .set_modified(target.metadata()?.modified()?)?;
    }
    permissions::copy(&target, &replacement).map_err(NotReplaced::Access)?;
    let mut backup = backups
        .keep(&target.to_string_lossy(), old)
        .map_err(NotReplaced::Backup)?;

    // These checks come last, to leave another writer the least time. Taking Pulumi's lock would close the
    // gap, but a kill would then leave the stack locked.
    refuse_if_locked(path)?;
    if !holds(&target, old)? {
        return Err(NotReplaced::Changed);
    }
    if HeldSignals::any_arrived() {
        return Err(NotReplaced::Interrupted);
    }
    let hard_linked = permissions::is_hard_linked(&target);
    let displaced = put_in_place(replacement, &target)?;
    backup.disable_cleanup(true);
    let overwritten = displaced.and_then(|displaced| rescue(displaced, old, &target, backups));
    sync_folder_of(&target);
    Ok(Replaced {
        backup: backup.to_path_buf(),
        hard_linked,
        overwritten,
    })
}

/// Returns the file that was at `target`, where the file system can exchange two names in one step.
fn put_in_place(replacement: NamedTempFile, target: &Path) -> io::Result<Option<TempPath>> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, replacement.path(), CWD, target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(Some(replacement.into_temp_path()));
        }
    }
    replacement.persist(target)?;
    Ok(None)
}

/// Keeps a displaced file that is not the one that was scrubbed, and returns where.
fn rescue(displaced: TempPath, old: &[u8], target: &Path, backups: &Backups) -> Option<PathBuf> {
    if holds(&displaced, old).unwrap_or(false) {
        return None;
    }
    let backup =
        fs::read(&displaced).and_then(|update| backups.keep(&target.to_string_lossy(), &update));
    let mut kept = backup.unwrap_or(displaced);
    kept.disable_cleanup(true);
    Some(kept.to_path_buf())
}

fn has_twin(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stack = TWIN_ENDINGS
        .iter()
        .find_map(|ending| name.strip_suffix(ending));
    stack.is_some_and(|stack| {
        TWIN_ENDINGS
            .iter()
            .map(|ending| format!("{stack}{ending}"))
            .any(|twin| twin != name && path.with_file_name(twin).exists())
    })
}

fn refuse_if_locked(path: &Path) -> Result<(), NotReplaced> {
    lock::find(path)?.map_or(Ok(()), |lock| Err(NotReplaced::Locked(Box::new(lock))))
}

/// Compares content, since a size and a time can both survive a change. The time then covers a
/// change to a part that had been compared already.
fn holds(path: &Path, mut expected: &[u8]) -> io::Result<bool> {
    let stamp = || fs::metadata(path).map(|file| (file.len(), file.modified().ok()));
    let before = stamp()?;
    let (mut file, mut buffer) = (File::open(path)?, [0; 64 * 1024]);
    loop {
        let length = file.read(&mut buffer)?;
        let chunk = &buffer[..length];
        match expected.strip_prefix(chunk) {
            Some(rest) if length > 0 => expected = rest,
            rest => return Ok(rest.is_some_and(<[u8]>::is_empty) && stamp()? == before),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders() -> (tempfile::TempDir, tempfile::TempDir, Backups) {
        let [folder, data] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let backups = Backups(Some(data.path().to_owned()));
        (folder, data, backups)
    }

    fn names_in(folder: &Path) -> Vec<std::ffi::OsString> {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect()
    }

    #[test]
    fn a_file_that_is_not_what_was_read_is_left_with_nothing_beside_it() {
        for now in ["odd", "ol", "older", ""] {
            let (folder, data, backups) = folders();
            let path = folder.path().join("state.json");
            fs::write(&path, now).unwrap();
            let outcome = replace(&path, b"old", b"new", &backups);
            assert!(matches!(outcome, Err(NotReplaced::Changed)), "{now}");
            assert_eq!(fs::read_to_string(&path).unwrap(), now);
            assert_eq!(names_in(folder.path()), ["state.json"]);
            assert_eq!(names_in(data.path()), [".gitignore"]);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_write_that_lands_after_the_last_look_is_kept_among_the_backups() {
        let (folder, data, backups) = folders();
        let path = folder.path().join("state.json");
        fs::write(&path, "update").unwrap();
        let displaced = put_in_place(write_private(folder.path(), b"new").unwrap(), &path).unwrap();
        let update = rescue(displaced.unwrap(), b"old", &path, &backups).unwrap();
        assert!(update.starts_with(data.path()));
        assert_eq!(
            [update, path].map(|file| fs::read_to_string(file).unwrap()),
            ["update", "new"]
        );
        assert_eq!(names_in(folder.path()), ["state.json"]);
    }
}
