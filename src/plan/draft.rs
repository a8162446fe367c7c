//! A plan while the tools add to it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{Facts, Route};
use crate::client::NO_KEY;
use crate::env::{Env, Ledger};
use crate::model::{Id, Secret};
use crate::vars;

pub(super) struct Draft<'a> {
    pub facts: &'a Facts<'a>,
    /// The user's own variables.
    pub own: &'a Env,
    /// What an earlier `env` or an outer run has done to them.
    pub ledger: &'a Ledger,
    pub route: Route,
    pub set: BTreeMap<String, OsString>,
    pub notices: Vec<String>,
    pub signed_out_az: Option<PathBuf>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        facts: &'a Facts<'a>,
        own: &'a Env,
        ledger: &'a Ledger,
        route: Route,
    ) -> Self {
        Self {
            facts,
            own,
            ledger,
            route,
            set: BTreeMap::new(),
            notices: Vec::new(),
            signed_out_az: None,
        }
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.set.insert(name.into(), value.into());
    }

    pub(super) fn set_if_some(&mut self, name: &str, value: Option<impl Into<OsString>>) {
        self.set
            .extend(value.map(|value| (name.into(), value.into())));
    }

    /// Ids are kept in lower case, but the user's spelling stays, or Pulumi would show a diff.
    pub(super) fn set_id(&mut self, name: &str, id: Option<&Id>) {
        // No setting has read a container's own ids, so they stay, and are served or refused there.
        let is_containers = self.facts.is_container() && self.own.text(name).is_some();
        let (Some(id), false) = (id, is_containers) else {
            return;
        };
        let users = self
            .own
            .text(name)
            .filter(|text| text.eq_ignore_ascii_case(id.as_str()));
        self.set(name, users.unwrap_or_else(|| id.to_string()));
    }

    pub(super) fn notice(&mut self, text: impl Into<String>) {
        self.notices.push(text.into());
    }

    pub(super) fn key(&self) -> &'a str {
        self.facts.broker.key.map_or(NO_KEY, Secret::expose)
    }

    /// Whether the user has given the tool a credential that only it reads.
    pub(super) fn signs_in_by_itself(&self, tool: &str) -> bool {
        vars::own_sign_ins().any(|(name, whose)| whose == tool && self.own.text(name).is_some())
    }

    /// Whether the user set the variable. An outer run may have removed it since.
    pub(super) fn was_set_by_user(&self, name: &str) -> bool {
        self.own.text(name).is_some() || self.ledger.removed.contains(name)
    }
}
