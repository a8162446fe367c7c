//! Looks one socket up over netlink: two system calls and no allocation. See `sock_diag(7)`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, connect, recv, send, socket_with,
};

use super::Ends;
use super::system::{Owner, STATE_LISTEN};

const SOCK_DIAG_BY_FAMILY: u16 = 20;

/// Offsets in `nlmsghdr`, which starts every message.
mod header {
    pub(crate) const LENGTH: usize = 0;
    pub(crate) const KIND: usize = 4;
    pub(crate) const FLAGS: usize = 6;
    pub(crate) const SEQUENCE: usize = 8;
}

/// Offsets in a message that holds `inet_diag_req_v2`.
mod request {
    pub(crate) const FAMILY: usize = 16;
    pub(crate) const PROTOCOL: usize = 17;
    pub(crate) const STATES: usize = 20;
    pub(crate) const OWN_PORT: usize = 24;
    pub(crate) const REMOTE_PORT: usize = 26;
    pub(crate) const OWN_IP: usize = 28;
    pub(crate) const REMOTE_IP: usize = 44;
    pub(crate) const COOKIE: usize = 64;
    pub(crate) const SIZE: usize = 72;
}

/// Offsets in a message that holds `inet_diag_msg`, or `nlmsgerr`.
mod reply {
    pub(crate) const ERROR: usize = 16;
    pub(crate) const STATE: usize = 17;
    pub(crate) const REMOTE_PORT: usize = 22;
    pub(crate) const UID: usize = 80;
    pub(crate) const INODE: usize = 84;
    pub(crate) const SIZE: usize = 88;
}

pub(crate) struct SockDiag {
    socket: OwnedFd,
    sequence: u32,
    has_worked: bool,
}

impl SockDiag {
    pub(crate) fn open() -> io::Result<Self> {
        let socket = socket_with(
            AddressFamily::NETLINK,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
            Some(netlink::SOCK_DIAG),
        )?;
        // Once it is connected to the kernel, the socket takes messages from nobody else.
        connect(&socket, &SocketAddrNetlink::new(0, 0))?;
        Ok(Self {
            socket,
            sequence: 0,
            has_worked: false,
        })
    }

    /// `None` if there is no such socket; an error if the kernel would not say.
    pub(super) fn find(&mut self, ends: Ends) -> io::Result<Option<Owner>> {
        match self.ask(ends) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.works() => Ok(None),
            answer => answer,
        }
    }

    /// A kernel that lacks TCP diagnostics gives the same error as for a missing socket, so we look up one of our own.
    fn works(&mut self) -> bool {
        if !self.has_worked
            && let Ok(own) = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            && let Ok(address) = own.local_addr()
        {
            drop(self.ask(Ends::new(address, None)));
        }
        self.has_worked
    }

    fn ask(&mut self, ends: Ends) -> io::Result<Option<Owner>> {
        self.sequence = self.sequence.wrapping_add(1);
        let request = encode(ends, self.sequence);
        send(&self.socket, &request, SendFlags::empty())?;

        // The kernel answers during `send`. Attributes past the fixed part are cut off.
        let mut message = [0; reply::SIZE];
        let length = loop {
            let (length, _) = recv(&self.socket, &mut message, RecvFlags::empty())?;
            if u32::from_ne_bytes(field(&message, header::SEQUENCE)) == self.sequence {
                break length;
            }
        };
        let kind = u16::from_ne_bytes(field(&message, header::KIND));
        if i32::from(kind) == libc::NLMSG_ERROR {
            return Err(io::Error::from_raw_os_error(-i32::from_ne_bytes(field(
                &message,
                reply::ERROR,
            ))));
        }
        if kind != SOCK_DIAG_BY_FAMILY || length < reply::SIZE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.has_worked = true;

        // With no such connection, the kernel answers with the listener that would accept it.
        let is_wanted = match ends.remote {
            Some(remote) => field(&message, reply::REMOTE_PORT) == remote.port().to_be_bytes(),
            None => message[reply::STATE] == STATE_LISTEN,
        };
        Ok(is_wanted.then(|| Owner {
            uid: u32::from_ne_bytes(field(&message, reply::UID)),
            inode: u32::from_ne_bytes(field(&message, reply::INODE)).into(),
        }))
    }
}

fn encode(ends: Ends, sequence: u32) -> [u8; request::SIZE] {
    let mut message = [0; request::SIZE];
    let mut put = |at: usize, bytes: &[u8]| message[at..at + bytes.len()].copy_from_slice(bytes);
    let family = match ends.own {
        SocketAddr::V4(_) => libc::AF_INET,
        SocketAddr::V6(_) => libc::AF_INET6,
    };
    put(header::LENGTH, &(request::SIZE as u32).to_ne_bytes());
    put(header::KIND, &SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    put(header::FLAGS, &(libc::NLM_F_REQUEST as u16).to_ne_bytes());
    put(header::SEQUENCE, &sequence.to_ne_bytes());
    put(request::FAMILY, &[family as u8]);
    put(request::PROTOCOL, &[libc::IPPROTO_TCP as u8]);
    // All ones mean any state, and any cookie.
    put(request::STATES, &[0xFF; 4]);
    put(request::COOKIE, &[0xFF; 8]);
    for (address, port_at, ip_at) in [
        (Some(ends.own), request::OWN_PORT, request::OWN_IP),
        (ends.remote, request::REMOTE_PORT, request::REMOTE_IP),
    ] {
        let Some(address) = address else { continue };
        put(port_at, &address.port().to_be_bytes());
        match address.ip() {
            IpAddr::V4(ip) => put(ip_at, &ip.octets()),
            IpAddr::V6(ip) => put(ip_at, &ip.octets()),
        }
    }
    message
}

fn field<const N: usize>(message: &[u8; reply::SIZE], at: usize) -> [u8; N] {
    std::array::from_fn(|index| message[at + index])
}
