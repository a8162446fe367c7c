//! `exec` as the first process of a container.
//!
//! Orphans become that process's children, and all end at once when it exits. So the command must
//! not be that process: it would find the broker among its children, and cut the broker's last writes short.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

/// How long the other processes get to end, once the command has ended.
const GRACE: Duration = Duration::from_secs(5);
const GRACE_POLL: Duration = Duration::from_millis(2);

/// In process 1, this forks and returns only in the child. Call it before any thread is started.
pub(crate) fn leave_an_init_behind() {
    if std::process::id() != 1 {
        return;
    }
    // SAFETY: there is one thread, so the child may do anything. Each set is filled before it is read.
    unsafe {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        // If we inherited an ignored SIGCHLD, the command's status would be lost.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        if let command @ 1.. = libc::fork() {
            let code = supervise(command, all.assume_init_ref());
            end_the_rest();
            libc::_exit(code);
        }
        libc::sigprocmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
    }
}

/// Passes signals on and collects orphans, until it can return the command's exit code.
fn supervise(command: libc::pid_t, signals: &libc::sigset_t) -> i32 {
    loop {
        // SAFETY: zeroes are a valid `siginfo_t`, and each pointer is to a live local.
        unsafe {
            let (mut info, mut status): (libc::siginfo_t, _) = (std::mem::zeroed(), 0);
            match libc::sigwaitinfo(signals, &mut info) {
                libc::SIGCHLD | ..=0 => {}
                // The terminal has sent this signal to the command too.
                _ if info.si_code == libc::SI_KERNEL => {}
                signal => _ = libc::kill(command, signal),
            }
            while let ended @ 1.. = libc::waitpid(-1, &mut status, libc::WNOHANG) {
                if ended != command {
                    continue;
                }
                return if libc::WIFSIGNALED(status) {
                    128 + libc::WTERMSIG(status)
                } else {
                    libc::WEXITSTATUS(status)
                };
            }
        }
    }
}

/// Our exit kills every process in the container anyway. The broker ignores this signal, and winds down.
fn end_the_rest() {
    let deadline = Instant::now() + GRACE;
    // SAFETY: neither call takes a pointer but null.
    unsafe {
        libc::kill(-1, libc::SIGTERM);
        while libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) >= 0
            && Instant::now() < deadline
        {
            std::thread::sleep(GRACE_POLL);
        }
    }
}
