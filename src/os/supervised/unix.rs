//! The broker's side of the guard.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{PathBuf, absolute};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::{Ending, GUARD_COMMAND, Job, for_job, guard};
use crate::os::process::own_program;

/// This bounds the wait for a guard that is stuck. A healthy one needs far less.
const GUARD_LIMIT: Duration = Duration::from_secs(5);

pub struct Running {
    /// The guard. It exits once the program's group is gone.
    pub child: Child,
    lifeline: UnixStream,
}

impl Running {
    pub fn start(job: &Job) -> io::Result<Self> {
        // If we inherited an ignored SIGCHLD, exit statuses are lost until it has a handler.
        drop(signal(SignalKind::child())?);
        let (lifeline, guards_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        let busy_file = job
            .busy_file
            .as_ref()
            .map_or(Ok(PathBuf::new()), absolute)?;
        let mut command = Command::new(own_program()?);
        command
            .arg0("azbroker")
            .arg(GUARD_COMMAND)
            .arg(busy_file)
            .arg(absolute(&job.program)?);
        let child = for_job(&mut command, job)
            .stdin(OwnedFd::from(guards_end))
            .current_dir(job.folder.as_deref().unwrap_or("/".as_ref()))
            .process_group(0)
            .spawn()?;
        Ok(Self { child, lifeline })
    }

    /// Ends whatever is left, and says how the program ended or why it never started.
    pub(super) async fn end(mut self) -> io::Result<Ending> {
        let _ = self.lifeline.shutdown(Shutdown::Write);
        let status = timeout(GUARD_LIMIT, self.child.wait()).await;
        let code = status.ok().and_then(|status| status.ok()?.code());
        if let Some(ending) = code.and_then(guard::ending_of) {
            return Ok(ending);
        }

        let _ = self.child.start_kill();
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
