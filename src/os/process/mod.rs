//! Finding, starting, watching and becoming other programs.

mod exit_watch;
#[cfg(target_os = "linux")]
pub(super) mod stat;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(all(test, unix))]
mod tests;

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::process::{ChildStdout, Command, Stdio};

pub use exit_watch::ExitWatch;
pub use system::{become_command, raise_descriptor_limit};

/// The path by which to run this binary again.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // This link outlives an upgrade, but would name the process "exe", so it comes second.
    if cfg!(target_os = "linux") && !path.exists() {
        return Ok("/proc/self/exe".into());
    }
    Ok(path)
}

/// Starts a program that signals meant for us do not reach, and that nobody has to wait for.
pub fn spawn_detached(mut command: Command) -> io::Result<ChildStdout> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::inherit());
    system::spawn_apart(command)?.ok_or_else(|| io::Error::other("its output is not piped"))
}

/// Every program called `name` on `path`, in order. Relative entries are skipped, so that a
/// cloned repository cannot supply one.
pub fn programs_on_path(name: &str, path: &OsStr) -> Vec<PathBuf> {
    std::env::split_paths(path)
        .filter(|folder| folder.is_absolute())
        .flat_map(|folder| {
            system::PROGRAM_SUFFIXES.map(|suffix| folder.join(format!("{name}{suffix}")))
        })
        .filter(|program| system::is_executable(program))
        .collect()
}
