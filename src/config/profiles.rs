//! Named identities: what tells one from another, and adding one to the settings file.

use std::io;
use std::path::PathBuf;

use super::file::{FILE_LIMIT, PROFILES, SettingsFile};
use super::flags::Flags;
use super::layers::Layers;
use super::mistake::Mistake;
pub(crate) use super::settings::{SIGN_INS, WHO, of_profiles as settings};
use super::settings::{Setting, setting};
use super::values::Settings;
use crate::env::{Env, stable_hash};
use crate::model::{Failure, Id, ProfileName};
use crate::os::{blocking, text};
use crate::vars;

/// Changes with the account, the tenant or the client that the settings name or imply.
pub(crate) fn pin(settings: &Settings) -> u32 {
    let ids =
        [&settings.tenant_id, &settings.client_id].map(|id| id.as_ref().map_or("", Id::as_str));
    let account = settings
        .account
        .as_deref()
        .unwrap_or_default()
        .to_lowercase();
    let implied = settings.implied_identity.join(" ");
    stable_hash(format!("{account} {} {implied}", ids.join(" ")).as_bytes())
}

/// With no account or client, the sign-in decides who a profile is. With no tenant, its subscription
/// picks one. The values are taken as written, so a shell and the daemon agree whatever their flags are.
pub(super) fn implied_identity(settings: &Settings, layers: &Layers<'_>) -> Vec<String> {
    let mut deciding = Vec::new();
    if settings.account.is_none() && settings.client_id.is_none() {
        deciding.extend([setting::source, setting::az_config_dir]);
    }
    if settings.tenant_id.is_none() {
        deciding.push(setting::subscription_id);
    }
    let written = |setting| layers.written_in_profile(setting);
    deciding.into_iter().filter_map(written).collect()
}

/// The folder in which a profile's `az` signs in. az finds a project's settings by this last name.
pub(crate) fn az_folder(name: &ProfileName, env: &Env) -> Option<PathBuf> {
    Some(
        env.data_folder()?
            .join(PROFILES)
            .join(name.as_str())
            .join(".azure"),
    )
}

/// The variables that describe an identity of their own, which a profile replaces.
pub(crate) fn overruled_variables(settings: &Settings) -> impl Iterator<Item = &'static str> {
    let ids = [
        vars::ARM_CLIENT_ID,
        vars::ARM_CLIENT_ID_FILE_PATH,
        vars::AZURE_CLIENT_ID,
        vars::ARM_TENANT_ID,
        vars::AZURE_TENANT_ID,
    ];
    let all = vars::of_applications().chain(ids);
    settings.profile.as_ref().map(|_| all).into_iter().flatten()
}

/// Ranks a daemon's flags below its profiles, as variables are. Its subscription is its own identity's alone.
pub(crate) fn below_profiles(flags: &Flags, env: &Env) -> (Flags, Env) {
    let (mut flags, mut env) = (flags.clone(), env.clone());
    for setting in settings() {
        if let Some(value) = flags.values.remove(setting.name) {
            env.set(&setting.variable(), value);
        }
    }
    env.remove(&setting::subscription_id.variable());
    (
        flags,
        env.without(setting::subscription_id.fallbacks.iter().copied()),
    )
}

/// The names in the settings file, as they are written there.
pub(crate) fn names(flags: &Flags, env: &Env) -> Result<Vec<String>, Vec<Mistake>> {
    SettingsFile::read(flags, env).profile_names()
}

/// Appends a profile, and keeps every byte that the file has. Returns the file's path.
pub(crate) fn add(
    name: &ProfileName,
    values: &[(&Setting, String)],
    flags: &Flags,
    env: &Env,
) -> Result<PathBuf, Failure> {
    let path = flags.file(env).ok_or_else(|| {
        Failure::system(
            "there is no place for a settings file",
            format!("set {}, or name a file with --config", vars::HOME_HERE),
        )
    })?;
    let line = |(setting, value): &(&Setting, String)| {
        format!("{} = {}\n", setting.name, toml::Value::from(value.as_str()))
    };
    let lines = String::from_iter(values.iter().map(line));
    let table = format!("[{PROFILES}.{name}]\n{lines}");
    let by_hand = format!(
        "add this to it yourself: {}",
        table.trim_end().replace('\n', "; ")
    );
    blocking::wait(&path, move |path| {
        text::rewrite(path, FILE_LIMIT, |before| append(before, &table))
    })?
    .map_err(|error| {
        Failure::system(
            format!("cannot add the profile to {}: {error}", path.display()),
            by_hand,
        )
    })?;
    Ok(path)
}

fn append(before: &str, table: &str) -> io::Result<String> {
    let gap = match before {
        "" => "",
        text if text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    let line_end = if before.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let after = before.to_owned() + &format!("{gap}{table}").replace('\n', line_end);
    match after.parse::<toml::Table>() {
        Ok(_) => Ok(after),
        Err(error) => Err(io::Error::other(format!(
            "it would no longer be valid TOML: {}",
            error.message()
        ))),
    }
}
