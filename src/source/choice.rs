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

#[derive(Clone, Copy)]
enum Step {
    Plain(SourceName),
    Managed(Reason),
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

    /// One source's verdict, whatever its place in the order.
    pub async fn examine(&self, name: SourceName) -> Verdict {
        let named = self
            .settings
            .sources
            .as_ref()
            .is_some_and(|sources| sources.contains(&name));
        match name {
            SourceName::ManagedIdentity if !named => {
                match self.take(Step::Managed(Reason::AskedFor)).await {
                    Verdict::Absent(_) => self.take(Step::Managed(Reason::LastResort)).await,
                    verdict => verdict,
                }
            }
            name => self.take(Step::Plain(name)).await,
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

    fn steps(&self) -> Vec<Step> {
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

    async fn take(&self, step: Step) -> Verdict {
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
        let mut absent: Vec<(SourceName, Failure)> = Vec::new();
        for step in self.steps() {
            let name = match step {
                Step::Plain(name) => name,
                Step::Managed(_) => SourceName::ManagedIdentity,
            };
            match self.take(step).await {
                Verdict::Ready(choice) => return Ok(choice),
                Verdict::Broken(failure) => return Err(failure.within(name)),
                Verdict::Absent(why) => {
                    tracing::debug!("{name} is absent: {why}");
                    absent.retain(|(earlier, _)| *earlier != name);
                    absent.push((name, why));
                }
            }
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
        Err(Failure::new(
            Code::NoCredential,
            format!("no credential found ({})", verdicts.join("; ")),
            fix,
        ))
    }

    async fn subscriptions(&self, arm_token: &Secret) -> Result<Vec<Subscription>, Failure> {
        arm::subscriptions(&self.http, &self.settings.arm, arm_token).await
    }
}
