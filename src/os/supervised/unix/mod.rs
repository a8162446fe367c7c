//! The broker's side of the guard.

mod group;
mod guard;

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use guard::guard_main;

use super::orders::{Ending, guard_command};
use super::{Job, exit_code_of};

/// The pipes close with the group, unless a process that left the group holds them.
pub(super) const PIPE_LIMIT: Duration = Duration::from_millis(100);

pub(super) struct Running {
    /// The guard. It exits once the program's group is gone.
    pub child: Child,
    lifeline: UnixStream,
}

impl Running {
    pub(super) fn start(job: &Job) -> io::Result<Self> {
        // If we inherited an ignored SIGCHLD, exit statuses are lost until it has a handler.
        drop(signal(SignalKind::child())?);
        let (lifeline, guards_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        let child = guard_command(job, "/".as_ref())?
            .arg0("azbroker")
            .stdin(OwnedFd::from(guards_end))
            .process_group(0)
            .spawn()?;
        Ok(Self { child, lifeline })
    }

    /// Ends whatever is left, and says how the program ended or why it never started.
    pub(super) async fn end(mut self) -> io::Result<Ending> {
        let _ = self.lifeline.shutdown(Shutdown::Write);
        let code = exit_code_of(&mut self.child).await;
        if let Some(ending) = code.and_then(Ending::of_exit_code) {
            return Ok(ending);
        }
        let mut report = [0; 4];
        let reported = self.lifeline.read_exact(&mut report);
        match reported.map(|()| i32::from_ne_bytes(report)) {
            Ok(errno @ ..0) => Err(io::Error::from_raw_os_error(-errno)),
            // The guard was killed or is stuck, so we end the group ourselves.
            Ok(leader) => {
                if let Some(group) = Pid::from_raw(leader) {
                    let _ = kill_process_group(group, Signal::KILL);
                }
                Ok(Ending::Killed)
            }
            Err(_) if code.is_none() => Ok(Ending::Killed),
            Err(_) => Err(io::Error::other("its guard process failed")),
        }
    }
}
