//! What `setup` and `service install` have written that no longer works.

use std::path::Path;

use super::{docker, git, service};
use crate::config::SettingsFile;
use crate::env::Env;
use crate::model::ProfileName;
use crate::os::{blocking, files};

/// One of our entries in another program's configuration.
pub(super) struct Entry {
    /// The program that reads it.
    pub reader: &'static str,
    /// What it runs, if that is no longer there.
    pub missing_program: Option<String>,
    pub profile: Option<ProfileName>,
    /// The command that writes it again, less its profile.
    pub command: String,
}

pub(crate) struct Stale {
    pub cause: String,
    pub fix: String,
    pub missing_profile: Option<ProfileName>,
}

/// A configuration that cannot be read has no entries.
pub(crate) async fn stale_entries(file: &SettingsFile, env: &Env) -> Vec<Stale> {
    let (service, git, docker) =
        tokio::join!(service::entry(env), git::entry(env), docker::entries(env));
    let stale = |entry: Entry| {
        let (reader, command) = (entry.reader, entry.command);
        if let Some(name) = entry
            .profile
            .as_ref()
            .filter(|name| !file.has_profile(name))
        {
            return Some(Stale {
                cause: format!("{reader} still asks for the profile {name}, which is gone"),
                fix: format!("run `{command} -p NAME` with a profile that is there"),
                missing_profile: entry.profile,
            });
        }
        let profile = entry.profile.map(|name| format!(" -p {name}"));
        Some(Stale {
            cause: format!(
                "{reader} runs {}, which is no longer there",
                entry.missing_program?
            ),
            fix: format!("run `{command}{}` again", profile.unwrap_or_default()),
            missing_profile: None,
        })
    };
    service
        .into_iter()
        .chain(git)
        .chain(docker)
        .filter_map(stale)
        .collect()
}

/// `program`, if there is no such file.
pub(super) async fn if_missing(program: String) -> Option<String> {
    let exists = blocking::run(Path::new(&program), files::exists)
        .await
        .ok()?;
    (!exists).then_some(program)
}
