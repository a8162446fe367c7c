//! The private folder that keeps each state as it was before a scrub, away from any repository.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::{NamedTempFile, TempPath};

use crate::env::Env;
use crate::os::files::create_private_dir;
use crate::os::permissions;

pub(super) const FIX: &str = "make room in azbroker's data folder, or name another in XDG_DATA_HOME (LOCALAPPDATA on Windows)";

const MOST_BACKUPS_A_SECOND: u32 = 100;
/// A backup is named after the end of its original's path.
const LONGEST_NAME: usize = 100;

pub(crate) struct Backups(pub(super) Option<PathBuf>);

impl Backups {
    pub(crate) fn of(env: &Env) -> Self {
        Self(env.data_folder().map(|folder| folder.join("backups")))
    }

    /// Writes a backup that replaces no other. It is deleted again when dropped.
    pub(super) fn keep(&self, original: &str, bytes: &[u8]) -> io::Result<TempPath> {
        let name = original.replace(
            |c: char| !c.is_ascii_alphanumeric() && !".-".contains(c),
            "_",
        );
        let name = &name[name.len().saturating_sub(LONGEST_NAME)..];
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let mut copy = self.write_temporary(bytes)?;
        for attempt in 1..=MOST_BACKUPS_A_SECOND {
            let path = copy.path().with_file_name(match attempt {
                1 => format!("{name}.azbroker-{time}.bak"),
                _ => format!("{name}.azbroker-{time}-{attempt}.bak"),
            });
            match copy.persist_noclobber(&path) {
                Ok(_) => {
                    sync_folder_of(&path);
                    return TempPath::try_from_path(path);
                }
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => copy = taken.file,
                Err(failed) => return Err(failed.error),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    pub(super) fn write_temporary(&self, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let folder = self
            .0
            .as_ref()
            .ok_or_else(|| io::Error::other("there is no home folder"))?;
        create_private_dir(folder)?;
        // Some CI jobs have their home folder inside the checkout.
        fs::write(folder.join(".gitignore"), "*\n")?;
        write_private(folder, bytes)
    }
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

/// Makes a rename outlast a power cut, where the system can sync a folder.
pub(super) fn sync_folder_of(file: &Path) {
    let _ = File::open(file.parent().unwrap_or(file)).and_then(|folder| folder.sync_all());
}
