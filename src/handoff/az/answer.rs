//! The broker's answers, in the shapes that `az` prints.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::call::Question;
use super::private_profile::Workspace;
use crate::client::Client;
use crate::config::Env;
use crate::endpoint::api::Status;
use crate::token::{
    Ask, Code, Failure, Id, Listing, Resource, SourceName, Subscription, epoch_seconds, one_line,
    timestamp,
};

/// Providers want 2.37 or later, and the Rust SDK the `expires_on` of 2.54.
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
    let current = Workspace::of(env, &status).and_then(|workspace| workspace.chosen_subscription());
    let current = current.or_else(|| subscription_of_run(env, &status));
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
            let mut all = client.subscriptions().await?.allowed;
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
            // Our patience is shorter than the broker's, so its own reason has not come.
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
                Failure::source(
                    "the token does not say what its object id is",
                    "give the program the id another way",
                )
            })?;
            let name = directory.user_name();
            Ok(json!({ "id": id, "objectId": id, "displayName": name, "userPrincipalName": name }))
        }
    }
}

/// What the providers beside us were told, else the broker's own.
pub fn subscription_of_run(env: &Env, status: &Status) -> Option<Id> {
    env.text("ARM_SUBSCRIPTION_ID")
        .and_then(|id| Id::parse(&id))
        .or_else(|| status.account.subscription_id.clone())
}

struct Directory<'a> {
    client: &'a Client,
    status: &'a Status,
    current: Option<Id>,
}

impl Directory<'_> {
    /// The subscription with that id or name, or the current one. An id that nobody lists is
    /// echoed as one of `tenant` or the home tenant, and ARM is the judge of it.
    async fn find(
        &self,
        wanted: Option<&str>,
        tenant: Option<&Id>,
    ) -> Result<Subscription, Failure> {
        let account = &self.status.account;
        let wanted = wanted.or(self.current.as_ref().map(Id::as_str));
        let id = wanted.and_then(Id::parse);
        let is_own = id.is_some() && id == account.subscription_id;
        // Only az knows names without asking ARM, which is not worth a wait for our own.
        let listing = if is_own && account.source != SourceName::AzureCli {
            Listing::default()
        } else {
            self.client.subscriptions().await?
        };
        let known = listing.allowed.iter().chain(&listing.forbidden);
        let matches = |item: &&Subscription| {
            Some(&item.id) == id.as_ref()
                || wanted.is_some_and(|name| item.name.eq_ignore_ascii_case(name))
        };
        match (
            &known.filter(matches).collect::<Vec<_>>()[..],
            wanted,
            id.as_ref(),
        ) {
            ([found], ..) => Ok((*found).clone()),
            ([found, ..], _, Some(id)) if found.id == *id => Ok((*found).clone()),
            ([], _, Some(id)) if is_own || is_guid(id) => {
                let tenant_id = match (tenant.filter(|_| !is_own), listing.unlisted.first()) {
                    (Some(named), _) => named.clone(),
                    (None, Some(unlisted)) if !is_own => {
                        return Err(Failure::source(
                            format!(
                                "the subscription {id} may be in the tenant {unlisted}, whose subscriptions could not be listed"
                            ),
                            "see the broker's log for why",
                        ));
                    }
                    (None, _) => self.home()?,
                };
                Ok(Subscription {
                    id: id.clone(),
                    name: id.to_string(),
                    tenant_id,
                })
            }
            (_, Some(name), _) => Err(Failure::new(
                Code::InvalidRequest,
                format!(
                    "not exactly one subscription is named '{}'",
                    one_line(name, 100)
                ),
                "give its id",
            )),
            // With several to pick from, picking none is better than picking the first.
            (_, None, _) => match &listing.allowed[..] {
                [only] if only.tenant_id == self.home()? => Ok(only.clone()),
                _ => Ok(Subscription {
                    id: self.home()?,
                    name: TENANT_LEVEL.into(),
                    tenant_id: self.home()?,
                }),
            },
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
            Failure::source(
                "the broker's tenant is not known",
                "set tenant_id (ARM_TENANT_ID)",
            )
        })
    }
}

fn is_guid(id: &Id) -> bool {
    id.as_str().split('-').map(str::len).eq([8, 4, 4, 4, 12])
}
