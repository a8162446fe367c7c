//! Accepts connections, and drains them at the end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Instant, sleep};

use super::Endpoint;

const BACKLOG: u32 = 4096;
/// Past this, hyper itself refuses a request's head. Our own, lower limits get the usual 403.
const BUFFER_LIMIT: usize = 64 * 1024;
/// Long enough for a request that is already on its way to be read, or a reply to be.
const SETTLING_TIME: Duration = Duration::from_millis(25);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // On Unix this only skips TIME_WAIT. On Windows it would let two listeners share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Endpoint {
    /// Serves until the future is dropped.
    pub async fn serve(self: &Arc<Self>, listener: &TcpListener) -> Infallible {
        tokio::select! {
            never = self.accept(listener) => never,
            never = self.connections.close_overdue() => never,
        }
    }

    /// Closes the port, but first takes the callers who have already connected.
    pub fn close(self: &Arc<Self>, listener: TcpListener) {
        let Ok(listener) = listener.into_std() else {
            return;
        };
        for (stream, peer) in std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize) {
            let stream = stream
                .set_nonblocking(true)
                .and_then(|()| TcpStream::from_std(stream));
            if let Ok((local, stream)) =
                stream.and_then(|stream| Ok((stream.local_addr()?, stream)))
            {
                self.converse(stream, local, peer);
            }
        }
    }

    /// After the port is closed: finishes the requests in flight and closes every connection.
    pub async fn drain(&self) {
        let deadline = self.broker.deadline() + Duration::from_secs(1);
        self.connections.start_draining();
        // On a busy machine one sleep can end before any connection has been looked at.
        sleep(Duration::from_millis(1)).await;
        loop {
            sleep(SETTLING_TIME).await;
            if !self.connections.close_idle() || Instant::now() >= deadline {
                break;
            }
        }
        self.finish_audit();
        // `azbroker stop` may be in this container, and must see its connection close before PID 1 goes.
        if self.connections.close_all() {
            sleep(SETTLING_TIME * 2).await;
        }
    }

    async fn accept(self: &Arc<Self>, listener: &TcpListener) -> Infallible {
        let exact_address = listener
            .local_addr()
            .ok()
            .filter(|address| !address.ip().is_unspecified());
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    if self.connections.is_full() {
                        self.connections.close_longest_idle();
                        tokio::task::yield_now().await;
                    }
                    if let Some(local) = exact_address.or_else(|| stream.local_addr().ok()) {
                        self.converse(stream, local, peer);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely out of descriptors, so free one.
                Err(error) => {
                    tracing::debug!("cannot accept a connection: {error}");
                    self.connections.close_longest_idle();
                    sleep(Duration::from_millis(5)).await;
                }
            }
        }
    }

    fn converse(self: &Arc<Self>, stream: TcpStream, local: SocketAddr, peer: SocketAddr) {
        let (endpoint, mut http) = (Arc::clone(self), http1::Builder::new());
        http.half_close(true)
            .auto_date_header(false)
            .writev(false)
            .max_buf_size(BUFFER_LIMIT);
        self.connections
            .spawn(local, peer, |connection| async move {
                let service = service_fn(|request| endpoint.answer(&connection, request));
                // hyper's error says nothing that the caller sent, and most are callers hanging up.
                if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
                    tracing::trace!("connection from {peer}: {error}");
                }
            });
    }
}
