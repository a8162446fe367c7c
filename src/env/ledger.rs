//! The records that `exec` and `env` keep among the variables, by which ours are told from the user's.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use super::{Env, stable_hash};
use crate::vars;

/// It holds only names and short hashes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    /// The variables that still hold what we set. One that was changed since is the user's.
    pub exported: BTreeSet<String>,
    /// The user's variables that we removed or replaced, and that the user has not set again.
    pub removed: BTreeSet<String>,
    /// The marks of the settings that a run's flags outrank. Commands inside the run ignore those values too.
    pub overruled: BTreeSet<String>,
    /// The variables of which the shell keeps an unexported copy.
    pub saved: BTreeSet<String>,
}

impl Ledger {
    pub(crate) fn of(env: &Env) -> Self {
        let entries = |record| {
            let text = env.text(record).unwrap_or_default();
            Vec::from_iter(text.split_terminator(',').map(String::from)).into_iter()
        };
        let names = |record| entries(record).filter(|name| is_plain_name(name));
        let unchanged = |entry: String| {
            let (name, _) = entry.split_once(':')?;
            (is_plain_name(name) && export_mark(name, env.os(name)?) == entry)
                .then(|| name.to_owned())
        };
        let mut ledger = Self {
            exported: entries(vars::AZBROKER_EXPORTED)
                .filter_map(unchanged)
                .collect(),
            saved: names(vars::AZBROKER_SAVED).collect(),
            overruled: entries(vars::AZBROKER_OVERRULED).collect(),
            removed: names(vars::AZBROKER_REMOVED).collect(),
        };
        let exported = &ledger.exported;
        (ledger.removed).retain(|name| env.text(name).is_none() || exported.contains(name));
        ledger
    }

    /// Each record's variable and its text, which is empty if it has no entry. `env` holds our exports.
    pub(crate) fn records(&self, env: &Env) -> [(&'static str, String); 4] {
        let marked = |name: &String| Some(export_mark(name, env.os(name)?));
        let marks = self.exported.iter().filter_map(marked).collect();
        [
            (vars::AZBROKER_EXPORTED, &marks),
            (vars::AZBROKER_REMOVED, &self.removed),
            (vars::AZBROKER_OVERRULED, &self.overruled),
            (vars::AZBROKER_SAVED, &self.saved),
        ]
        .map(|(name, entries)| (name, Vec::from_iter(entries.clone()).join(",")))
    }
}

impl Env {
    /// Separates the user's own variables from what we have done to them. The records stay among the
    /// former, where the settings and the sources look for what was overruled and removed.
    pub(crate) fn split(&self) -> (Self, Ledger) {
        let mut ledger = Ledger::of(self);
        let mut own = self.without(ledger.exported.iter().map(String::as_str));
        if let Some(folder) = self.os(vars::AZBROKER_AZ_HOME) {
            own.set_default(vars::AZURE_CONFIG_DIR, folder);
        }
        ledger.removed.retain(|name| own.text(name).is_none());
        // With no AZBROKER_URL the run has been left, so the settings that its flags overruled count again.
        if !self.has(vars::AZBROKER_URL) {
            own.remove(vars::AZBROKER_OVERRULED);
            ledger.overruled.clear();
        }
        (own, ledger)
    }

    /// For a program that has no `Context`, and no use for the ledger.
    pub(crate) fn users_own(&self) -> Self {
        self.split().0
    }

    /// Whether the variable still holds what a broker exported.
    pub(crate) fn is_exported(&self, name: &str) -> bool {
        Ledger::of(self).exported.contains(name)
    }
}

/// Joins the name with 24 bits of the value's hash. That is enough to notice a change, and too little to
/// reveal a key.
pub(crate) fn export_mark(name: &str, value: &OsStr) -> String {
    let hash = stable_hash(value.as_encoded_bytes());
    format!("{name}:{:06x}", (hash >> 24) ^ (hash & 0x00FF_FFFF))
}

/// Names from our records end up in shell code, so only these are accepted.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> BTreeSet<String> {
        text.split(' ').map(String::from).collect()
    }

    fn recorded(ledger: &Ledger) -> Env {
        let mut env = Env::from_iter([(vars::AZBROKER_URL, "u"), ("A", "ours"), ("B", "ours")]);
        for (name, text) in ledger.records(&env) {
            env.set(name, text);
        }
        env
    }

    #[test]
    fn a_variable_is_ours_or_removed_until_the_user_sets_it() {
        let ledger = Ledger {
            exported: names("A B"),
            removed: names("B C D"),
            overruled: names("client_id:00beef"),
            saved: names("C"),
        };
        let mut env = recorded(&ledger);
        let (own, read) = env.split();
        assert_eq!((own.first(["A", "B"]), read), (None, ledger));

        env.set("B", "theirs");
        env.set("C", "theirs");
        let (own, read) = env.split();
        assert_eq!(own.first(["A", "B"]), Some("B"));
        assert_eq!((read.exported, read.removed), (names("A"), names("D")));
    }

    #[test]
    fn a_name_that_a_shell_could_act_on_is_not_read() {
        let ledger = Ledger {
            removed: names("C;id $(id) 1C"),
            saved: names("`id`"),
            ..Ledger::default()
        };
        assert_eq!(Ledger::of(&recorded(&ledger)), Ledger::default());
    }
}
