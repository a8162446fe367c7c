//! The programs that this binary stands in for, and the folders that put them first on `PATH`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::az;
use super::stand_in_interface::StandIn;
use crate::azcli::{AzFolder, STAND_IN_MARKER};
use crate::env::Env;
use crate::model::Failure;
use crate::os::process::own_program;
use crate::os::{blocking, files, launcher};
use crate::vars;

const STAND_INS: &[StandIn] = &[az::STAND_IN];

pub(crate) fn called(name: &OsStr) -> Option<&'static StandIn> {
    STAND_INS
        .iter()
        .find(|stand_in| name.eq_ignore_ascii_case(stand_in.name))
}

/// On Windows a stand-in is a batch file, which can take no line end and at most 8,191 characters.
/// So a command that is a stand-in becomes a call of this binary.
pub(crate) fn without_batch_file(command: &[OsString], env: &Env) -> Vec<OsString> {
    let is_batch_file =
        cfg!(windows) && env.has(vars::AZBROKER_STAND_IN) && called(&command[0]).is_some();
    if is_batch_file && let Ok(ours) = own_program() {
        return [&[ours.into(), launcher::AS_COMMAND.into()], command].concat();
    }
    command.to_vec()
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    STAND_INS.iter().map(|stand_in| stand_in.name)
}

/// It is deleted when it is dropped.
pub(crate) type RunFolder = tempfile::TempDir;

pub(crate) async fn folder_of_run() -> Result<RunFolder, Failure> {
    let make = |parent: &Path| {
        let folder = files::private_temp_dir(parent, "azbroker-")?;
        install(folder.path()).map(|()| folder)
    };
    let folder = async { blocking::run(&files::temp_dir(), make).await? }.await;
    folder.map_err(|error: io::Error| {
        cannot_set_up(
            &error,
            &format!(
                "set {} to a folder that you can write",
                files::TEMP_VARIABLE
            ),
        )
    })
}

/// A folder with the stand-ins that outlasts this process, for a daemon's shell.
pub(crate) fn lasting_folder(env: &Env) -> Result<PathBuf, Failure> {
    let fix = format!(
        "set {} or XDG_DATA_HOME to a folder that you can write",
        vars::HOME_HERE
    );
    let data = env
        .data_folder()
        .ok_or_else(|| cannot_set_up(&"there is no home folder", &fix))?;
    let folder = data.join("stand-in");
    blocking::wait(&folder, install)?
        .map_err(|error| cannot_set_up(&format!("{}: {error}", folder.display()), &fix))?;
    Ok(folder)
}

/// A lasting folder of scripts that only fail. It follows the stand-ins on `PATH`, so that when those
/// are gone, a search ends here and never reaches the real program with the user's own sign-in.
pub(crate) fn backstop(env: &Env) -> Option<PathBuf> {
    let make = |folder: &Path| {
        prepare(folder)?;
        names().try_for_each(|name| {
            let message = format!("ERROR: azbroker: the stand-in {name} is gone, because its run has ended or azbroker was removed. Fix: start a new azbroker exec.");
            launcher::write_failing(folder, name, &message)
        })
    };
    let try_in = |folder: PathBuf| {
        blocking::wait(&folder, make)
            .is_ok_and(|made| made.is_ok())
            .then_some(folder)
    };
    if let Some(folder) = env
        .data_folder()
        .and_then(|data| try_in(data.join("backstop")))
    {
        return Some(folder);
    }
    // A signed-in az can write in its own folder. With no such folder, there is no sign-in to uncover.
    let of_az = AzFolder::of(&env.users_own())?.path;
    blocking::wait(&of_az, files::exists)
        .ok()
        .filter(|exists| *exists)?;
    let made = try_in(of_az.join("azbroker-backstop"));
    if made.is_none() {
        tracing::warn!(
            "a process that outlives this run would reach your own az; set XDG_DATA_HOME to a folder that you can write"
        );
    }
    made
}

fn install(folder: &Path) -> io::Result<()> {
    prepare(folder)?;
    names().try_for_each(|name| launcher::install(folder, name))
}

fn prepare(folder: &Path) -> io::Result<()> {
    std::env::join_paths([folder])
        .map_err(|_| io::Error::other("its path holds the separator of PATH"))?;
    files::create_private_dir(folder)?;
    files::write_if_changed(&folder.join(STAND_IN_MARKER), b"", 0o600)
}

fn cannot_set_up(why: &dyn std::fmt::Display, fix: &str) -> Failure {
    Failure::system(format!("cannot set up the stand-in az: {why}"), fix)
}
