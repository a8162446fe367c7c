//! Asks the kernel which user and which process own a TCP socket on this machine.

#[cfg(not(target_os = "linux"))]
mod listing;
#[cfg(any(target_os = "macos", test))]
mod macos_record;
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
use std::sync::Arc;

#[cfg(not(target_os = "linux"))]
use listing::{Lookup, holder};
#[cfg(target_os = "linux")]
use system::{Lookup, holder};

use super::blocking;

/// Looks up the owners of sockets. It keeps what makes the next look-up faster.
#[derive(Clone, Default)]
pub(crate) struct Owners(Arc<Lookup>);

impl Owners {
    /// Whether the other end of a connection that we accepted belongs to this user.
    /// An error means that the system cannot tell.
    pub(crate) async fn peer_is_mine(
        &self,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> io::Result<bool> {
        self.is_mine(Ends::new(peer, Some(local))).await
    }

    /// Whether the listener that a connection to `address` would reach belongs to this user.
    /// An error means that the system cannot tell, or that there is no listener.
    pub(crate) async fn listener_is_mine(&self, address: SocketAddr) -> io::Result<bool> {
        self.is_mine(Ends::new(address, None)).await
    }

    /// The pid of a process that holds the other end of a connection that we accepted. It blocks.
    /// Where the system must be searched, the processes in and below `families` are tried early.
    pub(crate) fn peer_process(
        &self,
        local: SocketAddr,
        peer: SocketAddr,
        families: &[u32],
    ) -> Option<u32> {
        self.0.process_of(Ends::new(peer, Some(local)), families)
    }

    async fn is_mine(&self, ends: Ends) -> io::Result<bool> {
        #[cfg(target_os = "linux")]
        if let Some(answer) = self.0.is_mine_by_sock_diag(ends) {
            return answer;
        }
        let lookup = Arc::clone(&self.0);
        blocking::inspect_system(move || lookup.is_mine_by_table(ends)).await?
    }
}

/// Describes the process that keeps us from listening on `address`, as in `nginx (pid 12, uid 0)`.
pub(crate) async fn port_holder(address: SocketAddr) -> Option<String> {
    let holder = blocking::inspect_system(move || holder(canonical(address)));
    let holder = holder.await.ok()??;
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
            own: canonical(own),
            remote: remote.map(canonical),
        }
    }

    /// Finds this socket in a table. Among several listeners, it picks the one that the kernel would.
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
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(not(target_os = "macos"))]
fn no_such_socket() -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        "the socket is closed, or is not on this machine",
    )
}
