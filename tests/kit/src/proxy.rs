//! A CONNECT proxy that records what it is asked for, and sends every name to loopback.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use super::server::Acceptor;
use super::{Attach, PATIENCE, Request, Sandbox};

pub struct Proxy {
    acceptor: Acceptor,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let targets = Arc::<Mutex<Vec<String>>>::default();
        let seen = targets.clone();
        let acceptor = Acceptor::start(0, move |client| drop(tunnel(&client, &seen)));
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

fn tunnel(mut client: &TcpStream, seen: &Mutex<Vec<String>>) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    let mut reader = BufReader::new(client);
    let request = Request::read(&mut reader, "http")?;
    seen.lock().push(request.path.clone());
    let port = request.path.rsplit(':').next();
    // A name with no port of its own would reach whatever this machine runs on 443.
    let port = port.and_then(|port| port.parse::<u16>().ok());
    let Some(port) = port.filter(|port| request.method == "CONNECT" && *port >= 1024) else {
        return client.write_all(b"HTTP/1.1 407 Refused\r\ncontent-length: 0\r\n\r\n");
    };
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut reader, &mut &server);
            let _ = server.shutdown(Shutdown::Both);
        });
        let _ = io::copy(&mut &server, &mut client);
        client.shutdown(Shutdown::Both)
    })
}
