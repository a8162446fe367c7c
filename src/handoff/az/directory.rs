//! The broker's account and subscriptions, and the one that a call of `az` means.

use super::terraform_caller::TerraformCaller;
use super::workspace::Workspace;
use crate::azcli;
use crate::client::Client;
use crate::env::Env;
use crate::model::{Failure, Id, Listing, Subscription, SubscriptionRef};
use crate::protocol::Status;
use crate::vars;

pub(super) struct Directory {
    pub client: Client,
    pub status: Status,
    /// The subscription of a call that names none.
    pub current: Option<Id>,
    pub terraform: Option<TerraformCaller>,
    further_tenants: Vec<Id>,
}

impl Directory {
    /// Only with a token are all of the principal's ids known.
    pub(crate) async fn open(env: &Env, needs_token: bool) -> Result<Self, Failure> {
        let client = super::client(env)?;
        let status = if needs_token {
            client.whoami().await
        } else {
            client.account().await
        }?;
        let current = current_subscription(&client, env, &status).await?;
        let terraform = TerraformCaller::find(env).await?;
        let mut further_tenants = Id::list(&env.text(vars::AZBROKER_TENANTS).unwrap_or_default());
        further_tenants.extend(terraform.iter().flat_map(|caller| caller.module.tenants()));
        Ok(Self {
            client,
            status,
            current,
            terraform,
            further_tenants,
        })
    }

    pub(crate) async fn listing(&self) -> Result<Listing, Failure> {
        Ok(self.client.subscriptions(&self.further_tenants).await?)
    }

    /// The subscription with that id or name, or the current one, as az's profile or ARM describes it.
    pub(crate) async fn listed(&self, wanted: Option<&str>) -> Result<Subscription, Failure> {
        let (listing, home) = (self.listing().await?, self.home()?);
        let Some(wanted) = wanted.or(self.current.as_ref().map(Id::as_str)) else {
            // With several to pick from, picking none is better than picking the first.
            return Ok(match &listing.allowed[..] {
                [only] if only.tenant_id == home => only.clone(),
                _ => listing
                    .bare_tenants
                    .into_iter()
                    .find(|bare| bare.id == home)
                    .unwrap_or_else(|| Subscription::unlisted(&home, &home)),
            });
        };
        let wanted = reference(wanted)?;
        if let Some(found) = wanted.pick(listing.own().chain(&listing.bare_tenants), Some(&home))? {
            return Ok(found.clone());
        }
        // A role may be newer than the list, or ARM may have given none.
        let own = [&self.current, &self.status.account.subscription_id]
            .into_iter()
            .flatten()
            .find(|own| own.as_str().eq_ignore_ascii_case(wanted.as_str()));
        match own.or(wanted.id().filter(|_| listing.unlisted == [home.clone()])) {
            Some(id) if wanted.pick(&listing.of_other_accounts, None)?.is_none() => {
                Ok(Subscription::unlisted(id, &home))
            }
            _ => listing.find(&wanted, None).cloned(),
        }
    }

    /// Like `listed`, but only the ids count. An id that is not listed is assumed to be in `tenant`
    /// or the home tenant, and ARM will refuse the token if that is wrong.
    pub(crate) async fn for_token(
        &self,
        wanted: Option<&str>,
        tenant: Option<&Id>,
    ) -> Result<Subscription, Failure> {
        let (account, home) = (&self.status.account, self.home()?);
        let Some(wanted) = wanted.or(self.current.as_ref().map(Id::as_str)) else {
            return self.listed(None).await;
        };
        let own = Id::parse(wanted).filter(|id| Some(id) == account.subscription_id.as_ref());
        // With one tenant, our own subscription is not worth a wait for ARM.
        if let Some(own) = &own
            && !azcli::is_source_of(account)
            && !account.has_other_tenants
        {
            return Ok(Subscription::unlisted(own, &home));
        }
        let (wanted, listing) = (reference(wanted)?, self.listing().await?);
        if let Some(found) = wanted.pick(listing.own().chain(&listing.bare_tenants), tenant)? {
            return Ok(found.clone());
        }
        let is_anothers = wanted.pick(&listing.of_other_accounts, tenant)?.is_some();
        let may_be_elsewhere = listing.unlisted.iter().any(|unlisted| *unlisted != home);
        match (own.as_ref(), wanted.id(), tenant) {
            (Some(own), ..) if !is_anothers => Ok(Subscription::unlisted(own, &home)),
            (_, Some(id), Some(tenant)) if !is_anothers => Ok(Subscription::unlisted(id, tenant)),
            (_, Some(id), None) if !is_anothers && !may_be_elsewhere => {
                Ok(Subscription::unlisted(id, &home))
            }
            _ => listing.find(&wanted, tenant).cloned(),
        }
    }

    pub(crate) fn home(&self) -> Result<Id, Failure> {
        let tenant = self.status.account.principal.tenant_id.clone();
        tenant.ok_or_else(|| {
            Failure::upstream(
                "the broker's tenant is not known",
                "set tenant_id (ARM_TENANT_ID)",
            )
        })
    }
}

fn reference(text: &str) -> Result<SubscriptionRef, Failure> {
    SubscriptionRef::parse(text)
        .ok_or_else(|| Failure::usage("the subscription is no id and no name", "give its id"))
}

/// The one that `az account set` chose, else the one that providers here are given, else the broker's own.
async fn current_subscription(
    client: &Client,
    env: &Env,
    status: &Status,
) -> Result<Option<Id>, Failure> {
    if let Some(workspace) = Workspace::of(env, status)
        && let Some(chosen) = workspace.chosen_subscription().await?
    {
        return Ok(Some(chosen));
    }
    let own = &status.account;
    let Some(wanted) = env
        .text(vars::ARM_SUBSCRIPTION_ID)
        .and_then(|text| SubscriptionRef::parse(&text))
    else {
        return Ok(own.subscription_id.clone());
    };
    if wanted.id().is_some()
        || Id::parse(wanted.as_str()).is_some_and(|id| Some(id) == own.subscription_id)
    {
        return Ok(Id::parse(wanted.as_str()));
    }
    let listing = client.subscriptions(&[]).await?;
    Ok(Some(
        listing
            .find(&wanted, own.principal.tenant_id.as_ref())?
            .id
            .clone(),
    ))
}
