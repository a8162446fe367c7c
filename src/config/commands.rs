//! The commands that a message offers, spelled so that they act on the settings in force.

use std::path::Path;

use super::{Setting, Settings, SettingsFile, setting};
use crate::model::Quoting;

impl Settings {
    /// The command that signs in to the `az` folder of these settings, if that is not the user's own.
    pub(crate) fn login_command(&self) -> Option<String> {
        let folder = self.az_config_dir.as_ref()?;
        Some(match &self.profile {
            Some(name) => format!("azbroker login {name}{}", self.config_flag()),
            None => {
                let flag = path_flag(&setting::az_config_dir.flag(), folder);
                format!("azbroker login{flag}")
            }
        })
    }

    /// What to do in order to sign in again. Only the user's own command has the flags of a new profile.
    pub(crate) fn sign_in_again(&self, flags: &str) -> String {
        match self.login_command() {
            _ if self.is_profile_new => "run this again".into(),
            Some(login) => format!("run `{login}{flags}`"),
            None => "run `az login`".into(),
        }
    }

    /// The command that gives these values to the profile, if there is one.
    pub(crate) fn set_command(&self, values: &[(&Setting, &str)]) -> Option<String> {
        let flags = (values.iter()).map(|(it, value)| flag(&it.flag(), value));
        Some(format!(
            "azbroker profiles set {}{}{}",
            self.profile.as_ref().filter(|_| !self.is_profile_new)?,
            String::from_iter(flags),
            self.config_flag()
        ))
    }

    /// How to supply the `missing` settings. A profile reads none of the variables that `otherwise` names.
    pub(crate) fn fix_for_missing(&self, missing: &[&Setting], otherwise: &str) -> String {
        let flags = String::from_iter(missing.iter().map(|it| format!(" --{} …", it.flag())));
        match &self.profile {
            None => otherwise.into(),
            Some(_) if self.is_profile_new => format!("add `{}`", flags.trim_start()),
            Some(name) => format!(
                "run `azbroker profiles set {name}{flags}{}`",
                self.config_flag()
            ),
        }
    }

    /// What to do about a sign-in as `actual`, which is not the `account` of these settings.
    pub(crate) fn fix_for_account(&self, actual: Option<&str>) -> String {
        let sign_in = format!("{}, and pick that account", self.sign_in_again(" --fresh"));
        match actual.map(|name| self.set_command(&[(setting::account, name)])) {
            Some(Some(set)) => format!("{sign_in}; if it has been renamed, run `{set}`"),
            _ => format!("{sign_in}; or change the setting account"),
        }
    }

    pub(crate) fn config_flag(&self) -> String {
        let file = self.named_file.as_ref();
        file.map_or(String::new(), |file| path_flag("config", file))
    }
}

impl SettingsFile {
    pub(crate) fn config_flag(&self) -> String {
        String::from_iter(self.named_by_flag.then(|| path_flag("config", &self.path)))
    }
}

fn path_flag(name: &str, path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or(path.into());
    flag(name, &path.to_string_lossy())
}

fn flag(name: &str, value: &str) -> String {
    format!(" --{name} {}", Quoting::NATIVE.quote(value))
}
