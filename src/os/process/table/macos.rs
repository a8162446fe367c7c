//! macOS: `libproc` gives start times in microseconds. Whole seconds could not tell a reused pid.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::ProcessId;
pub(crate) use super::portable::{all_pids, environment, has_our_pids, program};

pub(crate) fn with_parent(pid: u32) -> Option<(ProcessId, u32)> {
    const SIZE: c_int = size_of::<libc::proc_bsdinfo>() as c_int;
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    // SAFETY: the buffer has the stated size, and is read only if the call has filled it.
    let info = unsafe {
        let written = libc::proc_pidinfo(
            pid as c_int,
            libc::PROC_PIDTBSDINFO,
            0,
            info.as_mut_ptr().cast(),
            SIZE,
        );
        (written == SIZE).then(|| info.assume_init())?
    };
    let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    (info.pbi_status != libc::SZOMB).then_some((ProcessId { pid, started }, info.pbi_ppid))
}
