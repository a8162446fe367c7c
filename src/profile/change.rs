//! `profiles set`, `rename` and `remove`. The settings file and the sign-ins change together.

use super::folders::Folder;
use super::{no_such_profile, portable, users_of, values_in};
use crate::azcli::AzFolder;
use crate::config::{Flags, Settings, SettingsFile, profiles, setting};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, ProfileName, Reason, one_line};
use crate::os::held_signals::HeldSignals;
use crate::run::block_on;
use crate::source::{self, LastResult};

/// Gives the profile the settings in `flags`, and takes the keys in `unset` from it.
pub(crate) fn set(
    name: &ProfileName,
    unset: Vec<String>,
    flags: &Flags,
    env: &Env,
) -> Result<(), Failure> {
    let wrong = |cause, fix: &str| Failure::usage(cause, fix).because(Reason::WrongSetting);
    let values = values_in(flags);
    let is_foreign = |key: &&&str| !values.iter().any(|(setting, _)| setting.name == **key);
    if let Some(key) = flags.values.keys().find(is_foreign) {
        let cause = format!("a profile cannot hold {key}, which does not describe an identity");
        return Err(wrong(cause, "write it at the top of the settings file"));
    }
    if values.is_empty() && unset.is_empty() {
        let cause = "there is nothing to change".into();
        return Err(wrong(
            cause,
            "give a setting, such as --subscription NAME, or --unset",
        ));
    }
    // A mistyped name must not become a profile that is the user's own sign-in.
    let may_add = [setting::account, setting::client_id, setting::source].map(|it| flags.has(it));
    let (profile, own) = (name.clone(), env.clone());
    let (settings, is_new) = SettingsFile::edit(flags, env, move |file| {
        let is_new = !file.has_profile(&profile);
        if is_new && !may_add.contains(&true) {
            return Err(no_such_profile(&profile, file));
        }
        for key in unset.iter().map(|key| key.replace('-', "_")) {
            let is_known = profiles::settings().any(|setting| setting.name == key);
            if !file.unset(&profile, &key) && !is_known {
                let cause = format!("a profile has no setting {}", one_line(&key, 64));
                return Err(wrong(
                    cause,
                    "name it as the settings file does, such as subscription_id",
                ));
            }
        }
        for (setting, text) in &values {
            file.set(&profile, setting, text);
        }
        let settings = Settings::of_profile(&profile, file, &own, &source::names());
        Ok((
            settings.map_err(|it| Failure::from(it).within("nothing was changed"))?,
            is_new,
        ))
    })?;
    LastResult::forget(name, env);
    let verb = if is_new { "added" } else { "changed" };
    tell(format_args!("{verb} the profile {name}"));
    warn_if_unusable(Settings {
        named_file: flags.config.clone(),
        ..settings
    });
    Ok(())
}

/// This is no error, since the sign-in that fits the new settings may be the user's next step.
fn warn_if_unusable(settings: Settings) {
    if let Some(folder) = settings.az_config_dir.clone()
        && let Ok(profile) = block_on(AzFolder::at(folder).profile())
        && let Err(failure) = profile.sign_in(&settings)
    {
        tracing::warn!("{}", failure.with_fix());
    }
}

pub(crate) fn rename(
    old: &ProfileName,
    new: &ProfileName,
    flags: &Flags,
    env: &Env,
) -> Result<(), Failure> {
    let (from, to, own) = (Folder::of(old, env)?, Folder::of(new, env)?, env.clone());
    edit_and_move(flags, env, from.clone(), move |file| {
        match (file.has_profile(&from.name), file.has_profile(&to.name)) {
            (true, false) => {}
            // The name was changed by hand, and its sign-in was left behind.
            (false, true) if from.has_sign_in()? => {}
            (false, _) => return Err(no_such_profile(&from.name, file)),
            (true, true) => return Err(taken("a profile", &to.name)),
        }
        if to.has_sign_in()? {
            return Err(taken("a sign-in", &to.name));
        }
        let mut users = users_of(&from.of_az, file, &own);
        let renamed = users.iter_mut().filter(|(name, _)| *name == from.name);
        renamed.for_each(|(name, _)| *name = to.name.clone());
        file.rename(&from.name, &to.name);
        point_at(&to, &users, file, &own);
        Ok(Some(to))
    })?;
    [old, new]
        .iter()
        .for_each(|name| LastResult::forget(name, env));
    tell(format_args!("renamed the profile {old} to {new}"));
    Ok(())
}

pub(crate) fn remove(name: &ProfileName, flags: &Flags, env: &Env) -> Result<(), Failure> {
    let _signals = HeldSignals::hold();
    let (folder, own) = (Folder::of(name, env)?, env.clone());
    let (had_sign_in, ours) = (folder.has_sign_in()?, folder.clone());
    let heir = edit_and_move(flags, env, folder.clone(), move |file| {
        if !file.has_profile(&ours.name) && !ours.exists()? {
            return Err(no_such_profile(&ours.name, file));
        }
        file.remove(&ours.name);
        let users = users_of(&ours.of_az, file, &own);
        let Some((first, _)) = users.first() else {
            return Ok(None);
        };
        let heir = Folder::of(first, &own)?;
        if heir.has_sign_in()? {
            let fix = format!("run `azbroker profiles remove {first}` first");
            return Err(taken("a sign-in", first).fixed_by(fix));
        }
        point_at(&heir, &users, file, &own);
        Ok(Some(heir))
    })?;
    folder.delete()?;
    LastResult::forget(name, env);
    tell(match heir {
        Some(heir) => format!(
            "removed the profile {name}; {} keeps their sign-in",
            heir.name
        ),
        None if had_sign_in => format!("removed the profile {name} and its sign-in"),
        None => format!("removed the profile {name}"),
    });
    Ok(())
}

/// Edits the file, and moves the folder `from` to the one that `change` returns. It does both or neither.
fn edit_and_move(
    flags: &Flags,
    env: &Env,
    from: Folder,
    change: impl FnOnce(&mut SettingsFile) -> Result<Option<Folder>, Failure> + Send + 'static,
) -> Result<Option<Folder>, Failure> {
    let _signals = HeldSignals::hold();
    let (source, (moved, target)) = (from.clone(), std::sync::mpsc::channel());
    let edited = SettingsFile::edit(flags, env, move |file| {
        if let Some(to) = change(file)?
            && source.exists()?
        {
            to.delete()?;
            source.move_to(&to)?;
            drop(moved.send(to));
        }
        Ok(())
    });
    let target = target.try_recv().ok();
    if let (Err(_), Some(target)) = (&edited, &target) {
        target.move_to(&from)?;
    }
    edited.map(|()| target)
}

/// Makes these profiles use the sign-in in `folder`.
fn point_at(
    folder: &Folder,
    users: &[(ProfileName, Settings)],
    file: &mut SettingsFile,
    env: &Env,
) {
    for (name, settings) in users {
        if *name == folder.name && settings.account.is_some() {
            file.unset(name, setting::az_config_dir.name);
        } else {
            file.set(name, setting::az_config_dir, &portable(&folder.of_az, env));
        }
    }
}

fn taken(by: &str, name: &ProfileName) -> Failure {
    Failure::usage(
        format!("there is {by} called {name} already"),
        format!("choose another name, or run `azbroker profiles remove {name}` first"),
    )
}
