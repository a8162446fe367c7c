//! What `via = auto` means for one run. It leaves the endpoint only where that would go wrong.

use crate::config::{Settings, Via};
use crate::env::Env;
use crate::model::{Account, Kind};
use crate::state::Program;
use crate::vars::{self, Role};

pub struct Situation<'a> {
    pub program: &'a Program,
    pub account: Option<&'a Account>,
    pub settings: &'a Settings,
    /// The user's own variables.
    pub env: &'a Env,
    pub has_stand_in: bool,
}

impl Situation<'_> {
    /// Never returns `Via::Auto`.
    pub fn via(&self) -> Via {
        let program = self.program;
        let is_person = self
            .account
            .is_some_and(|account| account.kind == Kind::Person);
        let needs_cli = self.other_tenant().is_some()
            || program.auxiliary_tenants
            || program.databricks
            || self.env.first(vars::with_role(Role::NeedsCli)).is_some()
            // Through the endpoint, pulumi-azuread would store `useMsi: true`.
            || (program.pulumi && (is_person || program.azuread))
            || (is_person && (self.has_other_tenants() || program.computed_tenant));
        match self.settings.via {
            Via::Auto if needs_cli && self.has_stand_in && !self.is_cli_off() => Via::Cli,
            Via::Auto => Via::Endpoint,
            chosen => chosen,
        }
    }

    /// A tenant that the program or the variables name, and that is not known to be the run's.
    pub fn other_tenant(&self) -> Option<String> {
        let own = [
            self.account
                .and_then(|account| account.principal.tenant_id.as_ref()),
            self.settings.tenant_id.as_ref(),
        ];
        // The run's `ARM_TENANT_ID` replaces the user's, but the SDKs still read this one.
        let mut named = self
            .program
            .tenants
            .iter()
            .cloned()
            .chain(self.env.text(vars::AZURE_TENANT_ID));
        named.find(|tenant| {
            !own.iter()
                .flatten()
                .any(|own| own.as_str().eq_ignore_ascii_case(tenant))
        })
    }

    pub fn has_other_tenants(&self) -> bool {
        self.account
            .is_some_and(|account| account.has_other_tenants)
    }

    fn is_cli_off(&self) -> bool {
        self.program.cli_off
            || (self.env.text(vars::ARM_USE_CLI).is_some() && !self.env.is_true(vars::ARM_USE_CLI))
    }
}
