//! All that is known before a run starts.

use std::path::PathBuf;

use crate::config::{Callers, Cloud, Overruled, Settings};
use crate::env::Env;
use crate::model::{Account, Failure, Id, Kind, Secret};
use crate::state::{Command, Program};

pub(crate) struct Facts<'a> {
    pub start: Start<'a>,
    pub settings: &'a Settings,
    /// The variables as they are now, with any broker's exports.
    pub env: &'a Env,
    /// The user's variables that the profile replaces.
    pub replaced: &'a [&'static str],
    /// The name of the run or the shell.
    pub name: Option<String>,
    pub broker: RunningBroker<'a>,
    /// It supplies the tenant and the subscription that the settings leave open.
    pub account: Option<&'a Account>,
    /// There is none where none is wanted.
    pub stand_in: Option<Result<StandIn, Failure>>,
    /// The real `az`, as it stands, would act as the run, in the run's subscription.
    pub is_real_az_the_run: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// An `exec`, with a broker of its own.
    Command {
        command: &'a Command,
        program: &'a Program,
        /// The identity settings that its flags overrule.
        overruled: &'a [Overruled],
        /// The command would hand its work to a server that is already running.
        has_server: bool,
    },
    /// A shell on the daemon's machine.
    Shell,
    /// An env file or another machine, whose `PATH` we cannot extend.
    Elsewhere,
    /// A Linux container, whose stand-in is on `PATH` already. No path of this machine means anything there.
    Container,
}

pub(crate) struct RunningBroker<'a> {
    /// Where the SDKs, azd and our own commands call, with `key`.
    pub url: &'a str,
    pub key: Option<&'a Secret>,
    /// Where azurerm and azuread call, with no key.
    pub providers_url: &'a str,
    /// Under an outer broker, these two come from that broker and may differ from the settings.
    pub cloud: Cloud,
    pub callers: Callers,
    /// What sort of identity it has, if it has said.
    pub kind: Option<Kind>,
    /// It must see every token, because it or an outer broker restricts or records them.
    pub has_limits: bool,
    /// It signs in by OIDC itself, and will give its own run assertions.
    pub gives_assertions: bool,
}

#[derive(Clone)]
pub(crate) struct StandIn {
    pub folder: PathBuf,
    /// A lasting folder whose `az` only fails. It catches the processes that outlive the run.
    pub backstop: Option<PathBuf>,
}

impl Facts<'_> {
    pub(super) fn program(&self) -> Option<&Program> {
        match self.start {
            Start::Command { program, .. } => Some(program),
            _ => None,
        }
    }

    /// The name of the program that `exec` starts, or an empty one.
    pub(super) fn tool(&self) -> &str {
        match self.start {
            Start::Command { command, .. } => &command.name,
            _ => "",
        }
    }

    pub(super) fn is_container(&self) -> bool {
        matches!(self.start, Start::Container)
    }

    pub(super) fn stand_in(&self) -> Option<&StandIn> {
        self.stand_in.as_ref()?.as_ref().ok()
    }

    pub(super) fn tenant(&self) -> Option<&Id> {
        let of_source = self
            .account
            .and_then(|account| account.principal.tenant_id.as_ref());
        match &self.settings.tenant_id {
            // The user's own spelling stays, or Pulumi would show a diff.
            Some(domain) if domain.is_domain() => Some(domain),
            configured => of_source.or(configured.as_ref()),
        }
    }

    pub(crate) fn subscription(&self) -> Option<Id> {
        let of_source = || self.account?.subscription_id.clone();
        self.settings.subscription_guid().or_else(of_source)
    }
}

impl StandIn {
    pub(super) fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.folder).chain(&self.backstop)
    }
}
