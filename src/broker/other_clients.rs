//! A run's other applications. Each has a broker of its own, so it shares no token with the run's
//! identity and passes the same checks.

use std::sync::Arc;

use super::session::Session;
use super::{Broker, Mode};
use crate::config::Settings;
use crate::model::{Ask, Code, Failure, OtherClients, Selector};

const MOST_CLIENTS: usize = 64;

impl Broker {
    pub(super) fn other_clients(&self, session: &Session) -> OtherClients {
        match self.mode {
            Mode::Pinned if !self.is_other_client => self.finder.other_clients(&session.account()),
            _ => OtherClients::default(),
        }
    }

    /// The broker that answers `ask` in our place, if there is one.
    pub(super) fn delegate(
        &self,
        session: &Session,
        ask: &Ask,
    ) -> Result<Option<Arc<Self>>, Failure> {
        let Some(Selector::Client(client)) = &ask.selector else {
            return Ok(None);
        };
        if session
            .principal()
            .answers_for(client, &self.settings.client_id_aliases)
            || self.settings.client_id.as_ref() == Some(client)
        {
            return Ok(None);
        }
        let mut delegates = self.delegates.lock();
        if let Some(known) = delegates.get(client) {
            return Ok(Some(Arc::clone(known)));
        }
        let Some(tenant) = self.other_clients(session).tenant_of(client).cloned() else {
            return Ok(None);
        };
        if delegates.len() >= MOST_CLIENTS {
            return Err(Failure::new(
                Code::NotAllowed,
                format!(
                    "this run has been asked for more than the limit of {MOST_CLIENTS} applications"
                ),
                "split it into several runs",
            ));
        }
        let settings = Settings {
            client_id: Some(client.clone()),
            tenant_id: Some(tenant),
            subscription_id: None,
            client_id_aliases: Vec::new(),
            // These settings describe the run's own application, so the other one does not get them.
            account: None,
            client_secret_file: None,
            client_certificate_file: None,
            ..Settings::clone(&self.settings)
        };
        let Some(finder) = self.finder.for_other_client(&settings) else {
            return Ok(None);
        };
        tracing::warn!(
            asked = client.as_str(),
            "a tool asked for the client id {client}, so it signs in as that application and not as {}",
            session.principal()
        );
        let delegate = Self {
            is_other_client: true,
            ..Self::idle(
                Arc::new(settings),
                finder,
                self.mode,
                Arc::clone(&self.clock),
            )
        };
        Ok(Some(Arc::clone(
            delegates.entry(client.clone()).or_insert(delegate.start()),
        )))
    }
}
