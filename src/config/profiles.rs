//! Named identities: what tells one from another, and where each keeps its files.

use std::path::PathBuf;

use super::file::PROFILES;
use super::flags::Flags;
use super::layers::Layers;
use super::settings::setting;
pub(crate) use super::settings::{SIGN_INS, WHO, of_profiles as settings};
use super::values::Settings;
use crate::env::{Env, stable_hash};
use crate::model::{Id, ProfileName};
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

/// The folder that holds a folder for each profile.
pub(crate) fn all_folders(env: &Env) -> Option<PathBuf> {
    Some(env.data_folder()?.join(PROFILES))
}

/// The folder in which a profile's `az` signs in. az finds a project's settings by this last name.
pub(crate) fn az_folder(name: &ProfileName, env: &Env) -> Option<PathBuf> {
    Some(all_folders(env)?.join(name.as_str()).join(".azure"))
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
