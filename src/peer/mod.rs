//! A running broker, as another azbroker process sees it.
//!
//! A command inside a run or a daemon's shell must use that broker (`outer`), and any other command
//! may use the daemon (`cache`). `env` only asks who the daemon is (`check`).

pub(crate) mod cache;
pub(crate) mod check;
mod identity;
mod outer;
mod pin;
mod source;

use std::path::PathBuf;
use std::time::Duration;

use identity::Wanted;
pub(crate) use outer::{IfRunEnded, Outer, Request, take_exported_ids};
pub(crate) use pin::Pin;

use crate::client::{Client, Error, Link};
use crate::config::Callers;
use crate::env::Env;
use crate::model::{Account, Ask, Code, Failure, Kind, Reason, Retry, RunId, Token};
use crate::protocol::Status;
use crate::vars;

#[derive(Clone)]
pub(crate) struct Peer {
    pub link: Link,
    /// Each call ends within this time.
    pub patience: Duration,
}

impl Peer {
    /// The `exec` that `env` belongs to, unless it has ended.
    pub(crate) async fn live_run(env: &Env, patience: Duration) -> Option<Self> {
        let run = RunId::parse(&env.text(vars::AZBROKER_RUN)?)?;
        let link = Link::at(run.url(), env);
        let peer = Self { link, patience };
        (!peer.has_ended().await).then_some(peer)
    }

    /// Asks a run whether a command inside it may do without it. One with limits refuses, and records that.
    pub(crate) async fn leave(&self) -> Result<(), Failure> {
        Ok(self.client()?.leave().await?)
    }

    async fn flush(&self) -> Result<(), Failure> {
        Ok(self.client()?.flush().await?)
    }

    pub(crate) fn client(&self) -> Result<Client, Error> {
        self.link.client(self.patience).map_err(Error::Failed)
    }

    pub(crate) async fn status(&self) -> Result<Status, Error> {
        self.client()?.account().await
    }

    /// Gives the status, or refuses if the peer does not have the sign-in of `account`.
    pub(crate) async fn status_as(&self, account: &Account) -> Result<Status, Error> {
        let status = self.status().await?;
        if Wanted::sign_in_of(account).is_met_by(&status.account) {
            return Ok(status);
        }
        Err(Error::Failed(Failure::new(
            Code::WrongIdentity,
            format!(
                "the sign-in here is {account}, but the daemon is now {}",
                status.account
            ),
            "sign in as before, or start again",
        )))
    }

    /// Gets a token from the sign-in of `account`, in that account's tenant unless `ask` names one.
    async fn token_as(&self, account: &Account, mut ask: Ask) -> Result<Token, Error> {
        // The tenant is always named, because a daemon's own can change with `az account set`.
        ask.tenant = ask.tenant.or_else(|| account.principal.tenant_id.clone());
        let token = self.client()?.token(&ask).await?;
        // A daemon follows `az login`, and an opaque token would not show that its user has changed.
        if self.link.run.is_none() && account.kind != Kind::ManagedIdentity {
            self.status_as(account).await?;
        }
        Ok(token)
    }

    /// A path means the same to both of us only if we are one user's, on one machine.
    fn shares_our_paths(&self) -> bool {
        let link = &self.link;
        link.run.is_some()
            || (link.loopback_address().is_some() && link.callers == Some(Callers::SameUser))
    }

    /// The folder in `AZURE_CONFIG_DIR`, if the user has put it there and the peer's az could have it.
    fn users_az_folder(&self, request: Request<'_>, theirs: &Account) -> Option<PathBuf> {
        let folder = std::path::absolute(request.env.path(vars::AZURE_CONFIG_DIR)?).ok()?;
        let is_comparable = theirs.az_folder.is_some() && self.shares_our_paths();
        (is_comparable && !request.ledger.exported.contains(vars::AZURE_CONFIG_DIR))
            .then_some(folder)
    }

    /// Whether `error` means that the peer is no longer there.
    pub(crate) async fn is_gone(&self, error: &Error) -> bool {
        match self.link.run {
            None => matches!(error, Error::Absent(_)),
            // A live run passes on the errors of its own outer broker, so the error does not tell.
            Some(_) => self.has_ended().await,
        }
    }

    /// The port of an ended run goes to any program, so this asks who answers there.
    async fn has_ended(&self) -> bool {
        match async { self.client()?.run().await }.await {
            Ok(run) => run != self.link.run,
            Err(Error::Absent(_)) => true,
            // A stuck or crowded broker must not let a command out of its run's limits.
            Err(Error::Failed(failure)) => {
                failure.retry == Retry::No
                    && failure.code != Code::Timeout
                    && failure.reason != Reason::OtherVersion
            }
        }
    }
}
