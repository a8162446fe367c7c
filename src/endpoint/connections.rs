//! The open connections and their limits. One sweep a second keeps time for all of them, so a
//! request costs no timer. This code relies on the runtime having one thread.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::Future;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::caller::{Caller, Program};
use crate::config::is_loopback;
use crate::model::{Code, Failure};
use crate::os::process::raise_descriptor_limit;
use crate::os::socket_owner::Owners;

const CONNECTION_LIMIT: u64 = 1024;
/// Descriptors kept for sources, files and `az`.
const RESERVE: u64 = 64;
const FIRST_REQUEST_SECONDS: u64 = 10;
const IDLE_SECONDS: u64 = 30;
const NEVER: u64 = u64::MAX;

type OpenConnections = Mutex<HashMap<u64, (Arc<Connection>, AbortHandle)>>;

pub(crate) struct Connections {
    open: Arc<OpenConnections>,
    limit: usize,
    /// Whole seconds since the start.
    clock: AtomicU64,
    /// Counts connections and requests, to order them by age.
    sequence: AtomicU64,
    waiting: AtomicUsize,
    draining: AtomicBool,
}

pub(crate) struct Connection {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// The verdict of `callers`, asked for once.
    pub admitted: OnceLock<Result<(), Failure>>,
    /// It came to the standard port, so its requests may belong to any run.
    pub is_routed: bool,
    /// These three are each looked up once, when they are first needed.
    pub caller: OnceLock<Caller>,
    pub program: OnceLock<Option<Program>>,
    is_own_user: OnceLock<bool>,
    /// A run has registered on it, and takes its closing to mean that the holder has changed.
    pub is_registration: AtomicBool,
    /// Its first request has not arrived yet.
    is_fresh: AtomicBool,
    /// `NEVER` during a request, which has a deadline of its own.
    closes_at: AtomicU64,
    last_used: AtomicU64,
    is_waiting: AtomicBool,
    is_held: AtomicBool,
}

/// A reservation for one request that waits for the source. Dropping it frees the slot.
pub(crate) struct WaitSlot<'a>(&'a Connections, &'a Connection);

/// Takes a connection out of the table however its task ends.
struct Listed(Arc<OpenConnections>, u64);

impl Connections {
    pub(crate) fn new() -> Self {
        let descriptors = raise_descriptor_limit();
        Self {
            open: Arc::default(),
            limit: descriptors
                .saturating_sub(RESERVE)
                .max(descriptors / 2)
                .min(CONNECTION_LIMIT) as usize,
            clock: 0.into(),
            sequence: 0.into(),
            waiting: 0.into(),
            draining: false.into(),
        }
    }

    pub(crate) fn spawn<F>(
        &self,
        local: SocketAddr,
        peer: SocketAddr,
        is_routed: bool,
        serve: impl FnOnce(Arc<Connection>) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let id = self.sequence.fetch_add(1, Relaxed);
        let connection = Arc::new(Connection {
            local,
            peer,
            admitted: OnceLock::new(),
            is_routed,
            caller: OnceLock::new(),
            program: OnceLock::new(),
            is_own_user: OnceLock::new(),
            is_registration: false.into(),
            is_fresh: true.into(),
            closes_at: (self.clock.load(Relaxed) + FIRST_REQUEST_SECONDS).into(),
            last_used: id.into(),
            is_waiting: false.into(),
            is_held: false.into(),
        });
        let listed = Listed(Arc::clone(&self.open), id);
        let work = Box::pin(serve(Arc::clone(&connection)));
        // The runtime has one thread, so the task cannot end before it is in the table.
        let task = tokio::spawn(async move {
            let _listed = listed;
            work.await;
        });
        self.open
            .lock()
            .insert(id, (connection, task.abort_handle()));
    }

    pub(crate) fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.count() >= self.limit
    }

    pub(crate) fn begin_request(&self, connection: &Connection) {
        connection.closes_at.store(NEVER, Relaxed);
        connection.is_fresh.store(false, Relaxed);
    }

    pub(crate) fn end_request(&self, connection: &Connection) {
        connection
            .closes_at
            .store(self.clock.load(Relaxed) + IDLE_SECONDS, Relaxed);
        connection
            .last_used
            .store(self.sequence.fetch_add(1, Relaxed), Relaxed);
    }

    /// Only half of the connections may wait, so there is always room for a cached reply.
    pub(crate) fn reserve_wait_slot<'a>(
        &'a self,
        connection: &'a Connection,
    ) -> Result<WaitSlot<'a>, Failure> {
        let slots = self.limit / 2;
        if self.waiting.load(Relaxed) >= slots {
            let cause =
                format!("too many requests: the limit of {slots} are waiting for the source");
            return Err(Failure::system(cause, "try again shortly"));
        }
        self.waiting.fetch_add(1, Relaxed);
        connection.is_waiting.store(true, Relaxed);
        Ok(WaitSlot(self, connection))
    }

    pub(crate) fn close_longest_idle(&self) {
        let mut open = self.open.lock();
        let idle = open
            .iter()
            .filter(|(_, (connection, _))| !connection.is_waiting.load(Relaxed));
        let oldest = idle
            .min_by_key(|(_, (connection, _))| connection.last_used.load(Relaxed))
            .map(|(id, _)| *id);
        if let Some((_, task)) = oldest.and_then(|id| open.remove(&id)) {
            task.abort();
        }
    }

    pub(crate) async fn close_overdue(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = self.clock.fetch_add(1, Relaxed) + 1;
            self.close_where(|connection| connection.closes_at.load(Relaxed) < now);
        }
    }

    pub(crate) fn start_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    /// Returns whether any request is still in flight.
    pub(crate) fn close_idle(&self, spares_fresh: bool) -> bool {
        let in_flight = |connection: &Connection| {
            connection.closes_at.load(Relaxed) == NEVER
                || (spares_fresh && connection.is_fresh.load(Relaxed))
        };
        self.close_where(|connection| !in_flight(connection) && !connection.is_held.load(Relaxed));
        self.open
            .lock()
            .values()
            .any(|(connection, _)| in_flight(connection))
    }

    /// Returns whether there was any to close.
    pub(crate) fn close_all(&self) -> bool {
        self.close_where(|_| true) > 0
    }

    pub(crate) fn close_where(&self, close: impl Fn(&Connection) -> bool) -> usize {
        self.open
            .lock()
            .extract_if(|_, (connection, _)| close(connection))
            .map(|(_, (_, task))| task.abort())
            .count()
    }
}

impl Connection {
    /// A program here that calls an address off loopback, such as a bridge's, comes from that address.
    pub(crate) fn is_from_this_machine(&self) -> bool {
        is_loopback(self.peer.ip()) || self.peer.ip() == self.local.ip()
    }

    /// This is false where the system cannot tell.
    pub(crate) async fn is_own_user(&self, owners: &Owners) -> bool {
        if let Some(known) = self.is_own_user.get() {
            return *known;
        }
        let is_mine = owners.peer_is_mine(self.local, self.peer).await;
        is_mine.is_ok_and(|is_mine| *self.is_own_user.get_or_init(|| is_mine))
    }

    pub(crate) async fn require_own_user(&self, owners: &Owners) -> Result<(), Failure> {
        if self.is_own_user(owners).await {
            return Ok(());
        }
        Err(Failure::new(
            Code::NotAdmitted,
            "the caller is not known to be the broker's user, and that is needed here",
            "run as the broker's user, or set the run's callers to loopback",
        ))
    }

    /// Keeps the connection open to the end of a drain. `azbroker stop` takes its closing to mean that the
    /// daemon has stopped.
    pub(crate) fn hold(&self) {
        self.is_held.store(true, Relaxed);
    }
}

impl Drop for WaitSlot<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
        self.1.is_waiting.store(false, Relaxed);
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_and_an_idle_one_are_closed_in_time_but_a_busy_one_is_not() {
        let (connections, address) = (Connections::new(), ([127, 0, 0, 1], 1).into());
        for (has_begun, has_ended) in [(false, false), (true, true), (true, false)] {
            connections.spawn(address, address, false, |connection| {
                if has_begun {
                    connections.begin_request(&connection);
                }
                if has_ended {
                    connections.end_request(&connection);
                }
                std::future::pending()
            });
        }
        let count_after = async |seconds| {
            sleep(Duration::from_secs(seconds)).await;
            connections.count()
        };
        let seconds = [FIRST_REQUEST_SECONDS, IDLE_SECONDS, 3600];
        let counts = async {
            let each = seconds.map(|limit| [limit - 1, limit + 2]);
            futures_util::future::join_all(each.into_iter().flatten().map(&count_after)).await
        };
        tokio::select! {
            never = connections.close_overdue() => match never {},
            counts = counts => assert_eq!(counts, [3, 2, 2, 1, 1, 1]),
        }
    }
}
