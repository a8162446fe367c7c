//! Tries every source side by side, each through a broker of its own, so that the same rules apply.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures_util::future::{join_all, ready};
use tokio::time::Instant;

use super::report::{Row, Standing};
use crate::broker::{Broker, Mode};
use crate::config::Settings;
use crate::model::{Account, Failure, Kind, Reason, Secret, Subscription};
use crate::source::{self, Choice, Machine, Probe, SourceFinder, Verdict};

pub(crate) struct Examined {
    pub rows: Vec<Row>,
    /// The identity that a run would get, or why it would fail.
    pub outcome: Result<String, Failure>,
    /// The people's names that turned up, which the report must not show.
    pub names: Vec<String>,
    pub account: Option<Account>,
}

impl Examined {
    /// Under a running broker no local source is chosen, and variables that it removed are no fault.
    pub(crate) fn defer_to_running_broker(&mut self) {
        for row in &mut self.rows {
            if row.verdict == Standing::Chosen {
                row.verdict = Standing::Ready;
            } else if row.lost_variables {
                row.verdict = Standing::Absent;
                row.reason = "its variables were removed, so that tools use the broker".into();
                row.fix = None;
            }
        }
    }
}

struct Trial {
    probe: Probe,
    took: Duration,
    verdict: Result<Verdict, Failure>,
    /// Whose tokens the source gives, or why it gives none.
    proof: Result<Account, Failure>,
}

pub(crate) async fn examine(machine: &Arc<Machine>, settings: &Arc<Settings>) -> Examined {
    let deadline = Instant::now() + settings.request_timeout;
    let try_probe = |probe| Trial::run(probe, machine.probe(probe), machine, settings, deadline);
    let mut trials = join_all(machine.probes().into_iter().map(try_probe)).await;

    // The real choice runs on the verdicts that are in. It probes only a source that is handed over to.
    let verdict_of = |probe| match trials.iter().find(|trial| trial.probe == probe) {
        Some(trial) => Box::pin(ready(trial.verdict.clone())) as _,
        None => machine.probe(probe),
    };
    let (mut chosen, choice) = (None, machine.choose_by(verdict_of).await);
    let outcome = match choice {
        Ok((probe, choice)) => {
            if trials.iter().all(|trial| trial.probe != probe) {
                trials.push(
                    Trial::run(
                        probe,
                        ready(Ok(Verdict::Ready(choice))),
                        machine,
                        settings,
                        deadline,
                    )
                    .await,
                );
            }
            chosen = trials.iter().find(|trial| trial.probe == probe);
            chosen.expect("it was just added").proof.clone()
        }
        Err(failure) => Err(failure),
    };

    let is_chosen = |trial: &Trial| chosen.is_some_and(|chosen| chosen.probe == trial.probe);
    let row_of = |name: &'static str| {
        // A managed identity is tried twice. Show the try that decided, or else the more patient one.
        let tries = trials
            .iter()
            .filter(|trial| trial.probe.step().name == name);
        match tries.max_by_key(|trial| (is_chosen(trial), trial.verdict.is_err())) {
            Some(trial) => Some(trial.row(is_chosen(trial))),
            None => source::real_names().any(|real| real == name).then(|| Row {
                source: name,
                verdict: Standing::Absent,
                time_ms: 0,
                reason: "not tried, as it is not in `source`".into(),
                fix: None,
                lost_variables: false,
            }),
        }
    };
    Examined {
        rows: source::names().into_iter().filter_map(row_of).collect(),
        account: outcome.clone().ok(),
        outcome: outcome
            .map(|account| format!("{} gives tokens for {}", account.source, describe(&account))),
        names: trials.iter().flat_map(Trial::personal_name).collect(),
    }
}

impl Trial {
    async fn run(
        probe: Probe,
        finding: impl Future<Output = Result<Verdict, Failure>>,
        machine: &Arc<Machine>,
        settings: &Arc<Settings>,
        deadline: Instant,
    ) -> Self {
        let start = Instant::now();
        let verdict = finding.await;
        let proof = match verdict.clone() {
            Ok(Verdict::Ready(choice)) => {
                let mut settings = Settings::clone(settings);
                // A person is served for any client id, with a notice that would put their name on stderr.
                if choice.source.account().kind == Kind::Person {
                    settings.client_id = None;
                }
                let broker = Broker::new(
                    Arc::new(settings),
                    Arc::new(Only(choice, Arc::clone(machine))),
                    Mode::Pinned,
                    Arc::new(SystemTime::now),
                );
                broker.whoami(deadline).await
            }
            Ok(Verdict::Absent(why) | Verdict::HandOver { why, .. }) | Err(why) => Err(why),
        };
        Self {
            probe,
            took: start.elapsed(),
            verdict,
            proof,
        }
    }

    fn personal_name(&self) -> Option<String> {
        match &self.verdict {
            Ok(Verdict::Ready(choice)) if self.probe.step().is_real => {
                choice.source.account().principal.name.clone()
            }
            _ => None,
        }
    }

    fn row(&self, is_chosen: bool) -> Row {
        let source = self.probe.step().name;
        let (verdict, reason) = match (&self.proof, &self.verdict) {
            (Ok(account), _) => (
                if is_chosen {
                    Standing::Chosen
                } else {
                    Standing::Ready
                },
                format!("gives tokens for {}", describe(account)),
            ),
            (Err(why), Ok(Verdict::Absent(_))) => (Standing::Absent, why.cause()),
            (Err(why), Ok(Verdict::HandOver { to, .. })) => (
                Standing::Absent,
                format!("{why}; {to} is used in its place"),
            ),
            (Err(why), Ok(Verdict::Ready(_))) => {
                (Standing::Broken, why.cause_without_outer_context())
            }
            (Err(why), Err(_)) => (Standing::Broken, why.cause()),
        };
        let failure = self.proof.as_ref().err();
        Row {
            source,
            verdict,
            time_ms: self.took.as_millis() as u64,
            reason,
            fix: failure.map(|failure| failure.fix().into()),
            lost_variables: failure
                .is_some_and(|failure| failure.reason == Reason::VariablesRemoved),
        }
    }
}

pub(crate) fn describe(account: &Account) -> String {
    let principal = &account.principal;
    let (what, id) = match account.kind {
        Kind::Person => ("a person", &principal.object_id),
        Kind::ServicePrincipal => ("a service principal", &principal.client_id),
        Kind::ManagedIdentity => ("a managed identity", &principal.client_id),
    };
    let id = id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    let tenant = principal
        .tenant_id
        .as_ref()
        .map(|tenant| format!(" in tenant {tenant}"))
        .unwrap_or_default();
    format!("{what}{id}{tenant}")
}

/// Gives a broker the one source that is on trial.
struct Only(Choice, Arc<Machine>);

#[async_trait]
impl SourceFinder for Only {
    async fn choose(&self) -> Result<Choice, Failure> {
        Ok(self.0.clone())
    }

    async fn subscriptions(&self, arm_token: &Secret) -> Result<Vec<Subscription>, Failure> {
        self.1.subscriptions(arm_token).await
    }
}
