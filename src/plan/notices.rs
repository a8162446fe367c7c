//! What the user is told of their own variables and settings, whichever tool runs.

use super::ledger::is_in_use;
use super::{Changes, Facts, Start};
use crate::env::Env;
use crate::model::Account;
use crate::vars::{self, CredentialKind, Role};

const CREDENTIALS_SHOWN: usize = 5;

/// Settings outrank these, and the command gets the settings' values in them.
const TARGET_VARIABLES: [&str; 7] = [
    vars::AZURE_CLIENT_ID,
    vars::AZURE_TENANT_ID,
    vars::AZURE_SUBSCRIPTION_ID,
    vars::ARM_CLIENT_ID,
    vars::ARM_TENANT_ID,
    vars::ARM_SUBSCRIPTION_ID,
    vars::ARM_ENVIRONMENT,
];

pub(super) fn general(facts: &Facts, own: &Env, changes: &Changes) -> Vec<String> {
    let mut notices = Vec::new();
    if let Some(profile) = &facts.settings.profile
        && !facts.replaced.is_empty()
    {
        notices.push(format!(
            "the profile {profile} is used in place of {}",
            facts.replaced.join(", ")
        ));
    }
    if let Some(Err(failure)) = &facts.stand_in {
        notices.push(format!(
            "a tool that runs az will not reach the broker: {}",
            failure.with_fix()
        ));
    }
    let Start::Command { program, .. } = facts.start else {
        return notices;
    };
    let mfa = facts.account.and_then(Account::mfa_advice);
    notices.extend(mfa.map(|(cause, fix)| format!("{cause}; {fix}")));
    notices.extend(overruled_variables(facts, own, changes));
    notices.extend(removed_credentials(own, changes));
    if let Some(user) = own.first([vars::AZURE_USERNAME, vars::AZURE_AD_USER])
        && own.text(vars::AZURE_PASSWORD).is_some()
    {
        notices.push(format!(
            "{user} and AZURE_PASSWORD are not used: the broker does not sign in with a password"
        ));
    }
    for (variable, tool) in vars::own_sign_ins().filter(|(name, _)| own.text(name).is_some()) {
        notices.push(format!("{variable} is set, so {tool} signs in by itself, and not as this run; unset it to use the broker"));
    }
    let with_credential = program
        .configured()
        .filter_map(|block| Some((&block.place, block.credential.as_ref()?)));
    for (place, (key, is_computed)) in with_credential.take(CREDENTIALS_SHOWN) {
        let when = if *is_computed {
            " whenever it has a value"
        } else {
            ""
        };
        notices.push(format!(
            "{place} sets {key}, so{when} that provider signs in by itself, and not as this run"
        ));
    }
    notices
}

fn overruled_variables(
    facts: &Facts,
    own: &Env,
    changes: &Changes,
) -> impl Iterator<Item = String> {
    // A subscription's name becomes its id, which is no surprise.
    let wanted = facts.settings.subscription_id.as_ref();
    let by_name = wanted
        .filter(|wanted| wanted.id().is_none())
        .map(|wanted| wanted.as_str());
    TARGET_VARIABLES.into_iter().filter_map(move |name| {
        let (users, ours) = (own.text(name)?, changes.set.get(name)?);
        let is_overruled = *ours != *users && Some(users.as_str()) != by_name;
        is_overruled.then(|| {
            format!(
                "a setting overrules {name}, so the command gets {}",
                ours.display()
            )
        })
    })
}

/// No script is read to see whether it needs one of these, so they are always named.
fn removed_credentials(own: &Env, changes: &Changes) -> Option<String> {
    let is_the_hosts =
        |name: &str| vars::has_role(name, Role::SignsIn(CredentialKind::IdentityHost));
    let is_removed =
        |name: &&str| changes.unset.contains(*name) && is_in_use(own, name) && !is_the_hosts(name);
    let removed = Vec::from_iter(vars::bypasses().filter(is_removed));
    (!removed.is_empty()).then(|| {
        format!(
            "the command signs in through the broker, and does not get {}",
            removed.join(", ")
        )
    })
}
