//! What `env --unset` needs and does. The shell itself keeps the user's old values, unexported, so
//! that a credential among them reaches neither a command nor our output.

use std::collections::BTreeSet;

use crate::azcli::without_broker;
use crate::env::{Env, is_plain_name};
use crate::plan::Changes;
use crate::vars;

const PROXY_LISTS: [&str; 2] = [vars::NO_PROXY, vars::NO_PROXY_LOWER];
const RECORDS: [&str; 4] = [
    vars::AZBROKER_EXPORTED,
    vars::AZBROKER_REMOVED,
    vars::AZBROKER_OVERRULED,
    vars::AZBROKER_SAVED,
];

impl Changes {
    /// Has the shell save each value of the user's that these changes take from `env`.
    pub(crate) fn save_users_values(&mut self, env: &Env) {
        let (ours, is_first) = (env.exported(), !env.has(vars::AZBROKER_EXPORTED));
        let extended = PROXY_LISTS
            .into_iter()
            .filter(|_| is_first)
            .map(String::from);
        let taken = self
            .applied_to(env)
            .exported()
            .into_iter()
            .chain(self.unset.clone())
            .chain(extended);
        self.saved = taken
            .filter(|name| {
                env.has(name) && !ours.contains(name) && !RECORDS.contains(&name.as_str())
            })
            .collect();
        let all = Vec::from_iter(&saved_in(env) | &self.saved);
        if !all.is_empty() {
            self.set
                .insert(vars::AZBROKER_SAVED.into(), all.join(",").into());
        }
    }

    /// The changes that take a broker's exports out of `env`. A value that the user has set since then stays.
    pub(crate) async fn undoing(env: &Env) -> Self {
        let mut changes = Self::default();
        if !env.has(vars::AZBROKER_EXPORTED) {
            return changes;
        }
        // A list that the user did not have holds only loopback, or is a copy of the other spelling.
        let is_copy = env.os(vars::NO_PROXY) == env.os(vars::NO_PROXY_LOWER)
            && PROXY_LISTS.iter().any(|name| saved_in(env).contains(*name));
        let only_ours = |name: &&str| {
            env.text(name).is_some_and(|list| {
                list == "127.0.0.1,localhost" || (is_copy && !saved_in(env).contains(*name))
            })
        };
        let others = RECORDS
            .into_iter()
            .filter(|name| env.has(name))
            .chain(PROXY_LISTS.into_iter().filter(only_ours));
        changes.unset = env
            .exported()
            .into_iter()
            .chain(others.map(String::from))
            .collect();

        let clean = without_broker(env).await;
        for name in [vars::PATH, vars::AZURE_CONFIG_DIR] {
            if let Some(value) = clean.os(name).filter(|value| env.os(name) != Some(value)) {
                changes.unset.remove(name);
                changes.set.insert(name.into(), value.into());
            }
        }
        let is_free = |name: &String| {
            !env.has(name) || changes.unset.contains(name) || PROXY_LISTS.contains(&name.as_str())
        };
        let lost = saved_in(env)
            .into_iter()
            .chain(env.removed())
            .filter(|name| is_plain_name(name));
        changes.restored = lost.filter(is_free).collect();
        changes
    }
}

fn saved_in(env: &Env) -> BTreeSet<String> {
    let record = env.text(vars::AZBROKER_SAVED).unwrap_or_default();
    record
        .split(',')
        .filter(|name| is_plain_name(name))
        .map(String::from)
        .collect()
}
