//! Linux: `sock_diag`, or `/proc/net` where a sandbox or a small kernel lacks that.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::sock_diag::SockDiag;
use super::{Ends, no_such_socket};
use crate::os::process::stat::{Stat, numbered};
use crate::os::process::table::all_pids;

pub(crate) const STATE_LISTEN: u8 = 10;
/// `/proc/net` can skip a row when it changes while it is read, so one miss proves nothing.
const TABLE_READS: usize = 20;
/// One read can take a second where thousands of connections have just closed.
const REREAD_LIMIT: Duration = Duration::from_secs(2);
const RECENT_CALLERS: usize = 64;
const NEWEST_FIRST: usize = 4;
const MOST_DESCENDANTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub uid: u32,
    /// This is 0 once no process holds the socket, and `uid` may then be 0 too.
    pub inode: u64,
}

/// A process, and its descriptor for a socket.
#[derive(Clone, Copy)]
struct Opened {
    pid: u32,
    descriptor: u32,
}

type Table = Vec<(Ends, Owner)>;

pub(crate) struct Lookup {
    sock_diag: Option<Mutex<SockDiag>>,
    uid: u32,
    /// In a user namespace, every user from outside it reads as this same uid.
    uid_is_shared: bool,
    /// The callers that were found last, newest first. They are likely to call again, on the same descriptor.
    recent: Mutex<Vec<Opened>>,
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
            recent: Mutex::default(),
        }
    }
}

impl Lookup {
    /// This does not block. It returns `None` where the kernel lacks `sock_diag`.
    pub(super) fn is_mine_by_sock_diag(&self, ends: Ends) -> Option<io::Result<bool>> {
        Some(self.judge(self.ask_sock_diag(ends)?))
    }

    pub(super) fn is_mine_by_table(&self, ends: Ends) -> io::Result<bool> {
        self.judge(search(table, |rows| ends.find_in(rows))?)
    }

    pub(super) fn process_of(&self, ends: Ends, families: &[u32]) -> Option<u32> {
        let by_table = || search(table, |rows| ends.find_in(rows)).ok()?;
        let inode = self.ask_sock_diag(ends).unwrap_or_else(by_table)?.inode;
        let recent = self.recent.lock().clone();
        let again = recent.iter().copied().find(|known| known.is_socket(inode));
        let latest = Vec::from_iter(recent.iter().take(NEWEST_FIRST).map(|known| known.pid));
        let found = again.or_else(|| holder_among(latest, inode)).or_else(|| {
            // Each process costs a call for each descriptor, so the likely ones go first.
            let all = all_pids();
            let (newest, older) = all.split_at(all.len().min(NEWEST_FIRST));
            holder_among(newest.into(), inode).or_else(|| {
                let family = descendants(families);
                let (likely, unlikely): (Vec<u32>, Vec<u32>) =
                    older.iter().partition(|pid| family.contains(pid));
                holder_among([likely, unlikely].concat(), inode)
            })
        })?;
        let mut recent = self.recent.lock();
        recent.retain(|known| known.pid != found.pid);
        recent.insert(0, found);
        recent.truncate(RECENT_CALLERS);
        Some(found.pid)
    }

    fn ask_sock_diag(&self, ends: Ends) -> Option<Option<Owner>> {
        self.sock_diag.as_ref()?.lock().find(ends).ok()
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

pub(crate) fn holder(address: SocketAddr) -> Option<String> {
    let clashing = |rows: Table| {
        rows.into_iter()
            .find(|(ends, _)| ends.clashes_with(address))
    };
    let (_, Owner { uid, inode }) = search(table, clashing).ok()??;
    let named = holder_among(all_pids(), inode).and_then(|Opened { pid, .. }| {
        let name = Stat::read(Path::new(&format!("/proc/{pid}")))?.name;
        Some(format!("{name} (pid {pid}, uid {uid})"))
    });
    named.or_else(|| Some(format!("a process of uid {uid}")))
}

/// Those processes and all below them. A kernel may not list children, and then gives only `roots`.
fn descendants(roots: &[u32]) -> BTreeSet<u32> {
    let (mut found, mut unread) = (BTreeSet::new(), roots.to_vec());
    while found.len() < MOST_DESCENDANTS
        && let Some(pid) = unread.pop()
    {
        if found.insert(pid) {
            for (_, thread) in numbered(Path::new(&format!("/proc/{pid}/task")))
                .into_iter()
                .flatten()
            {
                let children = fs::read_to_string(thread.join("children")).unwrap_or_default();
                unread.extend(
                    children
                        .split_ascii_whitespace()
                        .flat_map(str::parse::<u32>),
                );
            }
        }
    }
    found
}

/// The first of `pids` that has the socket open.
fn holder_among(pids: Vec<u32>, inode: u64) -> Option<Opened> {
    pids.into_iter().find_map(|pid| {
        let open = numbered(Path::new(&format!("/proc/{pid}/fd"))).ok()?;
        open.map(|(descriptor, _)| Opened { pid, descriptor })
            .find(|opened| opened.is_socket(inode))
    })
}

impl Opened {
    fn is_socket(self, inode: u64) -> bool {
        let Self { pid, descriptor } = self;
        fs::read_link(format!("/proc/{pid}/fd/{descriptor}"))
            .is_ok_and(|to| to == Path::new(&format!("socket:[{inode}]")))
    }
}

fn search<T>(
    read: impl Fn() -> io::Result<Table>,
    pick: impl Fn(Table) -> Option<T>,
) -> io::Result<Option<T>> {
    let start = Instant::now();
    let in_time = (0..TABLE_READS).take_while(|reads| *reads < 2 || start.elapsed() < REREAD_LIMIT);
    let mut attempts = in_time.map(|_| read().map(&pick));
    attempts.find_map(Result::transpose).transpose()
}

/// Every open TCP socket. An IPv4 connection can be in either file.
fn table() -> io::Result<Table> {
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
    fn proc_finds_peers_listeners_and_processes_in_every_family() {
        for connection in every_mix_of_families() {
            let peer = Ends::new(connection.peer, Some(connection.local));
            for ends in [peer, Ends::new(connection.local, None)] {
                assert!(through_proc().is_mine_by_table(ends).unwrap(), "{ends:?}");
            }
            assert!(through_proc().process_of(peer, &[]).is_some(), "{peer:?}");
        }
    }

    #[test]
    fn a_socket_that_is_gone_at_the_first_look_up_costs_no_search_of_the_table() {
        let connection = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
        let has_diagnostics = Lookup::default()
            .ask_sock_diag(Ends::new(connection.local, None))
            .is_some();
        let closed = Ends::new("127.0.0.1:1".parse().unwrap(), None);
        assert_eq!(
            Lookup::default().ask_sock_diag(closed),
            has_diagnostics.then_some(None)
        );
    }

    #[test]
    fn a_row_that_one_read_of_the_table_skips_is_found_by_the_next() {
        let ends = Ends::new("127.0.0.1:1".parse().unwrap(), None);
        let (owner, reads) = (Owner { uid: 7, inode: 7 }, std::cell::Cell::new(0));
        let skipping = || {
            reads.set(reads.get() + 1);
            Ok(Vec::from_iter((reads.get() == 3).then_some((ends, owner))))
        };
        let found = || search(skipping, |rows| ends.find_in(rows)).unwrap();
        assert_eq!((found(), reads.get()), (Some(owner), 3));
        assert_eq!((found(), reads.get()), (None, 3 + TABLE_READS));
    }

    #[tokio::test]
    async fn another_users_socket_is_not_mine() {
        let connection = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
        for mut lookup in both_ways() {
            lookup.uid += 1;
            let (owners, local) = (Owners(lookup.into()), connection.local);
            assert!(!owners.peer_is_mine(local, connection.peer).await.unwrap());
            assert!(!owners.listener_is_mine(local).await.unwrap());
        }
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

    #[tokio::test]
    async fn a_listener_on_the_port_of_a_peer_that_is_gone_does_not_stand_in_for_it() {
        let connection = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
        let elsewhere = SocketAddr::new(connection.local.ip(), 1);
        for lookup in both_ways() {
            let owners = Owners(lookup.into());
            let verdict = owners.peer_is_mine(elsewhere, connection.local).await;
            assert_eq!(verdict.unwrap_err().kind(), io::ErrorKind::NotFound);
        }
    }

    #[test]
    fn the_overflow_uid_in_a_user_namespace_proves_nothing() {
        assert!(maps_every_uid("         0          0 4294967295\n"));
        assert!(!maps_every_uid("0 1000 1\n1 100000 65536\n"));
        assert!(!maps_every_uid(""));
        let nobody = Lookup {
            uid: 65534,
            uid_is_shared: true,
            ..through_proc()
        };
        let verdict = |uid| nobody.judge(Some(Owner { uid, inode: 7 }));
        assert!(verdict(65534).is_err());
        assert!(!verdict(0).unwrap());
    }
}
