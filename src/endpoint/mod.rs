//! HTTP in: listening, admission, routing between runs, the dialects and health. It knows nothing of sources.

mod admit;
mod assertion;
mod audit;
mod caller;
mod commands;
mod connections;
mod dialect;
mod graph;
mod key_file;
mod listen;
mod metrics;
mod profiles;
mod reply;
mod request;
mod router;
mod routes;
mod steps;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use tokio::sync::{Notify, watch};

use admit::Admission;
pub(crate) use admit::Presented;
use audit::Audit;
pub(crate) use audit::record_own_token;
use connections::Connections;
use metrics::Counters;
pub(crate) use profiles::ProfileBrokers;
pub(crate) use reply::{Reply, json_reply, refusal};
pub(crate) use request::read_body;
use router::Router;
pub(crate) use router::{cannot_listen, digest_of};

use crate::broker::Broker;
use crate::client::Link;
use crate::config::Settings;
use crate::model::{Failure, RunId, Secret};
use crate::protocol::Registration;

#[cfg(fuzzing)]
pub(crate) mod parsers {
    pub(crate) use super::admit::{Admission, Presented};
    pub(crate) use super::dialect::{from_azd, from_parameters};
}

pub(crate) struct Endpoint {
    settings: Arc<Settings>,
    broker: Arc<Broker>,
    /// A daemon has none.
    run: Option<OwnRun>,
    /// A run has none.
    profiles: Option<Arc<dyn ProfileBrokers>>,
    has_run_ended: AtomicBool,
    inner_runs: watch::Sender<usize>,
    pub router: Router,
    admission: Admission,
    audit: Audit,
    connections: Connections,
    counters: Counters,
    stop: Notify,
}

pub(crate) enum Role {
    Run(Box<OwnRun>),
    Daemon(Arc<dyn ProfileBrokers>),
}

/// The `exec` that an endpoint belongs to.
pub(crate) struct OwnRun {
    pub registration: Registration,
    /// This is good beside the key in `key_file`.
    pub key: Secret,
    /// The broker that it gets its tokens from, if any.
    pub outer: Option<Link>,
    /// The daemon that it mirrors, if any.
    pub daemon_url: Option<String>,
}

impl Endpoint {
    /// Fails if `key_file` or `audit_log` is unusable. It needs a runtime.
    pub(crate) fn new(
        settings: Arc<Settings>,
        broker: Arc<Broker>,
        role: Role,
    ) -> Result<Arc<Self>, Failure> {
        let (run, profiles) = match role {
            Role::Run(run) => (Some(*run), None),
            Role::Daemon(profiles) => (None, Some(profiles)),
        };
        let admission = Admission::new(&settings, run.as_ref().map(|run| run.key.clone()))?;
        let (owners, own) = (
            admission.owners.clone(),
            run.as_ref().map(|run| &run.registration),
        );
        let audit = Audit::open(
            settings.audit_log.clone(),
            own.map(|own| own.id),
            owners.clone(),
        )?;
        let own = own.cloned();
        let endpoint = Arc::new_cyclic(|endpoint: &Weak<Self>| Self {
            router: Router::new(
                &settings,
                own.as_ref(),
                profiles.clone(),
                owners,
                endpoint.clone(),
            ),
            admission,
            audit,
            connections: Connections::new(),
            counters: Counters::new(),
            stop: Notify::new(),
            has_run_ended: false.into(),
            inner_runs: watch::Sender::new(0),
            settings,
            broker,
            run,
            profiles,
        });
        let swept = Arc::clone(&endpoint);
        tokio::spawn(async move { swept.connections.close_overdue().await });
        Ok(endpoint)
    }

    /// Ends when an admitted caller asks for `stop`.
    pub(crate) async fn asked_to_stop(&self) {
        self.stop.notified().await;
    }

    /// From now on the run's own callers are refused. Inner runs and other runs are still served.
    pub(crate) fn end_run(&self) {
        self.has_run_ended.store(true, Relaxed);
        let (own, has_inner_runs) = (self.run_id(), self.has_inner_runs());
        self.connections.close_where(|connection| {
            if connection.is_routed {
                connection
                    .caller
                    .get()
                    .is_some_and(|caller| caller.run() == own)
            } else {
                !has_inner_runs
            }
        });
    }

    pub(crate) fn has_inner_runs(&self) -> bool {
        *self.inner_runs.borrow() > 0
    }

    pub(crate) async fn inner_runs_ended(&self) {
        drop(
            self.inner_runs
                .subscribe()
                .wait_for(|count| *count == 0)
                .await,
        );
    }

    pub(crate) fn has_connections(&self) -> bool {
        self.connections.count() > 0
    }

    fn run_id(&self) -> Option<RunId> {
        Some(self.run.as_ref()?.registration.id)
    }
}
