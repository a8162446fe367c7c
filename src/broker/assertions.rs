//! A run that signs in by OIDC hands its assertions on, so that providers can name a tenant and a client.

use super::{Broker, Mode};
use crate::config::Via;
use crate::model::{Code, Failure, Id, Secret};
use crate::source::Backoff;

impl Broker {
    /// Limits and aliases need the broker to see each token, and providers would get theirs from Entra.
    pub(crate) fn gives_assertions(&self) -> bool {
        let settings = &self.settings;
        self.mode == Mode::Pinned
            && matches!(settings.via, Via::Auto | Via::Oidc)
            && !settings.restricts()
            && settings.client_id_aliases.is_empty()
            && self
                .current()
                .is_some_and(|session| session.source.assertions().is_some())
    }

    pub(crate) async fn assertion(&self, connection: Option<&Id>) -> Result<Secret, Failure> {
        let session = if self.gives_assertions() {
            self.current()
        } else {
            None
        };
        let supplier = session
            .as_ref()
            .and_then(|session| session.source.assertions());
        let Some(supplier) = supplier else {
            return Err(Failure::new(
                Code::NotAllowed,
                "this run gives out no assertions",
                "remove use_oidc from the program",
            ));
        };
        let deadline = self.deadline();
        let tries = Backoff::until(deadline).retry(|| supplier.assertion(connection));
        self.with_deadline(deadline, tries).await
    }
}
