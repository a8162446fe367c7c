//! The guard. If the program does not start, the exit code holds the system's error.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use windows_sys::Win32::Foundation::ERROR_BAD_ARGUMENTS;

use super::job_object::JobObject;
use crate::os::supervised::kill::{freeze_while_idle, kill_all};
use crate::os::supervised::orders::{Ending, Orders};

/// This marks an exit code as a failure to start. Windows leaves this bit to applications.
const NOT_STARTED: i32 = 0x2000_0000;
const ERROR_BITS: i32 = 0xFFFF;

pub(super) fn start_error_in(exit_code: i32) -> Option<io::Error> {
    (exit_code & !ERROR_BITS == NOT_STARTED)
        .then(|| io::Error::from_raw_os_error(exit_code & ERROR_BITS))
}

/// Runs this process as a guard.
pub(crate) fn guard_main(args: Vec<OsString>) -> ExitCode {
    match Orders::read(args).and_then(guard) {
        Ok(ending) => ending.exit_code().into(),
        Err(error) => {
            // The standard library itself refuses only arguments that a batch file cannot take.
            let number = error.raw_os_error().unwrap_or(ERROR_BAD_ARGUMENTS as i32);
            std::process::exit(NOT_STARTED | number & ERROR_BITS)
        }
    }
}

fn guard(mut orders: Orders) -> io::Result<Ending> {
    let (mut job_object, mut program) = JobObject::start(&mut orders.command)?;
    let (on_exit, endings) = mpsc::channel();
    let on_hang_up = on_exit.clone();
    thread::Builder::new().spawn(move || {
        on_exit.send(match program.wait() {
            Ok(status) if status.success() => Ending::Succeeded,
            _ => Ending::Failed,
        })
    })?;
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        on_hang_up.send(Ending::Killed)
    })?;

    let ending = endings.recv().unwrap_or(Ending::Killed);
    if ending == Ending::Killed {
        freeze_while_idle(&mut job_object, &orders.busy_files);
    }
    kill_all(&mut job_object);
    Ok(ending)
}
