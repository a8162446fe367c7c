//! The folders on `PATH` that outlast a run, and what every folder of ours there has in common.

#![allow(
    clippy::disallowed_methods,
    reason = "each call is inside `blocking::wait` or `blocking::run`"
)]

use std::io;
use std::path::{Path, PathBuf};

use super::list::{Wrappers, names, wrapped_programs, wrappers};
use crate::azcli::{AzFolder, STAND_IN_MARKER};
use crate::env::Env;
use crate::model::Failure;
use crate::os::process::{is_own_program, program_in, user_id};
use crate::os::{blocking, files, launcher};
use crate::vars;

/// The marker has content, so that a full disk shows before the folder is relied on.
const MARKER_TEXT: &str = "azbroker puts this folder on PATH.\n";

/// A folder with the stand-ins that outlasts this process, for a daemon's shell.
pub(crate) fn lasting_folder(env: &Env) -> Result<PathBuf, Failure> {
    let program = own_entry_on_path(env).map_or_else(launcher::own_file, Ok);
    let program = program.map_err(|error| cannot_set_up(&[error.to_string()]))?;
    let wrappers = wrappers(&wrapped_programs(env));
    first_usable(
        Vec::from_iter(env.data_folder()),
        "stand-in",
        move |folder| install(&program, folder, &wrappers),
    )
}

/// A lasting folder of commands that only fail. It follows the stand-ins on `PATH`, so that when those
/// are gone, a search ends here and never reaches the real program with the user's own sign-in.
pub(crate) fn backstop_folder(env: &Env) -> Result<PathBuf, Failure> {
    let mut parents = Vec::from_iter(env.data_folder());
    // A signed-in az can write in its own folder, which no cleaner of temporary files empties.
    if let Some(of_az) = AzFolder::of(&env.users_own())
        && blocking::wait(&of_az.path, files::exists).unwrap_or(false)
    {
        parents.push(of_az.path.join(env!("CARGO_PKG_NAME")));
    }
    first_usable(parents, "backstop", |folder| {
        prepare(folder)?;
        if !launcher::can_run_scripts(folder)? {
            // A link works on a `noexec` mount, and a stand-in fails too once its broker is gone.
            return install(&launcher::own_file()?, folder, &Wrappers::new());
        }
        names().try_for_each(|name| {
            let message = format!(
                "ERROR: azbroker: the stand-in {name} is gone, because its run has ended, its folder was deleted, or azbroker was moved or removed. Fix: start a new azbroker exec, or evaluate azbroker env again."
            );
            launcher::write_failing(folder, name, &message)
        })
    })
}

/// Makes the folder `name` in the first of `parents` that will do, or else in a temporary folder.
fn first_usable(
    mut parents: Vec<PathBuf>,
    name: &'static str,
    fill: impl Fn(&Path) -> io::Result<()> + Clone + Send + 'static,
) -> Result<PathBuf, Failure> {
    let preferred = parents.len();
    let of_user = format!("{}-{}", env!("CARGO_PKG_NAME"), user_id());
    parents.extend(temp_folders().iter().map(|temp| temp.join(&of_user)));
    let mut reasons = Vec::new();
    for (rank, parent) in parents.iter().enumerate() {
        let fill = fill.clone();
        let make = move |parent: &Path| {
            if rank >= preferred {
                claim(parent)?;
            }
            fill(&parent.join(name))
        };
        match blocking::wait(parent, make).unwrap_or_else(|stalled| Err(stalled.into())) {
            Ok(()) => return Ok(parent.join(name)),
            Err(error) => reasons.push(format!("{}: {error}", parent.display())),
        }
    }
    Err(cannot_set_up(&reasons))
}

/// The user's temporary folder, and then the system's.
pub(super) fn temp_folders() -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(std::path::absolute(files::temp_dir()));
    if cfg!(unix) {
        folders.extend(["/tmp", "/var/tmp"].map(PathBuf::from));
    }
    folders.dedup();
    folders
}

/// A package manager keeps the entry on `PATH` when an upgrade moves the file behind it.
fn own_entry_on_path(env: &Env) -> Option<PathBuf> {
    let look = |folder: &Path| {
        program_in(folder, env!("CARGO_PKG_NAME")).filter(|program| is_own_program(program))
    };
    env.search_path()
        .filter(|folder| folder.is_absolute())
        .find_map(|folder| blocking::wait(&folder, look).ok()?)
}

/// Makes a folder whose name other users can foresee, unless one of them has made it first.
pub(super) fn claim(folder: &Path) -> io::Result<()> {
    files::create_private_dir(folder)?;
    if is_private(folder) {
        Ok(())
    } else {
        Err(io::Error::other("another user could write there"))
    }
}

/// Whether it is a folder, and no link to one, in which only this user can write.
pub(super) fn is_private(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|found| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&found) != user_id() {
            return false;
        }
        found.is_dir() && files::others_can_write(folder).is_ok_and(|can| !can)
    })
}

pub(super) fn install(program: &Path, folder: &Path, wrappers: &Wrappers) -> io::Result<()> {
    prepare(folder)?;
    for &(name, has_real_program) in wrappers {
        if has_real_program {
            launcher::install_binary(program, folder, name)?;
        } else {
            launcher::remove_binary(folder, name)?;
        }
    }
    names().try_for_each(|name| launcher::install_from(program, folder, name))
}

fn prepare(folder: &Path) -> io::Result<()> {
    std::env::join_paths([folder])
        .map_err(|_| io::Error::other("its path holds the separator of PATH"))?;
    files::create_private_dir(folder)?;
    files::write_if_changed(&folder.join(STAND_IN_MARKER), MARKER_TEXT.as_bytes(), 0o600)
}

pub(super) fn cannot_set_up(reasons: &[String]) -> Failure {
    Failure::system(
        format!("cannot set up the stand-in az ({})", reasons.join("; ")),
        format!(
            "set {} or {} to a folder that you can write",
            files::TEMP_VARIABLE,
            vars::HOME_HERE
        ),
    )
}
