//! Holding the standard port, and passing it on without refusing a connection.
//!
//! One broker listens there. Each other run registers with it and watches its process. A holder that
//! leaves in good order asks a run to claim the port. If it is killed, the runs race to listen.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Method;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::Router;
use crate::client::{self, Client, retrying};
use crate::config::{base_url, loopback_address};
use crate::endpoint::{Endpoint, OwnRun, cannot_listen};
use crate::model::Failure;
use crate::os::port;
use crate::os::process::ExitWatch;
use crate::protocol::{self, Handover, Holder};

/// The bound on joining, claiming or passing on the port. It is reached only if the other side is stuck.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long runs get to register again, after a holder that may have been killed. A daemon's is
/// short, because its own callers wait for it. A run only refuses those who wait.
const RUNS_SETTLE: Duration = Duration::from_secs(1);
const DAEMON_SETTLES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Port {
    state: Mutex<PortState>,
    /// Taking the port and leaving it must not overlap.
    turn: tokio::sync::Mutex<()>,
    released: Notify,
}

#[derive(Default)]
struct PortState {
    held: Option<Listening>,
    /// Another broker is claiming the port, and has until then to finish.
    claimed_until: Option<Instant>,
    /// Where listeners cannot overlap, the port is free for a moment. Until then it is the claimant's.
    yielded_until: Option<Instant>,
    is_leaving: bool,
    settled_at: Option<Instant>,
}

struct Listening {
    listener: Arc<TcpListener>,
    accepting: JoinHandle<()>,
}

/// How a run takes part in the port.
enum PortRole {
    Holder,
    Registered(Holder),
}

impl Port {
    pub(crate) fn settled_at(&self) -> Instant {
        self.state.lock().settled_at.unwrap_or_else(Instant::now)
    }

    /// Fails while the port is changing hands.
    pub(crate) fn require_steady(&self) -> Result<(), Failure> {
        let state = self.state.lock();
        if state.held.is_some() && !state.is_claimed() && !state.is_leaving {
            Ok(())
        } else {
            Err(changing_hands())
        }
    }

    fn is_held(&self) -> bool {
        self.state.lock().held.is_some()
    }

    fn is_yielded(&self) -> bool {
        self.state
            .lock()
            .yielded_until
            .is_some_and(|until| Instant::now() < until)
    }

    /// Stops accepting, and returns the listener with whatever waits in its queue.
    async fn take_listener(&self) -> Option<TcpListener> {
        let held = self.state.lock().held.take()?;
        held.accepting.abort();
        drop(held.accepting.await);
        Arc::into_inner(held.listener)
    }
}

impl PortState {
    fn is_claimed(&self) -> bool {
        self.claimed_until
            .is_some_and(|until| Instant::now() < until)
    }
}

impl Router {
    pub(crate) fn has_given_up_port(&self) -> bool {
        self.has_seen_run() && !self.port.is_held()
    }
}

impl Endpoint {
    /// Serves a daemon's listener.
    pub(crate) fn hold_port(self: &Arc<Self>, listener: TcpListener) {
        self.hold(listener, DAEMON_SETTLES);
    }

    /// Takes the port for a daemon. A run that holds it gives it up.
    pub(crate) async fn acquire_port(self: &Arc<Self>) -> Result<(), Failure> {
        let address = self.settings.listen;
        let attempt = || async {
            match port::listen(address) {
                Ok(listener) => {
                    self.hold_port(listener);
                    Ok(())
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => self.claim().await,
                Err(error) => Err(client::Error::Failed(cannot_listen(address, &error).await)),
            }
        };
        if retrying(PATIENCE, attempt).await.is_err() {
            // The error of a last try says who holds the port.
            match port::listen(address) {
                Ok(listener) => self.hold_port(listener),
                Err(error) => return Err(cannot_listen(address, &error).await),
            }
        }
        Ok(())
    }

    /// Holds the port for this run or registers with its holder, and keeps that up in the background.
    pub(crate) async fn join_port(self: &Arc<Self>) -> Result<(), Failure> {
        let (mut role, endpoint) = (self.join().await?, Arc::clone(self));
        tokio::spawn(async move {
            loop {
                let holder_ends = async {
                    let PortRole::Registered(holder) = &role else {
                        return None;
                    };
                    ExitWatch::new(holder.pid).ok()?.exited().await;
                    Some(())
                };
                tokio::select! {
                    Some(()) = holder_ends => {}
                    () = endpoint.router.port.released.notified() => {}
                }
                match endpoint.join().await {
                    Ok(next) => role = next,
                    Err(failure) => {
                        return tracing::debug!(cause = %failure, "left the standard port: {failure}");
                    }
                }
            }
        });
        Ok(())
    }

    /// Closes the port, after passing it to a live run if there is one.
    pub(crate) async fn leave_port(self: &Arc<Self>) {
        let port = &self.router.port;
        port.state.lock().is_leaving = true;
        let _turn = port.turn.lock().await;
        let passing_on = async {
            let mut others = self.router.live_runs().await.unwrap_or_default();
            others.retain(|run| Some(run.id) != self.run_id());
            // The newest run is likely to last longest.
            while let Some(run) = others.pop().filter(|_| port.is_held()) {
                drop(
                    Client::local(run.id.address(), None, PATIENCE)
                        .post::<()>(protocol::TAKE_PORT, &())
                        .await,
                );
            }
        };
        if port.is_held() {
            drop(timeout(PATIENCE * 2, passing_on).await);
        }
        if let Some(listener) = port.take_listener().await {
            self.close(listener);
        }
    }

    /// Lets go of a socket that systemd keeps open. Those who wait there are served at the next start.
    pub(crate) async fn abandon_port(&self) {
        drop(self.router.port.take_listener().await);
    }

    pub(in crate::endpoint) fn offer_port(&self) -> Result<Handover, Failure> {
        let mut state = self.router.port.state.lock();
        if self.run.is_none() && !state.is_leaving {
            return Err(Failure::system("a daemon holds the port", "stop it first"));
        }
        let held = state
            .held
            .as_ref()
            .filter(|_| !state.is_claimed())
            .ok_or_else(changing_hands)?;
        let handover = Handover {
            is_shared: port::admit_successor(&held.listener),
            runs: self.router.runs.lock().clone(),
            unsettled_ms: state
                .settled_at
                .map_or(0, |at| at.duration_since(Instant::now()).as_millis() as u64),
        };
        state.claimed_until = Some(Instant::now() + PATIENCE);
        state.yielded_until = state.claimed_until.filter(|_| !handover.is_shared);
        Ok(handover)
    }

    pub(in crate::endpoint) async fn release_port(self: &Arc<Self>) -> Result<(), Failure> {
        let port = &self.router.port;
        if port.state.lock().claimed_until.take().is_none() {
            return Err(Failure::usage(
                "the port has not been claimed",
                "claim it first",
            ));
        }
        if let Some(listener) = port.take_listener().await {
            self.close(listener);
        }
        port.released.notify_one();
        Ok(())
    }

    /// Claims the port for this run, because its holder is leaving.
    pub(in crate::endpoint) async fn take_port(self: &Arc<Self>) -> Result<(), Failure> {
        let port = &self.router.port;
        if self.run.is_none() || port.state.lock().is_leaving {
            return Err(Failure::usage(
                "this broker does not take the port",
                "ask another",
            ));
        }
        let _turn = port.turn.lock().await;
        if port.is_held() {
            Ok(())
        } else {
            retrying(PATIENCE, || self.claim()).await
        }
    }

    async fn join(self: &Arc<Self>) -> Result<PortRole, Failure> {
        let (address, port) = (self.settings.listen, &self.router.port);
        let run: &OwnRun = self.run.as_ref().expect("only a run joins");
        let attempt = || async {
            if port.is_held() {
                return Ok(PortRole::Holder);
            }
            if port.state.lock().is_leaving {
                return Err(client::Error::Failed(Failure::system(
                    "the run has ended",
                    "none is needed",
                )));
            }
            if port.is_yielded() {
                return self
                    .register_with_holder(run)
                    .await
                    .map(PortRole::Registered);
            }
            match port::listen(address) {
                Ok(listener) => {
                    self.hold(listener, RUNS_SETTLE);
                    Ok(PortRole::Holder)
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => self
                    .register_with_holder(run)
                    .await
                    .map(PortRole::Registered),
                Err(error) => Err(client::Error::Failed(cannot_listen(address, &error).await)),
            }
        };
        // A claim whose claimant was killed blocks registrations until it lapses.
        retrying(PATIENCE * 2, attempt).await
    }

    async fn register_with_holder(&self, run: &OwnRun) -> Result<Holder, client::Error> {
        let holder = |patience| Client::local(self.settings.listen, run.providers_key(), patience);
        // Only a holder that is stuck misses this. One that is busy placing callers gets longer.
        holder(PATIENCE)
            .call::<Holder>(Method::GET, protocol::RUNS)
            .await?;
        let holder = holder(self.settings.request_timeout.max(PATIENCE));
        let registered = holder.post(protocol::RUNS, &run.registration).await?;
        // The runs that registered while we held the port still watch us, so they miss a later holder's death.
        let others = self.router.live_runs().await.unwrap_or_default();
        for other in others
            .iter()
            .filter(|other| other.id != run.registration.id)
        {
            if let Err(error) = holder.post::<Holder>(protocol::RUNS, other).await {
                tracing::debug!(run = %other.id, "cannot register the run {} again: {}", other.id, Failure::from(error));
            }
        }
        Ok(registered)
    }

    /// Where the system allows it, we listen before the holder stops, so the port is never closed.
    async fn claim(self: &Arc<Self>) -> Result<(), client::Error> {
        let address = self.settings.listen;
        let reachable: SocketAddr = loopback_address(&base_url(address)).unwrap_or(address);
        let holder = Client::local(reachable, None, PATIENCE);
        let mut line = holder.open().await?;
        let handover: Handover = holder.post_on(&mut line, protocol::CLAIM_PORT, &()).await?;
        self.router.add(handover.runs);

        if !handover.is_shared {
            holder
                .post_on::<()>(&mut line, protocol::RELEASE_PORT, &())
                .await?;
        }
        let listener = port::listen_as_successor(address)
            .map_err(|_| client::Error::Failed(changing_hands()))?;
        self.hold(listener, Duration::from_millis(handover.unsettled_ms));
        if handover.is_shared {
            // If this fails the holder has died, which frees the port just as well.
            drop(
                holder
                    .post_on::<()>(&mut line, protocol::RELEASE_PORT, &())
                    .await,
            );
        }
        Ok(())
    }

    fn hold(self: &Arc<Self>, listener: TcpListener, settling: Duration) {
        let (endpoint, listener) = (Arc::clone(self), Arc::new(listener));
        let shared = Arc::clone(&listener);
        let accepting = tokio::spawn(async move { match endpoint.accept(&shared, true).await {} });
        let mut state = self.router.port.state.lock();
        state.settled_at = Some(Instant::now() + settling);
        state.held = Some(Listening {
            listener,
            accepting,
        });
    }
}

fn changing_hands() -> Failure {
    Failure::system("the port is changing hands", "try again").transient()
}
