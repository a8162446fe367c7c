//! The guard is a process between the broker and a program. It ends the program when the broker
//! ends, even by SIGKILL.
//!
//! Its arguments are the busy file (or an empty one), the program and the program's arguments.
//! Its stdin is a socket, the lifeline. When that closes, the guard ends the program. The guard
//! writes one `i32` to it: the program's pid, or the negated error that kept it from starting. The
//! guard's exit code tells how the program ended.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitCode};

use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::Ending;
use super::group::Group;
use crate::os::signals::StopSignals;

/// The guard's own failures use lower exit codes.
const FIRST_CODE: u8 = 80;

pub(super) fn ending_of(code: i32) -> Option<Ending> {
    [Ending::Succeeded, Ending::Failed, Ending::Killed]
        .into_iter()
        .find(|&ending| i32::from(code_of(ending)) == code)
}

fn code_of(ending: Ending) -> u8 {
    FIRST_CODE + ending as u8
}

/// Runs this process as a guard. `args` are those after [`super::GUARD_COMMAND`].
pub fn guard_main(args: Vec<OsString>) -> ExitCode {
    tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .and_then(|runtime| runtime.block_on(guard(&args)))
        .map_or(ExitCode::FAILURE, |ending| code_of(ending).into())
}

async fn guard(args: &[OsString]) -> io::Result<Ending> {
    let [busy_file, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let busy_file = (!busy_file.is_empty()).then(|| Path::new(busy_file));

    // All that can fail comes before the program starts.
    let mut stop = StopSignals::listen()?;
    let mut child_changes = signal(SignalKind::child())?;
    let mut reports = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    reports.local_addr()?;
    reports.set_nonblocking(true)?;
    let mut lifeline = tokio::net::UnixStream::from_std(reports.try_clone()?)?;

    // This process has no other children, so it can reap the orphans that it adopts.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));

    let group = Group::start(Command::new(program).args(args));
    let report = match &group {
        Ok(group) => group.id(),
        Err(error) => -error.raw_os_error().unwrap_or(libc::EINVAL),
    };
    let _ = reports.write_all(&report.to_ne_bytes());
    let mut group = group?;

    while !group.leader_has_ended() {
        tokio::select! {
            _ = child_changes.recv() => {}
            _ = lifeline.read_u8() => break,
            () = stop.next() => break,
        }
    }
    Ok(group.end(busy_file))
}
