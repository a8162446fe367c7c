//! The command line's part of the settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::settings::Setting;
use crate::env::Env;
use crate::vars;

/// The settings given on the command line.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    pub config: Option<PathBuf>,
    pub values: BTreeMap<&'static str, String>,
    /// `login` may be about to add the profile, and the file too.
    pub allows_new_profile: bool,
}

impl Flags {
    pub(crate) fn has(&self, setting: &Setting) -> bool {
        self.values.contains_key(setting.name)
    }

    pub(super) fn named_file(&self, env: &Env) -> Option<PathBuf> {
        self.config
            .clone()
            .or_else(|| env.path(vars::AZBROKER_CONFIG))
    }

    /// Where the settings file is, or would be.
    pub(crate) fn file(&self, env: &Env) -> Option<PathBuf> {
        let path = self
            .named_file(env)
            .or_else(|| Some(env.config_folder()?.join("config.toml")))?;
        // `/dev/null` is the usual way to say "no file".
        (path != Path::new("/dev/null")).then_some(path)
    }
}
