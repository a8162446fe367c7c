//! Accepts connections, and drains them at the end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep};

use super::Endpoint;
use super::router::Server;
use crate::os::port::BACKLOG;

/// Past this, hyper itself refuses a request's head. Our own, lower limits get the usual 403.
const BUFFER_LIMIT: usize = 64 * 1024;
/// This is long enough for a request or a reply that is already in transit to be read.
const SETTLING_TIME: Duration = Duration::from_millis(25);
/// How long a drain waits for the first request on a connection that may be another run's.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(2);

#[async_trait]
impl Server for Endpoint {
    async fn serve(self: Arc<Self>, listener: Arc<TcpListener>) {
        match self.accept(&listener, true).await {}
    }

    fn serve_queue(self: Arc<Self>, listener: TcpListener) {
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
                self.serve_connection(stream, local, peer, true);
            }
        }
    }

    fn dismiss_runs(&self) {
        self.connections
            .close_where(|connection| connection.is_registration.load(Relaxed));
    }
}

impl Endpoint {
    /// Serves a run's own port until the runtime ends.
    pub(crate) fn serve_own_port(self: &Arc<Self>, listener: TcpListener) {
        let endpoint = Arc::clone(self);
        tokio::spawn(async move { endpoint.accept(&listener, false).await });
    }

    /// Finishes the requests in flight and closes every connection. Call it after the port is closed.
    pub(crate) async fn drain(&self) {
        let (start, own_deadline) = (Instant::now(), self.broker.deadline());
        self.connections.start_draining();
        // On a busy machine one sleep can end before any connection has been looked at.
        sleep(Duration::from_millis(1)).await;
        loop {
            sleep(SETTLING_TIME).await;
            // A request that we relay has its own run's time limit.
            let deadline = own_deadline.max(self.router.relaying_until()) + Duration::from_secs(1);
            let spares_fresh = self.router.has_met_run() && start.elapsed() < FIRST_REQUEST_GRACE;
            if !self.connections.close_idle(spares_fresh) || Instant::now() >= deadline {
                break;
            }
        }
        // `azbroker stop` may be in this container, and must see its connection close before PID 1 goes.
        if self.connections.close_all() {
            sleep(SETTLING_TIME * 2).await;
        }
    }

    async fn accept(self: &Arc<Self>, listener: &TcpListener, is_routed: bool) -> Infallible {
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
                        self.serve_connection(stream, local, peer, is_routed);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // We are most likely out of descriptors, so we free one.
                Err(error) => {
                    tracing::debug!(%error, "cannot accept a connection: {error}");
                    self.connections.close_longest_idle();
                    sleep(Duration::from_millis(5)).await;
                }
            }
        }
    }

    fn serve_connection(
        self: &Arc<Self>,
        stream: TcpStream,
        local: SocketAddr,
        peer: SocketAddr,
        is_routed: bool,
    ) {
        let (endpoint, mut http) = (Arc::clone(self), http1::Builder::new());
        http.half_close(true)
            .auto_date_header(false)
            .writev(false)
            .max_buf_size(BUFFER_LIMIT);
        self.connections
            .spawn(local, peer, is_routed, |connection| async move {
                let service = service_fn(|request| endpoint.answer(&connection, request));
                // hyper's errors never quote the request, so they are safe to log. Most only mean that a
                // caller hung up.
                if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
                    tracing::trace!(%peer, "connection from {peer}: {error}");
                }
            });
    }
}
