//! The commands that a message offers, spelled so that they act on the settings in force.

use std::path::Path;

use super::{Setting, Settings, setting};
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

    /// The command that gives these values to the profile, if there is one.
    pub(crate) fn set_command(&self, values: &[(&Setting, &str)]) -> Option<String> {
        let flags = values.iter().map(|(it, value)| flag(&it.flag(), value));
        Some(format!(
            "azbroker profiles set {}{}{}",
            self.profile.as_ref()?,
            String::from_iter(flags),
            self.config_flag()
        ))
    }

    /// What to do about a sign-in as `actual`, which is not the `account` of these settings.
    pub(crate) fn fix_for_account(&self, actual: Option<&str>) -> String {
        let login = self.login_command();
        let login = login.map_or("az login".into(), |login| login + " --fresh");
        let sign_in = format!("run `{login}`, and pick that account");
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

fn path_flag(name: &str, path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or(path.into());
    flag(name, &path.to_string_lossy())
}

fn flag(name: &str, value: &str) -> String {
    format!(" --{name} {}", Quoting::NATIVE.quote(value))
}
