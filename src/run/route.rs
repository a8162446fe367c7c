//! What `via = auto` means for one run. It leaves the endpoint only where that would go wrong.

use crate::config::{Settings, Via};
use crate::env::Env;
use crate::model::{Account, Id, Kind};
use crate::state::{Mention, Program};
use crate::vars;

pub struct Situation<'a> {
    pub program: &'a Program,
    pub account: Option<&'a Account>,
    pub settings: &'a Settings,
    /// The user's own variables.
    pub env: &'a Env,
    pub has_stand_in: bool,
    pub runs_packer: bool,
}

impl Situation<'_> {
    /// Never returns `Via::Auto`.
    pub fn via(&self) -> Via {
        let program = self.program;
        let is_person = self
            .account
            .is_some_and(|account| account.kind == Kind::Person);
        let needs_cli = self.other_tenants().next().is_some()
            || program.auxiliary_tenants
            || self.env.text(vars::ARM_AUXILIARY_TENANT_IDS).is_some() || self.uses_databricks() || self.uses_packer()
            // Through the endpoint, pulumi-azuread would store `useMsi: true`.
            || (program.pulumi && (is_person || program.azuread))
            || (is_person && (self.has_other_tenants() || program.computed_tenant));
        match self.settings.via {
            // A call of az cannot name an application, so that one would silently be the run's own.
            Via::Auto if self.other_client().is_some() => Via::Endpoint,
            Via::Auto if needs_cli && self.has_stand_in && !self.is_cli_off() => Via::Cli,
            Via::Auto => Via::Endpoint,
            chosen => chosen,
        }
    }

    /// The tenants that the program or the variables name, and that are not known to be the run's.
    pub fn other_tenants(&self) -> impl Iterator<Item = String> {
        let own = [
            self.account
                .and_then(|account| account.principal.tenant_id.as_ref()),
            self.settings.tenant_id.as_ref(),
        ];
        // The run's `ARM_TENANT_ID` replaces the user's, but the SDKs still read this one.
        let of_sdks = self.env.text(vars::AZURE_TENANT_ID).filter(|_| {
            self.account
                .is_none_or(|account| account.other_clients.second.is_none())
        });
        let named = self.program.tenants.iter().cloned().chain(of_sdks);
        named.filter(move |tenant| {
            !own.iter()
                .flatten()
                .any(|own| own.as_str().eq_ignore_ascii_case(tenant))
        })
    }

    /// An application that the program names, and that the run serves beside its own.
    pub fn other_client(&self) -> Option<Id> {
        let account = self.account?;
        let is_own = |id: &Id| {
            account.principal.client_id.as_ref() == Some(id)
                || self.settings.client_id_aliases.contains(id)
        };
        let mut named = self.program.clients.iter().filter_map(|id| Id::parse(id));
        named.find(|id| !is_own(id) && account.other_clients.tenant_of(id).is_some())
    }

    pub fn uses_databricks(&self) -> bool {
        self.program.databricks || self.mentions(Mention::Databricks)
    }

    pub fn uses_packer(&self) -> bool {
        self.runs_packer || self.mentions(Mention::PackerWithCli)
    }

    pub fn mentions(&self, mention: Mention) -> bool {
        self.program.mentions.contains(&mention)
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
