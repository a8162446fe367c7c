//! systemd's socket activation and readiness notice. Both do nothing off Linux.

use std::ffi::OsStr;
use std::io;
use std::net::TcpListener;

/// Takes the socket that `LISTEN_PID` and `LISTEN_FDS` announce, if it is meant for this process.
#[cfg(target_os = "linux")]
pub(crate) fn inherited_listener(
    listen_pid: Option<&str>,
    listen_fds: Option<&str>,
) -> io::Result<Option<TcpListener>> {
    use std::os::fd::{BorrowedFd, FromRawFd, RawFd};

    use rustix::io::{FdFlags, fcntl_setfd};

    const FIRST_PASSED: RawFd = 3;

    if listen_pid.and_then(|pid| pid.parse().ok()) != Some(std::process::id()) {
        return Ok(None);
    }
    match listen_fds {
        None | Some("0") => return Ok(None),
        Some("1") => {}
        Some(count) => {
            return Err(io::Error::other(format!(
                "LISTEN_FDS is {count:?}, and exactly one socket is needed"
            )));
        }
    }
    // Whatever this process opened, or took here before, is close-on-exec.
    // SAFETY: asking for flags is harmless for any number, open or not.
    let inherited = unsafe { libc::fcntl(FIRST_PASSED, libc::F_GETFD) } == 0;
    // SAFETY: the call above found it open.
    if !inherited || !is_tcp_listener(unsafe { BorrowedFd::borrow_raw(FIRST_PASSED) }) {
        return Err(io::Error::other(
            "the descriptor that LISTEN_FDS announces is not a listening TCP socket",
        ));
    }
    // SAFETY: it was inherited, so nothing else in this process owns it.
    let listener = unsafe { TcpListener::from_raw_fd(FIRST_PASSED) };
    fcntl_setfd(&listener, FdFlags::CLOEXEC)?;
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

#[cfg(target_os = "linux")]
fn is_tcp_listener(socket: std::os::fd::BorrowedFd<'_>) -> bool {
    use rustix::net::{ipproto, sockopt};

    sockopt::socket_acceptconn(socket) == Ok(true)
        && sockopt::socket_protocol(socket) == Ok(Some(ipproto::TCP))
}

/// Sends a state such as `READY=1` to `NOTIFY_SOCKET`: a path, or an abstract name after `@`.
#[cfg(target_os = "linux")]
pub(crate) fn notify(socket: &OsStr, state: &str) -> io::Result<()> {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    let address = match socket.as_encoded_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(socket)?,
    };
    let sender = UnixDatagram::unbound()?;
    sender.set_nonblocking(true)?;
    sender.send_to_addr(state.as_bytes(), &address).map(drop)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn inherited_listener(
    _listen_pid: Option<&str>,
    _listen_fds: Option<&str>,
) -> io::Result<Option<TcpListener>> {
    Ok(None)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn notify(_socket: &OsStr, _state: &str) -> io::Result<()> {
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;
    use std::net::{TcpStream, UdpSocket};
    use std::os::fd::AsFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

    use super::*;

    #[test]
    fn sockets_meant_for_another_process_are_left_alone() {
        let parent = std::os::unix::process::parent_id().to_string();
        for pid in [None, Some("x"), Some(parent.as_str())] {
            assert!(inherited_listener(pid, Some("1")).unwrap().is_none());
        }
    }

    #[test]
    fn two_sockets_are_refused() {
        let pid = std::process::id().to_string();
        let error = inherited_listener(Some(&pid), Some("2")).unwrap_err();
        assert!(error.to_string().contains("exactly one"), "{error}");
    }

    #[test]
    fn only_a_listening_tcp_socket_will_do() {
        let folder = tempfile::tempdir().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connected = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let unix = UnixListener::bind(folder.path().join("socket")).unwrap();
        let file = File::create(folder.path().join("file")).unwrap();
        assert!(is_tcp_listener(listener.as_fd()));
        for other in [connected.as_fd(), udp.as_fd(), unix.as_fd(), file.as_fd()] {
            assert!(!is_tcp_listener(other));
        }
    }

    #[test]
    fn a_notice_reaches_a_path_or_an_abstract_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notify");
        let name = path.to_str().unwrap();
        for (address, variable) in [
            (SocketAddr::from_pathname(name), name.to_owned()),
            (SocketAddr::from_abstract_name(name), format!("@{name}")),
        ] {
            let manager = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
            manager.set_nonblocking(true).unwrap();
            notify(variable.as_ref(), "READY=1").unwrap();
            let mut notice = [0; 16];
            let length = manager.recv(&mut notice).unwrap();
            assert_eq!(&notice[..length], b"READY=1");
        }
    }

    #[test]
    fn a_manager_that_never_reads_does_not_block_us() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notify");
        let _manager = UnixDatagram::bind(&path).unwrap();
        let error = (0..100_000).find_map(|_| notify(path.as_ref(), "READY=1").err());
        assert_eq!(error.unwrap().kind(), io::ErrorKind::WouldBlock);
    }
}
