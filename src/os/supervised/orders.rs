//! What the broker tells its guard, and what the guard's exit code tells the broker.
//!
//! The guard is a process between the broker and a program. Its stdin is the lifeline. When that
//! closes, the guard ends the program, so it does so even if the broker was killed.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf, absolute};
use std::process::Stdio;

use tokio::process::Command;

use super::Job;
use crate::os::process::own_program;

/// The first argument that makes this binary a guard.
pub(crate) const GUARD_COMMAND: &str = "__guard";
/// In the guard's arguments, the busy files come before this word and the program after it.
const SEPARATOR: &str = "--";
/// The exit codes for an `Ending` start here. The guard's own failures use others.
const FIRST_CODE: u8 = 80;

/// The command that starts a guard for `job`, with pipes for the program's output.
pub(super) fn guard_command(job: &Job, default_folder: &Path) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command.arg(GUARD_COMMAND);
    for file in &job.busy_files {
        command.arg(absolute(file)?);
    }
    command
        .arg(SEPARATOR)
        .arg(absolute(&job.program)?)
        .args(&job.args)
        .env_clear()
        .envs(&job.env)
        .current_dir(job.folder.as_deref().unwrap_or(default_folder))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok(command)
}

pub(super) struct Orders {
    pub busy_files: Vec<PathBuf>,
    pub command: std::process::Command,
}

impl Orders {
    /// `args` are those after [`GUARD_COMMAND`].
    pub(super) fn read(args: Vec<OsString>) -> io::Result<Self> {
        let mut args = args.into_iter();
        let files = args.by_ref().take_while(|arg| arg != OsStr::new(SEPARATOR));
        let busy_files = files.map(PathBuf::from).collect();
        let mut command =
            std::process::Command::new(args.next().ok_or(io::ErrorKind::InvalidInput)?);
        command.args(args);
        Ok(Self {
            busy_files,
            command,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Succeeded,
    Failed,
    Killed,
}

impl Ending {
    pub(super) fn exit_code(self) -> u8 {
        FIRST_CODE + self as u8
    }

    pub(super) fn of_exit_code(code: i32) -> Option<Self> {
        [Self::Succeeded, Self::Failed, Self::Killed]
            .into_iter()
            .find(|ending| i32::from(ending.exit_code()) == code)
    }
}
