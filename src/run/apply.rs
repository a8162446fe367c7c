//! What every way to start a run does with its plan.

use std::io;
use std::path::{Path, PathBuf};

use crate::azcli::{self, Profile};
use crate::env::Env;
use crate::handoff::{az, stand_in};
use crate::model::{Account, Failure};
use crate::os::{blocking, system_proxy};
use crate::plan::{Changes, Facts, StandIn, follows_system_proxy, plan};

/// Plans the run, gives its notices, and returns the changes to its environment.
pub(super) fn plan_and_apply(facts: &Facts) -> Result<Changes, Failure> {
    check_system_proxy(facts.broker.url, facts.env)?;
    let plan = plan(facts)?;
    if let Some((folder, account)) = plan.signed_out_az.zip(facts.account.cloned()) {
        let (subscription, cloud) = (facts.subscription(), facts.broker.cloud);
        let write = move |folder: &Path| {
            az::write_signed_out_profile(folder, &account, subscription.as_ref(), cloud)
        };
        if let Err(error) = blocking::wait(&folder, write)
            .map_err(io::Error::from)
            .flatten()
        {
            tracing::warn!(%error, "a tool that reads az's profile will find none: {error}");
        }
    }
    for notice in plan.notices {
        tracing::warn!("{notice}");
    }
    Ok(plan.changes)
}

/// We may not switch the system's proxy off, since tools need it for everything else.
pub(crate) fn check_system_proxy(broker: &str, env: &Env) -> Result<(), Failure> {
    check_proxy(broker, env, system_proxy::catches_loopback)
}

fn check_proxy(broker: &str, env: &Env, catches_loopback: fn() -> bool) -> Result<(), Failure> {
    if follows_system_proxy(broker, env) && catches_loopback() {
        return Err(Failure::system(
            "the system's proxy would catch the requests of Python tools to the broker, and their key",
            "add 127.0.0.1 to that proxy's exceptions, or name the proxy in HTTPS_PROXY",
        ));
    }
    Ok(())
}

pub(super) fn with_backstop(
    folder: Result<PathBuf, Failure>,
    env: &Env,
) -> Result<StandIn, Failure> {
    Ok(StandIn {
        folder: folder?,
        backstop: Some(stand_in::backstop_folder(env)?),
    })
}

/// Whether the user's own `az`, as it stands, would act as `account` in its subscription.
pub(super) async fn is_default_of_az(account: &Account, env: &Env) -> bool {
    if !azcli::is_source_of(account) || account.configured_az_folder().is_some() {
        return false;
    }
    let profile = Profile::of(&env.users_own()).await.unwrap_or_default();
    profile.default_account().is_some_and(|default| {
        default.user.is(account)
            && account
                .principal
                .tenant_id
                .as_ref()
                .is_some_and(|tenant| default.is_in(tenant))
            && default.subscription().map(|known| known.id) == account.subscription_id
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_proxy_that_would_get_the_key_is_refused_until_a_variable_names_one() {
        let is_refused =
            |env: &Env, catches| check_proxy("http://127.0.0.1:7", env, catches).is_err();
        let with_variable = Env::from_iter([("HTTPS_PROXY", "http://proxy.example")]);
        assert_eq!(
            is_refused(&Env::default(), || true),
            !cfg!(target_os = "linux")
        );
        assert!(!is_refused(&Env::default(), || false));
        assert!(!is_refused(&with_variable, || true));
    }
}
