use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command};

use rustix::fs::{Access, access};
use rustix::process::{Resource, getrlimit, setrlimit, setsid};

pub const PROGRAM_SUFFIXES: [&str; 1] = [""];

const WANTED_DESCRIPTORS: u64 = 4096;

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Forks twice: the command that we are about to become must not find a child that it never made.
pub fn spawn_apart(mut command: Command) -> io::Result<Option<ChildStdout>> {
    // SAFETY: the closure makes only system calls that are allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            setsid()?;
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            }
        });
    }
    let mut go_between = command.spawn()?;
    // This fails only where SIGCHLD is ignored, and then there is no zombie to collect.
    let _ = go_between.wait();
    Ok(go_between.stdout.take())
}

/// Replaces this process with `program`, found on `env`'s `PATH`. Returns only on failure.
pub fn become_command(
    program: &OsStr,
    args: &[OsString],
    env: &BTreeMap<OsString, OsString>,
) -> io::Error {
    Command::new(program)
        .args(args)
        .env_clear()
        .envs(env)
        .exec()
}

/// Makes room for a full set of connections where that is allowed. Returns the limit in force.
pub fn raise_descriptor_limit() -> u64 {
    let mut limit = getrlimit(Resource::Nofile);
    let current = limit.current.unwrap_or(u64::MAX);
    let wanted = WANTED_DESCRIPTORS.min(limit.maximum.unwrap_or(u64::MAX));
    limit.current = Some(wanted);
    if wanted > current && setrlimit(Resource::Nofile, limit).is_ok() {
        wanted
    } else {
        current
    }
}
