//! The stand-in `azd`, which passes all but a sign-in on to the real one.
//!
//! azd takes whoever is behind `AZD_AUTH_ENDPOINT` for a person, and refuses `azd auth login` while
//! that is set. So we answer the sign-in, and present an application to azd as a managed identity.

mod call;
mod view;

use std::ffi::OsString;

pub(crate) use call::Call;

use super::az;
use super::stand_in_interface::{Outcome, StandIn};
use crate::azcli::{AZD, Launch, real_program, without_broker};
use crate::client::{Link, NO_KEY};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Account, Code, Failure, Kind, Secret};
use crate::vars;

#[cfg(fuzzing)]
pub(crate) use call::parse;

pub(crate) const STAND_IN: StandIn = StandIn {
    name: AZD.name,
    works_alone: false,
    run: |args, env| Box::pin(run(args, env)),
    error_text: |failure| format!("ERROR: {}", failure.message()),
};

async fn run(args: &[OsString], env: &Env) -> Result<Outcome, Failure> {
    let program = real_program(AZD.name, env).await?.ok_or_else(|| {
        Failure::usage(
            "this azd is the broker's stand-in, and no real azd is on PATH",
            "install the Azure Developer CLI",
        )
    })?;
    let words = Vec::from_iter(args.iter().map(|arg| arg.to_string_lossy().into_owned()));
    // With no broker to point it at, azd would silently use the user's own sign-in.
    let link = az::link(env)?;
    let account = az::client(env)?.account().await.map(|it| it.account);
    let env = match (call::parse(&words)?, account) {
        (Call::Other, Ok(account)) if account.kind != Kind::Person => {
            as_managed_identity(account, &link, env).await?
        }
        // Only the endpoint can carry a tenant. If the broker has failed, azd learns why there.
        (Call::Token | Call::Other, _) => with_endpoint(&link, env),
        (Call::Login { who, tenant }, Ok(account)) if !follows_azd(&account) => {
            if !az::is_own_sign_in(env, who.as_ref(), tenant.as_ref()).await? {
                return Err(cannot_be_changed(&account));
            }
            return Ok(Outcome::Print(format!("Logged in to Azure as {account}\n")));
        }
        (Call::Logout, Ok(account)) if !follows_azd(&account) => {
            tell(format_args!(
                "notice: azd stays signed in as {account} until the broker ends"
            ));
            return Ok(Outcome::Print(String::new()));
        }
        // The user's own sign-in may not be the broker's, and then it is not a script's to end.
        (Call::Logout, Err(error)) => return Err(error.into()),
        // The user must be able to sign in for a broker that has no source, or has azd as its source.
        (Call::Login { .. } | Call::Logout, _) => without_broker(env).await,
    };
    Ok(Outcome::Run(Launch::of(program, env).await?))
}

fn follows_azd(account: &Account) -> bool {
    account.source.as_str() == AZD.name
}

/// A hook of azd's has lost these variables, if the run is an application.
fn with_endpoint(link: &Link, env: &Env) -> Env {
    let mut env = env.clone();
    env.set(vars::AZD_AUTH_ENDPOINT, &link.url);
    env.set(
        vars::AZD_AUTH_KEY,
        link.key.as_ref().map_or(NO_KEY, Secret::expose),
    );
    env
}

async fn as_managed_identity(mut account: Account, link: &Link, env: &Env) -> Result<Env, Failure> {
    // Only a token shows the ids of a host's own identity.
    if account.principal.client_id.is_none() || account.principal.tenant_id.is_none() {
        match az::client(env)?.whoami().await {
            Ok(status) => account = status.account,
            Err(_) => return Ok(with_endpoint(link, env)),
        }
    }
    let mut env = env.without([vars::AZD_AUTH_ENDPOINT, vars::AZD_AUTH_KEY]);
    env.set(vars::AZD_CONFIG_DIR, view::of(&account, &env).await?);
    Ok(env)
}

fn cannot_be_changed(account: &Account) -> Failure {
    Failure::new(
        Code::WrongIdentity,
        format!(
            "azd is signed in here as {account}, and `azd auth login` names another identity or tenant"
        ),
        "leave this call out, or start the run as that identity",
    )
}
