//! The broker's answers, in the shapes that `az` prints.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::call::Question;
use super::workspace::Workspace;
use crate::azcli;
use crate::client::Client;
use crate::env::Env;
use crate::log::tell;
use crate::model::{
    Ask, Code, Failure, Id, Resource, Subscription, SubscriptionRef, epoch_seconds, timestamp,
};
use crate::protocol::Status;
use crate::vars;

/// Providers require 2.37 or later, and the Rust SDK needs `expires_on`, which came with 2.54.
const AZ_VERSION: &str = "2.80.0";
/// `az`'s name for the account of a tenant in which it has no subscription. Providers look for it.
const TENANT_LEVEL: &str = "N/A(tenant level account)";

pub fn version() -> Value {
    json!({ "azure-cli": AZ_VERSION, "azure-cli-core": AZ_VERSION, "azbroker": env!("CARGO_PKG_VERSION"), "extensions": {} })
}

pub async fn from_broker(question: Question, client: &Client, env: &Env) -> Result<Value, Failure> {
    let status = if question == Question::SignedInUser {
        client.whoami().await
    } else {
        client.account().await
    }?;
    let current = current_subscription(client, env, &status).await?;
    let directory = Directory {
        client,
        status: &status,
        current,
    };
    match question {
        Question::Account { subscription } => {
            let account = directory.find(subscription.as_deref(), None).await?;
            let is_default =
                subscription.is_none() || directory.current.as_ref() == Some(&account.id);
            Ok(directory.describe(&account, "environmentName", is_default))
        }
        Question::Accounts => {
            let default = directory.find(None, None).await?;
            let listing = client.subscriptions().await?;
            for tenant in &listing.unlisted {
                tell(format_args!(
                    "notice: the subscriptions of the tenant {tenant} could not be listed, so some may be missing"
                ));
            }
            let mut all = listing.allowed;
            if !all.iter().any(|listed| listed.id == default.id) {
                all.insert(0, default.clone());
            }
            Ok(all
                .iter()
                .map(|account| directory.describe(account, "cloudName", account.id == default.id))
                .collect())
        }
        Question::Token {
            resource,
            tenant,
            subscription,
        } => {
            let token = directory
                .token(resource, tenant, subscription.as_deref())
                .await;
            // We give up before the broker does, so we have no reason from it to pass on.
            token.map_err(|failure| match failure.code {
                Code::Timeout => {
                    failure.within(format_args!("waiting for {}", status.account.source))
                }
                _ => failure,
            })
        }
        Question::SignedInUser => {
            let principal = &status.account.principal;
            let id = principal.object_id.as_ref().ok_or_else(|| {
                Failure::upstream(
                    "the token does not say what its object id is",
                    "give the program the id another way",
                )
            })?;
            let name = directory.user_name();
            Ok(json!({ "id": id, "objectId": id, "displayName": name, "userPrincipalName": name }))
        }
    }
}

/// The one that `az account set` chose, else the one that providers here are given, else the broker's own.
pub async fn current_subscription(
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
    let listing = client.subscriptions().await?;
    Ok(Some(
        listing
            .find(&wanted, own.principal.tenant_id.as_ref())?
            .id
            .clone(),
    ))
}

struct Directory<'a> {
    client: &'a Client,
    status: &'a Status,
    current: Option<Id>,
}

impl Directory<'_> {
    /// Finds the subscription with that id or name, or the current one. An id that is not listed is assumed
    /// to be in `tenant` or the home tenant, and ARM will refuse it if that is wrong.
    async fn find(
        &self,
        wanted: Option<&str>,
        tenant: Option<&Id>,
    ) -> Result<Subscription, Failure> {
        let (account, home) = (&self.status.account, self.home()?);
        let Some(wanted) = wanted.or(self.current.as_ref().map(Id::as_str)) else {
            // With several to pick from, picking none is better than picking the first.
            return Ok(match &self.client.subscriptions().await?.allowed[..] {
                [only] if only.tenant_id == home => only.clone(),
                _ => Subscription {
                    id: home.clone(),
                    name: TENANT_LEVEL.into(),
                    tenant_id: home,
                },
            });
        };
        let own = Id::parse(wanted).filter(|id| Some(id) == account.subscription_id.as_ref());
        let echo = |id: &Id, tenant: &Id| Subscription {
            id: id.clone(),
            name: id.to_string(),
            tenant_id: tenant.clone(),
        };
        // Only az knows names without asking ARM, which is not worth a wait for our own subscription.
        if let Some(own) = &own
            && !azcli::is_source_of(account)
            && !account.has_other_tenants
        {
            let name = account
                .subscription_name
                .clone()
                .unwrap_or_else(|| own.to_string());
            return Ok(Subscription {
                name,
                ..echo(own, &home)
            });
        }
        let wanted = SubscriptionRef::parse(wanted).ok_or_else(|| {
            Failure::usage("the subscription is no id and no name", "give its id")
        })?;
        let listing = self.client.subscriptions().await?;
        let is_listed = wanted
            .pick(listing.own().chain(&listing.of_other_accounts), tenant)?
            .is_some();
        let may_be_elsewhere = listing.unlisted.iter().any(|unlisted| *unlisted != home);
        match (own.as_ref(), wanted.id(), tenant) {
            (Some(own), ..) if !is_listed => Ok(echo(own, &home)),
            (_, Some(id), Some(tenant)) if !is_listed => Ok(echo(id, tenant)),
            (_, Some(id), None) if !is_listed && !may_be_elsewhere => Ok(echo(id, &home)),
            _ => listing.find(&wanted, tenant).cloned(),
        }
    }

    async fn token(
        &self,
        resource: Option<Resource>,
        tenant: Option<Id>,
        subscription: Option<&str>,
    ) -> Result<Value, Failure> {
        let resource = resource.map_or_else(|| Resource::parse(&self.status.arm_url), Ok)?;
        // The real az refuses both together, but OpenTofu sends both when both are exported, as we do.
        let (tenant, subscription) = match (tenant, subscription) {
            (Some(tenant), None) => (tenant, None),
            (None, None) if self.current.is_none() => (self.home()?, None),
            (tenant, subscription) => {
                let found = self.find(subscription, tenant.as_ref()).await?;
                if let Some(named) =
                    tenant.filter(|named| *named != found.tenant_id && !named.is_domain())
                {
                    return Err(Failure::new(
                        Code::WrongIdentity,
                        format!(
                            "the subscription {} is in the tenant {}, not in {named}",
                            found.id, found.tenant_id
                        ),
                        "name the subscription's own tenant, or none",
                    ));
                }
                (found.tenant_id, Some(found.id))
            }
        };
        let token = self
            .client
            .token(&Ask {
                tenant: Some(tenant.clone()),
                ..resource.into()
            })
            .await?;
        let local = TimeZone::system().to_datetime(timestamp(token.expires_on));
        let mut answer = json!({
            "accessToken": token.secret().expose(),
            "expiresOn": local.strftime("%Y-%m-%d %H:%M:%S.000000").to_string(),
            "expires_on": epoch_seconds(token.expires_on),
            "tenant": tenant,
            "tokenType": "Bearer",
        });
        if let Some(id) = subscription {
            answer["subscription"] = id.as_str().into();
        }
        Ok(answer)
    }

    /// The type is always `user`, the only one that old pulumi-azure-native accepts.
    fn describe(&self, account: &Subscription, cloud_field: &str, is_default: bool) -> Value {
        json!({
            cloud_field: self.status.cloud,
            "homeTenantId": account.tenant_id,
            "id": account.id,
            "isDefault": is_default,
            "managedByTenants": [],
            "name": account.name,
            "state": "Enabled",
            "tenantId": account.tenant_id,
            "user": { "name": self.user_name(), "type": "user" },
        })
    }

    fn user_name(&self) -> &str {
        let principal = &self.status.account.principal;
        principal
            .name
            .as_deref()
            .or(principal.client_id.as_ref().map(Id::as_str))
            .unwrap_or("azbroker")
    }

    fn home(&self) -> Result<Id, Failure> {
        let tenant = self.status.account.principal.tenant_id.clone();
        tenant.ok_or_else(|| {
            Failure::upstream(
                "the broker's tenant is not known",
                "set tenant_id (ARM_TENANT_ID)",
            )
        })
    }
}
