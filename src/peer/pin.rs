//! The application whose credential `env` took out of a shell. It is part of that shell's URL, so that
//! no daemon of another identity serves the shell, whenever it starts.

use std::fmt;

use super::{Request, Wanted};
use crate::config::Settings;
use crate::model::{Account, Code, Failure, Id, Principal};

/// It stands for the client id where only a program names that.
const ANY_APPLICATION: &str = "application";

/// It is written `CLIENT` or `CLIENT@TENANT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pin {
    client: Id,
    tenant: Option<Id>,
}

impl Pin {
    /// The pin follows this in a path. A daemon answers the rest only if it is that application.
    pub(crate) const PREFIX: &str = "/as/";

    /// There is one if `request` has an application's credential.
    pub(crate) fn of(request: Request<'_>) -> Option<Self> {
        request.credential()?;
        let settings = request.settings;
        Some(Self {
            client: settings.client_id.clone().or(Id::parse(ANY_APPLICATION))?,
            tenant: settings.tenant_id.clone().filter(|id| !id.is_domain()),
        })
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (client, tenant) = match text.split_once('@') {
            Some((client, tenant)) => (client, Some(Id::parse(tenant)?)),
            None => (text, None),
        };
        let client = Id::parse(client)?;
        Some(Self { client, tenant })
    }

    pub(crate) fn in_url(url: &str) -> Option<Self> {
        Self::parse(url.split_once(Self::PREFIX)?.1.trim_end_matches('/'))
    }

    /// `daemon` is the broker that has `settings`.
    pub(crate) fn check(&self, daemon: &Account, settings: &Settings) -> Result<(), Failure> {
        let is_open = self.client.as_str() == ANY_APPLICATION
            || settings.client_id_aliases.contains(&self.client);
        let ours = Principal {
            client_id: (!is_open).then(|| self.client.clone()),
            tenant_id: self.tenant.clone(),
            ..Principal::default()
        };
        let mut wanted = Wanted::ids_of(&ours, daemon);
        wanted.credential = Some("the shell's");
        if wanted.is_met_by(daemon) {
            return Ok(());
        }
        Err(Failure::new(
            Code::WrongIdentity,
            format!("the daemon is {daemon}, but this shell came with the credential of {self}"),
            "start the daemon with that credential, or use `azbroker exec` in a shell that has it",
        ))
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client.fmt(f)?;
        self.tenant.iter().try_for_each(|id| write!(f, "@{id}"))
    }
}
