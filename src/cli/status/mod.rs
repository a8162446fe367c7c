//! `status`: who this shell is, and what is running. It asks for no token, and starts no `az`.

mod text;

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use serde::{Serialize, Serializer};

use super::output::{Exit, print, print_json};
use crate::client::{Client, Error};
use crate::config::{Flags, SettingsFile, base_url, setting};
use crate::env::Env;
use crate::log::Prefix;
use crate::model::{Account, Failure, ProfileName, RunId, from_epoch_seconds, one_line, rfc3339};
use crate::os::blocking::inspect_system;
use crate::os::process::invocation::Invocation;
use crate::os::process::table::ProcessId;
use crate::profile::{self, Summary};
use crate::run::{Context, block_on};
use crate::state::Command;
use crate::terminal::Screen;
use crate::vars;

/// A broker that is stuck must not hold up the rest of the screen for long.
const PATIENCE: Duration = Duration::from_secs(3);

/// Show this shell's identity, the daemon, the runs and the profiles
///
/// It asks for no token. It exits 0 whatever it finds, and `azbroker doctor` explains a problem.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker status")]
pub(crate) struct Args {
    /// Print JSON, with null for what is not known
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

/// The serialized names here are the contract of `--json`.
#[derive(Serialize)]
struct Status {
    shell: Who,
    /// There is none if no daemon is running.
    daemon: Option<Daemon>,
    runs: Vec<Run>,
    profiles: Vec<Profile>,
    /// The names of the sign-ins that no profile leads to.
    stranded: Vec<ProfileName>,
}

#[derive(Serialize)]
struct Who {
    #[serde(serialize_with = "super::whoami::identity")]
    identity: Option<Account>,
    problem: Option<Problem>,
}

#[derive(Serialize)]
struct Problem {
    cause: String,
    fix: String,
}

#[derive(Serialize)]
struct Daemon {
    url: String,
    #[serde(flatten)]
    who: Who,
}

#[derive(Serialize)]
struct Run {
    pid: u32,
    program: Option<String>,
    #[serde(serialize_with = "as_rfc3339")]
    started: SystemTime,
    #[serde(flatten)]
    who: Who,
}

#[derive(Serialize)]
struct Profile {
    #[serde(flatten)]
    summary: Summary,
    last_result: Option<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(serialize_with = "as_rfc3339")]
    time: SystemTime,
    problem: Option<Problem>,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    // A shell whose profile is broken or gone needs the rest of the screen most.
    let mut flags = args.flags.clone();
    flags.values.remove(setting::profile.name);
    let plain = env.without([vars::AZBROKER_PROFILE]);
    let context = Context::apart_from_shell(flags, plain, Prefix::OurName)?;
    let is_under_profile = env.is_exported(vars::AZBROKER_PROFILE);
    let of_shell = Context::new(args.flags, env, Prefix::OurName);
    let (own, file) = (
        &context.own,
        SettingsFile::read(&context.flags, &context.own),
    );
    let (names, stranded) = (file.profile_names()?, profile::stranded(&file, own)?);
    let status = block_on(async {
        let shell = async {
            match of_shell {
                Ok(context) => context.account().await,
                Err(mistakes) if is_under_profile => Err(Failure::from(mistakes[0].clone()).fixed_by(
                    "correct the profile, or leave it: end this run, or evaluate `azbroker env --unset`",
                )),
                Err(mistakes) => Err(mistakes[0].clone().into()),
            }
        };
        let (shell, (daemon, runs), profiles) = tokio::join!(
            shell,
            brokers(&context),
            Summary::of_all(&names, &file, own)
        );
        Ok(Status {
            shell: shell.into(),
            daemon,
            runs,
            profiles: profiles.into_iter().map(Profile::from).collect(),
            stranded,
        })
    })?;
    if args.json {
        return print_json(&status);
    }
    print(text::of(&status, &file, Screen::of_stdout(&context.env)))
}

/// The daemon and the live runs, as the holder of the standard port knows them.
async fn brokers(context: &Context) -> (Option<Daemon>, Vec<Run>) {
    let url = base_url(context.settings.listen);
    let asking = async {
        let holder = context.port_holder(PATIENCE).map_err(Error::Failed)?;
        Ok((holder.port_state().await?, holder))
    };
    let (state, holder) = match asking.await {
        Ok(found) => found,
        Err(Error::Absent(_)) => return (None, Vec::new()),
        Err(Error::Failed(failure)) => {
            let who = Who::from(Err(failure));
            return (Some(Daemon { url, who }), Vec::new());
        }
    };
    let runs = join_all(
        state
            .runs
            .iter()
            .map(|(id, command)| Run::of(*id, *command)),
    );
    let daemon = async {
        if !state.is_held_by_daemon {
            return None;
        }
        let who = Who::of(&holder).await;
        Some(Daemon { url, who })
    };
    let (daemon, runs) = tokio::join!(daemon, runs);
    let mut runs = Vec::from_iter(runs.into_iter().flatten());
    runs.sort_by_key(|run| run.started);
    (daemon, runs)
}

impl Run {
    /// Gives `None` if it has ended. Only its program is named, since arguments can hold a secret.
    async fn of(id: RunId, command: ProcessId) -> Option<Self> {
        let look = move || {
            let words = command.is_alive().then(|| Invocation::of(command.pid))?;
            Some(words.map(|it| one_line(&Command::new(&it.words).name, 24)))
        };
        let program = inspect_system(look).await.unwrap_or(Some(None))?;
        Some(Self {
            pid: command.pid,
            program,
            started: id.started_at(),
            who: Who::of(&Client::local(id.address(), None, PATIENCE)).await,
        })
    }
}

impl Who {
    async fn of(broker: &Client) -> Self {
        let account = broker.account().await.map(|status| status.account);
        account.map_err(Failure::from).into()
    }
}

impl From<Result<Account, Failure>> for Who {
    fn from(outcome: Result<Account, Failure>) -> Self {
        Self {
            problem: outcome.as_ref().err().map(Problem::from),
            identity: outcome.ok(),
        }
    }
}

impl From<&Failure> for Problem {
    fn from(failure: &Failure) -> Self {
        Self {
            cause: failure.headline(),
            fix: failure.fix().into(),
        }
    }
}

impl From<Summary> for Profile {
    fn from(mut summary: Summary) -> Self {
        let last_result = summary.last_result.take().map(|last| Outcome {
            time: from_epoch_seconds(last.epoch_seconds),
            problem: last.failure.as_ref().map(Problem::from),
        });
        Self {
            summary,
            last_result,
        }
    }
}

fn as_rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&rfc3339(*time))
}
