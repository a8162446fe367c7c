//! Whether a shell's providers, which call the daemon directly, get what the settings ask for.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Outer, Peer, Pin, Request, Wanted};
use crate::broker::{Broker, Mode};
use crate::client::Error;
use crate::model::{Account, Code, Failure, Id, Kind};
use crate::protocol::Status;
use crate::vars;

/// Gives the daemon's status. One that does not answer passes, since it may be started later.
pub(crate) async fn daemon(
    daemon: &Peer,
    request: Request<'_>,
    is_on_endpoint: bool,
) -> Result<Option<Status>, Failure> {
    let is_pinned = Pin::in_url(&daemon.link.url).is_some();
    let status = match daemon.status().await.map_err(Failure::from) {
        Ok(status) => status,
        Err(failure) if is_pinned && failure.code == Code::WrongIdentity => return Err(failure),
        Err(_) => return Ok(None),
    };
    let (theirs, mut outer) = (
        &status.account,
        Outer::new(daemon, Some(status.clone()), request),
    );
    let settings = &mut outer.settings;
    settings.request_timeout = daemon.patience;
    // A host serves whichever of its identities is named, but tools name only what their variables do.
    let naming = [
        vars::ARM_CLIENT_ID,
        vars::AZURE_CLIENT_ID,
        vars::ARM_CLIENT_ID_FILE_PATH,
    ];
    let is_named = theirs.kind == Kind::ManagedIdentity && request.env.first(naming).is_some();
    if is_named || theirs.kind == Kind::Person {
        settings.client_id = None;
    }
    // Through the stand-in, a subscription picks its own tenant.
    if !is_on_endpoint || !theirs.has_other_tenants {
        settings.subscription_id = None;
    }
    let needs_token = !settings.expect_principal.is_empty()
        || settings.tenant_id.as_ref().is_some_and(Id::is_domain);

    // This is who a command of ours would be there. Providers get the daemon as it stands.
    let (settings, clock) = (Arc::new(settings.clone()), Arc::new(SystemTime::now));
    let broker = Broker::new(settings, Arc::new(outer), Mode::Pinned, clock);
    let mut ours = if needs_token {
        broker.whoami(broker.deadline()).await
    } else {
        broker.account(broker.deadline()).await
    };
    if let (Ok(ours), None) = (&mut ours, &broker.settings().client_id) {
        ours.principal.client_id = None;
    }
    let failure = match ours {
        Ok(ours) if !Wanted::ids_of(&ours.principal, theirs).is_met_by(theirs) => Failure::new(
            Code::WrongIdentity,
            format!(
                "it is {}, but the settings ask for {}",
                theirs.principal, ours.principal
            ),
            "use `azbroker exec`, start the daemon with those settings, or name a host's identity in ARM_CLIENT_ID",
        ),
        Err(failure) if [Code::WrongIdentity, Code::NotAllowed].contains(&failure.code) => failure,
        _ => return Ok(Some(status)),
    };
    Err(within(daemon, failure))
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
