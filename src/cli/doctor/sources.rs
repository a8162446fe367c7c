//! Tries every source side by side, each through a broker of its own, so that the same rules apply.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::report::Row;
use crate::broker::{Broker, Mode};
use crate::config::Settings;
use crate::source::{Choice, Machine, Sources, Step, Verdict};
use crate::token::{Account, Failure, Kind, Secret, SourceName, Subscription};

pub struct Examined {
    pub rows: Vec<Row>,
    /// What a run would come to.
    pub outcome: Result<String, Failure>,
    /// The people's names that turned up, which the report must not show.
    pub names: Vec<String>,
}

impl Examined {
    /// Under a running broker no source here is chosen, and removed variables are as they should be.
    pub fn set_aside(&mut self) {
        for row in &mut self.rows {
            if row.verdict == "chosen" {
                row.verdict = "ready";
            } else if row.reason.contains("`azbroker exec` removed") {
                row.verdict = "absent";
                row.reason = "its variables were removed, so that tools use the broker".into();
                row.fix = None;
            }
        }
    }
}

struct Trial {
    source: SourceName,
    took: Duration,
    name: Option<String>,
    result: Found,
}

enum Found {
    Working(Account),
    Absent(Failure),
    Broken(Failure),
}

pub async fn examine(machine: &Arc<Machine>, settings: &Arc<Settings>) -> Examined {
    let deadline = Instant::now() + settings.request_timeout;
    let trials = join_all(
        machine
            .steps()
            .into_iter()
            .map(|step| try_step(machine, settings, step, deadline)),
    )
    .await;
    let decisive = trials
        .iter()
        .position(|trial| !matches!(trial.result, Found::Absent(_)));
    let outcome = match decisive.map(|index| &trials[index].result) {
        Some(Found::Working(account)) => Ok(format!(
            "{} gives tokens for {}",
            account.source,
            describe(account)
        )),
        Some(Found::Broken(failure)) => Err(failure.clone()),
        _ => Err(machine.nothing_found(trials.iter().filter_map(Trial::absence))),
    };
    let shown = SourceName::ALL.into_iter().filter_map(|source| {
        // A managed identity is tried twice: show the try that decided, else the more patient one.
        let of_source = trials
            .iter()
            .enumerate()
            .filter(|(_, trial)| trial.source == source);
        match of_source.max_by_key(|(index, _)| Some(*index) == decisive) {
            Some((index, trial)) => Some(trial.row(Some(index) == decisive)),
            None if source == SourceName::Emulator => None,
            None => Some(Row {
                source,
                verdict: "absent",
                time_ms: 0,
                reason: "not tried, as it is not in `source`".into(),
                fix: None,
            }),
        }
    });
    Examined {
        rows: shown.collect(),
        outcome,
        names: trials
            .iter()
            .filter_map(|trial| trial.name.clone())
            .collect(),
    }
}

async fn try_step(
    machine: &Machine,
    settings: &Arc<Settings>,
    step: Step,
    deadline: Instant,
) -> Trial {
    let (source, start, mut name) = (step.source(), Instant::now(), None);
    let result = match machine.take(step).await {
        Verdict::Absent(why) => Found::Absent(why),
        Verdict::Broken(failure) => Found::Broken(failure.within(source)),
        Verdict::Ready(choice) => {
            name = choice.source.account().principal.name.clone();
            let broker = Broker::new(
                Arc::clone(settings),
                Arc::new(Only(choice)),
                Mode::Pinned,
                Arc::new(SystemTime::now),
            );
            broker
                .whoami(deadline)
                .await
                .map_or_else(Found::Broken, Found::Working)
        }
    };
    Trial {
        source,
        took: start.elapsed(),
        name: name.filter(|_| source != SourceName::Emulator),
        result,
    }
}

impl Trial {
    fn absence(&self) -> Option<(SourceName, Failure)> {
        if let Found::Absent(why) = &self.result {
            Some((self.source, why.clone()))
        } else {
            None
        }
    }

    fn row(&self, is_decisive: bool) -> Row {
        let (verdict, reason, failure) = match &self.result {
            Found::Working(account) => (
                if is_decisive { "chosen" } else { "ready" },
                format!("gives tokens for {}", describe(account)),
                None,
            ),
            Found::Absent(why) => ("absent", why.cause().into(), Some(why)),
            Found::Broken(why) => (
                "broken",
                why.cause()
                    .trim_start_matches(&format!("{}: ", self.source))
                    .into(),
                Some(why),
            ),
        };
        let fix = failure.map(|failure| failure.fix().into());
        Row {
            source: self.source,
            verdict,
            time_ms: self.took.as_millis() as u64,
            reason,
            fix,
        }
    }
}

fn describe(account: &Account) -> String {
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

/// A machine that has just one source.
struct Only(Choice);

#[async_trait]
impl Sources for Only {
    async fn choose(&self) -> Result<Choice, Failure> {
        Ok(self.0.clone())
    }

    async fn subscriptions(&self, _: &Secret) -> Result<Vec<Subscription>, Failure> {
        Ok(Vec::new())
    }
}
