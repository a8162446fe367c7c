//! The changes to an environment, with the records that tell our variables from the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use super::{Facts, Start};
use crate::config::Overruled;
use crate::env::{Env, export_mark};
use crate::vars;

/// It holds the key, so it has no `Debug`.
#[derive(Default)]
pub(crate) struct Changes {
    pub set: BTreeMap<String, OsString>,
    pub unset: BTreeSet<String>,
    /// The folders that the `PATH` in `set` puts before the user's.
    pub first_on_path: Vec<PathBuf>,
    /// What a shell is to keep a copy of, or to take back from its copy.
    pub saved: BTreeSet<String>,
    pub restored: BTreeSet<String>,
}

impl Changes {
    /// Sets `set`, removes whatever would bypass it, and records both. `own` holds the user's variables.
    pub(super) fn recording(set: BTreeMap<String, OsString>, facts: &Facts, own: &Env) -> Self {
        let env = facts.env;
        let mut unset: BTreeSet<String> = vars::bypasses()
            .chain([vars::ARM_USE_MSI])
            .chain(facts.replaced.iter().copied())
            .chain(
                set.contains_key(vars::ARM_CLIENT_ID)
                    .then_some(vars::ARM_CLIENT_ID_FILE_PATH),
            )
            .map(str::to_owned)
            .chain(env.exported())
            .collect();
        unset.retain(|name| env.has(name) && !set.contains_key(name));

        // A variable that the user had already set to the same value stays theirs. A profile or a way to
        // sign in does not, or a command in the run would take it for a request to leave the run.
        let is_a_request = |name: &str| {
            name == vars::AZBROKER_PROFILE || vars::credentials().any(|known| known == name)
        };
        let changed = set
            .iter()
            .filter(|(name, value)| own.os(name) != Some(value) || is_a_request(name));
        let marks = Vec::from_iter(
            changed
                .clone()
                .map(|(name, value)| export_mark(name, value)),
        );
        let lost: BTreeSet<String> = changed
            .map(|(name, _)| name)
            .chain(&unset)
            .filter(|name| is_in_use(own, name))
            .cloned()
            .chain(own.removed())
            .collect();

        let mut changes = Self {
            set,
            unset,
            ..Self::default()
        };
        match facts.start {
            Start::Command { overruled, .. } => changes.record_overruled(overruled, own),
            _ if own.has(vars::AZBROKER_OVERRULED) => {
                _ = changes.unset.insert(vars::AZBROKER_OVERRULED.into())
            }
            _ => {}
        }
        changes.record(vars::AZBROKER_EXPORTED, marks);
        changes.record(vars::AZBROKER_REMOVED, Vec::from_iter(lost));
        // The user's own folders stay on `PATH`, so it is not recorded as ours.
        if let Some(stand_in) = facts.stand_in() {
            changes.put_first_on_path(stand_in.folders().cloned().collect(), env);
        }
        changes
    }

    pub(crate) fn applied_to(&self, env: &Env) -> Env {
        let mut env = env.clone();
        self.unset.iter().for_each(|name| env.remove(name));
        self.set
            .iter()
            .for_each(|(name, value)| env.set(name, value));
        env
    }

    /// A command inside the run must not take an overruled value for a new request.
    fn record_overruled(&mut self, overruled: &[Overruled], own: &Env) {
        let stays = |value: &&Overruled| {
            !self.set.contains_key(&value.origin) && !self.unset.contains(&value.origin)
        };
        let marks = overruled
            .iter()
            .filter(stays)
            .map(|value| value.mark.clone());
        let marks = own
            .text(vars::AZBROKER_OVERRULED)
            .into_iter()
            .chain(marks)
            .collect();
        self.record(vars::AZBROKER_OVERRULED, marks);
    }

    fn record(&mut self, name: &str, entries: Vec<String>) {
        if !entries.is_empty() {
            self.set.insert(name.into(), entries.join(",").into());
        }
    }

    fn put_first_on_path(&mut self, first: Vec<PathBuf>, env: &Env) {
        // With no PATH, a program is looked for in these.
        let usual = if cfg!(unix) {
            "/usr/local/bin:/usr/bin:/bin"
        } else {
            ""
        };
        let path = env.os(vars::PATH).unwrap_or(usual.as_ref());
        let others = std::env::split_paths(path).filter(|folder| !first.contains(folder));
        if let Ok(path) = std::env::join_paths(first.iter().cloned().chain(others)) {
            self.set.insert(vars::PATH.into(), path);
            self.first_on_path = first;
        }
    }
}

/// A switch that is off is not in use, so nothing is lost with it.
pub(super) fn is_in_use(own: &Env, name: &str) -> bool {
    own.text(name)
        .is_some_and(|value| !["false", "0"].contains(&value.to_lowercase().as_str()))
}
