//! What a CI job's run needs beyond a command's.

use std::mem::take;

use super::Changes;
use crate::env::{Env, Ledger};
use crate::vars;

impl Changes {
    /// Sets one more variable, and records it as ours.
    pub(crate) fn export(&mut self, name: &str, value: &str, env: &Env) {
        let mut ledger = Ledger::of(&self.applied_to(env));
        ledger.exported.insert(name.into());
        self.unset.remove(name);
        self.set.insert(name.into(), value.into());
        self.keep(&ledger, env);
    }

    /// A CI service cannot remove a variable, so this makes each one blank instead.
    pub(crate) fn blank_what_is_removed(&mut self, env: &Env) {
        // Python's SDK takes a blank secret for a broken one, unless it is told not to look there.
        let is_for_sdks = |name: &String| name.starts_with("AZURE_") && vars::says_who(name);
        let credentials = self.set.get(vars::AZURE_TOKEN_CREDENTIALS);
        if credentials.is_some_and(|value| value == "prod") && self.unset.iter().any(is_for_sdks) {
            let only_endpoint = "ManagedIdentityCredential";
            self.export(vars::AZURE_TOKEN_CREDENTIALS, only_endpoint, env);
        }
        let blanks = take(&mut self.unset).into_iter();
        self.set.extend(blanks.map(|name| (name, "".into())));
    }
}
