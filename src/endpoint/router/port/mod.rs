//! Holding the standard port, and passing it on without refusing a connection.
//!
//! One broker listens there. Each other run registers with it, again and again on one connection, whose
//! closing tells the run that the holder has changed. A holder that leaves in good order asks a run to
//! claim the port. If it is killed, the runs race to listen.

#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::client::{Error, retrying};
use crate::model::{Code, Failure, Retry};
use crate::protocol::{Handover, Holder, Registration};

/// The bound on joining, claiming or passing on the port. It is reached only if the other side is stuck.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long runs get to register again, after a holder that may have been killed. A daemon's is
/// short, because its own callers wait for it. A run only refuses those who wait.
const RUNS_SETTLE: Duration = Duration::from_secs(1);
const DAEMON_SETTLES: Duration = Duration::from_millis(100);
/// The pause while the port changes hands. It is well under `DAEMON_SETTLES`.
const SHORT_PAUSE: Duration = Duration::from_millis(10);
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A holder that is silent for this long is reported.
const SILENCE: Duration = Duration::from_secs(6);
/// A request that waits in the queue of a stopped holder, or of systemd's socket, is answered first when that resumes.
const LONG_PATIENCE: Duration = Duration::from_secs(60);

/// The sockets and the other brokers. Tests put a simulated machine here.
#[async_trait]
pub(crate) trait Wire: Send + Sync + 'static {
    /// A listener whose callers are being served.
    type Listener: Send;
    /// A connection to the holder.
    type Line: Send;

    fn listen(&self) -> io::Result<Self::Listener>;
    fn listen_as_successor(&self) -> io::Result<Self::Listener>;
    /// Returns whether a successor can listen while `listener` is still open.
    fn admit_successor(&self, listener: &Self::Listener) -> bool;
    /// Callers who have already connected are still served.
    async fn close(&self, listener: Self::Listener);
    async fn cannot_listen(&self, error: io::Error) -> Failure;

    async fn connect(&self) -> Result<Self::Line, Error>;
    async fn closed(&self, line: &mut Self::Line);
    async fn register(&self, line: &mut Self::Line, patience: Duration) -> Result<Holder, Error>;
    /// Whether the holder and we are in one table of processes.
    async fn can_see(&self, holder: &Holder) -> bool;
    /// Takes over the holder's list of runs too.
    async fn claim(&self, line: &mut Self::Line) -> Result<Handover, Error>;
    async fn release(&self, line: &mut Self::Line) -> Result<(), Error>;

    /// The other live runs, oldest first.
    async fn other_runs(&self) -> Vec<Registration>;
    async fn ask_to_take_port(&self, run: &Registration, patience: Duration);
    /// Closes the connections on which runs have registered.
    fn dismiss_runs(&self);
    fn report_silence(&self, holder: Option<&Holder>);
}

pub(crate) struct Port<W: Wire> {
    pub wire: W,
    state: Mutex<State<W::Listener>>,
    /// Taking the port and leaving it must not overlap.
    turn: tokio::sync::Mutex<()>,
    released: Notify,
}

struct State<L> {
    held: Option<L>,
    /// Another broker is claiming the port, and has until then to finish.
    claimed_until: Option<Instant>,
    /// Where listeners cannot overlap, the port is free for a moment. Until then it is the claimant's.
    yielded_until: Option<Instant>,
    settled_at: Option<Instant>,
    /// This run's providers call the port. Any other run leaves it alone, as for a sidecar that is restarting.
    may_hold: bool,
    is_leaving: bool,
}

/// How a run takes part in the port.
enum Seat<L> {
    Holder,
    Registered(L, Holder),
}

impl<W: Wire> Port<W> {
    pub(super) fn new(wire: W) -> Arc<Self> {
        Arc::new(Self {
            wire,
            state: Mutex::new(State {
                held: None,
                claimed_until: None,
                yielded_until: None,
                settled_at: None,
                may_hold: false,
                is_leaving: false,
            }),
            turn: Default::default(),
            released: Notify::new(),
        })
    }

    pub(super) fn is_held(&self) -> bool {
        self.state.lock().held.is_some()
    }

    /// The time until which runs may still be registering anew, if that is yet to come.
    pub(super) fn unsettled_until(&self) -> Option<Instant> {
        pending(self.state.lock().settled_at)
    }

    /// Fails while the port is changing hands.
    pub(super) fn require_steady(&self) -> Result<(), Failure> {
        let state = self.state.lock();
        if state.held.is_some() && pending(state.claimed_until).is_none() && !state.is_leaving {
            Ok(())
        } else {
            Err(changing_hands())
        }
    }

    pub(super) fn hold_as_daemon(&self, listener: W::Listener) {
        self.hold(listener, DAEMON_SETTLES);
    }

    /// Takes the port for a daemon. A run that holds it gives it up.
    pub(crate) async fn acquire(&self) -> Result<(), Failure> {
        let attempt = || async {
            if self.listen_if_free(DAEMON_SETTLES).await? {
                return Ok(());
            }
            self.claim().await
        };
        if retrying(PATIENCE, attempt).await.is_err() {
            // The error of a last try says who holds the port.
            match self.wire.listen() {
                Ok(listener) => self.hold_as_daemon(listener),
                Err(error) => return Err(self.wire.cannot_listen(error).await),
            }
        }
        Ok(())
    }

    /// Holds the port for this run or registers with its holder. An error means that the port cannot
    /// serve this run. It keeps registering even so, since the holder must not take its tools for others.
    pub(crate) async fn join(self: &Arc<Self>) -> Result<(), Failure> {
        self.state.lock().may_hold = true;
        // A claim whose claimant was killed blocks registrations until it lapses.
        let seat = retrying(PATIENCE * 2, || self.take_seat(None, PATIENCE)).await;
        let outcome = match &seat {
            Ok(Seat::Registered(_, holder)) if !self.wire.can_see(holder).await => Err(apart()),
            Ok(_) => Ok(()),
            Err(failure) => Err(failure.clone()),
        };
        self.state.lock().may_hold = outcome.is_ok();
        tokio::spawn(Arc::clone(self).keep_seat(seat.map_err(Error::Failed)));
        outcome
    }

    /// Closes the port, after passing it to a live run if there is one.
    pub(crate) async fn leave(&self) {
        self.state.lock().is_leaving = true;
        let _turn = self.turn.lock().await;
        let passing_on = async {
            // The newest run is likely to last longest.
            for run in self.wire.other_runs().await.iter().rev() {
                if self.is_held() {
                    self.wire.ask_to_take_port(run, PATIENCE).await;
                }
            }
        };
        if self.is_held() {
            drop(timeout(PATIENCE * 2, passing_on).await);
        }
        self.close().await;
    }

    /// Lets go of a socket that systemd keeps open. Those who wait there are served at the next start.
    pub(crate) fn abandon(&self) {
        self.state.lock().held = None;
    }

    /// Answers a claim. A daemon gives the port up only when it is leaving.
    pub(super) fn offer(
        &self,
        is_daemon: bool,
        runs: Vec<Registration>,
    ) -> Result<Handover, Failure> {
        let mut state = self.state.lock();
        if is_daemon && !state.is_leaving {
            return Err(Failure::system("a daemon holds the port", "stop it first"));
        }
        let (Some(listener), None) = (&state.held, pending(state.claimed_until)) else {
            return Err(changing_hands());
        };
        let unsettled = pending(state.settled_at).map(|at| at - Instant::now());
        let handover = Handover {
            is_shared: self.wire.admit_successor(listener),
            unsettled_ms: unsettled.unwrap_or_default().as_millis() as u64,
            runs,
        };
        let until = Instant::now() + PATIENCE;
        state.claimed_until = Some(until);
        state.yielded_until = (!handover.is_shared).then_some(until);
        Ok(handover)
    }

    /// Ends a claim that `offer` began.
    pub(crate) async fn release(&self) -> Result<(), Failure> {
        if self.state.lock().claimed_until.take().is_none() {
            return Err(Failure::usage(
                "the port has not been claimed",
                "claim it first",
            ));
        }
        self.close().await;
        // While the port is free, the runs would race the claimant for it. Their next heartbeat tells them.
        if self.state.lock().yielded_until.is_none() {
            self.wire.dismiss_runs();
        }
        self.released.notify_one();
        Ok(())
    }

    /// Claims the port for this run, because its holder is leaving.
    pub(crate) async fn take(&self) -> Result<(), Failure> {
        let _turn = self.turn.lock().await;
        if !self.wants_port() {
            return Err(Failure::usage(
                "this broker does not take the port",
                "ask another",
            ));
        }
        if self.is_held() {
            return Ok(());
        }
        retrying(PATIENCE, || self.claim()).await
    }

    async fn keep_seat(self: Arc<Self>, mut seat: Result<Seat<W::Line>, Error>) {
        loop {
            let mut kept = None;
            match seat {
                Ok(Seat::Holder) => self.released.notified().await,
                Ok(Seat::Registered(mut line, holder)) => {
                    if timeout(HEARTBEAT, self.wire.closed(&mut line))
                        .await
                        .is_err()
                    {
                        kept = Some((line, holder));
                    }
                }
                // Another program, another user or another version has the port, and is not to be pestered.
                Err(Error::Failed(failure))
                    if failure.retry == Retry::No && failure.code != Code::Timeout =>
                {
                    sleep(HEARTBEAT).await
                }
                Err(_) => sleep(SHORT_PAUSE).await,
            }
            if self.state.lock().is_leaving {
                return;
            }
            let (line, holder) = kept.unzip();
            let mut taking = std::pin::pin!(self.take_seat(line, LONG_PATIENCE));
            seat = match timeout(SILENCE, &mut taking).await {
                Ok(seat) => seat,
                Err(_) => {
                    if self.wants_port() {
                        self.wire.report_silence(holder.as_ref());
                    }
                    taking.await
                }
            };
        }
    }

    async fn take_seat(
        &self,
        line: Option<W::Line>,
        patience: Duration,
    ) -> Result<Seat<W::Line>, Error> {
        let is_yielded = pending(self.state.lock().yielded_until).is_some();
        let may_listen = line.is_none() && self.wants_port() && !is_yielded;
        if self.is_held() || (may_listen && self.listen_if_free(RUNS_SETTLE).await?) {
            return Ok(Seat::Holder);
        }
        let mut line = match line {
            Some(line) => line,
            None => self.wire.connect().await?,
        };
        let holder = self.wire.register(&mut line, patience).await?;
        Ok(Seat::Registered(line, holder))
    }

    /// Where the system allows it, we listen before the holder stops, so the port is never closed.
    async fn claim(&self) -> Result<(), Error> {
        let mut line = self.wire.connect().await?;
        let handover = self.wire.claim(&mut line).await?;
        if !handover.is_shared {
            self.wire.release(&mut line).await?;
        }
        let listener = self.wire.listen_as_successor();
        let listener = listener.map_err(|_| Error::Failed(changing_hands()))?;
        self.hold(listener, Duration::from_millis(handover.unsettled_ms));
        if handover.is_shared {
            // If this fails the holder has died, which frees the port just as well.
            drop(self.wire.release(&mut line).await);
        }
        Ok(())
    }

    /// Returns false if the port has a holder.
    async fn listen_if_free(&self, settling: Duration) -> Result<bool, Error> {
        let error = match self.wire.listen() {
            Ok(listener) => {
                self.hold(listener, settling);
                return Ok(true);
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(false),
            Err(error) => error,
        };
        Err(Error::Failed(self.wire.cannot_listen(error).await))
    }

    fn wants_port(&self) -> bool {
        let state = self.state.lock();
        state.may_hold && !state.is_leaving
    }

    fn hold(&self, listener: W::Listener, settling: Duration) {
        let mut state = self.state.lock();
        state.settled_at = Some(Instant::now() + settling);
        state.held = Some(listener);
    }

    async fn close(&self) {
        let held = self.state.lock().held.take();
        if let Some(listener) = held {
            self.wire.close(listener).await;
        }
    }
}

/// That time, if it is yet to come.
fn pending(time: Option<Instant>) -> Option<Instant> {
    time.filter(|time| Instant::now() < *time)
}

fn changing_hands() -> Failure {
    Failure::system("the port is changing hands", "try again").transient()
}

fn apart() -> Failure {
    Failure::system(
        "the holder and this run cannot see each other's processes",
        "start both in one pid namespace",
    )
}
