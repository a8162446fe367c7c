//! `job`: a run for the later steps of a CI job.
//!
//! It is the run of an `exec` whose command, the keeper, only waits. Ending the keeper ends the run.

pub(crate) mod keeper;
mod sign_in;

use std::time::Duration;

use sign_in::{Log, SignIn};

use super::block_on;
use crate::config::{Flags, profiles, setting};
use crate::env::Env;
use crate::handoff::ci::Format;
use crate::model::{Code, Failure, Secret};
use crate::peer::Peer;
use crate::vars;

/// The longest wait for the broker of an earlier sign-in.
const PATIENCE: Duration = Duration::from_secs(10);

/// The sign-ins of one job. The last is the one that later steps get.
pub(crate) struct Job {
    sign_ins: Vec<SignIn>,
}

pub(crate) enum NotStarted {
    Failed(Failure),
    /// The keeper has said why.
    Refused(keeper::Refusal),
}

impl From<Failure> for NotStarted {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Job {
    pub(crate) fn of(env: &Env) -> Result<Self, Failure> {
        let text = env.text(vars::AZBROKER_JOB).unwrap_or("[]".into());
        let sign_ins = serde_json::from_str(&text).map_err(|_| {
            Failure::usage(
                format!("{} is not what `job start` set", vars::AZBROKER_JOB),
                "pass it on unchanged, or unset it",
            )
        })?;
        Ok(Self { sign_ins })
    }

    pub(crate) fn is_started(&self) -> bool {
        !self.sign_ins.is_empty()
    }

    /// Starts a run, hands it to the later steps, and returns what must be printed for that.
    pub(crate) fn sign_in(
        &mut self,
        flags: &Flags,
        lifetime: Duration,
        format: Format,
        env: &Env,
    ) -> Result<Vec<u8>, NotStarted> {
        let mut hidden: &[&str] = &[];
        if self.is_started() {
            block_on(leave_earlier_run(env))?;
            check_no_id_is_in_doubt(flags, env)?;
            // With these the new run would be an inner one, and keep the earlier identity.
            hidden = &[vars::AZBROKER_URL, vars::AZBROKER_RUN];
        }
        let (mut log, stderr) = Log::create()?;
        let run = match keeper::start(flags, lifetime, hidden, stderr) {
            Ok(run) => run,
            Err(why) => {
                log.close();
                return Err(why);
            }
        };
        log.show_news();
        self.sign_ins.push(SignIn {
            keeper: run.keeper,
            broker: run.broker,
            log,
        });

        let service = match format {
            Format::Sh => Format::usual(env),
            named => named,
        };
        service.mask(&Secret::new(run.key));
        let mut changes = run.changes;
        if !hidden.is_empty() {
            // A step can blank an earlier sign-in's id for itself, but later steps would still have it.
            let stale = [vars::ARM_CLIENT_ID, vars::ARM_SUBSCRIPTION_ID].into_iter();
            let stale = stale.filter(|name| env.has(name) && !changes.set.contains_key(*name));
            changes
                .unset
                .extend(Vec::from_iter(stale.map(String::from)));
        }
        let record = serde_json::to_string(&self.sign_ins).map_err(sign_in::cannot_log)?;
        changes.export(vars::AZBROKER_JOB, &record, env);
        Ok(format.publish(changes, env)?)
    }

    /// Ends every run of the job, and shows what each has logged since its start.
    pub(crate) fn stop(self) -> Result<(), Failure> {
        let outcomes = Vec::from_iter(self.sign_ins.into_iter().map(SignIn::end));
        outcomes.into_iter().collect()
    }
}

/// Fails if the run in `env` still answers. Its processes are then out of our sight.
pub(crate) fn check_ended(env: &Env) -> Result<(), Failure> {
    match block_on(async { Ok(Peer::live_run(env, PATIENCE).await) })? {
        Some(_) => Err(Failure::system(
            "the job's run is still there, but its processes cannot be seen from here",
            "run `azbroker job stop` in the container that ran `job start`",
        )),
        None => Ok(()),
    }
}

/// Later steps get a sign-in's ids in the variables that also choose one. So when the next sign-in
/// is somebody else, nothing shows whether such a variable is meant for it.
fn check_no_id_is_in_doubt(flags: &Flags, env: &Env) -> Result<(), Failure> {
    let own = env.users_own();
    if flags.has(setting::profile) || own.text(vars::AZBROKER_PROFILE).is_some() {
        return Ok(());
    }
    let is_somebody_else = profiles::WHO.iter().any(|setting| flags.has(setting));
    let differ = |first, second| {
        let both = own.text(first).zip(own.text(second));
        both.is_some_and(|(one, other)| !one.eq_ignore_ascii_case(&other))
    };
    // This sign-in would take the first one's client id, and would lose a subscription that we exported.
    let (client, subscription) = (vars::ARM_CLIENT_ID, vars::ARM_SUBSCRIPTION_ID);
    for (setting, name, twin, is_at_stake) in [
        (
            setting::client_id,
            client,
            vars::AZURE_CLIENT_ID,
            own.text(client).is_some(),
        ),
        (
            setting::subscription_id,
            subscription,
            vars::AZURE_SUBSCRIPTION_ID,
            env.is_exported(subscription),
        ),
    ] {
        if !flags.has(setting) && ((is_somebody_else && is_at_stake) || differ(name, twin)) {
            return Err(Failure::usage(
                format!("{name} may be left from the job's earlier sign-in"),
                format!(
                    "give this one --{}, or make that variable blank for it",
                    setting.flag()
                ),
            ));
        }
    }
    Ok(())
}

async fn leave_earlier_run(env: &Env) -> Result<(), Failure> {
    let Some(run) = Peer::live_run(env, PATIENCE).await else {
        return Ok(());
    };
    run.leave().await.map_err(|failure| match failure.code {
        Code::NotAllowed => failure.fixed_by("run `azbroker job stop` before this sign-in"),
        _ => failure,
    })
}
