use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use super::*;

pub(crate) struct Connection {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    client: TcpStream,
    _server: (TcpListener, TcpStream),
}

impl Connection {
    pub(crate) fn open(listen_on: &str, connect_to: &str) -> io::Result<Self> {
        let listener = TcpListener::bind((listen_on, 0))?;
        let client = TcpStream::connect((connect_to, listener.local_addr()?.port()))?;
        let (accepted, peer) = listener.accept()?;
        Ok(Self {
            local: accepted.local_addr()?,
            peer,
            client,
            _server: (listener, accepted),
        })
    }
}

/// IPv4, and whichever of the others this machine has. Linux alone lets a test use a wildcard
/// without asking the user.
pub(crate) fn every_mix_of_families() -> Vec<Connection> {
    const MAPPED: &str = "::ffff:127.0.0.1";
    let mut mixes = vec![("::1", "::1"), ("127.0.0.1", MAPPED), (MAPPED, "127.0.0.1")];
    if cfg!(target_os = "linux") {
        mixes.extend([("0.0.0.0", "127.0.0.1"), ("::", "::1"), ("::", MAPPED)]);
    }
    let others = (mixes.into_iter()).filter_map(|(on, to)| Connection::open(on, to).ok());
    let ipv4 = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
    others.chain([ipv4]).collect()
}

#[tokio::test]
async fn our_own_peers_and_listeners_are_ours_in_every_family() {
    let owners = Owners::default();
    for Connection { local, peer, .. } in &every_mix_of_families() {
        assert!(owners.peer_is_mine(*local, *peer).await.unwrap(), "{peer}");
        assert!(owners.listener_is_mine(*local).await.unwrap(), "{local}");
        assert!(owners.peer_process(*local, *peer, &[]).is_some(), "{peer}");
    }
}

#[tokio::test]
async fn a_half_closed_peer_is_ours_and_a_closed_one_is_not() {
    let owners = Owners::default();
    let connection = Connection::open("127.0.0.1", "127.0.0.1").unwrap();
    let verdict = || owners.peer_is_mine(connection.local, connection.peer);
    connection.client.shutdown(Shutdown::Write).unwrap();
    assert!(verdict().await.unwrap());
    drop(connection.client);
    // Another test's child may hold a copy of the socket until it execs, and Windows is slow.
    let deadline = Instant::now() + Duration::from_secs(30);
    while cfg!(unix) && verdict().await.unwrap_or(false) {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[tokio::test]
async fn a_port_holder_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let wildcard = SocketAddr::from(([0, 0, 0, 0], address.port()));
    let pid = format!("(pid {}", std::process::id());
    // Another test's child holds a copy of the socket until it execs, and may be named until then.
    let deadline = Instant::now() + Duration::from_secs(30);
    for address in [address, wildcard] {
        loop {
            let holder = port_holder(address).await;
            if holder.as_ref().is_some_and(|name| name.contains(&pid)) {
                break;
            }
            assert!(Instant::now() < deadline, "{holder:?}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn the_closest_listener_wins_whatever_the_order() {
    let ends = |address: &str| Ends::new(address.parse().unwrap(), None);
    let reached = |address, table: &[&'static str]| {
        let rows = || table.iter().map(|&row| (ends(row), row));
        let found = ends(address).find_in(rows());
        assert_eq!(found, ends(address).find_in(rows().rev()));
        found
    };
    let table = ["127.0.0.1:80", "0.0.0.0:80", "[::]:80", "0.0.0.0:81"];
    assert_eq!(reached("127.0.0.1:80", &table), Some("127.0.0.1:80"));
    assert_eq!(reached("127.0.0.2:80", &table), Some("0.0.0.0:80"));
    assert_eq!(reached("127.0.0.1:80", &table[2..]), Some("[::]:80"));
    assert_eq!(reached("[::1]:80", &table), Some("[::]:80"));
    assert_eq!(reached("[::1]:81", &table), None);
}
