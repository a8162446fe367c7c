//! `logout`.

use super::az::Az;
use super::folders::Folder;
use super::{all_in, users_of};
use crate::azcli::AzFolder;
use crate::config::{Settings, SettingsFile, profiles};
use crate::env::Env;
use crate::log::{self, tell};
use crate::model::{Failure, ProfileName, one_line};
use crate::run::{Context, block_on};

pub(crate) fn logout(context: &Context) -> Result<(), Failure> {
    let settings = &context.settings;
    let folder = match (&settings.az_config_dir, &settings.profile) {
        (Some(folder), _) => Some(AzFolder::at(folder.clone())),
        (None, None) => AzFolder::of(&context.own),
        (None, Some(name)) => {
            return Err(Failure::usage(
                format!("the profile {name} has no sign-in of its own"),
                format!(
                    "run `azbroker profiles remove {name}{}` if it is no longer wanted",
                    settings.config_flag()
                ),
            ));
        }
    };
    let file = SettingsFile::read(&context.flags, &context.own);
    block_on(async {
        match folder {
            Some(folder) if has_sign_in(&folder).await => {
                let az = Az::on(settings.az_config_dir.as_deref(), &context.env).await?;
                sign_out(&az, settings, &file, &context.own).await
            }
            _ => {
                tell("nobody was signed in");
                Ok(())
            }
        }
    })
}

/// Signs every profile out, and any sign-in that a profile has left behind. One that fails stops no other.
pub(crate) fn logout_all(file: &SettingsFile, env: &Env) -> Result<(), Failure> {
    let (own, mut outcomes) = (env.users_own(), Vec::new());
    for folder in Folder::signed_in(&own)? {
        let outcome = block_on(async {
            let az = Az::on(Some(&folder.of_az), env).await?;
            az.run(&["account", "clear"], &[]).await?;
            tell(format_args!("signed {} out", folder.name));
            Ok(())
        });
        outcomes.push((folder.name, outcome));
    }
    // These have their accounts in folders of the user's, beside others that must stay.
    for (name, settings) in all_in(file, &own) {
        let (Some(path), Some(ours)) = (&settings.az_config_dir, profiles::all_folders(&own))
        else {
            continue;
        };
        let folder = AzFolder::at(path.clone());
        if AzFolder::of(&own).is_some_and(|users| users.path == *path) {
            tell(format_args!("{name} is your own az, which stays signed in"));
        } else if !path.starts_with(ours) && block_on(async { Ok(has_sign_in(&folder).await) })? {
            let outcome = block_on(async {
                sign_out(&Az::on(Some(path), env).await?, &settings, file, &own).await
            });
            outcomes.push((name, outcome));
        }
    }
    if outcomes.is_empty() {
        tell("no profile was signed in");
    }
    let failed = |(name, outcome): (_, Result<(), Failure>)| {
        Some(
            outcome
                .err()?
                .within(format_args!("{name} is still signed in")),
        )
    };
    let mut failures = Vec::from_iter(outcomes.into_iter().filter_map(failed));
    let last = failures.pop();
    failures.iter().for_each(log::failure);
    last.map_or(Ok(()), Err)
}

/// A profile that cannot be read may hold one.
async fn has_sign_in(folder: &AzFolder) -> bool {
    !(folder.profile().await).is_ok_and(|profile| profile.accounts.is_empty())
}

/// Signs out the account of these settings, and no other that shares its folder.
pub(super) async fn sign_out(
    az: &Az,
    settings: &Settings,
    file: &SettingsFile,
    env: &Env,
) -> Result<(), Failure> {
    let name = settings.profile.as_ref();
    let mut others = users_of(&az.folder.path, file, env);
    others.retain(|(other, _)| Some(other) != name);
    // In a folder of ours, an account that no profile names would otherwise stay for good.
    let is_ours = profiles::all_folders(env).is_some_and(|all| az.folder.path.starts_with(all));
    let sharers = sharing(settings.account.as_deref().unwrap_or_default(), &others);
    if let (Some(name), true) = (name, is_ours && sharers.len() == others.len()) {
        if has_sign_in(&az.folder).await {
            az.run(&["account", "clear"], &[]).await?;
            tell_signed_out(name.as_str(), &sharers);
        }
        return Ok(());
    }

    let profile = az.folder.profile().await?;
    let account = match &settings.account {
        Some(account) => Some(account.clone()),
        None => profile.sign_in(settings)?.map(|chosen| chosen.user.name),
    };
    let Some(account) = account.filter(|account| profile.has_account(account)) else {
        tell("that account was not signed in");
        return Ok(());
    };
    az.run(&["logout", &format!("--username={account}")], &[])
        .await?;
    tell_signed_out(&one_line(&account, 256), &sharing(&account, &others));
    Ok(())
}

/// The names of the profiles that are `account`, or name none.
fn sharing<'a>(account: &str, profiles: &'a [(ProfileName, Settings)]) -> Vec<&'a str> {
    let is_it = |theirs: &Settings| {
        (theirs.account.as_ref()).is_none_or(|it| it.eq_ignore_ascii_case(account))
    };
    let found = profiles.iter().filter(|(_, theirs)| is_it(theirs));
    found.map(|(name, _)| name.as_str()).collect()
}

fn tell_signed_out(who: &str, sharers: &[&str]) {
    match sharers {
        [] => tell(format_args!("signed {who} out")),
        names => tell(format_args!(
            "signed {who} out, for {} too",
            names.join(", ")
        )),
    }
}
