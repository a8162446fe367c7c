//! `exec` becomes its command, and the broker is a detached helper beside it. So the command gets
//! each signal exactly once, and its exit status and its terminal need no relaying.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use super::helper::{self, StartReport};
use super::program::{self, Look};
use super::{Context, block_on, notices, route};
use crate::client::{Client, Link, retrying};
use crate::config::{Callers, Cloud, Via, base_url};
use crate::endpoint::cannot_listen;
use crate::env::Env;
use crate::handoff::environment::Handoff;
use crate::handoff::stand_in;
use crate::model::{Failure, Id, Secret};
use crate::os::process::program_in;
use crate::os::{blocking, files, port};
use crate::protocol::{self, RUN_PREFIX};

/// Any further client id gets its notice when a tool asks for it.
const CLIENTS_NOTICED: usize = 5;

/// Starts the run's broker, says who the run is, and returns the command's environment.
pub(crate) fn prepare(context: &Context, lazy: bool, command: &[OsString]) -> Result<Env, Failure> {
    let Context {
        env,
        settings,
        flags,
        ..
    } = context;
    // The look runs while the broker signs in.
    let look = Look::start(command, env);
    let report = helper::start(lazy, &program::flags_with_ids(context, &look), env)?;
    let program = look.finish();

    let stand_in = match &report.stand_in {
        Ok(folder) => Some(folder.as_path()),
        Err(failure) if settings.via == Via::Cli => return Err(failure.clone()),
        Err(failure) => {
            let failure = failure
                .clone()
                .within("a tool that runs az will not reach the broker");
            tracing::warn!(cause = %failure, "{}", failure.with_fix());
            None
        }
    };
    let users_own = env.users_own();
    let situation = route::Situation {
        program: &program,
        account: report.account.as_ref(),
        settings,
        env: &users_own,
        has_stand_in: stand_in.is_some(),
        runs_packer: program::is_run(command, "packer"),
    };
    let via = situation.via();
    let providers_key = Link::from_env(env)
        .filter(|_| report.outer_url.is_some())
        .and_then(|link| link.providers_key);
    let (url, key) = (report.run.url(), Secret::new(report.key.as_str()));
    let providers_url = block_on(async {
        Ok(providers_url(
            &report,
            providers_key.clone(),
            program.azuread,
            context.patience(),
        )
        .await)
    })?;

    let is_set_apart = settings.profile.is_some()
        || settings.az_config_dir.is_some()
        || report
            .account
            .as_ref()
            .is_some_and(|account| account.profile.is_some() || account.login.is_some());
    let handoff = Handoff {
        settings,
        url: &url,
        key: Some(&key),
        providers_url: &providers_url,
        providers_key: providers_key.as_ref(),
        uses_cli: via == Via::Cli,
        sdks_use_cli: situation.sdks_use_cli(via),
        steers_kubelogin: situation.steers_kubelogin(),
        uses_databricks: situation.uses_databricks(),
        other_tenants: situation
            .other_tenants()
            .filter(|tenant| Id::parse(tenant).is_some())
            .collect(),
        // Packer takes az's default subscription, which need not be the run's.
        hides_az: is_set_apart
            || (via == Via::Cli && (!report.is_default_az_account || situation.uses_packer())),
        account: report.account.as_ref(),
        cloud: Cloud::parse(&report.cloud).unwrap_or(settings.cloud),
        callers: report.callers,
        stand_in,
        backstop: stand_in.and_then(|_| stand_in::backstop(env)),
        run: Some(report.run.to_string()),
        overruled: Some(settings.overruled(flags, &users_own)),
        replaced: &context.overruled,
    };
    let changes = handoff.changes(env);
    let child_env = changes.applied_to(env);
    check_path(&command[0], &child_env)?;
    handoff.prepare_signed_out_az();
    notices::surprises(context, &handoff, &changes);
    notices::about_program(&situation, via);
    notices::bypasses(&situation, via, &changes);
    let mut clients = situation.clients_served_as_person();
    clients.truncate(CLIENTS_NOTICED);
    if let Some(person) = report.account.as_ref().filter(|_| !clients.is_empty()) {
        notices::served_as_person(&clients, person);
        let broker = Client::local(report.run.address(), Some(key.clone()), context.patience());
        drop(block_on(async {
            Ok(broker.post::<()>(protocol::NOTICED, &clients).await?)
        }));
    }
    notices::identity(&report, settings.log_format);
    Ok(child_env)
}

/// The standard URL if requests there come back to this run, and otherwise one that no later run answers.
async fn providers_url(
    report: &StartReport,
    key: Option<Secret>,
    may_be_stored: bool,
    patience: Duration,
) -> String {
    let (run, standard) = (report.run, report.standard);
    let comes_back = async {
        report.joined.clone()?;
        // No request without a key gets through to such a run, at any URL.
        if report.callers == Callers::Key && key.is_none() {
            return Ok(true);
        }
        let client = Client::local(standard, key, patience);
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
            notices::own_url(&why, &own, may_be_stored);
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
