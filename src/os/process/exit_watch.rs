//! Waiting for the end of a process that is not our child.

use std::io;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::time::Duration;

#[cfg(unix)]
use tokio::io::{Interest, unix::AsyncFd};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct ExitWatch {
    /// This becomes readable when the process exits. Old kernels and some sandboxes lack it.
    #[cfg(unix)]
    notice: Option<OwnedFd>,
    has_exited: Box<dyn Fn() -> bool + Send + Sync>,
}

impl ExitWatch {
    /// Waits until the process has ended, whether or not its parent has collected it.
    pub(crate) async fn exited(self) {
        #[cfg(unix)]
        if let Some(notice) = self.notice
            // SAFETY: an `OwnedFd` stays open, and the same, for as long as it lives.
            && let Ok(notice) = unsafe { AsyncFd::register_with_interest(notice, Interest::READABLE) }
            && notice.readable().await.is_ok()
        {
            return;
        }
        while !(self.has_exited)() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

#[cfg(unix)]
mod unix {
    use rustix::io::Errno;
    use rustix::process::{Pid, test_kill_process};

    use super::*;

    impl ExitWatch {
        pub(crate) fn new(pid: u32) -> io::Result<Self> {
            let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
            Ok(Self::of(pid.ok_or(io::ErrorKind::InvalidInput)?))
        }

        #[cfg(target_os = "linux")]
        fn of(pid: Pid) -> Self {
            use rustix::process::{PidfdFlags, pidfd_open};

            use crate::os::process::stat::Stat;

            let folder = std::path::PathBuf::from(format!("/proc/{}", pid.as_raw_pid()));
            let started = Stat::read(&folder).map(|stat| stat.started);
            Self {
                notice: pidfd_open(pid, PidfdFlags::empty()).ok(),
                has_exited: Box::new(move || match Stat::read(&folder) {
                    Some(now) => now.has_exited() || started.is_some_and(|at| at != now.started),
                    None => is_gone(pid),
                }),
            }
        }

        #[cfg(target_os = "macos")]
        fn of(pid: Pid) -> Self {
            let notice = exit_queue(pid);
            // A zombie cannot be watched, but `kill` still finds it.
            let too_late = matches!(notice, Err(Errno::SRCH));
            Self {
                notice: notice.ok(),
                has_exited: Box::new(move || too_late || is_gone(pid)),
            }
        }

        #[cfg(all(test, target_os = "linux"))]
        pub(in crate::os::process) fn by_polling(mut self) -> Self {
            self.notice = None;
            self
        }
    }

    fn is_gone(pid: Pid) -> bool {
        test_kill_process(pid) == Err(Errno::SRCH)
    }

    #[cfg(target_os = "macos")]
    fn exit_queue(pid: Pid) -> Result<OwnedFd, Errno> {
        use rustix::event::kqueue::{
            Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue,
        };

        let queue = kqueue()?;
        let flags = ProcessEvents::EXIT;
        let exit = EventFilter::Proc { pid, flags };
        let change = Event::new(exit, EventFlags::ADD, std::ptr::null_mut());
        let no_events: &mut [Event] = &mut [];
        // SAFETY: the change names no descriptor that could be closed before the queue is.
        unsafe { kevent(&queue, &[change], no_events, Some(Duration::ZERO)) }?;
        Ok(queue)
    }
}

#[cfg(windows)]
impl ExitWatch {
    pub(crate) fn new(pid: u32) -> io::Result<Self> {
        use std::os::windows::io::AsRawHandle;

        use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, WAIT_TIMEOUT};
        use windows_sys::Win32::System::Threading::{PROCESS_SYNCHRONIZE, WaitForSingleObject};

        let process = match crate::os::win32::open_process(pid, PROCESS_SYNCHRONIZE) {
            Err(gone) if gone.raw_os_error() == Some(ERROR_INVALID_PARAMETER as i32) => None,
            opened => Some(opened?),
        };
        let has_exited = Box::new(move || {
            process.as_ref().is_none_or(|process| {
                // SAFETY: the handle is open.
                unsafe { WaitForSingleObject(process.as_raw_handle(), 0) != WAIT_TIMEOUT }
            })
        });
        Ok(Self { has_exited })
    }
}
