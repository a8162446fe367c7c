//! The changes to an environment, with the records that tell our variables from the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use super::proxy::LISTS;
use super::{Draft, Start};
use crate::env::{Env, Ledger};
use crate::vars;

/// It holds the key, so it has no `Debug`.
#[derive(Default, serde::Serialize, serde::Deserialize)]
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
    /// Sets the draft's variables, removes whatever would bypass them, and records both.
    pub(super) fn recording(draft: &Draft, proxies: &[&'static str]) -> Self {
        let (facts, own, env) = (draft.facts, draft.own, draft.facts.env);
        let set = draft.set.clone();
        let client_file = set
            .contains_key(vars::ARM_CLIENT_ID)
            .then_some(vars::ARM_CLIENT_ID_FILE_PATH);
        let mut unset: BTreeSet<String> = vars::bypasses()
            .chain([vars::ARM_USE_MSI, vars::AZBROKER_ROUTE])
            .chain(facts.replaced.iter().chain(proxies).copied())
            .chain(client_file)
            .map(str::to_owned)
            .chain(draft.ledger.exported.clone())
            .collect();
        unset.retain(|name| env.has(name) && !set.contains_key(name));

        let is_ours = |name: &&String| match name.as_str() {
            // A list of the user's is only extended.
            name if LISTS.contains(&name) => !own.has(name),
            // Even with the user's own value, a command in the run would take these for a request to leave it.
            name if name == vars::AZBROKER_PROFILE || vars::credentials().any(|it| it == name) => {
                true
            }
            name => own.os(name) != Some(&set[name]),
        };
        let mut ledger = draft.ledger.clone();
        ledger.exported = set.keys().filter(is_ours).cloned().collect();
        let taken = ledger.exported.union(&unset);
        (ledger.removed).extend(taken.filter(|name| is_in_use(own, name)).cloned());
        match facts.start {
            Start::Command { overruled, .. } => {
                let stays = |origin| !set.contains_key(origin) && !unset.contains(origin);
                let staying = overruled.iter().filter(|value| stays(&value.origin));
                (ledger.overruled).extend(staying.map(|value| value.mark.clone()));
            }
            _ => ledger.overruled.clear(),
        }

        let mut changes = Self {
            set,
            unset,
            ..Self::default()
        };
        changes.keep(&ledger, env);
        // The user's own folders stay on `PATH`, so it is not recorded as ours.
        if let Some(stand_in) = facts.stand_in()
            && !facts.is_container()
        {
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

    /// Makes `ledger` the records of the environment that these changes make of `env`.
    pub(super) fn keep(&mut self, ledger: &Ledger, env: &Env) {
        for (name, text) in ledger.records(&self.applied_to(env)) {
            if !text.is_empty() {
                self.set.insert(name.into(), text.into());
            } else if env.has(name) {
                self.unset.insert(name.into());
            }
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
pub(crate) fn is_in_use(own: &Env, name: &str) -> bool {
    own.text(name)
        .is_some_and(|value| !["false", "0"].contains(&value.to_lowercase().as_str()))
}
