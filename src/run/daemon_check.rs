//! Whether a shell's providers, which call the daemon directly, get what the settings ask for.

use super::Context;
use super::outer::{asked_for, inherit};
use crate::client::{self, Client, Link};
use crate::config::{Settings, Via};
use crate::model::{Account, Ask, Claims, Code, Failure, Id, Kind, ProfileName};
use crate::policy::{self, Evidence};
use crate::protocol::Status;
use crate::vars;

/// A daemon that does not answer passes, since it may be started later.
pub(crate) async fn check_daemon(
    context: &Context,
    link: &Link,
    client: &Client,
) -> Result<(), Failure> {
    let mut settings = asked_for(context, link);
    let ids = [&settings.tenant_id, &settings.client_id];
    if settings.expect_principal.is_empty()
        && settings.allow_tenants.is_empty()
        && settings.subscription_id.is_none()
        && settings.account.is_none()
        && ids == [&None; 2]
    {
        return Ok(());
    }
    let Ok(mut status) = client.account().await else {
        return Ok(());
    };
    // A host serves whichever of its identities is named, but tools name only what their variables do.
    if status.account.kind == Kind::ManagedIdentity
        && context
            .env
            .first([
                vars::ARM_CLIENT_ID,
                vars::AZURE_CLIENT_ID,
                vars::ARM_CLIENT_ID_FILE_PATH,
            ])
            .is_some()
    {
        settings.client_id = None;
    }
    let needs_token = !settings.expect_principal.is_empty()
        || (settings.client_id.is_some() && status.account.kind == Kind::ManagedIdentity);
    if needs_token {
        let Ok(proven) = client.whoami().await else {
            return Ok(());
        };
        status = proven;
    }
    inherit(&mut settings, &status);
    let Account {
        kind, principal, ..
    } = &status.account;
    let ask = settings.first_resource().into();
    let checks = async {
        policy::check(
            &settings,
            *kind,
            principal,
            needs_token.then_some(Evidence {
                claimed: principal,
                ask: &ask,
            }),
        )?;
        match (
            implied_tenant(&settings, client, &status.account).await,
            &principal.tenant_id,
        ) {
            (Some((what, wanted)), Some(actual)) if wanted != *actual && !actual.is_domain() => {
                Err(Failure::new(
                    Code::WrongIdentity,
                    format!("the identity is {principal}, but {what} is in the tenant {wanted}"),
                    "use `azbroker exec`, or start the daemon with that setting",
                ))
            }
            _ => Ok(()),
        }
    };
    checks
        .await
        .map_err(|failure| failure.within(format_args!("the daemon at {}", link.url)))
}

/// The tenant that a domain or a subscription in the settings stands for, as far as the daemon can tell.
async fn implied_tenant(
    settings: &Settings,
    client: &Client,
    daemon: &Account,
) -> Option<(String, Id)> {
    if let Some(domain) = settings
        .tenant_id
        .as_ref()
        .filter(|tenant| tenant.is_domain())
    {
        let ask = Ask {
            tenant: Some(domain.clone()),
            ..settings.first_resource().into()
        };
        let claims = Claims::read(client.token(&ask).await.ok()?.secret());
        return Some((format!("the domain {domain}"), claims.principal.tenant_id?));
    }
    // Through the stand-in, a subscription picks its own tenant.
    let wanted = settings
        .subscription_id
        .as_ref()
        .filter(|_| daemon.has_other_tenants && settings.via != Via::Cli)?;
    let listing = client.subscriptions(&[]).await.ok()?;
    let found = listing
        .find(wanted, daemon.principal.tenant_id.as_ref())
        .ok()?;
    Some((
        format!("the subscription {wanted}"),
        found.tenant_id.clone(),
    ))
}

/// An older daemon, or one with another settings file, would give the shell's providers another identity.
pub(crate) async fn check_profile(
    name: &ProfileName,
    ours: Option<&Account>,
    client: &Client,
) -> Result<(), Failure> {
    let failure = match client.account().await {
        Ok(Status { account, .. }) if ours.is_some_and(|ours| !ours.has_sign_in_of(&account)) => {
            Failure::new(
                Code::WrongIdentity,
                format!("its profile {name} is {account}, which is another sign-in than here"),
                "start it with the same settings file and home folder",
            )
        }
        Err(client::Error::Failed(failure)) if failure.code == Code::Timeout => {
            tracing::warn!("{failure}, so its profile {name} was not checked");
            return Ok(());
        }
        Err(client::Error::Failed(failure))
            if [Code::InvalidRequest, Code::NotAdmitted].contains(&failure.code)
                || (failure.code == Code::WrongIdentity && ours.is_some()) =>
        {
            let fix = format!(
                "{}; or restart the daemon, if it is older or has other settings",
                failure.fix()
            );
            failure.fixed_by(fix)
        }
        Err(client::Error::Absent(_)) => {
            tracing::warn!(
                "no daemon is running yet; `azbroker service install` starts one at each login"
            );
            return Ok(());
        }
        _ => return Ok(()),
    };
    Err(failure.within(format_args!("the daemon at {}", client.url())))
}
