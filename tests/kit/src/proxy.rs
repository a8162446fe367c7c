//! A CONNECT and SOCKS proxy that records what it is asked for, and sends every name to loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use super::server::Acceptor;
use super::{Attach, PATIENCE, Request, Sandbox, Server};

pub struct Proxy {
    acceptor: Acceptor,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        Self::for_hosts(&[])
    }

    /// Sends port 443 of every name to `server`, so that a mock can have a real service's name.
    pub fn in_front_of(server: &Server) -> Self {
        Self::for_hosts(&[("", server)])
    }

    /// Sends port 443 of a name to the first server whose host it ends with.
    pub fn for_hosts(servers: &[(&str, &Server)]) -> Self {
        let https = Vec::from_iter(
            servers
                .iter()
                .map(|(host, it)| (format!("{host}:443"), it.port())),
        );
        let targets = Arc::<Mutex<Vec<String>>>::default();
        let seen = targets.clone();
        let acceptor = Acceptor::start(0, move |client| drop(tunnel(&client, &seen, &https)));
        Self { acceptor, targets }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.acceptor.address)
    }

    /// `host:port` for each tunnel, and the URL of each plain request. Those get a 407.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().clone()
    }
}

impl Attach for Proxy {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
            sandbox.set(name, self.url());
            sandbox.set(&name.to_lowercase(), self.url());
        }
    }
}

fn tunnel(
    mut client: &TcpStream,
    seen: &Mutex<Vec<String>>,
    https: &[(String, u16)],
) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    let mut reader = BufReader::new(client);
    let (target, accepted): (_, &[u8]) = match reader.fill_buf()?.first() {
        Some(4) => (socks4_target(&mut reader)?, &[0, 90, 0, 0, 0, 0, 0, 0]),
        Some(5) => (socks5_target(&mut reader)?, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
        _ => (
            Request::read(&mut reader, "http")?.path,
            b"HTTP/1.1 200 Connection established\r\n\r\n",
        ),
    };
    seen.lock().push(target.clone());
    // A plain request has a path after its port. A name with no port would reach this machine's 443.
    let port = target
        .rsplit(':')
        .next()
        .and_then(|port| port.parse::<u16>().ok());
    let mock = https.iter().find(|(end, _)| target.ends_with(end));
    let port = mock.map(|(_, port)| *port).or(port);
    let Some(port) = port.filter(|port| *port >= 1024) else {
        return client.write_all(b"HTTP/1.1 407 Refused\r\ncontent-length: 0\r\n\r\n");
    };
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.write_all(accepted)?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut reader, &mut &server);
            let _ = server.shutdown(Shutdown::Both);
        });
        let _ = io::copy(&mut &server, &mut client);
        client.shutdown(Shutdown::Both)
    })
}

fn take(reader: &mut impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

/// Only the variant 4a, in which the proxy resolves the name.
fn socks4_target(reader: &mut impl BufRead) -> io::Result<String> {
    let (head, mut name) = (take(reader, 8)?, Vec::new());
    reader.skip_until(0)?;
    reader.read_until(0, &mut name)?;
    name.pop();
    Ok(format!(
        "{}:{}",
        String::from_utf8_lossy(&name),
        u16::from_be_bytes([head[2], head[3]])
    ))
}

/// It asks for no password.
fn socks5_target(reader: &mut BufReader<&TcpStream>) -> io::Result<String> {
    let methods = take(reader, 2)?[1];
    take(reader, methods.into())?;
    reader.get_mut().write_all(&[5, 0])?;
    let host = match take(reader, 4)?[3] {
        1 => Ipv4Addr::from(<[u8; 4]>::try_from(take(reader, 4)?).unwrap()).to_string(),
        _ => {
            let length = take(reader, 1)?[0];
            String::from_utf8_lossy(&take(reader, length.into())?).into()
        }
    };
    let port = take(reader, 2)?;
    Ok(format!("{host}:{}", u16::from_be_bytes([port[0], port[1]])))
}
