//! Sends each request on the standard port to the run that its caller belongs to.
//!
//! azurerm and azuread call that port with no key, so only their process can tell their run.

mod placement;
mod port;
mod relay;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use parking_lot::Mutex;

use port::Port;

use super::Endpoint;
use super::admit::Presented;
use super::caller::Caller;
use super::connections::Connection;
use super::reply::Reply;
use super::request::Received;
use crate::config::{Callers, is_loopback};
use crate::model::{Code, Failure, Reason, RunId};
use crate::os::blocking::inspect_system;
use crate::protocol::Registration;

const RUN_LIMIT: usize = 1024;

pub(crate) struct Router {
    /// A run stays listed for a while after it has ended. Its broker then refuses what we relay.
    runs: Mutex<Vec<Registration>>,
    has_seen_run: AtomicBool,
    port: Port,
}

impl Router {
    pub(crate) fn new(own: Option<Registration>) -> Self {
        Self {
            has_seen_run: own.is_some().into(),
            runs: Mutex::new(Vec::from_iter(own)),
            port: Port::default(),
        }
    }

    pub(crate) fn has_seen_run(&self) -> bool {
        self.has_seen_run.load(Relaxed)
    }

    pub(crate) fn run_with_key(&self, presented: &Presented<'_>) -> Option<RunId> {
        if !self.has_seen_run() {
            return None;
        }
        presented.keys().find_map(|key| {
            let digest = digest_of(&key);
            Some(
                self.runs
                    .lock()
                    .iter()
                    .find(|run| run.key_digest == digest)?
                    .id,
            )
        })
    }

    pub(crate) async fn register(&self, run: Registration) -> Result<(), Failure> {
        let command = run.command;
        // In another container the same pid is another process, and no caller there could be placed.
        if !inspect_system(move || command.is_alive()).await? {
            return Err(Failure::system(
                "the holder cannot see this run's processes",
                "none is needed",
            ));
        }
        if self.live_runs().await?.len() >= RUN_LIMIT {
            return Err(Failure::system(
                format!("the limit of {RUN_LIMIT} runs share the port"),
                "start fewer at once",
            ));
        }
        // A run that registered after the list was handed over would be unknown to the next holder.
        self.port.require_steady()?;
        self.add([run]);
        Ok(())
    }

    fn add(&self, more: impl IntoIterator<Item = Registration>) {
        let mut runs = self.runs.lock();
        for run in more {
            self.has_seen_run.store(true, Relaxed);
            runs.retain(|known| known.id != run.id);
            runs.push(run);
        }
    }

    /// The runs whose commands are still running. The others are forgotten.
    async fn live_runs(&self) -> Result<Vec<Registration>, Failure> {
        let mut ended = self.runs.lock().clone();
        if !ended.is_empty() {
            ended = inspect_system(move || {
                ended
                    .into_iter()
                    .filter(|run| !run.command.is_alive())
                    .collect()
            })
            .await?;
        }
        let mut runs = self.runs.lock();
        runs.retain(|run| ended.iter().all(|gone| gone.id != run.id));
        Ok(runs.clone())
    }

    fn registration(&self, id: RunId) -> Option<Registration> {
        self.runs.lock().iter().find(|run| run.id == id).cloned()
    }
}

impl Endpoint {
    /// A sidecar with no profiles, that no run has registered with, skips the look-up, which it could not do anyway.
    pub(super) fn may_have_other_runs(&self) -> bool {
        self.settings.callers == Callers::SameUser
            || self.router.has_seen_run()
            || self.has_profiles()
    }

    /// Whether any run but this endpoint's own depends on it for the standard port.
    pub(crate) async fn has_other_live_runs(&self) -> bool {
        let runs = self.router.live_runs().await;
        runs.map_or(true, |runs| {
            runs.iter().any(|run| Some(run.id) != self.run_id())
        })
    }

    /// Returns the reply of the caller's run, or `None` if this endpoint should answer.
    pub(super) async fn relay_to_own_run(
        &self,
        request: &Received<'_>,
        body: &Bytes,
        by_key: Option<RunId>,
        admitted_by: Callers,
    ) -> Result<Option<Reply>, Failure> {
        let run = match by_key {
            Some(run) => Some(run),
            None => self.run_of_process(request.connection, admitted_by).await?,
        };
        let Some(run) = run.filter(|run| Some(*run) != self.run_id()) else {
            return Ok(None);
        };
        match self.relay(run, request, body).await? {
            Some(reply) => Ok(Some(reply)),
            None if run.mirrors_daemon && self.run.is_none() => Ok(None),
            None => Err(run_has_ended()),
        }
    }

    async fn run_of_process(
        &self,
        connection: &Connection,
        admitted_by: Callers,
    ) -> Result<Option<RunId>, Failure> {
        if !is_loopback(connection.peer.ip()) {
            return Ok(None);
        }
        let is_daemon = self.run.is_none();
        let caller = self.place(connection).await?;
        // A hidden process of our own user may be in a profile's shell, however it was admitted.
        let is_own_user = admitted_by == Callers::SameUser
            || (caller == Caller::Hidden && self.require_own_user(connection).await.is_ok());
        match caller {
            Caller::Run(run) => {
                // To that run's broker a relayed request is from our user, so we apply its `callers`.
                let callers = self.router.registration(run).map(|run| run.callers);
                if admitted_by != Callers::SameUser
                    && callers.is_none_or(|callers| callers == Callers::SameUser)
                {
                    self.require_own_user(connection).await?;
                }
                Ok(Some(run))
            }
            Caller::Outside | Caller::Profile(_) if is_daemon => Ok(None),
            Caller::Outside | Caller::Profile(_) => Err(no_daemon()),
            // Such callers are in other containers, or belong to other users.
            Caller::Unknown | Caller::Hidden if !is_own_user && is_daemon => Ok(None),
            Caller::Unknown | Caller::Hidden
                if (!is_own_user || is_daemon)
                    && !self.has_profiles()
                    && !self.has_other_live_runs().await =>
            {
                Ok(None)
            }
            Caller::Unknown | Caller::Hidden => Err(Failure::new(
                Code::NotAdmitted,
                "the caller's process cannot be found or read, so it is not known which run or profile it belongs to",
                "run the tool under `azbroker exec`, or have it call the URL in IDENTITY_ENDPOINT with IDENTITY_HEADER's key",
            )),
        }
    }
}

/// Routers know a run's key only by this digest.
pub(crate) fn digest_of(key: &[u8]) -> Vec<u8> {
    digest(&SHA256, key).as_ref().to_vec()
}

pub(crate) fn no_daemon() -> Failure {
    Failure::new(
        Code::NoCredential,
        "no daemon is running: an `azbroker exec` holds this port, and it serves only its own command",
        "start `azbroker serve`, or run the command under `azbroker exec`",
    )
    .because(Reason::NoDaemon)
}

pub(crate) fn run_has_ended() -> Failure {
    Failure::new(
        Code::NotAdmitted,
        "the `azbroker exec` that this process was started under has ended",
        "start the command under a new `azbroker exec`, or run `azbroker env` to use the daemon",
    )
}
