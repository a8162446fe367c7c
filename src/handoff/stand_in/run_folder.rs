//! The folder with one run's stand-ins. It is kept whole while the run lives, and goes with it.

#![allow(
    clippy::disallowed_methods,
    reason = "each call is inside `blocking::run`"
)]

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::folders::{cannot_set_up, claim, install, is_private, temp_folders};
use super::list::{Wrappers, names, wrappers};
use crate::azcli::{LAST_CHOICE_FILE, STAND_IN_MARKER};
use crate::env::Env;
use crate::model::Failure;
use crate::os::process::program_in;
use crate::os::{blocking, files, launcher};
use crate::vars;

const PREFIX: &str = "azbroker-run-";
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The folder is deleted when this is dropped.
pub(crate) struct RunFolder {
    path: PathBuf,
    /// It is emptied at the end, so that a check which is under way makes nothing again.
    contents: Arc<Mutex<Option<Contents>>>,
}

struct Contents {
    /// Later runs, and systemd's cleaner, leave a locked folder alone.
    lock: Option<File>,
    /// While it is open, it can be read even after the folder was deleted.
    last_choice: File,
    program: PathBuf,
    wrappers: Wrappers,
}

impl RunFolder {
    pub(crate) async fn new(env: &Env) -> Result<Self, Failure> {
        let mut parents = temp_folders();
        let data = env.data_folder();
        if let Some(data) = &data {
            parents.insert(parents.len().min(1), data.clone());
        }
        let wrapped = env.text(vars::AZBROKER_WRAPPED).unwrap_or_default();
        let (wrappers, mut reasons) = (wrappers(&wrapped), Vec::new());
        for parent in parents {
            let is_ours = Some(&parent) == data.as_ref();
            let wrappers = wrappers.clone();
            let make = move |parent: &Path| {
                if is_ours {
                    files::create_private_dir(parent)?;
                }
                Self::make_in(parent, wrappers)
            };
            let made = blocking::run(&parent, make).await;
            match made.unwrap_or_else(|stalled| Err(stalled.into())) {
                Ok(folder) => {
                    let contents = Arc::downgrade(&folder.contents);
                    tokio::spawn(keep_whole(folder.path.clone(), contents));
                    return Ok(folder);
                }
                Err(error) => reasons.push(format!("{}: {error}", parent.display())),
            }
        }
        Err(cannot_set_up(&reasons))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn make_in(parent: &Path, wrappers: Wrappers) -> io::Result<Self> {
        delete_abandoned(parent);
        let folder = files::private_temp_dir(parent, PREFIX)?;
        let contents = Contents::fill(folder.path(), wrappers)?;
        Ok(Self {
            path: folder.keep(),
            contents: Arc::new(Mutex::new(Some(contents))),
        })
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        let contents = Arc::clone(&self.contents);
        drop(blocking::wait(&self.path, move |folder| {
            contents.lock().take();
            fs::remove_dir_all(folder)
        }));
    }
}

impl Contents {
    /// The lock comes before the marker, so a folder that has only the marker has been abandoned.
    fn fill(folder: &Path, wrappers: Wrappers) -> io::Result<Self> {
        let lock = files::try_lock_folder(folder).ok().flatten();
        let (last_choice, program) = (
            File::create(folder.join(LAST_CHOICE_FILE))?,
            launcher::running_file()?,
        );
        install(&program, folder, &wrappers)?;
        Ok(Self {
            wrappers,
            lock,
            last_choice,
            program,
        })
    }

    fn repair(&mut self, folder: &Path) -> io::Result<()> {
        if files::exists(&folder.join(STAND_IN_MARKER)) {
            let program = launcher::running_file()?;
            if program != self.program || names().any(|name| program_in(folder, name).is_none()) {
                install(&program, folder, &self.wrappers)?;
                self.program = program;
            }
        // A new folder would have forgotten the choice, and `az` would silently go back to the run's subscription.
        } else if self.last_choice.metadata()?.len() == 0 {
            claim(folder)?;
            self.lock = None;
            *self = Self::fill(folder, self.wrappers.clone())?;
        }
        Ok(())
    }
}

/// Makes the stand-ins again after the folder was cleaned, or an upgrade has moved this binary.
async fn keep_whole(folder: PathBuf, contents: Weak<Mutex<Option<Contents>>>) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let Some(contents) = contents.upgrade() else {
            return;
        };
        let repair = move |folder: &Path| Some(contents.lock().as_mut()?.repair(folder));
        drop(blocking::run(&folder, repair).await);
    }
}

/// Deletes the folders of runs whose brokers were killed.
fn delete_abandoned(parent: &Path) {
    let is_abandoned = |folder: &PathBuf| {
        is_private(folder)
            && files::exists(&folder.join(STAND_IN_MARKER))
            && matches!(files::try_lock_folder(folder), Ok(Some(_)))
    };
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
        .map(|entry| entry.path())
        .filter(is_abandoned)
        .for_each(|folder| drop(fs::remove_dir_all(folder)));
}
