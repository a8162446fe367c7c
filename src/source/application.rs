//! What the service-principal sources share: an application that proves itself to Entra.

use std::sync::Arc;

use async_trait::async_trait;
use url::Url;

use super::grant::{GrantRequest, Proof};
use super::{AssertionSupplier, Capabilities, Machine, SharedCache, Source, Step};
use crate::config::{Setting, setting};
use crate::model::{Account, Ask, Failure, Id, Kind, Principal, Token};
use crate::upstream::http::Http;

/// Supplies the secret or the assertion for one exchange.
#[async_trait]
pub(crate) trait Prover: Send + Sync {
    async fn prove(&self, request: &GrantRequest<'_>) -> Result<Proof, Failure>;
}

#[async_trait]
impl Prover for Arc<dyn AssertionSupplier> {
    async fn prove(&self, _: &GrantRequest<'_>) -> Result<Proof, Failure> {
        self.assertion(None).await.map(Proof::Assertion)
    }
}

pub(crate) struct Application {
    http: Arc<Http>,
    cache: Option<Arc<dyn SharedCache>>,
    authority: Url,
    ids: Ids,
    prover: Box<dyn Prover>,
    assertions: Option<Arc<dyn AssertionSupplier>>,
    upstream: &'static str,
    pub account: Account,
}

pub(crate) struct Ids {
    pub tenant: Id,
    pub client: Id,
}

impl Ids {
    /// `variable` holds the credential, which is useless without both ids.
    pub(crate) fn configured(machine: &Machine, variable: &str) -> Result<Self, Failure> {
        let settings = &machine.settings;
        let require = |id: &Option<Id>, what: &str, setting: &Setting| {
            let by_variable = format!("set {}, or unset {variable}", setting.fallbacks[0]);
            id.clone().ok_or_else(|| {
                Failure::upstream(
                    format!("{variable} is set, but no {what} is"),
                    settings.fix_for_missing(&[setting], &by_variable),
                )
            })
        };
        Ok(Self {
            client: require(&settings.client_id, "client id", setting::client_id)?,
            tenant: require(&settings.tenant_id, "tenant", setting::tenant_id)?,
        })
    }
}

impl Application {
    pub(crate) fn new(
        machine: &Machine,
        step: Step,
        ids: Ids,
        prover: impl Prover + 'static,
    ) -> Self {
        let principal = Principal {
            tenant_id: Some(ids.tenant.clone()),
            client_id: Some(ids.client.clone()),
            ..Principal::default()
        };
        Self {
            http: Arc::clone(&machine.http),
            cache: machine.cache.clone(),
            authority: machine.settings.authority.clone(),
            ids,
            prover: Box::new(prover),
            assertions: None,
            upstream: step.waits_for,
            account: Account {
                subscription_id: machine.settings.subscription_guid(),
                ..Account::new(step.name, Kind::ServicePrincipal, principal)
            },
        }
    }

    /// An application with a federated credential.
    pub(crate) fn federated(
        machine: &Machine,
        step: Step,
        ids: Ids,
        supplier: impl AssertionSupplier + 'static,
    ) -> Self {
        let supplier: Arc<dyn AssertionSupplier> = Arc::new(supplier);
        Self {
            assertions: Some(Arc::clone(&supplier)),
            ..Self::new(machine, step, ids, supplier)
        }
    }
}

#[async_trait]
impl Source for Application {
    fn account(&self) -> &Account {
        &self.account
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of_service(self.upstream)
    }

    fn assertions(&self) -> Option<&dyn AssertionSupplier> {
        self.assertions.as_deref()
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        if let Some(cache) = &self.cache
            && let Some(token) = cache.token(&self.account, ask).await
        {
            return Ok(token);
        }
        let request = GrantRequest {
            http: &self.http,
            authority: &self.authority,
            tenant: ask.tenant.as_ref().unwrap_or(&self.ids.tenant),
            client: &self.ids.client,
        };
        request
            .exchange(self.prover.prove(&request).await?, &ask.resource)
            .await
    }
}
