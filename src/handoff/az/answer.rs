//! The broker's answers, in the shapes that `az` prints.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::call::{Audience, Question};
use super::cloud;
use super::directory::Directory;
use super::output::Shape;
use super::workspace::Workspace;
use crate::azcli::{self, AZ, real_program};
use crate::env::Env;
use crate::log::tell;
use crate::model::{
    Ask, Claims, Code, Failure, Id, Kind, Resource, Subscription, epoch_seconds, timestamp,
};

/// Providers require 2.37 or later, and the Rust SDK needs `expires_on`, which came with 2.54.
const AZ_VERSION: &str = "2.80.0";
const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns `None` where the real `az` must answer after all.
pub(crate) async fn to(
    question: Question,
    shape: &Shape,
    env: &Env,
) -> Result<Option<Value>, Failure> {
    let has_real_az = async || {
        real_program(AZ.name, env)
            .await
            .map(|program| program.is_some())
    };
    let is_for_script = !shape.is_whole_json();
    match question {
        // Our answers to these are only what providers need.
        Question::Version | Question::VersionText | Question::SignedInUser
            if is_for_script && has_real_az().await? =>
        {
            return Ok(None);
        }
        Question::Version => {
            return Ok(Some(
                json!({ "azure-cli": AZ_VERSION, "azure-cli-core": AZ_VERSION, "azbroker": OWN_VERSION, "extensions": {} }),
            ));
        }
        Question::VersionText => {
            return Ok(Some(
                format!(
                    "{:34}{AZ_VERSION}\n\n{:34}{AZ_VERSION}\n{:34}{OWN_VERSION}",
                    "azure-cli", "core", "azbroker"
                )
                .into(),
            ));
        }
        _ => {}
    }
    let needs_token = matches!(question, Question::SignedInUser | Question::Login { .. });
    let directory = match Directory::open(env, needs_token).await {
        // These work in the real az while the broker has no source.
        Err(_)
            if matches!(question, Question::Cloud | Question::Login { .. })
                && has_real_az().await? =>
        {
            return Ok(None);
        }
        opened => opened?,
    };
    let (status, answers) = (
        &directory.status,
        Answers {
            directory: &directory,
            is_for_script,
        },
    );
    Ok(Some(match question {
        Question::Cloud if cloud::known(status).is_none() && has_real_az().await? => {
            return Ok(None);
        }
        Question::Cloud => cloud::describe(status),
        Question::Account { subscription } => {
            let account = directory.listed(subscription.as_deref()).await?;
            answers.describe(
                &account,
                "environmentName",
                subscription.is_none() || directory.current.as_ref() == Some(&account.id),
            )
        }
        Question::Accounts { with_disabled } => answers.accounts(with_disabled).await?,
        // The daemon follows the user's own az, so that is where a shell's choice belongs.
        Question::SetAccount { .. }
            if !status.keeps_subscriptions_apart() && azcli::is_source_of(&status.account) =>
        {
            return Ok(None);
        }
        Question::SetAccount { subscription } => {
            let account = directory.listed(Some(&subscription)).await?;
            Workspace::required(env, status)?
                .choose_subscription(&account.id)
                .await?;
            Value::Null
        }
        Question::Token {
            audience,
            tenant,
            subscription,
        } => {
            if let Some(terraform) = &directory.terraform {
                terraform.check_route(status, env)?;
            }
            let token = answers
                .token(audience, tenant, subscription.as_deref())
                .await;
            // We give up before the broker does, so we have no reason from it to pass on.
            token.map_err(|failure| match failure.code {
                Code::Timeout => {
                    failure.within(format_args!("waiting for {}", status.account.source))
                }
                _ => failure,
            })?
        }
        Question::Login { who, tenant }
            if answers.is_own(who.as_ref(), tenant.as_ref()).await? =>
        {
            answers.accounts(true).await?
        }
        Question::SignedInUser => answers.signed_in_user()?,
        Question::Login { .. } | Question::Version | Question::VersionText => return Ok(None),
    }))
}

struct Answers<'a> {
    directory: &'a Directory,
    is_for_script: bool,
}

impl Answers<'_> {
    async fn accounts(&self, with_disabled: bool) -> Result<Value, Failure> {
        let default = self.directory.listed(None).await?;
        let listing = self.directory.listing().await?;
        for tenant in &listing.unlisted {
            tell(format_args!(
                "notice: the subscriptions of the tenant {tenant} could not be listed, so some may be missing"
            ));
        }
        let mut all = [listing.allowed, listing.bare_tenants].concat();
        if !all.iter().any(|listed| listed.id == default.id) {
            all.insert(0, default.clone());
        }
        all.retain(|account| {
            with_disabled
                || account
                    .details
                    .get("state")
                    .and_then(Value::as_str)
                    .is_none_or(|state| state == "Enabled")
        });
        Ok(all
            .iter()
            .map(|account| self.describe(account, "cloudName", account.id == default.id))
            .collect())
    }

    async fn token(
        &self,
        audience: Audience,
        tenant: Option<Id>,
        subscription: Option<&str>,
    ) -> Result<Value, Failure> {
        let Directory {
            client,
            status,
            current,
            ..
        } = self.directory;
        let resource = match audience {
            Audience::Arm => Resource::parse(&status.arm_url)?,
            Audience::Resource(resource) => resource,
            Audience::Endpoint(name) => cloud::resource(status, name)?,
        };
        // The real az refuses both together, but OpenTofu sends both when both are exported, as we do.
        let (tenant, subscription) = match (tenant, subscription) {
            (Some(tenant), None) => (tenant, None),
            (None, None) if current.is_none() => (self.directory.home()?, None),
            (tenant, subscription) => {
                let found = self
                    .directory
                    .for_token(subscription, tenant.as_ref())
                    .await?;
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
        let token = client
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

    /// Whether a sign-in as `who` in `tenant` would change nothing.
    async fn is_own(&self, who: Option<&Id>, tenant: Option<&Id>) -> Result<bool, Failure> {
        let Directory { client, status, .. } = self.directory;
        let (account, home) = (&status.account, self.directory.home()?);
        if who.is_some_and(|who| {
            !account
                .principal
                .is_among(std::slice::from_ref(who), account.kind)
                && !status.client_id_aliases.contains(who)
        }) {
            return Ok(false);
        }
        let Some(tenant) = tenant.filter(|tenant| **tenant != home) else {
            return Ok(true);
        };
        // Only a token can show which tenant a domain stands for.
        let ask = Ask {
            tenant: Some(tenant.clone()),
            ..Resource::parse(&status.arm_url)?.into()
        };
        Ok(tenant.is_domain()
            && Claims::read(client.token(&ask).await?.secret())
                .principal
                .tenant_id
                == Some(home))
    }

    fn signed_in_user(&self) -> Result<Value, Failure> {
        let account = &self.directory.status.account;
        let id = account.principal.object_id.as_ref().ok_or_else(|| {
            Failure::upstream(
                "the token does not say what its object id is",
                "give the program the id another way",
            )
        })?;
        let name = account.user_name();
        Ok(json!({ "id": id, "objectId": id, "displayName": name, "userPrincipalName": name }))
    }

    fn describe(&self, subscription: &Subscription, cloud_field: &str, is_default: bool) -> Value {
        let status = &self.directory.status;
        // Old pulumi-azure-native accepts no other type than `user`.
        let kind = if self.is_for_script && status.account.kind != Kind::Person {
            "servicePrincipal"
        } else {
            "user"
        };
        let mut fields = subscription.as_az_has_it(
            json!({ "name": status.account.user_name(), "type": kind }),
            is_default,
        );
        fields[cloud_field] = json!(status.cloud);
        fields
    }
}
