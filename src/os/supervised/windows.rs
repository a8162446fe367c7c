//! A job object replaces the guard: Windows ends its members when our handle closes.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{PathBuf, absolute};
use std::process::{ExitCode, Stdio};
use std::ptr::null_mut;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};
use windows_sys::Win32::Foundation::MAX_PATH;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JobObjectBasicAccountingInformation,
    QueryInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenThread, ResumeThread,
    THREAD_SUSPEND_RESUME,
};

use super::{BUSY_LIMIT, EXIT_LIMIT, Ending, Job, for_job};
use crate::os::win32::{check, new_job, own};

/// There is no guard process on Windows.
pub fn guard_main(_args: Vec<OsString>) -> ExitCode {
    ExitCode::FAILURE
}

pub struct Running {
    pub child: Child,
    job_object: OwnedHandle,
    busy_file: Option<PathBuf>,
}

impl Running {
    pub fn start(job: &Job) -> io::Result<Self> {
        let job_object = new_job(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        // Given `az.cmd` itself, the standard library quotes its path and arguments for cmd.exe.
        let mut command = Command::new(absolute(&job.program)?);
        // It starts suspended, so that it can make no child before it is in the job.
        let child = for_job(&mut command, job)
            .stdin(Stdio::null())
            .current_dir(job.folder.clone().map_or_else(system_directory, Ok)?)
            .creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW)
            .kill_on_drop(true)
            .spawn()?;
        let (Some(process), Some(pid)) = (child.raw_handle(), child.id()) else {
            return Err(io::Error::other("it ended before it ran"));
        };
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(job_object.as_raw_handle(), process) })?;
        resume(pid)?;
        Ok(Self {
            child,
            job_object,
            busy_file: job.busy_file.clone(),
        })
    }

    /// Ends whatever is left, and says how the program ended.
    pub(super) async fn end(mut self) -> io::Result<Ending> {
        let status = self.child.try_wait()?;
        if let (None, Some(busy_file)) = (status, &self.busy_file) {
            wait_until(BUSY_LIMIT, || !busy_file.exists()).await;
        }
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job_object.as_raw_handle(), 1) };
        wait_until(EXIT_LIMIT, || members(&self.job_object) == 0).await;
        Ok(match status {
            Some(status) if status.success() => Ending::Succeeded,
            _ => Ending::Failed,
        })
    }
}

async fn wait_until(limit: Duration, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + limit;
    while !condition() && Instant::now() < deadline {
        sleep(Duration::from_millis(2)).await;
    }
}

fn members(job_object: &OwnedHandle) -> u32 {
    let mut accounts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
    // SAFETY: the structure and the size are those of the class.
    unsafe {
        QueryInformationJobObject(
            job_object.as_raw_handle(),
            JobObjectBasicAccountingInformation,
            (&raw mut accounts).cast(),
            size_of_val(&accounts) as u32,
            null_mut(),
        );
    }
    accounts.ActiveProcesses
}

/// The standard library does not hand out the first thread, so it is looked up.
fn resume(pid: u32) -> io::Result<()> {
    // SAFETY: the call takes no pointer and returns a new handle.
    let snapshot = unsafe { own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0)) }?;
    let mut entry = THREADENTRY32 {
        dwSize: size_of::<THREADENTRY32>() as u32,
        ..Default::default()
    };
    let mut resumed = false;
    // SAFETY: the snapshot is open and the entry states its size.
    let mut more = unsafe { Thread32First(snapshot.as_raw_handle(), &mut entry) };
    while more != 0 {
        if entry.th32OwnerProcessID == pid
            // SAFETY: the call takes no pointer and returns a new handle.
            && let Ok(thread) = unsafe { own(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID)) }
        {
            // SAFETY: the handle is open.
            resumed |= unsafe { ResumeThread(thread.as_raw_handle()) } != u32::MAX;
        }
        // SAFETY: as for the first entry.
        more = unsafe { Thread32Next(snapshot.as_raw_handle(), &mut entry) };
    }
    resumed
        .then_some(())
        .ok_or_else(|| io::Error::other("its first thread could not be resumed"))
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
