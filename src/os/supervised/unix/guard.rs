//! The guard. Its lifeline is a socket, to which it writes one `i32`: the program's pid, or the
//! negated error that kept it from starting.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::group::Group;
use crate::os::signals::StopSignals;
use crate::os::supervised::orders::{Ending, Orders};

/// Runs this process as a guard.
pub(crate) fn guard_main(args: Vec<OsString>) -> ExitCode {
    tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .and_then(|runtime| runtime.block_on(guard(Orders::read(args)?)))
        .map_or(ExitCode::FAILURE, |ending| ending.exit_code().into())
}

async fn guard(mut orders: Orders) -> io::Result<Ending> {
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

    let group = Group::start(&mut orders.command);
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
    Ok(group.end(&orders.busy_files))
}
