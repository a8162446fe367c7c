//! Which source stands behind the endpoint on this machine.

use std::sync::Arc;

use async_trait::async_trait;

use super::http::Http;
use super::managed::{self, Reason};
use super::{Choice, Sources, Verdict, arm, az, azd, emulator, entra};
use crate::config::{Env, Settings};
use crate::token::{Code, Failure, Secret, SourceName, Subscription};

/// The settings, variables and network that sources are found with.
pub struct Machine {
    pub(super) settings: Arc<Settings>,
    /// The user's own variables, with none of a broker's exports.
    pub(super) env: Env,
    pub(super) http: Arc<Http>,
}

/// One place in the order of choice. In `auto`, the managed identity has two.
#[derive(Clone, Copy)]
pub enum Step {
    Plain(SourceName),
    Managed(Reason),
}

impl Step {
    pub fn source(self) -> SourceName {
        match self {
            Self::Plain(name) => name,
            Self::Managed(_) => SourceName::ManagedIdentity,
        }
    }
}

impl Machine {
    pub fn new(settings: Arc<Settings>, env: &Env) -> Self {
        let env = env.users_own();
        Self {
            http: Arc::new(Http::new(&env)),
            settings,
            env,
        }
    }

    /// How many seconds our clock is ahead of the last server that sent its time.
    pub fn clock_skew(&self) -> Option<i64> {
        self.http.clock_skew()
    }

    /// Whether TLS to the authority works. No credential is sent.
    pub async fn reach_authority(&self) -> Result<(), Failure> {
        let request = reqwest::Request::new(reqwest::Method::GET, self.settings.authority.clone());
        self.http.send("Entra", request).await.map(drop)
    }

    pub fn steps(&self) -> Vec<Step> {
        match &self.settings.sources {
            Some(named) => named.iter().copied().map(Step::Plain).collect(),
            None => vec![
                Step::Plain(SourceName::ClientCertificate),
                Step::Plain(SourceName::ClientSecret),
                Step::Plain(SourceName::Oidc),
                Step::Managed(Reason::AskedFor),
                Step::Plain(SourceName::AzureCli),
                Step::Plain(SourceName::Azd),
                Step::Managed(Reason::LastResort),
            ],
        }
    }

    /// The failure for when every step, in order, found its source absent.
    pub fn nothing_found(&self, steps: impl IntoIterator<Item = (SourceName, Failure)>) -> Failure {
        let mut absent: Vec<(SourceName, Failure)> = Vec::new();
        for (name, why) in steps {
            absent.retain(|(earlier, _)| *earlier != name);
            absent.push((name, why));
        }
        let verdicts: Vec<String> = absent
            .iter()
            .map(|(name, why)| format!("{name}: {why}"))
            .collect();
        let fix = match absent.last() {
            Some((_, why)) if self.settings.sources.is_some() => why.fix(),
            _ => {
                "run `az login`, or set ARM_CLIENT_ID, ARM_TENANT_ID and a credential such as ARM_CLIENT_SECRET"
            }
        };
        Failure::new(
            Code::NoCredential,
            format!("no credential found ({})", verdicts.join("; ")),
            fix,
        )
    }

    pub async fn take(&self, step: Step) -> Verdict {
        let found = match step {
            Step::Plain(SourceName::ClientCertificate) => entra::find_certificate(self),
            Step::Plain(SourceName::ClientSecret) => entra::find_secret(self),
            Step::Plain(SourceName::Oidc) => entra::find_oidc(self).await,
            Step::Plain(SourceName::ManagedIdentity) => managed::find(self, Reason::Named).await,
            Step::Managed(reason) => managed::find(self, reason).await,
            Step::Plain(SourceName::AzureCli) => az::find(self).await,
            Step::Plain(SourceName::Azd) => azd::find(self),
            Step::Plain(SourceName::Emulator) => Ok(emulator::find(self)),
        };
        found.unwrap_or_else(Verdict::Broken)
    }
}

#[async_trait]
impl Sources for Machine {
    async fn choose(&self) -> Result<Choice, Failure> {
        let mut absent = Vec::new();
        for step in self.steps() {
            let name = step.source();
            match self.take(step).await {
                Verdict::Ready(choice) => return Ok(choice),
                Verdict::Broken(failure) => return Err(failure.within(name)),
                Verdict::Absent(why) => {
                    tracing::debug!("{name} is absent: {why}");
                    absent.push((name, why));
                }
            }
        }
        Err(self.nothing_found(absent))
    }

    async fn subscriptions(&self, arm_token: &Secret) -> Result<Vec<Subscription>, Failure> {
        arm::subscriptions(&self.http, &self.settings.arm, arm_token).await
    }
}
