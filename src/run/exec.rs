//! `exec` becomes its command, and the broker is a detached helper beside it. So the command gets
//! each signal exactly once, and its exit status and its terminal need no relaying.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use super::announce::announce;
use super::apply::{plan_and_apply, with_backstop};
use super::helper::{self, StartReport};
use super::{Context, block_on, program};
use crate::client::{Client, retrying};
use crate::config::{Callers, Cloud, base_url};
use crate::endpoint::cannot_listen;
use crate::env::Env;
use crate::model::{Failure, Secret};
use crate::os::process::program_in;
use crate::os::{blocking, files, port};
use crate::plan::{Changes, Facts, RunningBroker, Start};
use crate::protocol::RUN_PREFIX;
use crate::state::Command;

/// Starts the run's broker, says who the run is, and returns the command's environment.
pub(crate) fn prepare(context: &Context, lazy: bool, words: &[OsString]) -> Result<Env, Failure> {
    let Context {
        env,
        settings,
        flags,
        ..
    } = context;
    let command = Command::new(words);
    let program = program::read(&command, env)?;
    let report = helper::start(lazy, &program::flags_with_ids(context, &program), env)?;
    let start = Start::Command {
        command: &command,
        program: &program,
        overruled: &settings.overruled(flags, &context.own),
        has_server: has_server(&command, env)?,
    };
    let child_env = plan_run(context, env, start, &report)?.applied_to(env);
    check_path(&words[0], &child_env)?;
    announce(&report, settings.log_format);
    Ok(child_env)
}

/// Returns the changes to `env` that lead to the broker which gave `report`.
pub(super) fn plan_run(
    context: &Context,
    env: &Env,
    start: Start,
    report: &StartReport,
) -> Result<Changes, Failure> {
    let settings = &context.settings;
    let (url, key) = (report.run.url(), Secret::new(report.key.as_str()));
    let providers_url = block_on(async { Ok(providers_url(report, context.patience()).await) })?;
    let account = report.account.as_ref();
    plan_and_apply(&Facts {
        start,
        settings,
        env,
        replaced: &context.overruled,
        name: Some(report.run.to_string()),
        broker: RunningBroker {
            url: &url,
            key: Some(&key),
            providers_url: &providers_url,
            cloud: Cloud::parse(&report.cloud).unwrap_or(settings.cloud),
            callers: report.callers,
            kind: account.map(|account| account.kind),
            has_limits: report.has_limits,
            gives_assertions: report.gives_assertions,
        },
        account,
        stand_in: Some(with_backstop(report.stand_in.clone(), env)),
        is_real_az_the_run: report.is_default_az_account,
    })
}

#[cfg(unix)]
fn has_server(command: &Command, env: &Env) -> Result<bool, Failure> {
    let is_listening = |socket: &Path| std::os::unix::net::UnixStream::connect(socket).is_ok();
    match crate::plan::server_of(command, env, rustix::process::getuid().as_raw()) {
        Some(socket) => Ok(blocking::wait(&socket, is_listening)?),
        None => Ok(false),
    }
}

#[cfg(not(unix))]
fn has_server(_: &Command, _: &Env) -> Result<bool, Failure> {
    Ok(false)
}

/// The standard URL if requests there come back to this run, and otherwise one that no later run answers.
async fn providers_url(report: &StartReport, patience: Duration) -> String {
    let (run, standard) = (report.run, report.standard);
    let comes_back = async {
        report.joined.clone()?;
        // No request without a key gets through to such a run, at any URL.
        if report.callers == Callers::Key {
            return Ok(true);
        }
        let client = Client::local(standard, None, patience);
        let reached = retrying(patience, || client.run()).await?;
        Ok::<_, Failure>(reached == Some(run))
    };
    match (comes_back.await, &report.daemon_url) {
        (Ok(true), _) => base_url(standard),
        // A sidecar cannot route to us, but it gives the same answers as we do.
        (_, Some(daemon)) => daemon.clone(),
        _ if standard.port() == 0 => run.url(),
        (outcome, None) => {
            let own = format!("{}{RUN_PREFIX}{run}", run.url());
            let why = match port::listen(standard) {
                Err(error) => cannot_listen(standard, &error).await.cause(),
                Ok(_) => format!("the port {standard} could not be shared"),
            };
            let why = match outcome {
                Err(failure) if failure.cause() != why => format!("{why} ({failure})"),
                _ => why,
            };
            tracing::warn!(
                url = own,
                "{why}, so this run's providers use a URL of their own, {own}"
            );
            own
        }
    }
}

/// The system's own search of `PATH` would wait for ever on a dead mount, so we search first, with a bound.
fn check_path(program: &OsStr, env: &Env) -> Result<(), Failure> {
    let Some(name) = program
        .to_str()
        .filter(|name| Path::new(name).components().count() == 1)
    else {
        return Ok(blocking::wait(Path::new(program), files::exists).map(drop)?);
    };
    for folder in env.search_path() {
        let name = name.to_owned();
        if blocking::wait(&folder, move |folder| program_in(folder, &name))?.is_some() {
            break;
        }
    }
    Ok(())
}
