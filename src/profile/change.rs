//! `profiles set`, `rename` and `remove`. The settings file and the sign-ins change together.

use super::folders::Folder;
use super::{no_such_profile, portable, users_of, values_in};
use crate::azcli::AzFolder;
use crate::config::{Flags, Setting, Settings, SettingsFile, profiles, setting};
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
    let names_folder = flags.has(setting::az_config_dir);
    let (profile, own) = (name.clone(), env.clone());
    let (settings, is_new) = SettingsFile::edit(flags, env, move |file| {
        let is_new = !file.has_profile(&profile);
        if is_new && !may_add.contains(&true) {
            return Err(no_such_profile(&profile, file));
        }
        let before = Settings::as_written(&profile, file, &own, &source::names()).az_config_dir;
        let unset = Vec::from_iter(unset.iter().map(|word| key_of(word)));
        for key in &unset {
            let is_known = profiles::settings().any(|setting| setting.name == key);
            if !file.unset(&profile, key) && !is_known {
                let cause = format!("a profile has no setting {}", one_line(key, 64));
                return Err(wrong(
                    cause,
                    "name it as the settings file does, such as subscription_id",
                ));
            }
        }
        for (setting, text) in &values {
            file.set(&profile, setting, text);
        }
        // With no account and no folder, the profile would become the user's own sign-in.
        let is_unset = |setting: &Setting| unset.iter().any(|key| key == setting.name);
        let stays_person = !may_add.contains(&true) && !is_unset(setting::az_config_dir);
        if let (Some(folder), true) = (
            &before,
            stays_person && is_unset(setting::account) && !names_folder,
        ) {
            file.set(&profile, setting::az_config_dir, &portable(folder, &own));
        }
        let ours = Folder::of(&profile, &own).ok();
        if let Some(ours) = ours.filter(|it| !is_new && Some(&it.of_az) == before.as_ref())
            && users_of(&ours.of_az, file, &own).is_empty()
            && ours.has_sign_in()?
        {
            return Err(Failure::usage(
                format!("the sign-in of {profile} would be left behind, with no profile"),
                format!(
                    "run `azbroker logout {profile}{}` first",
                    file.config_flag()
                ),
            ));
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

/// The key in the file, for its name there or for a flag's, such as `subscription`.
fn key_of(word: &str) -> String {
    let key = word.replace('-', "_");
    let with_id = profiles::settings().find(|it| it.name.strip_suffix("_id") == Some(&key));
    with_id.map_or(key, |it| it.name.into())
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
        let must_stay = from.other_file(file, &own)?.is_some();
        match (file.has_profile(&from.name), file.has_profile(&to.name)) {
            (true, false) if to.has_sign_in()? => return Err(taken("a sign-in", &to.name)),
            (true, false) => {}
            // The name was changed by hand, and its sign-in was left behind.
            (false, true) if !must_stay && from.has_sign_in()? => {
                check_fits(&from, &to, file, &own)?
            }
            (false, _) => return Err(no_such_profile(&from.name, file)),
            (true, true) => return Err(taken("a profile", &to.name)),
        }
        let mut users = users_of(&from.of_az, file, &own);
        let renamed = users.iter_mut().filter(|(name, _)| *name == from.name);
        renamed.for_each(|(name, _)| *name = to.name.clone());
        file.rename(&from.name, &to.name);
        point_at(if must_stay { &from } else { &to }, &users, file, &own);
        Ok((!must_stay).then_some(to))
    })?;
    [old, new]
        .iter()
        .for_each(|name| LastResult::forget(name, env));
    tell(format_args!("renamed the profile {old} to {new}"));
    Ok(())
}

/// Fails unless the profile of `to` would use the sign-in that was left behind in `from`.
fn check_fits(from: &Folder, to: &Folder, file: &SettingsFile, env: &Env) -> Result<(), Failure> {
    let (old, new) = (&from.name, &to.name);
    let settings = Settings::as_written(new, file, env, &source::names());
    let cause = if to.has_sign_in()? {
        format!("{new} is signed in already")
    } else if settings.az_config_dir.as_ref() != Some(&to.of_az)
        || !from.has_account(settings.account.as_deref())?
    {
        format!("the sign-in {old} is not the one that the profile {new} needs")
    } else {
        return Ok(());
    };
    let remove = format!("azbroker profiles remove {old}{}", file.config_flag());
    Err(Failure::usage(
        cause,
        format!("name the profile that {old} became, or drop that sign-in with `{remove}`"),
    ))
}

pub(crate) fn remove(name: &ProfileName, flags: &Flags, env: &Env) -> Result<(), Failure> {
    let _signals = HeldSignals::hold();
    let (folder, own) = (Folder::of(name, env)?, env.clone());
    let other_file = folder.other_file(&SettingsFile::read(flags, env), env)?;
    let (had_sign_in, must_stay, ours) =
        (folder.has_sign_in()?, other_file.is_some(), folder.clone());
    let heir = edit_and_move(flags, env, folder.clone(), move |file| {
        if !file.has_profile(&ours.name) && (must_stay || !ours.exists()?) {
            return Err(no_such_profile(&ours.name, file));
        }
        file.remove(&ours.name);
        let users = users_of(&ours.of_az, file, &own);
        for (user, _) in &users {
            let heir = Folder::of(user, &own)?;
            if !must_stay && !heir.has_sign_in()? {
                point_at(&heir, &users, file, &own);
                return Ok(Some(heir));
            }
        }
        Ok(None)
    })?;
    let user = users_of(&folder.of_az, &SettingsFile::read(flags, env), env).pop();
    let keeper = (heir.map(|it| it.name).or(user.map(|(name, _)| name))).map(|it| it.to_string());
    LastResult::forget(name, env);
    if let Some(keeper) = keeper.or(other_file.map(|it| it.display().to_string())) {
        tell(format_args!(
            "removed the profile {name}; {keeper} keeps the sign-in"
        ));
        return Ok(());
    }
    folder.delete()?;
    let also = if had_sign_in { " and its sign-in" } else { "" };
    tell(format_args!("removed the profile {name}{also}"));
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
        "choose another name",
    )
}
