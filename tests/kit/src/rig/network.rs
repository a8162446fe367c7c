//! A private network for one test.

use std::process::Command;

use crate::{finish, on_path};

/// Moves the calling thread, and the threads and processes that it starts later, to a new network
/// that has only loopback. The default port is free there. Call it before any mock starts.
#[track_caller]
pub fn own_network() {
    // SAFETY: the call takes no pointers, and affects only this thread.
    let status = unsafe { libc::unshare(libc::CLONE_NEWNET) };
    let error = std::io::Error::last_os_error();
    assert_eq!(status, 0, "a network namespace needs root: {error}");
    finish(Command::new(on_path("ip")).args(["link", "set", "lo", "up"])).success();
}
