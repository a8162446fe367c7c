//! Finding, starting, watching and becoming other programs.

#[cfg(any(windows, test))]
mod command_line;
mod exit_watch;
#[cfg(target_os = "linux")]
pub(crate) mod init;
pub(crate) mod invocation;
mod kill;
mod search;
#[cfg(target_os = "linux")]
pub(super) mod stat;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
pub(crate) mod table;
#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

pub(crate) use exit_watch::ExitWatch;
pub(crate) use kill::kill;
pub(crate) use search::program_in;
pub(crate) use system::{become_command, raise_descriptor_limit, release_inherited_files, remedy};

/// The path by which to run this binary again.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // This link still works after an upgrade. It is the second choice because `ps` would show "exe".
    if cfg!(target_os = "linux") && !path.exists() {
        return Ok("/proc/self/exe".into());
    }
    Ok(path)
}

/// The user's Unix id. Windows has no such number, and gives 0.
pub(crate) fn user_id() -> u32 {
    #[cfg(unix)]
    return rustix::process::getuid().as_raw();
    #[cfg(windows)]
    0
}

/// Starts a program that signals meant for us do not reach, and that nobody has to wait for.
pub(crate) fn spawn_detached(mut command: Command) -> io::Result<ChildStdout> {
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    system::spawn_orphan(command)?.ok_or_else(|| io::Error::other("its output is not piped"))
}

/// Whether `program` is this binary, or a link to it.
pub(crate) fn is_own_program(program: &Path) -> bool {
    let own = std::env::current_exe().and_then(std::fs::canonicalize);
    own.is_ok_and(|own| program.canonicalize().is_ok_and(|program| program == own))
}
