//! HTTP in: listening, admission, the dialects, health. It knows nothing of sources.

mod admit;
pub mod api;
mod audit;
mod connections;
mod dialect;
mod listen;
mod metrics;
mod reply;
mod routes;

use std::sync::Arc;

use tokio::sync::Notify;

use admit::Admission;
use audit::Audit;
use connections::Connections;
pub use listen::bind;
use metrics::Counters;

use crate::broker::Broker;
use crate::config::Settings;
use crate::token::{Failure, Secret};

#[cfg(fuzzing)]
pub mod parsers {
    pub use super::admit::{Admission, Presented};
    pub use super::dialect::{from_azd, from_parameters};
}

pub struct Endpoint {
    settings: Arc<Settings>,
    broker: Arc<Broker>,
    admission: Admission,
    audit: Option<Audit>,
    connections: Connections,
    counters: Counters,
    stop: Notify,
}

impl Endpoint {
    /// `run_key` is `exec`'s, good beside the one in `key_file`. Fails if that file is unusable.
    pub fn new(
        settings: Arc<Settings>,
        broker: Arc<Broker>,
        run_key: Option<Secret>,
    ) -> Result<Arc<Self>, Failure> {
        Ok(Arc::new(Self {
            admission: Admission::new(&settings, run_key)?,
            audit: settings.audit_log.as_deref().map(Audit::new),
            connections: Connections::new(),
            counters: Counters::default(),
            stop: Notify::new(),
            settings,
            broker,
        }))
    }

    /// Ends when an admitted caller asks for `stop`.
    pub async fn asked_to_stop(&self) {
        self.stop.notified().await;
    }

    /// Waits a bounded time for the audit log to be written.
    pub fn finish_audit(&self) {
        if let Some(audit) = &self.audit {
            audit.finish();
        }
    }
}
