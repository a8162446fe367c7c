//! The HTTP server under every mock: one thread for each connection.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, Type};

use super::{Fault, PATIENCE, Reply, Request, Script, millis, tls};

/// How often a waiting thread checks whether it should stop.
pub(super) const TICK: Duration = millis(20);

/// Hands each connection to a new thread, until dropped.
pub(super) struct Acceptor {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Acceptor {
    pub fn start(port: u16, serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("a free port");
        let address = listener.local_addr().unwrap();
        let stopped = Arc::new(AtomicBool::new(false));
        let (stop, serve) = (stopped.clone(), Arc::new(serve));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if stop.load(SeqCst) {
                    return;
                }
                let _ = stream.set_nodelay(true);
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { address, stopped }
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        let _ = TcpStream::connect_timeout(&self.address, TICK);
    }
}

/// Whether the peer is still connected. Takes one [`TICK`] when it is.
pub(super) fn is_open(stream: &TcpStream) -> bool {
    let _ = stream.set_read_timeout(Some(TICK));
    match stream.peek(&mut [0]) {
        Ok(0) => false,
        Ok(_) => {
            std::thread::sleep(TICK);
            true
        }
        Err(error) => is_timeout(&error),
    }
}

pub fn is_timeout(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    matches!(error.kind(), WouldBlock | TimedOut | Interrupted)
}

/// A port that refuses connections, and that nothing else can take while this lives.
pub struct ClosedPort {
    pub address: SocketAddr,
    _holders: (Socket, TcpStream),
}

impl ClosedPort {
    pub fn reserve() -> Self {
        // The port is the client end of a connection, because macOS does not refuse one that is only bound.
        let any = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let listener = TcpListener::bind(any).unwrap();
        let client = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        client.bind(&any.into()).unwrap();
        let target = listener.local_addr().unwrap();
        client.connect(&target.into()).unwrap();
        let (accepted, address) = listener.accept().unwrap();
        Self {
            address,
            _holders: (client, accepted),
        }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }
}

/// Where and how a mock listens. The default is plain HTTP on a free port.
#[derive(Clone, Default)]
pub struct Listen {
    pub port: u16,
    pub tls: bool,
    /// Certificate names besides `127.0.0.1`, `localhost` and `MOCK_HOST`.
    pub names: Vec<String>,
}

impl Listen {
    pub fn tls() -> Self {
        Self {
            tls: true,
            ..Self::default()
        }
    }
}

type Handler = Box<dyn Fn(&Request, &Script) -> Reply + Send + Sync>;

pub struct Server {
    script: Arc<Script>,
    shared: Arc<Shared>,
    acceptor: Acceptor,
}

struct Shared {
    scheme: &'static str,
    script: Arc<Script>,
    handler: Handler,
    requests: Mutex<Vec<Request>>,
    active: AtomicUsize,
    peak: AtomicUsize,
}

super::built_on!(Server, script: Script);

impl Server {
    pub fn http(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Listen::default(), move |request, _| handler(request))
    }

    pub fn https(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Listen::tls(), move |request, _| handler(request))
    }

    pub fn start(
        listen: Listen,
        handler: impl Fn(&Request, &Script) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let script = Arc::new(Script::default());
        let shared = Arc::new(Shared {
            scheme: if listen.tls { "https" } else { "http" },
            script: script.clone(),
            handler: Box::new(handler),
            requests: Mutex::default(),
            active: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        });
        let tls = listen.tls.then(|| tls::server_config(&listen.names));
        let server = shared.clone();
        let acceptor = Acceptor::start(listen.port, move |socket| {
            // An error here only means that the client went away.
            let _ = match &tls {
                None => server.converse(&socket, &socket),
                Some(config) => {
                    let session = rustls::ServerConnection::new(config.clone()).unwrap();
                    server.converse(rustls::StreamOwned::new(session, &socket), &socket)
                }
            };
        });
        Self {
            script,
            shared,
            acceptor,
        }
    }

    pub fn port(&self) -> u16 {
        self.acceptor.address.port()
    }

    /// The URL has no final slash.
    pub fn url(&self) -> String {
        self.url_named("127.0.0.1")
    }

    pub fn url_named(&self, host: &str) -> String {
        format!("{}://{host}:{}", self.shared.scheme, self.port())
    }

    /// Every request that arrived, including those that a fault answered.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.requests.lock())
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().len()
    }

    pub fn count_for(&self, resource: &str) -> usize {
        let requests = self.shared.requests.lock();
        let resources = requests.iter().filter_map(Request::resource);
        resources.filter(|asked| *asked == resource).count()
    }

    /// The most requests that were ever waiting for an answer at once.
    pub fn peak_concurrency(&self) -> usize {
        self.shared.peak.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script.stop();
    }
}

impl Shared {
    fn converse(&self, stream: impl Read + Write, socket: &TcpStream) -> io::Result<()> {
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut stream = BufReader::new(stream);
        loop {
            socket.set_read_timeout(Some(2 * PATIENCE))?;
            let request = Request::read(&mut stream, self.scheme)?;
            let turn = self.script.turn(request.resource());
            self.requests.lock().push(request.clone());
            let active = self.active.fetch_add(1, SeqCst) + 1;
            self.peak.fetch_max(active, SeqCst);
            let due = turn.delay(|| is_open(socket));
            self.active.fetch_sub(1, SeqCst);
            if !due || self.script.stopped() || matches!(turn.fault, Some(Fault::Refused)) {
                return SockRef::from(socket).set_linger(Some(Duration::ZERO));
            }
            let reply = turn.distort(|| (self.handler)(&request, &self.script));
            let mut write = |bytes: &[u8]| {
                stream.get_mut().write_all(bytes)?;
                stream.get_mut().flush()
            };
            write(self.head(&reply).as_bytes())?;
            if request.method != "HEAD" {
                turn.send(&reply.body, write)?;
            }
            if request.header("connection") == Some("close") {
                return Ok(());
            }
        }
    }

    fn head(&self, reply: &Reply) -> String {
        let now = jiff::Timestamp::from_second(self.script.now()).unwrap();
        let date = now.strftime("%a, %d %b %Y %H:%M:%S GMT");
        let reason = hyper::StatusCode::from_u16(reply.status).ok();
        let reason = reason.and_then(|status| status.canonical_reason());
        let (status, reason) = (reply.status, reason.unwrap_or("Unknown"));
        let mut head = format!("HTTP/1.1 {status:03} {reason}\r\ndate: {date}\r\n");
        if reply.header("content-length").is_none() {
            head += &format!("content-length: {}\r\n", reply.body.len());
        }
        for (name, value) in &reply.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head + "\r\n"
    }
}
