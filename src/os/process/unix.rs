use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command};

use rustix::process::{Resource, getrlimit, setrlimit, setsid};

const WANTED_DESCRIPTORS: u64 = 4096;

/// Forks twice, so that the command that replaces this process does not inherit a child.
pub(super) fn spawn_orphan(mut command: Command) -> io::Result<Option<ChildStdout>> {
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
    let mut middle_child = command.spawn()?;
    // This fails only where SIGCHLD is ignored, and then there is no zombie to collect.
    let _ = middle_child.wait();
    Ok(middle_child.stdout.take())
}

/// Replaces this process with `program`, found on `env`'s `PATH`. Returns only on failure.
pub(crate) fn become_command(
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

/// `become_command` has no failure that is special to Unix, so there is no special fix.
pub(crate) fn remedy(_program: &OsStr, _error: &io::Error) -> Option<String> {
    None
}

/// Lets go of every pipe and lock that this process inherited, but for the descriptors in `kept`.
pub(crate) fn release_inherited_files(kept: &[i32]) {
    let Ok(null) = std::fs::File::options().write(true).open("/dev/null") else {
        return;
    };
    let listed = Path::new("/dev/fd")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let listed = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in listed
        .chain(0..=2)
        .filter(|descriptor| !kept.contains(descriptor))
    {
        // SAFETY: all that this process opened itself is close-on-exec, so nothing in it owns one
        // of the others. Each stays open, on another file.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), descriptor);
            }
        }
    }
}

/// Makes room for a full set of connections where that is allowed. Returns the limit in force.
pub(crate) fn raise_descriptor_limit() -> u64 {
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
