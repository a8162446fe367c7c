use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::ManuallyDrop;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command};

use windows_sys::Win32::Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Globalization::lstrlenW;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, GetStdHandle, STD_ERROR_HANDLE, STD_HANDLE, STD_INPUT_HANDLE,
    STD_OUTPUT_HANDLE, SetConsoleCtrlHandler, SetStdHandle,
};
use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, GetCurrentProcess};
use windows_sys::core::BOOL;

use super::command_line::after_words;
use super::search::find_program;
use crate::os::win32;

const STANDARD_STREAMS: [STD_HANDLE; 3] = [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE];

pub(super) fn spawn_orphan(mut command: Command) -> io::Result<Option<ChildStdout>> {
    // A child would otherwise inherit stray copies of these, which it could never close.
    for stream in STANDARD_STREAMS {
        // SAFETY: neither call takes a pointer, and both accept a handle that is not open.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
    let child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
    Ok(child.stdout)
}

/// Runs `program`, found on `env`'s `PATH`, and exits as it does. Returns only on failure.
pub(crate) fn become_command(
    program: &OsStr,
    args: &[OsString],
    env: &BTreeMap<OsString, OsString>,
) -> io::Error {
    let run = || {
        let search_path = env
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let program = find_program(
            program.as_ref(),
            search_path.map(|(_, list)| list.as_os_str()),
        )
        .ok_or(io::ErrorKind::NotFound)?;
        // Ctrl-C gets a handler, because the command would inherit the setting that ignores it.
        // SAFETY: the handler is a function that touches nothing.
        win32::check(unsafe { SetConsoleCtrlHandler(Some(leave_to_command), 1) })?;
        let mut command = Command::new(std::path::absolute(&program)?);
        // cmd would act on what was typed for us, so a batch file gets the library's safe quoting.
        match as_typed(args) {
            Some(line) if !has_extension(&program, &["bat", "cmd"]) => command.raw_arg(line),
            _ => command.args(args),
        };
        // A job that we were started in may forbid another. That is no reason not to run.
        let _kill_on_exit = KillOnExit::new().ok();
        command.env_clear().envs(env).status()
    };
    match run() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// `args` as they were typed, if they are the end of our own. Programs such as cmd and msiexec
/// split their line differently, so new quotes would change what it means.
fn as_typed(args: &[OsString]) -> Option<OsString> {
    if args.is_empty() {
        return None;
    }
    let own = Vec::from_iter(std::env::args_os());
    let before = own.strip_suffix(args)?.len();
    // SAFETY: the line ends in a zero, and lasts as long as the process.
    let line = unsafe {
        let start = GetCommandLineW();
        std::slice::from_raw_parts(start, lstrlenW(start) as usize)
    };
    Some(OsString::from_wide(after_words(line, before)))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let own = path.extension().unwrap_or_default();
    extensions
        .iter()
        .any(|extension| own.eq_ignore_ascii_case(extension))
}

/// The fix for a failure of `become_command` that only Windows has.
pub(crate) fn remedy(program: &OsStr, error: &io::Error) -> Option<String> {
    let (path, name) = (Path::new(program), program.display());
    let is_here = || find_program(&Path::new(".").join(path), None).is_some();
    match error.kind() {
        io::ErrorKind::NotFound => {
            is_here().then(|| format!(r"write .\{name} to run the one in the working folder"))
        }
        _ if has_extension(path, &["ps1"]) => Some(format!(
            "run the script through PowerShell: pwsh -File {name}"
        )),
        io::ErrorKind::InvalidInput if error.raw_os_error().is_none() => Some(
            "a batch file cannot take an argument with a line end, so put that text in a file"
                .into(),
        ),
        _ => Some("check that it is a program for this system, and that you may run it".into()),
    }
}

/// While this value lives, killing this process also ends the programs that it starts, which would
/// otherwise run on with no broker. Programs that are still running when it is dropped may stay.
struct KillOnExit {
    /// We are in the job ourselves, so only our exit may close it.
    job_object: ManuallyDrop<OwnedHandle>,
}

impl KillOnExit {
    fn new() -> io::Result<Self> {
        let job_object =
            win32::new_job(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK)?;
        // Children are born into their parent's job, so none can slip out before it is added.
        // SAFETY: both handles are open.
        win32::check(unsafe {
            AssignProcessToJobObject(job_object.as_raw_handle(), GetCurrentProcess())
        })?;
        Ok(Self {
            job_object: ManuallyDrop::new(job_object),
        })
    }
}

impl Drop for KillOnExit {
    fn drop(&mut self) {
        let _ = win32::set_job_limits(&self.job_object, JOB_OBJECT_LIMIT_BREAKAWAY_OK);
    }
}

/// Ignores Ctrl-C and Ctrl-Break, which the console has sent to the command too.
extern "system" fn leave_to_command(event: u32) -> BOOL {
    matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT).into()
}

/// Lets go of the standard streams, which may be pipes that somebody reads to their end. `kept`
/// numbers them as Unix does.
pub(crate) fn release_inherited_files(kept: &[i32]) {
    for (_, stream) in (0..)
        .zip(STANDARD_STREAMS)
        .filter(|(number, _)| !kept.contains(number))
    {
        // SAFETY: the standard library looks a stream up at each use, and discards what is written
        // to a null one.
        unsafe {
            let handle = GetStdHandle(stream);
            SetStdHandle(stream, std::ptr::null_mut());
            CloseHandle(handle);
        }
    }
}

/// Windows does not limit descriptors.
pub(crate) fn raise_descriptor_limit() -> u64 {
    u32::MAX.into()
}
