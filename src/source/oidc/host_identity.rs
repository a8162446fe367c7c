//! A managed identity's token as an application's assertion. Unlike the identity, the application can act in other tenants.

use std::sync::Arc;

use async_trait::async_trait;

use crate::config::setting;
use crate::model::{Ask, Claims, Code, Failure, Id, Secret};
use crate::source::{AssertionSupplier, Machine, Source, SourceFinder};

const SETTING: &str = setting::managed_identity_client_id.name;

pub(crate) struct HostIdentity {
    source: Arc<dyn Source>,
    client: Id,
    ask: Ask,
}

impl HostIdentity {
    pub(crate) async fn find(machine: &Machine, client: &Id) -> Result<Self, Failure> {
        let choice = machine.for_host_identity(client).choose().await;
        Ok(Self {
            source: choice.map_err(|failure| failure.within(SETTING))?.source,
            client: client.clone(),
            ask: machine.settings.oidc_audience.clone().into(),
        })
    }
}

#[async_trait]
impl AssertionSupplier for HostIdentity {
    async fn assertion(&self, _: Option<&Id>) -> Result<Secret, Failure> {
        let token = self
            .source
            .fetch(&self.ask)
            .await
            .map_err(|failure| failure.within(SETTING))?;
        // Some hosts ignore the client id in a request.
        match Claims::read(token.secret()).principal {
            holder
                if holder
                    .client_id
                    .as_ref()
                    .is_some_and(|id| *id != self.client) =>
            {
                Err(Failure::new(
                    Code::WrongIdentity,
                    format!(
                        "{SETTING} is {}, but the host gave a token for {holder}",
                        self.client
                    ),
                    "assign that identity to this host",
                ))
            }
            _ => Ok(token.secret().clone()),
        }
    }
}
