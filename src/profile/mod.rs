//! Living with profiles: signing them in and out, changing them, and describing them.

mod az;
pub(crate) mod change;
mod folders;
pub(crate) mod login;
pub(crate) mod logout;
mod summary;

use std::path::{Path, PathBuf};

pub(crate) use folders::{fix_for_stranded, stranded};
pub(crate) use summary::Summary;

use crate::config::{Flags, Setting, Settings, SettingsFile, below_home, profiles};
use crate::env::Env;
use crate::model::{Failure, ProfileName, Reason};
use crate::source;

/// Every profile with its settings, even if it has a mistake.
fn all_in(file: &SettingsFile, env: &Env) -> Vec<(ProfileName, Settings)> {
    let (names, sources) = (file.profile_names().unwrap_or_default(), source::names());
    let load = |name: ProfileName| {
        let settings = Settings::as_written(&name, file, env, &sources);
        Some((settings.profile.clone()?, settings))
    };
    let names = names.iter().flat_map(|name| ProfileName::parse(name));
    names.filter_map(load).collect()
}

/// The profiles whose sign-in is in that folder.
fn users_of(folder: &Path, file: &SettingsFile, env: &Env) -> Vec<(ProfileName, Settings)> {
    let mut all = all_in(file, env);
    all.retain(|(_, settings)| settings.az_config_dir.as_deref() == Some(folder));
    all
}

/// The flags that a profile can hold, as the settings file is to have them.
fn values_in(flags: &Flags) -> Vec<(&'static Setting, String)> {
    let value = |setting: &'static Setting| {
        let text = flags.values.get(setting.name)?;
        // In the file, a relative path would start from the file's folder.
        let is_relative_path = setting.is_path() && below_home(text).is_none();
        if is_relative_path && let Ok(absolute) = std::path::absolute(text) {
            return Some((setting, absolute.display().to_string()));
        }
        Some((setting, text.clone()))
    };
    profiles::settings().filter_map(value).collect()
}

/// A path in a form that still holds where the settings file is copied to another home folder.
fn portable(path: &Path, env: &Env) -> String {
    let below = env
        .home()
        .and_then(|home| Some(PathBuf::from(path.strip_prefix(home).ok()?)));
    let path = below.map_or(path.into(), |below| Path::new("~").join(below));
    path.display().to_string()
}

fn no_such_profile(name: &ProfileName, file: &SettingsFile) -> Failure {
    Failure::usage(
        format!(
            "there is no profile {name} (known: {})",
            file.known_profiles()
        ),
        format!(
            "name one that is there, or add it with `azbroker login {name}{}`",
            file.config_flag()
        ),
    )
    .because(Reason::WrongSetting)
}
