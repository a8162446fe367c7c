//! The signals that ask a process to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows;

/// Once this value has been made, SIGTERM, SIGINT and SIGHUP no longer end the process. It installs
/// handlers, because children would inherit an ignored signal.
#[cfg(unix)]
pub(crate) struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Option<Signal>,
}

#[cfg(unix)]
impl StopSignals {
    /// Needs a runtime.
    pub(crate) fn listen() -> io::Result<Self> {
        // A write past `ulimit -f` must fail instead of ending us. The handler outlives this value.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let under_nohup = is_ignored(libc::SIGHUP);
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: (!under_nohup)
                .then(|| signal(SignalKind::hangup()))
                .transpose()?,
        })
    }

    pub(crate) async fn next(&mut self) {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            Some(()) = hangup => {}
        }
    }
}

#[cfg(unix)]
pub(super) fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// While this value lives, the process survives Ctrl-C and Ctrl-Break.
#[cfg(windows)]
pub(crate) struct StopSignals {
    interrupt: windows::CtrlC,
    ctrl_break: windows::CtrlBreak,
    close: windows::CtrlClose,
}

#[cfg(windows)]
impl StopSignals {
    /// Needs a runtime.
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: windows::ctrl_c()?,
            ctrl_break: windows::ctrl_break()?,
            close: windows::ctrl_close()?,
        })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.ctrl_break.recv() => {}
            _ = self.close.recv() => {}
        }
    }
}

/// Catches Ctrl-Z, so that the process can decide whether to be suspended.
#[cfg(unix)]
pub(crate) struct Suspensions(Signal);

#[cfg(unix)]
impl Suspensions {
    /// Needs a runtime.
    pub(crate) fn listen() -> io::Result<Self> {
        signal(SignalKind::from_raw(libc::SIGTSTP)).map(Self)
    }

    pub(crate) async fn next(&mut self) {
        self.0.recv().await;
    }

    pub(crate) fn suspend(&self) {
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP);
    }
}

/// Windows has no Ctrl-Z.
#[cfg(windows)]
pub(crate) struct Suspensions;

#[cfg(windows)]
impl Suspensions {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) async fn next(&mut self) {
        std::future::pending().await
    }

    pub(crate) fn suspend(&self) {}
}
