//! The broker's side of the guard.

mod guard;
mod job_object;

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, ChildStdin};
use windows_sys::Win32::Foundation::MAX_PATH;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW};

pub(crate) use guard::guard_main;

use super::orders::{Ending, guard_command};
use super::{Job, exit_code_of};

/// No process can leave the job object and keep the pipes open. But other threads read them, and
/// on a busy machine those can be far behind.
pub(super) const PIPE_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Running {
    /// The guard. It exits once its job object is empty.
    pub child: Child,
    lifeline: Option<ChildStdin>,
}

impl Running {
    pub(super) fn start(job: &Job) -> io::Result<Self> {
        let mut command = guard_command(job, &system_directory()?)?;
        command.stdin(Stdio::piped());
        // With a console of its own, the guard outlives Ctrl-C and the closing of our window.
        let mut spawn = |flags| command.creation_flags(CREATE_NO_WINDOW | flags).spawn();
        // The guard must also outlive a job object that we are in, if that job lets it leave.
        let mut child = spawn(CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn(0))?;
        Ok(Self {
            lifeline: child.stdin.take(),
            child,
        })
    }

    /// Ends whatever is left, and says how the program ended or why it never started.
    pub(super) async fn end(mut self) -> io::Result<Ending> {
        drop(self.lifeline);
        let code = exit_code_of(&mut self.child).await;
        match code.and_then(guard::start_error_in) {
            Some(error) => Err(error),
            // A guard that is killed takes the program with it.
            None => Ok(code
                .and_then(Ending::of_exit_code)
                .unwrap_or(Ending::Killed)),
        }
    }
}

fn system_directory() -> io::Result<PathBuf> {
    let mut path = [0; MAX_PATH as usize];
    // SAFETY: the buffer has the stated length.
    let length = unsafe { GetSystemDirectoryW(path.as_mut_ptr(), MAX_PATH) };
    match path.get(..length as usize) {
        None | Some([]) => Err(io::Error::last_os_error()),
        Some(path) => Ok(OsString::from_wide(path).into()),
    }
}
