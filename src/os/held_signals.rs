//! Puts off the signals that would end the process, while it has something to clean up.

pub(crate) use system::HeldSignals;

#[cfg(unix)]
mod system {
    use std::{mem, ptr};

    use crate::os::signals::is_ignored;

    const ENDING: [libc::c_int; 5] = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGXFSZ,
    ];

    /// A signal that arrives meanwhile takes effect when this is dropped. The process must have one thread.
    pub(crate) struct HeldSignals {
        earlier_mask: libc::sigset_t,
    }

    impl HeldSignals {
        pub(crate) fn hold() -> Self {
            // SAFETY: zeroes are a valid `sigset_t`, and the calls only use the sets that they are given.
            unsafe {
                let (mut held, mut earlier_mask) = (mem::zeroed(), mem::zeroed());
                libc::sigemptyset(&mut held);
                // An ignored signal that is blocked would show as pending.
                for signal in ENDING.into_iter().filter(|&signal| !is_ignored(signal)) {
                    libc::sigaddset(&mut held, signal);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut earlier_mask);
                Self { earlier_mask }
            }
        }

        pub(crate) fn any_arrived(&self) -> bool {
            // SAFETY: zeroes are a valid `sigset_t`, which the first call fills in.
            unsafe {
                let mut pending = mem::zeroed();
                libc::sigpending(&mut pending) == 0
                    && ENDING
                        .iter()
                        .any(|&signal| libc::sigismember(&pending, signal) == 1)
            }
        }
    }

    impl Drop for HeldSignals {
        fn drop(&mut self) {
            // SAFETY: the mask is one that the system gave us.
            unsafe {
                libc::pthread_sigmask(libc::SIG_SETMASK, &self.earlier_mask, ptr::null_mut())
            };
        }
    }
}

#[cfg(windows)]
mod system {
    /// Windows cannot put off Ctrl-C.
    pub(crate) struct HeldSignals;

    impl HeldSignals {
        pub(crate) fn hold() -> Self {
            Self
        }

        pub(crate) fn any_arrived(&self) -> bool {
            false
        }
    }
}
