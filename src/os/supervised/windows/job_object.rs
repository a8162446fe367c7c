//! A program and its children, as a job object. Windows ends them when our handle closes.

use std::collections::BTreeMap;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JobObjectBasicProcessIdList,
    QueryInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_SUSPENDED, PROCESS_SUSPEND_RESUME};

use crate::os::supervised::kill::{FREEZE_DELAY, Members};
use crate::os::win32::{check, new_job, open_process};

// Win32 can suspend only single threads, and would miss one that starts meanwhile.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> NTSTATUS;
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// A larger job is killed whole, but only this many of its members are frozen first.
const MOST_LISTED: usize = 256;

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for its list.
#[repr(C)]
struct PidList {
    _assigned: u32,
    listed: u32,
    pids: [usize; MOST_LISTED],
}

pub(super) struct JobObject {
    handle: OwnedHandle,
    /// Suspensions add up, so each process gets one at most.
    frozen: BTreeMap<u32, OwnedHandle>,
}

impl JobObject {
    pub(super) fn start(command: &mut Command) -> io::Result<(Self, Child)> {
        let handle = new_job(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        // The program starts suspended, so that it can make no child before it is in the job.
        let mut child = command
            .stdin(Stdio::null())
            .creation_flags(CREATE_SUSPENDED)
            .spawn()?;
        let process = child.as_raw_handle();
        // SAFETY: both handles are open.
        let is_running = unsafe {
            AssignProcessToJobObject(handle.as_raw_handle(), process) != 0
                && NtResumeProcess(process) >= 0
        };
        check(is_running.into()).inspect_err(|_| drop(child.kill()))?;
        Ok((
            Self {
                handle,
                frozen: BTreeMap::new(),
            },
            child,
        ))
    }

    fn pids(&self) -> Vec<u32> {
        let mut list = PidList {
            _assigned: 0,
            listed: 0,
            pids: [0; MOST_LISTED],
        };
        // SAFETY: the structure has the layout of the class, and the stated size.
        unsafe {
            QueryInformationJobObject(
                self.handle.as_raw_handle(),
                JobObjectBasicProcessIdList,
                (&raw mut list).cast(),
                size_of_val(&list) as u32,
                null_mut(),
            );
        }
        let listed = list.pids.iter().take(list.listed as usize);
        listed.map(|&pid| pid as u32).collect()
    }
}

impl Members for JobObject {
    fn freeze(&mut self) -> bool {
        let pids = self.pids();
        for &pid in &pids {
            if !self.frozen.contains_key(&pid)
                && let Ok(process) = open_process(pid, PROCESS_SUSPEND_RESUME)
                // SAFETY: the handle is open.
                && unsafe { NtSuspendProcess(process.as_raw_handle()) } >= 0
            {
                self.frozen.insert(pid, process);
            }
        }
        !pids.is_empty()
    }

    fn is_frozen(&self) -> bool {
        std::thread::sleep(FREEZE_DELAY);
        // A member may have started another just before it was frozen.
        self.pids().iter().all(|pid| self.frozen.contains_key(pid))
    }

    fn thaw(&mut self) {
        for process in std::mem::take(&mut self.frozen).into_values() {
            // SAFETY: the handle is open.
            unsafe { NtResumeProcess(process.as_raw_handle()) };
        }
    }

    fn kill(&mut self) -> bool {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.handle.as_raw_handle(), 1) };
        !self.pids().is_empty()
    }
}
