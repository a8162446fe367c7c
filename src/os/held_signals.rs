//! Puts off the signals that would end the process, while it has something to clean up.

pub(crate) use system::HeldSignals;

#[cfg(unix)]
mod system {
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
    use std::{mem, ptr};

    use crate::os::signals::is_ignored;

    const ENDING: [libc::c_int; 5] = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGXFSZ,
    ];

    /// The last signal that arrived, or zero.
    static ARRIVED: AtomicI32 = AtomicI32::new(0);

    /// A signal that arrives while this value lives takes effect when it is dropped. It installs
    /// handlers, because a signal mask would hold for one thread only.
    pub(crate) struct HeldSignals {
        earlier_actions: Vec<(libc::c_int, libc::sigaction)>,
    }

    impl HeldSignals {
        pub(crate) fn hold() -> Self {
            let catch = |signal| {
                // SAFETY: zeroes are a valid `sigaction`, and the handler only stores to an atomic.
                unsafe {
                    let (mut action, mut earlier): (libc::sigaction, _) =
                        (mem::zeroed(), mem::zeroed());
                    action.sa_sigaction = note as *const () as libc::sighandler_t;
                    action.sa_flags = libc::SA_RESTART;
                    libc::sigaction(signal, &action, &mut earlier);
                    (signal, earlier)
                }
            };
            let heeded = ENDING.into_iter().filter(|&signal| !is_ignored(signal));
            Self {
                earlier_actions: heeded.map(catch).collect(),
            }
        }

        pub(crate) fn any_arrived() -> bool {
            ARRIVED.load(SeqCst) != 0
        }
    }

    impl Drop for HeldSignals {
        fn drop(&mut self) {
            for (signal, action) in &self.earlier_actions {
                // SAFETY: the action is one that the system gave us.
                unsafe { libc::sigaction(*signal, action, ptr::null_mut()) };
            }
            if let signal @ 1.. = ARRIVED.swap(0, SeqCst) {
                // SAFETY: the call takes no pointer.
                unsafe { libc::raise(signal) };
            }
        }
    }

    extern "C" fn note(signal: libc::c_int) {
        ARRIVED.store(signal, SeqCst);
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

        pub(crate) fn any_arrived() -> bool {
            false
        }
    }
}
