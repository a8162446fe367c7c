//! Whether a shell's providers, which call the daemon directly, get what the settings ask for.

use super::outer::inherit;
use super::{Peer, Pin, Request, Wanted};
use crate::client::{Client, Error};
use crate::config::Settings;
use crate::model::{Account, Ask, Claims, Code, Failure, Id, Kind};
use crate::policy::{self, Evidence};
use crate::protocol::Status;
use crate::vars;

/// Gives the daemon's status. One that does not answer passes, since it may be started later.
pub(crate) async fn daemon(
    daemon: &Peer,
    request: Request<'_>,
    is_on_endpoint: bool,
) -> Result<Option<Status>, Failure> {
    let (mut settings, client) = (request.settings_for(daemon), daemon.client()?);
    let mut status = match client.account().await {
        Ok(status) => status,
        Err(Error::Failed(failure))
            if failure.code == Code::WrongIdentity && Pin::in_url(&daemon.link.url).is_some() =>
        {
            return Err(failure);
        }
        Err(_) => return Ok(None),
    };
    // A host serves whichever of its identities is named, but tools name only what their variables do.
    let is_host = status.account.kind == Kind::ManagedIdentity;
    let naming = [
        vars::ARM_CLIENT_ID,
        vars::AZURE_CLIENT_ID,
        vars::ARM_CLIENT_ID_FILE_PATH,
    ];
    if is_host && request.env.first(naming).is_some() {
        settings.client_id = None;
    }
    let needs_token =
        !settings.expect_principal.is_empty() || (is_host && settings.client_id.is_some());
    if needs_token {
        let Ok(proven) = client.whoami().await else {
            return Ok(Some(status));
        };
        status = proven;
    }
    inherit(&mut settings, &status);
    let (principal, ask) = (&status.account.principal, settings.first_resource().into());
    let evidence = needs_token.then_some(Evidence {
        claimed: principal,
        ask: &ask,
    });
    policy::check(&settings, status.account.kind, principal, evidence)
        .map_err(|failure| within(daemon, failure))?;
    // Through the stand-in, a subscription picks its own tenant.
    if !is_on_endpoint || !status.account.has_other_tenants {
        settings.subscription_id = None;
    }
    let implied = implied_tenant(&settings, &client, &status.account).await;
    match implied.zip(principal.tenant_id.as_ref()) {
        Some(((what, wanted), actual)) if wanted != *actual && !actual.is_domain() => {
            let cause =
                format!("the identity is {principal}, but {what} is in the tenant {wanted}");
            let fix = "use `azbroker exec`, or start the daemon with that setting";
            Err(within(
                daemon,
                Failure::new(Code::WrongIdentity, cause, fix),
            ))
        }
        _ => Ok(Some(status)),
    }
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
    let wanted = settings.subscription_id.as_ref()?;
    let listing = client.subscriptions(&[]).await.ok()?;
    let found = listing
        .find(wanted, daemon.principal.tenant_id.as_ref())
        .ok()?;
    Some((
        format!("the subscription {wanted}"),
        found.tenant_id.clone(),
    ))
}

/// A daemon with another settings file would give the shell's providers another identity than `ours`.
pub(crate) async fn profile(daemon: &Peer, ours: Option<&Account>) -> Result<(), Failure> {
    let answer = match ours {
        Some(ours) => daemon.status_as(ours).await,
        None => daemon.status().await,
    };
    match answer {
        Ok(_) => {}
        Err(Error::Absent(_)) => tracing::warn!(
            "no daemon is running yet; `azbroker service install` starts one at each login"
        ),
        Err(Error::Failed(failure)) => match failure.code {
            Code::Timeout => tracing::warn!("{failure}, so its profile was not checked"),
            // The profile is signed out or wrong here too, and the shell's tools will be told so.
            Code::WrongIdentity if ours.is_none() => {}
            Code::WrongIdentity | Code::InvalidRequest | Code::NotAdmitted => {
                let fix = format!(
                    "{}; or restart the daemon with this settings file and home folder",
                    failure.fix()
                );
                return Err(within(daemon, failure.fixed_by(fix)));
            }
            _ => {}
        },
    }
    Ok(())
}

/// The variable, set since `env` or `exec`, that names another sign-in than providers get from `peer`.
pub(crate) async fn stray_variable(peer: &Peer, request: Request<'_>) -> Option<&'static str> {
    let theirs = peer.status().await.ok()?.account;
    let profile = request.own.text(vars::AZBROKER_PROFILE);
    let by_profile = Wanted {
        profile: profile.and_then(|name| name.try_into().ok()),
        ..Wanted::default()
    };
    let by_folder = Wanted {
        az_folder: peer.users_az_folder(request, &theirs),
        ..Wanted::default()
    };
    [
        (vars::AZBROKER_PROFILE, by_profile),
        (vars::AZURE_CONFIG_DIR, by_folder),
    ]
    .into_iter()
    .find_map(|(name, wanted)| (!wanted.is_met_by(&theirs)).then_some(name))
}

fn within(daemon: &Peer, failure: Failure) -> Failure {
    failure.within(format_args!("the daemon at {}", daemon.link.url))
}
