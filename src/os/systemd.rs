//! systemd's socket activation and readiness notice. Both do nothing off Linux.

use std::ffi::OsStr;
use std::io;
use std::net::TcpListener;

/// Takes the socket that systemd passed to this process, if any. This edits the environment, so
/// there must be no other thread yet.
#[cfg(target_os = "linux")]
pub(crate) fn inherited_listener() -> io::Result<Option<TcpListener>> {
    let mut sockets = listenfd::ListenFd::from_env();
    if let count @ 2.. = sockets.len() {
        return Err(io::Error::other(format!(
            "LISTEN_FDS is {count}, and exactly one socket is needed"
        )));
    }
    match sockets.take_tcp_listener(0) {
        Ok(None) => Ok(None),
        // A unit with `Accept=yes` passes a connection, which the crate takes for a listener.
        Ok(Some(listener)) if rustix::net::sockopt::socket_acceptconn(&listener)? => {
            listener.set_nonblocking(true)?;
            Ok(Some(listener))
        }
        _ => Err(io::Error::other(
            "the descriptor that LISTEN_FDS announces is not a listening TCP socket",
        )),
    }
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
pub(crate) fn inherited_listener() -> io::Result<Option<TcpListener>> {
    Ok(None)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn notify(_socket: &OsStr, _state: &str) -> io::Result<()> {
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    use super::*;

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
