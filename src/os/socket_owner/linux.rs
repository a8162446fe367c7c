//! Linux: `sock_diag`, or `/proc/net` where a sandbox or a small kernel lacks that.

use std::fs;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use parking_lot::Mutex;

use super::sock_diag::SockDiag;
use super::{Ends, no_such_socket};
use crate::os::process::stat::{Stat, numbered};

pub const STATE_LISTEN: u8 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub uid: u32,
    /// 0 once no process holds the socket. `uid` may then read as root's.
    pub inode: u64,
}

pub struct Lookup {
    sock_diag: Option<Mutex<SockDiag>>,
    uid: u32,
    /// In a user namespace, every user from outside it reads as this same uid.
    uid_is_shared: bool,
}

impl Default for Lookup {
    fn default() -> Self {
        let uid = rustix::process::geteuid().as_raw();
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let overflow_uid = read("/proc/sys/kernel/overflowuid").trim().parse();
        Self {
            sock_diag: SockDiag::open().ok().map(Mutex::new),
            uid,
            uid_is_shared: uid == overflow_uid.unwrap_or(65534)
                && !maps_every_uid(&read("/proc/self/uid_map")),
        }
    }
}

impl Lookup {
    pub(super) fn is_mine(&self, ends: Ends) -> io::Result<bool> {
        let owner = match self.sock_diag.as_ref().map(|diag| diag.lock().find(ends)) {
            Some(Ok(owner)) => owner,
            _ => ends.find_in(table()?),
        };
        self.judge(owner)
    }

    fn judge(&self, owner: Option<Owner>) -> io::Result<bool> {
        match owner {
            None | Some(Owner { inode: 0, .. }) => Err(no_such_socket()),
            Some(owner) if owner.uid != self.uid => Ok(false),
            Some(_) if self.uid_is_shared => Err(io::Error::other(format!(
                "in this user namespace every outside user reads as uid {}, which is ours",
                self.uid
            ))),
            Some(_) => Ok(true),
        }
    }
}

fn maps_every_uid(uid_map: &str) -> bool {
    let counts = uid_map.split_ascii_whitespace().skip(2).step_by(3);
    counts.flat_map(str::parse::<u64>).sum::<u64>() == u64::from(u32::MAX)
}

pub fn holder(address: SocketAddr) -> Option<String> {
    let mut sockets = table().ok()?.into_iter();
    let (_, Owner { uid, inode }) = sockets.find(|(ends, _)| ends.clashes_with(address))?;
    Some(match process_with_socket(inode) {
        Some((pid, name)) => format!("{name} (pid {pid}, uid {uid})"),
        None => format!("a process of uid {uid}"),
    })
}

fn process_with_socket(inode: u64) -> Option<(u32, String)> {
    let socket = format!("socket:[{inode}]");
    let is_socket = |link: &Path| link.read_link().is_ok_and(|to| to == Path::new(&socket));
    let (pid, folder) = numbered(Path::new("/proc")).ok()?.find(|(_, folder)| {
        numbered(&folder.join("fd")).is_ok_and(|mut open| open.any(|(_, link)| is_socket(&link)))
    })?;
    Some((pid, Stat::read(&folder)?.name))
}

/// Every open TCP socket. An IPv4 connection can be in either file.
fn table() -> io::Result<Vec<(Ends, Owner)>> {
    let ipv4 = fs::read_to_string("/proc/net/tcp")?;
    let ipv6 = fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let rows = ipv4.lines().chain(ipv6.lines()).filter_map(parse_row);
    Ok(rows.filter(|(_, owner)| owner.inode != 0).collect())
}

fn parse_row(row: &str) -> Option<(Ends, Owner)> {
    let fields: Vec<&str> = row.split_ascii_whitespace().collect();
    let [_, own, remote, state, _, _, _, uid, _, inode, ..] = fields[..] else {
        return None;
    };
    let connected = u8::from_str_radix(state, 16).ok()? != STATE_LISTEN;
    let remote = connected.then_some(parse_address(remote)?);
    let owner = Owner {
        uid: uid.parse().ok()?,
        inode: inode.parse().ok()?,
    };
    Some((Ends::new(parse_address(own)?, remote), owner))
}

/// The address is printed as 32-bit words, each in the machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..ip.len()).step_by(8) {
        let word = u32::from_str_radix(ip.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(ipv4) => IpAddr::from(ipv4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::super::Owners;
    use super::super::tests::{Connection, every_mix_of_families};
    use super::*;

    fn through_proc() -> Lookup {
        Lookup {
            sock_diag: None,
            ..Lookup::default()
        }
    }

    fn both_ways() -> [Lookup; 2] {
        [Lookup::default(), through_proc()]
    }

    #[test]
    fn proc_finds_peers_and_listeners_in_every_family() {
        for connection in every_mix_of_families() {
            let peer = Ends::new(connection.peer, Some(connection.local));
            // A table that changes while it is read can skip a row.
            let found = |ends| (0..20).any(|_| through_proc().is_mine(ends).unwrap_or(false));
            assert!(found(peer), "{peer:?}");
            assert!(found(Ends::new(connection.local, None)), "{peer:?}");
        }
    }

    #[test]
    fn another_users_socket_is_not_mine() {
        let connection = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
        let mut lookup = Lookup::default();
        lookup.uid += 1;
        let peer = Ends::new(connection.peer, Some(connection.local));
        assert!(!lookup.is_mine(peer).unwrap());
        assert!(!lookup.is_mine(Ends::new(connection.local, None)).unwrap());
    }

    #[test]
    fn a_closed_socket_is_not_roots() {
        let root = Lookup {
            uid: 0,
            ..through_proc()
        };
        assert!(root.judge(Some(Owner { uid: 0, inode: 7 })).unwrap());
        assert!(root.judge(Some(Owner { uid: 0, inode: 0 })).is_err());
    }

    #[test]
    fn a_listener_on_the_port_of_a_peer_that_is_gone_does_not_stand_in_for_it() {
        let connection = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
        let elsewhere = SocketAddr::new(connection.local.ip(), 1);
        for lookup in both_ways() {
            let verdict = Owners(lookup).peer_is_me(elsewhere, connection.local);
            assert_eq!(verdict.unwrap_err().kind(), io::ErrorKind::NotFound);
        }
    }

    #[test]
    fn the_overflow_uid_in_a_user_namespace_proves_nothing() {
        assert!(maps_every_uid("         0          0 4294967295\n"));
        assert!(!maps_every_uid("0 1000 1\n1 100000 65536\n"));
        assert!(!maps_every_uid(""));
        let nobody = Lookup {
            sock_diag: None,
            uid: 65534,
            uid_is_shared: true,
        };
        let verdict = |uid| nobody.judge(Some(Owner { uid, inode: 7 }));
        assert!(verdict(65534).is_err());
        assert!(!verdict(0).unwrap());
    }
}
