//! Ending a process that is not our child.

use std::io;

use super::table::ProcessId;

/// Does nothing if the process has ended, whoever has its pid now.
pub(crate) fn kill(process: ProcessId) -> io::Result<()> {
    if !process.is_alive() {
        return Ok(());
    }
    match kill_by_pid(process.pid) {
        Err(error) if process.is_alive() => Err(error),
        _ => Ok(()),
    }
}

#[cfg(unix)]
fn kill_by_pid(pid: u32) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};

    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    let pid = pid.ok_or(io::ErrorKind::InvalidInput)?;
    Ok(kill_process(pid, Signal::KILL)?)
}

#[cfg(windows)]
fn kill_by_pid(pid: u32) -> io::Result<()> {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::System::Threading::{PROCESS_TERMINATE, TerminateProcess};

    use crate::os::win32;

    let process = win32::open_process(pid, PROCESS_TERMINATE)?;
    // SAFETY: the handle is open.
    win32::check(unsafe { TerminateProcess(process.as_raw_handle(), 1) })
}
