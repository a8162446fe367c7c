//! Named identities: which settings a profile holds, and adding one to the settings file.

use std::io;
use std::path::PathBuf;

use super::layers::{FILE_LIMIT, Layers};
use super::{Flags, Mistake, Setting, Settings, setting};
use crate::env::{Env, stable_hash};
use crate::model::{Failure, Id, ProfileName};
use crate::os::{blocking, text};
use crate::vars;

pub(crate) const TABLE: &str = "profiles";

/// These say who the identity is. Under a profile only it and flags can give them, so that no part
/// of another identity is mixed in.
pub(crate) const WHO: [&Setting; 11] = [
    setting::account,
    setting::az_config_dir,
    setting::tenant_id,
    setting::client_id,
    setting::client_id_aliases,
    setting::client_secret_file,
    setting::client_certificate_file,
    setting::oidc_token_file,
    setting::oidc_command,
    setting::managed_identity_client_id,
    setting::source,
];

/// Each of these says where a sign-in comes from.
pub(crate) const SIGN_INS: [&Setting; 6] = [
    setting::az_config_dir,
    setting::client_secret_file,
    setting::client_certificate_file,
    setting::oidc_token_file,
    setting::oidc_command,
    setting::managed_identity_client_id,
];

/// A profile may hold these too. Those that it leaves out come from the usual places.
const WHERE_AND_LIMITS: [&Setting; 9] = [
    setting::subscription_id,
    setting::cloud,
    setting::authority,
    setting::arm_url,
    setting::graph_url,
    setting::oidc_audience,
    setting::expect_principal,
    setting::allow_resources,
    setting::allow_tenants,
];

pub(crate) fn settings() -> impl Iterator<Item = &'static Setting> {
    WHO.into_iter().chain(WHERE_AND_LIMITS)
}

/// Changes with the account, the tenant or the client that the settings name.
pub(crate) fn pin(settings: &Settings) -> u32 {
    let ids =
        [&settings.tenant_id, &settings.client_id].map(|id| id.as_ref().map_or("", Id::as_str));
    let account = settings
        .account
        .as_deref()
        .unwrap_or_default()
        .to_lowercase();
    stable_hash(format!("{account} {}", ids.join(" ")).as_bytes())
}

/// The folder in which a profile's `az` signs in. az finds a project's settings by this last name.
pub(crate) fn az_folder(name: &ProfileName, env: &Env) -> Option<PathBuf> {
    Some(
        env.data_folder()?
            .join(TABLE)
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
    vars::of_applications()
        .chain(ids)
        .filter(|_| settings.profile.is_some())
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
    let layers = Layers::of_file(flags, env, &[]);
    let names = layers.profile_names();
    layers.finish().map(|()| names)
}

/// Whether the settings file has the look of one that is being written: it is missing or empty, or its profile is.
pub(crate) fn is_cut_short(flags: &Flags, env: &Env, known: &[ProfileName]) -> bool {
    let layers = Layers::of_file(flags, env, &[]);
    known
        .iter()
        .any(|name| layers.is_file_empty() || layers.is_profile_empty(name.as_str()))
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
    // A JSON string is a TOML string too.
    let lines = values.iter().map(|(setting, value)| {
        format!(
            "{} = {}\n",
            setting.name,
            serde_json::Value::from(value.as_str())
        )
    });
    let table = format!("[{TABLE}.{name}]\n{}", String::from_iter(lines));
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
