//! Windows: a handle gives one process's parent and exact start time, with no snapshot of them all.

use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{FILETIME, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, PROCESS_BASIC_INFORMATION, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

use super::ProcessId;
pub(crate) use super::portable::{all_pids, environment, has_our_pids, program};
use crate::os::win32::open_process;

pub(crate) fn with_parent(pid: u32) -> Option<(ProcessId, u32)> {
    let process =
        open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE).ok()?;
    let handle = process.as_raw_handle();
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    let mut basics = PROCESS_BASIC_INFORMATION::default();
    let size = size_of_val(&basics) as u32;
    // SAFETY: the handle is open, and each buffer has the type and size that its call takes.
    let is_running = unsafe {
        GetProcessTimes(handle, &mut created, &mut exited, &mut kernel, &mut user) != 0
            && NtQueryInformationProcess(handle, ProcessBasicInformation, (&raw mut basics).cast(), size, null_mut()) >= 0
            // An exited process can still be opened while somebody has a handle to it.
            && WaitForSingleObject(handle, 0) == WAIT_TIMEOUT
    };
    let started = u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime);
    is_running.then_some((
        ProcessId { pid, started },
        basics.InheritedFromUniqueProcessId as u32,
    ))
}
