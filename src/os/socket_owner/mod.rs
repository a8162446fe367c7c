//! Asks the kernel whose a TCP socket on this machine is.

#[cfg(target_os = "linux")]
mod sock_diag;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{IpAddr, SocketAddr};

/// Holds what one lookup can leave for the next.
#[derive(Default)]
pub struct Owners(system::Lookup);

impl Owners {
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the other end of a connection that we accepted is this user's.
    /// An error means that there is no telling.
    pub fn peer_is_me(&self, local: SocketAddr, peer: SocketAddr) -> io::Result<bool> {
        self.0.is_mine(Ends::new(peer, Some(local)))
    }
}

/// Whether the listener that a connection to `address` would reach is this user's.
/// An error means that there is no telling, or no listener.
pub fn listener_is_mine(address: SocketAddr) -> io::Result<bool> {
    system::Lookup::default().is_mine(Ends::new(address, None))
}

/// Who keeps us from listening on `address`, such as `nginx (pid 12, uid 0)`.
pub fn port_holder(address: SocketAddr) -> Option<String> {
    let holder = system::holder(plain(address))?;
    Some(holder.replace(char::is_control, ""))
}

/// A socket's own address and, unless it listens, the one it is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ends {
    own: SocketAddr,
    remote: Option<SocketAddr>,
}

impl Ends {
    fn new(own: SocketAddr, remote: Option<SocketAddr>) -> Self {
        Self {
            own: plain(own),
            remote: remote.map(plain),
        }
    }

    /// Picks this socket from a table; for a listener, the one that the kernel would prefer.
    fn find_in<T>(self, table: impl IntoIterator<Item = (Ends, T)>) -> Option<T> {
        let mut best = None;
        for (ends, owner) in table {
            if ends == self {
                return Some(owner);
            }
            let same_family = ends.own.is_ipv4() == self.own.is_ipv4();
            if self.remote.is_none() && ends.accepts(self.own) && (same_family || best.is_none()) {
                best = Some(owner);
            }
        }
        best
    }

    fn accepts(self, address: SocketAddr) -> bool {
        self.listens_on(address.port()) && covers(self.own.ip(), address.ip())
    }

    fn clashes_with(self, address: SocketAddr) -> bool {
        self.accepts(address)
            || self.listens_on(address.port()) && covers(address.ip(), self.own.ip())
    }

    fn listens_on(self, port: u16) -> bool {
        self.remote.is_none() && self.own.port() == port
    }
}

/// IPv6's wildcard usually takes IPv4 as well.
fn covers(bound: IpAddr, ip: IpAddr) -> bool {
    bound == ip || bound.is_unspecified() && (bound.is_ipv6() || ip.is_ipv4())
}

/// The two ends of one connection can disagree on whether an IPv4 address is mapped into IPv6.
fn plain(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(not(target_os = "macos"))]
fn no_such_socket() -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        "the socket is closed, or is not on this machine",
    )
}
