//! What every command starts from: its settings, a runtime, and a broker of its own or a running one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::log::{self, Prefix};
use super::output::{Exit, showing_wait};
use super::running;
use crate::broker::{Broker, Mode};
use crate::client::Client;
use crate::config::{Callers, Env, Flags, Settings, base_url, read_key};
use crate::endpoint::api::Status;
use crate::handoff::environment::{URL, exported_key};
use crate::source::Machine;
use crate::token::{Account, Ask, Failure, Token};

/// Beyond `request_timeout`, so that the broker's own reason arrives before we give up on it.
const MARGIN: Duration = Duration::from_secs(2);

pub struct Context {
    pub env: Env,
    pub settings: Arc<Settings>,
    flags: Flags,
}

/// The broker that `whoami` and `token` ask.
pub enum Access {
    Running(Client, Box<Status>),
    Own(Arc<Broker>),
}

impl Context {
    pub fn new(flags: Flags, env: Env, prefix: Prefix) -> Result<Self, Exit> {
        let settings = Arc::new(Settings::load(&flags, &env.users_own())?);
        log::start(settings.log_format, prefix, &env);
        Ok(Self {
            env,
            settings,
            flags,
        })
    }

    /// Needs a runtime.
    pub fn own_broker(&self, mode: Mode) -> Arc<Broker> {
        let machine = Machine::new(Arc::clone(&self.settings), &self.env);
        Broker::new(
            Arc::clone(&self.settings),
            Arc::new(machine),
            mode,
            Arc::new(SystemTime::now),
        )
    }

    pub fn patience(&self) -> Duration {
        self.settings.request_timeout + MARGIN
    }

    /// For the daemon at `--listen`, else at `AZBROKER_URL`, else at `listen`.
    pub fn daemon(&self, patience: Duration) -> Result<Client, Exit> {
        let named = self.env.text(URL).filter(|_| !self.has_flag("listen"));
        self.client(
            &named.unwrap_or_else(|| base_url(self.settings.listen)),
            patience,
        )
        .map_err(Exit::wrong_input)
    }

    pub async fn access(&self, proved: bool) -> Result<Access, Exit> {
        Ok(match running::find(self, proved).await? {
            Some(running) => Access::Running(running.client, Box::new(running.status?)),
            None => Access::Own(self.own_broker(Mode::Pinned)),
        })
    }

    pub fn has_flag(&self, setting: &str) -> bool {
        self.flags.values.contains_key(setting)
    }

    /// `env` exports the daemon's `callers`, which counts for its clients though exports are no settings.
    pub fn callers(&self) -> Callers {
        let exported = self
            .env
            .text("AZBROKER_CALLERS")
            .filter(|_| !self.has_flag("callers"));
        exported
            .and_then(|text| Callers::parse(&text).ok())
            .unwrap_or(self.settings.callers)
    }

    pub fn client(&self, url: &str, patience: Duration) -> Result<Client, Failure> {
        let from_file = self
            .settings
            .key_file
            .as_deref()
            .map(read_key)
            .transpose()?;
        let key = from_file.or_else(|| exported_key(&self.env, url));
        Client::new(url, key, self.callers() == Callers::SameUser, patience)
    }
}

impl Access {
    pub async fn whoami(self) -> Result<Account, Failure> {
        match self {
            Self::Running(_, status) => Ok(status.account),
            Self::Own(broker) => showing_source(&broker, broker.whoami(broker.deadline())).await,
        }
    }

    pub async fn token(&self, ask: &Ask) -> Result<Token, Failure> {
        match self {
            Self::Running(client, _) => Ok(showing_wait(
                || format!("the broker at {}", client.url()),
                client.token(ask),
            )
            .await?),
            Self::Own(broker) => showing_source(broker, broker.token(ask, broker.deadline()))
                .await
                .map(|grant| grant.token()),
        }
    }
}

pub async fn showing_source<T>(broker: &Broker, work: impl Future<Output = T>) -> T {
    showing_wait(|| broker.waiting_for().into(), work).await
}

/// One thread is enough: all that a broker does is wait, or copy a token.
pub fn block_on<T>(work: impl Future<Output = Result<T, Exit>>) -> Result<T, Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| {
        Failure::source(
            format!("cannot start: {error}"),
            "raise the limit on open files",
        )
    })?;
    let outcome = runtime.block_on(work);
    // A name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
