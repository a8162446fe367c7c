//! The outer broker as a source of tokens.

use std::sync::Arc;

use async_trait::async_trait;

use super::identity::{Difference, Wanted};
use super::{Outer, Peer};
use crate::azcli::{self, AzFolder};
use crate::client::Error;
use crate::config::Settings;
use crate::model::{
    Account, Ask, Code, Failure, Id, Kind, Listing, OtherClients, Principal, Retry, Selector, Token,
};
use crate::source::{Capabilities, Choice, SignInWatch, Source, SourceFinder};

/// The source of an application that an outer run serves beside its own.
const OUTER_RUN: &str = "outer-run";
const UPSTREAM: &str = "the broker at AZBROKER_URL";

#[async_trait]
impl SourceFinder for Outer {
    async fn choose(&self) -> Result<Choice, Failure> {
        let theirs = match &self.status {
            Some(status) => status.account.clone(),
            None => self.peer.status().await?.account,
        };
        let mut source = PeerSource {
            peer: self.peer.clone(),
            selector: None,
            watch: watch_of(&theirs).await,
            account: theirs.clone(),
            theirs,
        };
        source.aim_at(&self.settings).await?;
        Ok(Choice::new(source, None))
    }

    fn waiting_for(&self) -> &'static str {
        UPSTREAM
    }

    fn other_clients(&self, own: &Account) -> OtherClients {
        own.other_clients.clone()
    }

    fn for_other_client(&self, settings: &Settings) -> Option<Arc<dyn SourceFinder>> {
        Some(Arc::new(Self {
            peer: self.peer.clone(),
            status: None,
            settings: settings.clone(),
        }))
    }

    async fn flush(&self, _: Option<&Account>) -> Result<(), Failure> {
        self.peer.flush().await
    }
}

/// The outer broker drops its tokens when its az signs in again, so we must drop ours too.
async fn watch_of(account: &Account) -> Option<SignInWatch> {
    let folder = AzFolder::at(account.az_folder.as_ref()?.into());
    Some(SignInWatch::start(folder.sign_in_files()).await)
}

struct PeerSource {
    peer: Peer,
    /// Who the peer was at first.
    theirs: Account,
    /// Who we are, which can be another of its tenants or identities.
    account: Account,
    selector: Option<Selector>,
    watch: Option<SignInWatch>,
}

impl PeerSource {
    /// Moves to the identity, tenant and subscription that the settings name, as far as the peer can
    /// serve them. `policy::check` then refuses whatever still differs.
    async fn aim_at(&mut self, settings: &Settings) -> Result<(), Failure> {
        let (theirs, home) = (&self.theirs, self.theirs.principal.tenant_id.as_ref());
        let differences = Wanted::by(settings).differences(theirs);
        let is_host = theirs.kind == Kind::ManagedIdentity;
        if differences.contains(&Difference::Client)
            && let Some(id) = &settings.client_id
        {
            let in_tenant = |tenant: Option<&Id>| Principal {
                tenant_id: tenant.cloned(),
                client_id: Some(id.clone()),
                ..Principal::default()
            };
            if let Some(tenant) = theirs.other_clients.tenant_of(id) {
                let principal = in_tenant(settings.tenant_id.as_ref().or(Some(tenant)));
                self.account = Account::new(OUTER_RUN, Kind::ServicePrincipal, principal);
                self.account.subscription_id = settings.subscription_guid();
                self.selector = Some(Selector::Client(id.clone()));
                return Ok(());
            } else if is_host {
                self.account.principal = in_tenant(home);
                self.selector = Some(Selector::Client(id.clone()));
            }
        }

        let mut tenant = match &settings.tenant_id {
            Some(domain) if is_host && domain.is_domain() => {
                tracing::warn!(%domain, "a managed identity's tokens cannot be checked against the domain {domain}; give the tenant's GUID");
                None
            }
            tenant if !is_host && differences.contains(&Difference::Tenant) => tenant.clone(),
            _ => None,
        };
        let wanted = settings.subscription_id.as_ref();
        let is_moved = differences.contains(&Difference::Subscription)
            || tenant.as_ref().is_some_and(|tenant| !tenant.is_domain());
        if is_moved && azcli::is_source_of(theirs) {
            // For az, as in a plain shell, a subscription picks its tenant, and a tenant its only subscription.
            let listing = self.peer.client()?.subscriptions(&[]).await?;
            let own = listing.own();
            let there = Vec::from_iter(own.filter(|it| Some(&it.tenant_id) == tenant.as_ref()));
            let subscription = match wanted {
                Some(wanted) => Some(listing.find(wanted, tenant.as_ref().or(home))?.clone()),
                None if there.len() == 1 => Some(there[0].clone()),
                None => None,
            };
            if let Some(found) = &subscription {
                tenant = Some(found.tenant_id.clone());
            }
            self.account = self.account.clone().in_subscription(subscription.as_ref());
        } else if differences.contains(&Difference::Subscription) || (is_moved && wanted.is_none())
        {
            self.account.subscription_id = settings.subscription_guid();
            self.account.subscription_name = None;
        }
        if tenant.is_some() && tenant.as_ref() != home {
            self.account.principal.tenant_id = tenant;
            self.account.principal.object_id = None;
        }
        Ok(())
    }
}

#[async_trait]
impl Source for PeerSource {
    fn account(&self) -> &Account {
        &self.account
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            spans_tenants: self.account.kind != Kind::ManagedIdentity,
            ..Capabilities::of_service(UPSTREAM)
        }
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let ask = Ask {
            selector: ask.selector.clone().or_else(|| self.selector.clone()),
            ..ask.clone()
        };
        let token = self.peer.token_as(&self.account, ask).await;
        token.map_err(|error| match error {
            Error::Absent(_) => Failure::new(
                Code::NoCredential,
                format!(
                    "the broker at {}, which this run uses, has stopped",
                    self.peer.link.url
                ),
                "start it again with `azbroker serve`, or start the run again",
            ),
            // The peer has retried already.
            Error::Failed(failure) => failure.retry(Retry::No),
        })
    }

    fn watch(&self) -> Option<&SignInWatch> {
        self.watch.as_ref()
    }

    async fn is_signed_in_as_before(&self) -> bool {
        self.peer.status_as(&self.theirs).await.is_ok()
    }

    async fn subscriptions(&self, further_tenants: &[Id]) -> Option<Result<Listing, Failure>> {
        let listing = async { self.peer.client()?.subscriptions(further_tenants).await };
        Some(listing.await.map_err(Failure::from))
    }
}
