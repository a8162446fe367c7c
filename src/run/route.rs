//! What `via = auto` means for one run. It leaves the endpoint only where that would go wrong.

use crate::config::{Settings, Via};
use crate::env::Env;
use crate::model::{Account, Id, Kind, OtherClients};
use crate::state::{Mention, Program};
use crate::vars;

pub(crate) struct Situation<'a> {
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
    pub(crate) fn via(&self) -> Via {
        let program = self.program;
        let is_person = self
            .account
            .is_some_and(|account| account.kind == Kind::Person);
        let spans_tenants = self.other_tenants().next().is_some() || self.has_auxiliary_tenants();
        let needs_cli = spans_tenants || self.uses_databricks() || self.uses_packer()
            // Through the endpoint, pulumi-azuread would store `useMsi: true`.
            || (program.pulumi && (is_person || program.azuread))
            || (is_person && (self.has_other_tenants() || program.computed_tenant));
        match self.settings.via {
            // A call of az cannot name an application, so that one would silently be the run's own.
            Via::Auto
                if self.other_client().is_some()
                    || (self.may_name_other_client() && !spans_tenants) =>
            {
                Via::Endpoint
            }
            Via::Auto if needs_cli && self.has_stand_in && !self.is_cli_off() => Via::Cli,
            Via::Auto => Via::Endpoint,
            chosen => chosen,
        }
    }

    /// The tenants that the program or the variables name, and that are not known to be the run's.
    pub(crate) fn other_tenants(&self) -> impl Iterator<Item = String> {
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

    /// A client id in the program that is not the run's. A person answers for any.
    pub(crate) fn other_client(&self) -> Option<&str> {
        self.program
            .clients
            .iter()
            .map(String::as_str)
            .find(|id| self.is_other_client(id))
    }

    /// The client ids in the program that the person will answer for.
    pub(crate) fn clients_served_as_person(&self) -> Vec<Id> {
        let Some(account) = self.account.filter(|account| account.kind == Kind::Person) else {
            return Vec::new();
        };
        let is_known = |id: &Id| {
            [&account.principal.client_id, &self.settings.client_id]
                .iter()
                .any(|known| known.as_ref() == Some(id))
                || self.settings.client_id_aliases.contains(id)
        };
        let named = self
            .program
            .clients
            .iter()
            .filter(|id| !self.is_other_client(id));
        named
            .filter_map(|id| Id::parse(id))
            .filter(|id| !is_known(id))
            .collect()
    }

    /// The program computes a client id, and the run could serve it as another application.
    pub(crate) fn may_name_other_client(&self) -> bool {
        self.program.computed_client
            && self
                .account
                .is_some_and(|account| account.other_clients != OtherClients::default())
    }

    fn is_other_client(&self, id: &str) -> bool {
        let (Some(account), Some(id)) = (self.account, Id::parse(id)) else {
            return false;
        };
        let is_own = account.principal.client_id.as_ref() == Some(&id)
            || self.settings.client_id_aliases.contains(&id);
        !is_own && (account.kind != Kind::Person || account.other_clients.tenant_of(&id).is_some())
    }

    /// Whether `DefaultAzureCredential` is to run the stand-in, to which it cannot name an application.
    pub(crate) fn sdks_use_cli(&self, via: Via) -> bool {
        let names_other = self
            .env
            .text(vars::AZURE_CLIENT_ID)
            .is_some_and(|id| self.is_other_client(&id));
        !names_other
            && (via == Via::Cli || (self.has_stand_in && self.mentions(Mention::EndpointExcluded)))
    }

    /// Whether kubelogin would miss a credential that we take away. Its variable outranks every
    /// `--login`, so it is left alone where another mode is in use.
    pub(crate) fn steers_kubelogin(&self) -> bool {
        let is_needed =
            had(self.env, vars::AZURE_FEDERATED_TOKEN_FILE) || self.kubelogin_misses_credential();
        is_needed && !self.mentions(Mention::KubeloginOtherwise)
    }

    pub(crate) fn kubelogin_misses_credential(&self) -> bool {
        self.mentions(Mention::KubeloginWithVariables)
            && vars::of_applications().any(|name| had(self.env, name))
    }

    pub(crate) fn has_auxiliary_tenants(&self) -> bool {
        self.program.auxiliary_tenants || self.env.text(vars::ARM_AUXILIARY_TENANT_IDS).is_some()
    }

    pub(crate) fn uses_databricks(&self) -> bool {
        self.program.databricks || self.mentions(Mention::Databricks)
    }

    pub(crate) fn uses_packer(&self) -> bool {
        self.runs_packer || self.mentions(Mention::PackerWithCli)
    }

    pub(crate) fn mentions(&self, mention: Mention) -> bool {
        self.program.mentions.contains(&mention)
    }

    pub(crate) fn has_other_tenants(&self) -> bool {
        self.account
            .is_some_and(|account| account.has_other_tenants)
    }

    fn is_cli_off(&self) -> bool {
        self.program.cli_off
            || (self.env.text(vars::ARM_USE_CLI).is_some() && !self.env.is_true(vars::ARM_USE_CLI))
    }
}

/// Whether the variable is set, or was until an outer run removed it.
pub(crate) fn had(env: &Env, name: &str) -> bool {
    env.text(name).is_some() || env.removed().iter().any(|gone| gone == name)
}
