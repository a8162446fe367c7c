//! Where tokens come from. `chain` lists the sources in order, and no source imports another.

mod application;
mod arm;
mod azd;
mod azure_cli;
mod chain;
mod client_certificate;
mod client_secret;
mod credential;
mod emulator;
mod families;
mod grant;
mod last_result;
mod managed;
mod oidc;
mod retry;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub(crate) use chain::{Machine, Probe, Step, given_credential, names, real_names};
#[cfg(fuzzing)]
pub(crate) use client_certificate::Certificate;
pub(crate) use families::is_arm_unnamed;
pub(crate) use last_result::LastResult;
pub(crate) use retry::Backoff;
pub(crate) use watch::SignInWatch;

use crate::config::Settings;
use crate::model::{
    Account, Ask, Code, Failure, Id, Listing, OtherClients, Secret, Subscription, Token,
};

#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// What is known without a token.
    fn account(&self) -> &Account;

    fn capabilities(&self) -> Capabilities;

    /// Makes one attempt. The caller bounds it and retries it.
    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure>;

    /// The subscriptions that the source lists itself, or `None` when only ARM can tell.
    async fn subscriptions(&self, _further_tenants: &[Id]) -> Option<Result<Listing, Failure>> {
        None
    }

    /// A source that signs in by OIDC can hand its assertions on.
    fn assertions(&self) -> Option<&dyn AssertionSupplier> {
        None
    }

    /// A source whose user can sign in and out has a watch on its files.
    fn watch(&self) -> Option<&SignInWatch> {
        None
    }

    /// Reads the sign-in again, after the watch has seen a change.
    async fn reopen(&self) -> Option<Arc<dyn Source>> {
        None
    }

    /// After the watch has seen a change, this tells a new sign-in of the same account from any other.
    async fn is_signed_in_as_before(&self) -> bool {
        false
    }

    /// The source to use from now on, if the sign-in has changed. Every request calls this, so it does no I/O.
    fn successor(&self) -> Option<Arc<dyn Source>> {
        self.watch()?.successor()
    }
}

#[async_trait]
pub(crate) trait AssertionSupplier: Send + Sync {
    /// `connection` is a service connection of Azure Pipelines, in place of the configured one.
    async fn assertion(&self, connection: Option<&Id>) -> Result<Secret, Failure>;
}

/// Another process that may already hold a source's tokens.
#[async_trait]
pub(crate) trait SharedCache: Send + Sync {
    async fn token(&self, account: &Account, ask: &Ask) -> Option<Token>;

    /// After this, `token` gives none of the tokens that were held for `account`.
    async fn flush(&self, account: &Account);
}

/// What the broker must know about a source to use it well.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    /// What the source asks, by the name that users know it by.
    pub upstream: &'static str,
    pub at_once: usize,
    pub per_second: Option<usize>,
    /// How long a fetch may go on after its callers have been released.
    pub overtime: Duration,
    /// Whether a request can name another tenant than the source's own.
    pub spans_tenants: bool,
}

impl Capabilities {
    pub(crate) const fn of_service(upstream: &'static str) -> Self {
        Self {
            upstream,
            at_once: 16,
            per_second: None,
            overtime: Duration::ZERO,
            spans_tenants: true,
        }
    }

    pub(crate) const fn of_program(name: &'static str) -> Self {
        Self {
            at_once: 1,
            overtime: crate::azcli::RUN_LIMIT,
            ..Self::of_service(name)
        }
    }

    /// IMDS allows 20 requests a second. The rest is left for the probe and for others on the host.
    pub(crate) const OF_HOST: Self = Self {
        at_once: 5,
        per_second: Some(16),
        spans_tenants: false,
        ..Self::of_service("the managed identity endpoint (IMDS or the host's own)")
    };
}

/// All that the broker needs from the machine that it runs on.
#[async_trait]
pub(crate) trait SourceFinder: Send + Sync {
    async fn choose(&self) -> Result<Choice, Failure>;

    /// What `choose` is waiting for at this moment.
    fn waiting_for(&self) -> &'static str {
        "the search for a source"
    }

    /// Hears how each fetch has gone, and of a choice that has failed.
    async fn note(&self, _failure: Option<&Failure>) {}

    /// Who else can be served here, beside `own`.
    fn other_clients(&self, _own: &Account) -> OtherClients {
        OtherClients::default()
    }

    /// The finder for one of `other_clients`, which `settings` name.
    fn for_other_client(&self, _settings: &Settings) -> Option<Arc<dyn SourceFinder>> {
        None
    }

    /// Has any other broker that supplies our tokens forget them. `own` is who we are, if that is known.
    async fn flush(&self, _own: Option<&Account>) -> Result<(), Failure> {
        Ok(())
    }

    /// The subscriptions that an ARM token can see. Only a source with no list of its own needs this.
    async fn subscriptions(&self, _arm_token: &Secret) -> Result<Vec<Subscription>, Failure> {
        Ok(Vec::new())
    }
}

#[derive(Clone)]
pub(crate) struct Choice {
    pub source: Arc<dyn Source>,
    /// The token for `Settings::first_resource`, when finding the source took one.
    pub first_token: Option<Token>,
}

impl Choice {
    pub(crate) fn new(source: impl Source + 'static, first_token: Option<Token>) -> Self {
        Self {
            source: Arc::new(source),
            first_token,
        }
    }
}

/// What a step of the chain found. A step whose source is configured but broken returns an error
/// instead. That stops the choice, so a typo never changes who you are.
#[derive(Clone)]
pub(crate) enum Verdict {
    Ready(Choice),
    /// The choice moves on to the next step.
    Absent(Failure),
    /// The source named `to` has the same identity, and is used in this one's place.
    HandOver {
        to: &'static str,
        why: Failure,
    },
}

impl Verdict {
    fn ready(source: impl Source + 'static) -> Self {
        Self::Ready(Choice::new(source, None))
    }

    fn absent(why: impl AsRef<str>, fix: &str) -> Self {
        Self::Absent(Failure::new(Code::NoCredential, why, fix))
    }
}

/// The name of the source that asks the host. `azure-cli` can hand over to it.
const MANAGED_IDENTITY: &str = "managed-identity";
