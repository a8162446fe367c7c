//! A private network for one test, and sockets that belong to another user. Both need root.

use std::process::Command;

use crate::{finish, on_path};

/// The token endpoint on the default port, which `ARM_MSI_ENDPOINT` names.
pub const STANDARD_URL: &str = "http://127.0.0.1:16925/metadata/identity/oauth2/token";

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

/// Runs `work` on a thread whose sockets belong to user 1234.
pub fn as_another_user<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let run = || {
        // SAFETY: the calls take no pointers, and change only this thread, which then ends.
        let users = unsafe { [libc::setfsuid(1234), libc::setfsuid(1234)] };
        assert_eq!(users, [0, 1234], "this test needs root");
        work()
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}
