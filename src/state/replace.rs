//! Replaces a state file so that it is, at every moment, the old one or the new one, whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::{NamedTempFile, TempPath};

use super::error::Unreadable;
use super::finding::Finding;
use super::lock;
use crate::os::{held_signals::HeldSignals, out_of_memory, permissions};

const MOST_BACKUPS_A_SECOND: u32 = 100;
/// Pulumi takes the newest of the files that one stack has under these endings.
const TWIN_ENDINGS: [&str; 3] = [".json", ".json.gz", ".json.zst"];

pub(crate) struct Replaced {
    pub backup: PathBuf,
    /// The old content lives on under another name.
    pub hard_linked: bool,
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
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// Windows starts a canonical path with a mark that only a long one needs, and the backup's path is shown.
fn as_people_write_it(path: PathBuf) -> PathBuf {
    let plain = path.to_str().and_then(|text| text.strip_prefix(r"\\?\"));
    match plain.filter(|plain| plain.len() < 200 && plain.get(1..2) == Some(":")) {
        Some(plain) => plain.into(),
        None => path,
    }
}

/// Puts `new` in the place of `old`, which is what was read from `path`. A link stays a link.
pub(crate) fn replace(path: &Path, old: &[u8], new: &[u8]) -> Result<Replaced, NotReplaced> {
    refuse_if_locked(path)?;
    let target = as_people_write_it(fs::canonicalize(path)?);
    let folder = target.parent().unwrap_or(&target);

    // Neither a signal nor a lack of memory may end the process while it has temporary files.
    out_of_memory::ensure_headroom();
    let signals = HeldSignals::hold();
    let replacement = write_private(folder, new)?;
    if has_twin(path) || has_twin(&target) {
        replacement
            .as_file()
            .set_modified(target.metadata()?.modified()?)?;
    }
    permissions::copy(&target, &replacement)?;
    let mut backup = keep_backup(write_private(folder, old)?, &target)?;
    sync(folder);

    // These checks come last, to leave another writer the least time. Taking Pulumi's lock would close the
    // gap, but a kill would then leave the stack locked.
    refuse_if_locked(path)?;
    if !holds(&target, old)? {
        return Err(NotReplaced::Changed);
    }
    if signals.any_arrived() {
        return Err(NotReplaced::Interrupted);
    }
    let hard_linked = permissions::is_hard_linked(&target);
    replacement.persist(&target).map_err(|e| e.error)?;
    backup.disable_cleanup(true);
    sync(folder);
    Ok(Replaced {
        backup: backup.to_path_buf(),
        hard_linked,
    })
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

pub(super) fn write_private(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix(".azbroker-")
        .suffix(".tmp")
        .tempfile_in(folder)?;
    permissions::restrict_to_owner(&file)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Names the backup so that it replaces no other, and Pulumi does not take it for a stack.
/// It is deleted again when dropped.
pub(super) fn keep_backup(mut copy: NamedTempFile, target: &Path) -> io::Result<TempPath> {
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
    for attempt in 1..=MOST_BACKUPS_A_SECOND {
        let mut name = target.as_os_str().to_owned();
        name.push(match attempt {
            1 => format!(".azbroker-{time}.bak"),
            _ => format!(".azbroker-{time}-{attempt}.bak"),
        });
        match copy.persist_noclobber(&name) {
            Ok(_) => return TempPath::try_from_path(name),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => copy = taken.file,
            Err(failed) => return Err(failed.error),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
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

/// Makes a rename outlast a power cut, where the system can sync a folder.
fn sync(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_not_what_was_read_is_left_with_nothing_beside_it() {
        for now in ["odd", "ol", "older", ""] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("state.json");
            fs::write(&path, now).unwrap();
            let outcome = replace(&path, b"old", b"new");
            assert!(matches!(outcome, Err(NotReplaced::Changed)), "{now}");
            assert_eq!(fs::read_to_string(&path).unwrap(), now);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
