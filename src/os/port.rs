//! Listening on a port, and passing it to another process without refusing a connection.
//!
//! On Unix the two listeners overlap for a moment, through `SO_REUSEPORT`. Windows cannot share a
//! port safely, so there the old listener closes first. Windows repeats a refused connection
//! attempt for about a second, which covers the gap.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

pub(crate) const BACKLOG: u32 = 4096;

/// Fails with `AddrInUse` if another listener would get any of the connections to `address`.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    // Only Linux counts a wildcard listener and a loopback one on the same port as a clash.
    if !cfg!(target_os = "linux") && address.port() != 0 {
        let rival: IpAddr = match (address.is_ipv4(), address.ip().is_unspecified()) {
            (true, true) => Ipv4Addr::LOCALHOST.into(),
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (false, true) => Ipv6Addr::LOCALHOST.into(),
            (false, false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        socket_for(address)?.bind((rival, address.port()).into())?;
    }
    let socket = socket_for(address)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Lets one successor call [`listen_as_successor`]. Returns false if that works only once
/// `listener` is closed.
#[cfg(unix)]
pub(crate) fn admit_successor(listener: &TcpListener) -> bool {
    rustix::net::sockopt::set_socket_reuseport(listener, true).is_ok()
}

#[cfg(windows)]
pub(crate) fn admit_successor(_listener: &TcpListener) -> bool {
    false
}

#[cfg(unix)]
pub(crate) fn listen_as_successor(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    // Without the option Linux stops balancing between the two and prefers the newer listener, so
    // no connection is left in the older one's queue when that closes.
    rustix::net::sockopt::set_socket_reuseport(&listener, false)?;
    Ok(listener)
}

#[cfg(windows)]
pub(crate) use listen as listen_as_successor;

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    // On Unix this only skips TIME_WAIT. On Windows it would let two listeners share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wildcard_listener_and_a_loopback_one_never_share_a_port() {
        let (wildcard, loopback) = (Ipv4Addr::UNSPECIFIED, Ipv4Addr::LOCALHOST);
        for (first, second) in [(wildcard, loopback), (loopback, wildcard)] {
            let holder = listen((first, 0).into()).unwrap();
            let rival = listen((second, holder.local_addr().unwrap().port()).into());
            assert_eq!(rival.unwrap_err().kind(), io::ErrorKind::AddrInUse);
        }
    }
}
