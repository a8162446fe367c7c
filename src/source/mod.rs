//! Where tokens come from: the choice, and one module for each source behind one trait.

mod arm;
mod az;
mod azd;
mod certificate;
mod choice;
mod emulator;
mod entra;
mod http;
mod managed;
mod material;
mod reply;
mod retry;
mod tool;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use az::{Profile as AzProfile, config_folder as az_config_folder};
pub use choice::{Machine, Step};
pub use http::TOLERATED_SKEW;
pub use material::{CREDENTIAL_VARIABLES, secrets_in};
pub use retry::Backoff;
pub use tool::{STAND_IN_MARKER, real_program, without_broker};

use crate::token::{Account, Ask, Failure, Secret, Subscription, Token};

#[cfg(fuzzing)]
pub mod parsers {
    pub use super::certificate::Certificate;
    pub use super::entra::explain;
    pub use super::reply::{json, token};
    pub use super::tool::Tool;
}

#[async_trait]
pub trait Source: Send + Sync {
    /// What is known without a token.
    fn account(&self) -> &Account;

    fn limits(&self) -> Limits;

    /// One attempt. The caller bounds it and retries it.
    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure>;

    /// The source to use from now on, if the user has signed in or out. Every request calls this.
    fn successor(&self) -> Option<Arc<dyn Source>> {
        None
    }

    /// `None` when only ARM can tell.
    fn subscriptions(&self) -> Option<Vec<Subscription>> {
        None
    }
}

/// How hard a source may be worked.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub at_once: usize,
    pub per_second: Option<usize>,
    /// How long a fetch may go on after its callers have been released.
    pub overtime: Duration,
}

impl Limits {
    /// IMDS allows 20 a second. The rest is left for the probe and for others on the host.
    pub const IMDS: Self = Self {
        at_once: 5,
        per_second: Some(16),
        overtime: Duration::ZERO,
    };
    pub const WEB: Self = Self {
        at_once: 16,
        per_second: None,
        overtime: Duration::ZERO,
    };
    pub const TOOL: Self = Self {
        at_once: 1,
        per_second: None,
        overtime: tool::RUN_LIMIT,
    };
}

/// All that the broker needs from the machine that it runs on.
#[async_trait]
pub trait Sources: Send + Sync {
    async fn choose(&self) -> Result<Choice, Failure>;

    /// The subscriptions that an ARM token can see.
    async fn subscriptions(&self, arm_token: &Secret) -> Result<Vec<Subscription>, Failure>;
}

#[derive(Clone)]
pub struct Choice {
    pub source: Arc<dyn Source>,
    /// The token for `Settings::first_resource`, when finding the source took one.
    pub first_token: Option<Token>,
}

/// Absent lets the choice move on. Broken stops it, so that a typo never changes who you are.
pub enum Verdict {
    Ready(Choice),
    Absent(Failure),
    Broken(Failure),
}

impl Verdict {
    fn ready(source: impl Source + 'static) -> Self {
        Self::Ready(Choice {
            source: Arc::new(source),
            first_token: None,
        })
    }

    fn absent(why: impl AsRef<str>, fix: &str) -> Self {
        Self::Absent(Failure::new(crate::token::Code::NoCredential, why, fix))
    }
}
