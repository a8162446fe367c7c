//! The standard port on a real machine.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::port::Wire;
use super::runs::Runs;
use crate::client::{Client, Error, OpenConnection};
use crate::config::{base_url, loopback_address};
use crate::model::Failure;
use crate::os::blocking::inspect_system;
use crate::os::port;
use crate::os::socket_owner::port_holder;
use crate::protocol::{self, Handover, Holder, Registration};

/// The bound on one call to the holder. It is reached only if that is stuck.
const PATIENCE: Duration = Duration::from_secs(3);

/// What answers the callers of the port.
#[async_trait]
pub(crate) trait Server: Send + Sync {
    async fn serve(self: Arc<Self>, listener: Arc<TcpListener>);
    /// Takes the callers who have already connected, and closes the port.
    fn serve_queue(self: Arc<Self>, listener: TcpListener);
    /// Closes the connections on which runs have registered.
    fn dismiss_runs(&self);
}

pub(crate) struct Sockets {
    pub(super) address: SocketAddr,
    pub(super) server: Weak<dyn Server>,
    /// A daemon has none.
    pub(super) own: Option<Registration>,
    pub(super) runs: Arc<Runs>,
}

/// Dropping it stops the accepting.
pub(crate) struct Listening {
    listener: Arc<TcpListener>,
    accepting: JoinSet<()>,
}

impl Sockets {
    pub(super) fn serve(&self, listener: TcpListener) -> Listening {
        let (listener, mut accepting) = (Arc::new(listener), JoinSet::new());
        if let Some(server) = self.server.upgrade() {
            accepting.spawn(server.serve(Arc::clone(&listener)));
        }
        Listening {
            listener,
            accepting,
        }
    }

    fn holder(&self, patience: Duration) -> Client {
        let reachable = loopback_address(&base_url(self.address));
        Client::local(reachable.unwrap_or(self.address), None, patience)
    }
}

#[async_trait]
impl Wire for Sockets {
    type Listener = Listening;
    type Line = OpenConnection;

    fn listen(&self) -> io::Result<Listening> {
        port::listen(self.address).map(|listener| self.serve(listener))
    }

    fn listen_as_successor(&self) -> io::Result<Listening> {
        port::listen_as_successor(self.address).map(|listener| self.serve(listener))
    }

    fn admit_successor(&self, held: &Listening) -> bool {
        port::admit_successor(&held.listener)
    }

    async fn close(&self, mut held: Listening) {
        held.accepting.shutdown().await;
        if let Some((server, listener)) = self.server.upgrade().zip(Arc::into_inner(held.listener))
        {
            server.serve_queue(listener);
        }
    }

    async fn cannot_listen(&self, error: io::Error) -> Failure {
        cannot_listen(self.address, &error).await
    }

    async fn connect(&self) -> Result<OpenConnection, Error> {
        self.holder(PATIENCE).open().await
    }

    async fn closed(&self, line: &mut OpenConnection) {
        line.closed().await;
    }

    async fn register(
        &self,
        line: &mut OpenConnection,
        patience: Duration,
    ) -> Result<Holder, Error> {
        self.holder(patience)
            .post_on(line, protocol::RUNS, &self.own)
            .await
    }

    async fn can_see(&self, holder: &Holder) -> bool {
        let process = holder.process;
        inspect_system(move || process.is_alive())
            .await
            .unwrap_or(false)
    }

    async fn claim(&self, line: &mut OpenConnection) -> Result<Handover, Error> {
        let holder = self.holder(PATIENCE);
        let handover: Handover = holder.post_on(line, protocol::CLAIM_PORT, &()).await?;
        for run in &handover.runs {
            // A run that does not fit is turned away when it registers.
            drop(self.runs.add(run.clone()));
        }
        Ok(handover)
    }

    async fn release(&self, line: &mut OpenConnection) -> Result<(), Error> {
        self.holder(PATIENCE)
            .post_on(line, protocol::RELEASE_PORT, &())
            .await
    }

    async fn other_runs(&self) -> Vec<Registration> {
        self.runs.forget_ended().await;
        let (mut others, own) = (self.runs.all(), self.own.as_ref().map(|own| own.id));
        others.retain(|run| Some(run.id) != own);
        others.sort_by_key(|run| run.id);
        others
    }

    async fn ask_to_take_port(&self, run: &Registration, patience: Duration) {
        let broker = Client::local(run.id.address(), None, patience);
        drop(broker.post::<()>(protocol::TAKE_PORT, &()).await);
    }

    fn dismiss_runs(&self) {
        if let Some(server) = self.server.upgrade() {
            server.dismiss_runs();
        }
    }

    fn report_silence(&self, holder: Option<&Holder>) {
        let pid = holder.map(|holder| format!(" (pid {})", holder.process.pid));
        tracing::warn!(
            address = %self.address,
            "the broker that holds {}{} has stopped answering, so a provider that calls it waits; resume or end that process",
            self.address,
            pid.unwrap_or_default()
        );
    }
}

pub(crate) async fn cannot_listen(address: SocketAddr, error: &io::Error) -> Failure {
    if error.kind() == ErrorKind::AddrInUse {
        let holder = port_holder(address)
            .await
            .unwrap_or_else(|| "another program".into());
        return Failure::system(
            format!("the port {address} is taken by {holder}"),
            "stop that, or set listen to another port",
        );
    }
    Failure::system(
        format!("cannot listen on {address}: {error}"),
        "set listen to an address of this machine",
    )
}
