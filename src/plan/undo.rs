//! What `env --unset` needs and does. The shell itself keeps the user's old values, unexported, so
//! that a credential among them reaches neither a command nor our output.

use super::Changes;
use super::proxy::LISTS;
use crate::env::{Env, Ledger};
use crate::vars;

impl Changes {
    /// Has the shell save each value of the user's that these changes take from `env`.
    pub(crate) fn save_users_values(&mut self, env: &Env) {
        let (before, mut after) = (Ledger::of(env), Ledger::of(&self.applied_to(env)));
        let mut taken = &after.exported | &self.unset;
        // These are extended and stay the user's, so only the first `env` sees them as they were.
        if before.exported.is_empty() {
            taken.extend(LISTS.map(String::from));
        }
        let is_record =
            |name: &String| before.records(env).iter().any(|(record, _)| record == name);
        taken.retain(|name| env.has(name) && !before.exported.contains(name) && !is_record(name));
        after.saved.extend(taken.clone());
        self.saved = taken;
        self.keep(&after, env);
    }

    /// The changes that take a broker's exports out of `env`. A value that the user has set since then
    /// stays. `clean` has the `PATH` and the az folder to go back to.
    pub(crate) fn undoing(env: &Env, clean: &Env) -> Self {
        let mut changes = Self::default();
        if !env.has(vars::AZBROKER_EXPORTED) {
            return changes;
        }
        let ledger = Ledger::of(env);
        changes.unset = ledger.exported;
        changes.keep(&Ledger::default(), env);
        for name in [vars::PATH, vars::AZURE_CONFIG_DIR] {
            if let Some(value) = clean.os(name).filter(|value| env.os(name) != Some(value)) {
                changes.unset.remove(name);
                changes.set.insert(name.into(), value.into());
            }
        }
        let mut lost = &ledger.saved | &ledger.removed;
        lost.retain(|name| {
            !env.has(name) || changes.unset.contains(name) || LISTS.contains(&name.as_str())
        });
        changes.restored = lost;
        changes
    }
}
