//! What every way to start a run does with its plan.

use std::io;
use std::path::{Path, PathBuf};

use crate::azcli::{self, Profile};
use crate::env::Env;
use crate::handoff::{az, stand_in};
use crate::model::{Account, Failure};
use crate::os::blocking;
use crate::plan::{Changes, Facts, StandIn, plan, system_proxy_advice};

/// Plans the run, gives its notices, and returns the changes to its environment.
pub(super) fn plan_and_apply(facts: &Facts) -> Result<Changes, Failure> {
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
    if let Some((cause, fix)) = system_proxy_advice(facts.env) {
        tracing::warn!("{cause}; {fix}");
    }
    for notice in plan.notices {
        tracing::warn!("{notice}");
    }
    Ok(plan.changes)
}

pub(super) fn with_backstop(
    folder: Result<PathBuf, Failure>,
    env: &Env,
) -> Result<StandIn, Failure> {
    Ok(StandIn {
        folder: folder?,
        backstop: stand_in::backstop(env),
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
