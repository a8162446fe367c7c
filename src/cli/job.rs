use std::time::Duration;

use clap::Subcommand;

use super::output::{Exit, FAILED, WRONG_INPUT, print};
use crate::config::Flags;
use crate::env::Env;
use crate::handoff::ci::Format;
use crate::handoff::shell;
use crate::log::{self, Prefix, tell};
use crate::model::Reason;
use crate::run::job::keeper::{self, Refusal};
use crate::run::job::{Job, NotStarted, check_ended};
use crate::run::{self, Context};

const EXAMPLES: &str = r#"Example:
  azbroker job start --format github
  eval "$(azbroker job start --format sh)" && terraform plan; azbroker job stop"#;

/// A shell that evaluates the output must not go on as if it had been signed in.
const NOT_FOR_EVAL: &str = "false # The later steps are signed in. For eval, give --format sh.\n";

/// Sign in for all later steps of a CI job
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Start(StartArgs),
    /// End every sign-in of this job, and show its log
    #[command(after_help = "Example:\n  azbroker job stop")]
    Stop,
}

/// Start a run, and give its variables to the later steps
///
/// A second one in a job takes the place of the first. If it fails, both end.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
struct StartArgs {
    /// Who gets the variables [default: the CI service, else sh]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// End the run after this long, if nothing has stopped it
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = lifetime)]
    lifetime: Duration,
    /// Be the command of the run
    #[arg(long, hide = true)]
    keeper: bool,
    /// Be the broker for the keeper with this id
    #[arg(long, hide = true, value_name = "PID")]
    helper_of: Option<u32>,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    match args.command {
        Command::Start(args) if args.keeper => keep(args, &env),
        Command::Start(args) => match args.helper_of {
            Some(pid) => {
                let context = Context::new(args.flags, env, Prefix::OurName)?;
                Ok(run::serve_job(pid, &context)?)
            }
            None => start(&args, &env),
        },
        Command::Stop => stop(&env),
    }
}

fn start(args: &StartArgs, env: &Env) -> Result<(), Exit> {
    let format = args.format.unwrap_or_else(|| Format::usual(env));
    let started = sign_in_or_out(args, format, env);
    match (&started, format) {
        (Err(_), Format::Sh) => drop(print(shell::Format::Sh.failing_script())),
        (Ok(()), Format::Github | Format::AzurePipelines) if args.format.is_none() => {
            drop(print(NOT_FOR_EVAL));
        }
        _ => {}
    }
    started
}

/// A job that goes on after a failed sign-in must not do so as whoever it was before.
fn sign_in_or_out(args: &StartArgs, format: Format, env: &Env) -> Result<(), Exit> {
    let mut job = Job::of(env)?;
    let outcome = match job.sign_in(&args.flags, args.lifetime, format, env) {
        Ok(output) => print(output),
        Err(NotStarted::Failed(failure)) => Err(failure.into()),
        Err(NotStarted::Refused(Refusal::WrongSettings)) => Err(Exit::quietly(WRONG_INPUT.into())),
        Err(NotStarted::Refused(Refusal::NoRun)) => Err(Exit::quietly(FAILED.into())),
    };
    if outcome.is_err()
        && let Err(failure) = job.stop()
    {
        log::failure(&failure);
    }
    outcome
}

/// A mistyped `job start` has failed like any other, whether or not a shell evaluates it.
pub(super) fn after_wrong_usage(env: &Env) {
    if let Err(failure) = Job::of(env).and_then(Job::stop) {
        log::failure(&failure);
    }
    drop(print(shell::Format::Sh.failing_script()));
}

fn keep(args: StartArgs, env: &Env) -> Result<(), Exit> {
    let (exit, refusal) = match Context::new(args.flags, env.clone(), Prefix::OurName) {
        Err(mistakes) => (Exit::from(mistakes), Refusal::WrongSettings),
        Ok(context) => match keeper::keep(&context, env, args.lifetime) {
            Ok(()) => return Ok(()),
            Err(failure) if failure.reason == Reason::WrongSetting => {
                (failure.into(), Refusal::WrongSettings)
            }
            Err(failure) => (failure.into(), Refusal::NoRun),
        },
    };
    // `job start` shows the log as soon as it has the answer, so the reason goes first.
    let code = exit.report();
    keeper::refuse(refusal);
    Err(Exit::quietly(code))
}

/// A clean-up step runs after a failed start too, so it is no error that there is nothing to end.
fn stop(env: &Env) -> Result<(), Exit> {
    let job = Job::of(env)?;
    if !job.is_started() {
        tell("no `azbroker job start` is in force here, so nothing was stopped");
        return Ok(());
    }
    job.stop()?;
    Ok(check_ended(env)?)
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| duration.as_millis() > 0)
        .ok_or("write a number and a unit, such as 90m or 48h")
}
