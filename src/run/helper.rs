//! The broker of one run: this binary again, detached, until the command has exited.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::apply::is_default_of_az;
use super::context::{Context, block_on, showing_source};
use crate::broker::{Broker, Mode};
use crate::config::{Callers, Flags, SETTINGS, Settings, is_loopback, loopback_address, setting};
use crate::endpoint::{Endpoint, OwnRun, Role, digest_of};
use crate::env::Env;
use crate::handoff::stand_in::{self, RunFolder};
use crate::log;
use crate::model::{Account, Code, Failure, RunId, Secret};
use crate::os::blocking::inspect_system;
use crate::os::port;
use crate::os::process::table::{ProcessId, started_since, variables};
use crate::os::process::{ExitWatch, own_program, release_inherited_files, spawn_detached};
use crate::os::signals::StopSignals;
use crate::peer::{IfRunEnded, Outer};
use crate::protocol::{self, Registration};
use crate::vars;

/// How long a broker outlives its command while some process still names the run. That process may
/// be an `exec` that was started in the background, and has not attached yet.
const LINGER: Duration = Duration::from_secs(3);
const LINGER_POLL: Duration = Duration::from_millis(50);

/// The one line that the helper writes to `exec`, on a pipe.
#[derive(Serialize, Deserialize)]
pub(crate) struct StartReport {
    pub run: RunId,
    pub key: String,
    pub broker: ProcessId,
    /// There is none under `--lazy`, when no source has been found yet.
    pub account: Option<Account>,
    /// Whether the real `az`, as it stands, would act as that account in its subscription.
    pub is_default_az_account: bool,
    /// This broker or an outer one restricts or records tokens.
    pub has_limits: bool,
    pub gives_assertions: bool,
    pub stand_in: Result<PathBuf, Failure>,
    /// The standard port, and why the run could neither hold it nor register with its holder.
    pub standard: SocketAddr,
    pub joined: Result<(), Failure>,
    pub outer_url: Option<String>,
    pub daemon_url: Option<String>,
    /// Under an outer broker these two are that broker's.
    pub cloud: String,
    pub callers: Callers,
}

/// Starts the helper and waits for its report.
pub(crate) fn start(lazy: bool, flags: &Flags, env: &Env) -> Result<StartReport, Failure> {
    // It gets our settings but not the command's arguments, so `pkill -f terraform` does not match it.
    let last_words = Vec::from_iter(lazy.then_some("--lazy").into_iter().chain(["--", "broker"]));
    start_as(&["exec"], &last_words, flags, env)
}

pub(super) fn start_for_job(flags: &Flags, env: &Env) -> Result<StartReport, Failure> {
    start_as(&["job", "start"], &[], flags, env)
}

fn start_as(
    subcommand: &[&str],
    last_words: &[&str],
    flags: &Flags,
    env: &Env,
) -> Result<StartReport, Failure> {
    let pid = std::process::id().to_string();
    let outer_run = env
        .text(vars::AZBROKER_RUN)
        .and_then(|name| RunId::parse(&name));
    let words = [subcommand, &["--helper-of", &pid]].concat();
    ask_detached(&words, flags, |command| {
        command.args(last_words);
        command.env(vars::AZBROKER_HELPER_OF, ProcessId::own().to_string());
        // If the broker got stuck in a dead mount on `PATH`, our own search there could not even be killed.
        command.env(vars::AZBROKER_WRAPPED, stand_in::wrapped_programs(env));
        // On Windows the helper stays our child, so a daemon would send its requests back to this run.
        if cfg!(windows) && outer_run.is_none() {
            command.env(vars::AZBROKER_RUN, RunId::NONE);
        }
    })?
}

/// Starts this binary again with `words` and `flags`, and reads its one line. Each of its waits has a bound.
pub(super) fn ask_detached<T: DeserializeOwned>(
    words: &[&str],
    flags: &Flags,
    adjust: impl FnOnce(&mut Command),
) -> Result<T, Failure> {
    let mut line = String::new();
    let started = own_command(words, flags).and_then(|mut command| {
        adjust(&mut command);
        BufReader::new(spawn_detached(command)?).read_line(&mut line)
    });
    serde_json::from_str(&line).map_err(|_| {
        let why = started.err().map_or_else(
            || "it ended before it was ready".into(),
            |error| error.to_string(),
        );
        Failure::system(
            format!("cannot start the broker: {why}"),
            "try again, or run `azbroker doctor`",
        )
    })
}

fn own_command(words: &[&str], flags: &Flags) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command.args(words);
    if let Some(config) = &flags.config {
        command.arg("--config").arg(std::path::absolute(config)?);
    }
    command.args(SETTINGS.iter().filter_map(|setting| {
        Some(format!(
            "--{}={}",
            setting.flag(),
            flags.values.get(setting.name)?
        ))
    }));
    Ok(command)
}

/// What a run belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Command,
    /// Its end is the end of all that the job has started, so the broker stays for nobody.
    Job,
}

/// What the helper must put away, however far its start got.
#[derive(Default)]
struct Started {
    endpoint: Option<(Arc<Endpoint>, Registration)>,
    stand_in: Option<RunFolder>,
}

/// Serves the run whose command is the process `pid`.
pub(crate) fn serve(pid: u32, lazy: bool, context: &Context) -> Result<(), Failure> {
    serve_for(Owner::Command, pid, lazy, context)
}

/// Serves the run whose keeper is the process `pid`.
pub(crate) fn serve_job(pid: u32, context: &Context) -> Result<(), Failure> {
    serve_for(Owner::Job, pid, false, context)
}

fn serve_for(owner: Owner, pid: u32, lazy: bool, context: &Context) -> Result<(), Failure> {
    // Otherwise a lock that the caller took for the command would be held until we have wound down.
    release_inherited_files(&descriptors_in_use(context));
    block_on(async {
        // We ignore these signals, so one that is sent to every process leaves the command its tokens.
        let _signals = StopSignals::listen().map_err(super::cannot_handle_signals)?;
        let command = ExitWatch::new(pid).map_err(|error| {
            Failure::system(format!("cannot watch the command: {error}"), "try again")
        })?;
        let mut started = Started::default();
        let serving = async {
            let report = start_serving(pid, lazy, context, &mut started).await;
            // Our notices go first, so that they are not mixed into the command's output.
            log::finish();
            // If `exec` is gone, the watch on it ends us.
            drop(writeln!(
                io::stdout(),
                "{}",
                serde_json::to_string(&report).unwrap_or_default()
            ));
            std::future::pending().await
        };
        tokio::select! {
            () = command.exited() => {}
            () = serving => {}
        }
        drop(started.stand_in);
        if let Some((endpoint, run)) = started.endpoint {
            endpoint.end_run();
            if owner == Owner::Command {
                stay_for_inner_runs(&endpoint, &run).await;
            }
            wind_down(&endpoint).await;
        }
        Ok(())
    })
}

/// The standard streams, and each descriptor that a setting or a variable names as `/dev/fd/N`.
fn descriptors_in_use(context: &Context) -> Vec<i32> {
    let of_variables = vars::with_role(vars::Role::File).map(|name| context.env.path(name));
    let paths = of_variables
        .chain([
            context.settings.audit_log.clone(),
            context.settings.key_file.clone(),
        ])
        .flatten();
    let number = |path: PathBuf| {
        path.parent()
            .filter(|folder| folder.ends_with("fd"))
            .and(path.file_name()?.to_str()?.parse().ok())
    };
    paths.filter_map(number).chain(0..=2).collect()
}

async fn start_serving(
    pid: u32,
    lazy: bool,
    context: &Context,
    started: &mut Started,
) -> Result<StartReport, Failure> {
    attach_to_outer_run(context).await;
    let outer = context.outer(IfRunEnded::UseOwnSource).await?;
    let settings = Arc::new(settings_of_run(context, outer.as_ref())?);
    let (own, listener) = listen_on_own_port().await?;

    let daemon_url = outer
        .as_ref()
        .and_then(|outer| outer.mirrored_daemon(context.request()));
    let (run, key) = (
        RunId::new(pid, own.port(), daemon_url.is_some()).on_ipv6(own.is_ipv6()),
        random_key()?,
    );
    let command = inspect_system(move || ProcessId::of(pid)).await?;
    let registration = Registration {
        id: run,
        command: command.unwrap_or(ProcessId::unknown(pid)),
        key_digest: digest_of(key.expose().as_bytes()),
        callers: settings.callers,
        request_timeout_ms: settings.request_timeout.as_millis() as u64,
    };
    let outer_status = outer.as_ref().and_then(|outer| outer.status.as_ref());
    let has_limits =
        settings.restricts() || outer_status.is_some_and(|status| status.guards.restricts());
    let link = outer.as_ref().map(|outer| outer.peer.link.clone());
    let outer_url = link.as_ref().map(|link| link.url.clone());
    let broker = context.broker(Arc::clone(&settings), outer, Mode::Pinned);
    let own = OwnRun {
        registration: registration.clone(),
        key: key.clone(),
        outer: link,
        daemon_url: daemon_url.clone(),
    };
    let endpoint = Endpoint::new(
        Arc::clone(&settings),
        Arc::clone(&broker),
        Role::Run(Box::new(own)),
    )?;
    endpoint.serve_own_port(listener);
    started.endpoint = Some((Arc::clone(&endpoint), registration));

    let joining = async {
        let joined = join_port(&endpoint, &settings, daemon_url.as_deref()).await;
        Ok(joined.and(command.map(drop).ok_or_else(cannot_see_command)))
    };
    let (account, joined) = tokio::try_join!(identify(&broker, lazy, &settings), joining)?;
    let stand_in = RunFolder::new(&context.env)
        .await
        .map(|folder| started.stand_in.insert(folder).path().to_owned());
    let gives_assertions = broker.gives_assertions();
    if !lazy && !gives_assertions {
        // azurerm asks for Graph's token first, and takes a moment to start.
        let graph = settings.graph_url.clone().into();
        tokio::spawn(async move { broker.token(&graph, broker.deadline()).await.map(drop) });
    }
    Ok(StartReport {
        is_default_az_account: match &account {
            Some(account) => is_default_of_az(account, &context.env).await,
            None => false,
        },
        has_limits,
        gives_assertions,
        key: key.expose().into(),
        broker: ProcessId::own(),
        standard: settings.listen,
        cloud: settings.cloud.name().into(),
        callers: settings.callers,
        run,
        account,
        stand_in,
        joined,
        outer_url,
        daemon_url,
    })
}

async fn listen_on_own_port() -> Result<(SocketAddr, TcpListener), Failure> {
    let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let listener = port::listen(any_port)
        .or_else(|error| port::listen((Ipv6Addr::LOCALHOST, 0).into()).or(Err(error)));
    let listening = listener.and_then(|listener| Ok((listener.local_addr()?, listener)));
    listening.map_err(|error| {
        Failure::system(
            format!("cannot listen on loopback: {error}"),
            "bring the loopback interface up, with the address 127.0.0.1 or ::1",
        )
    })
}

/// Fails if requests to the standard port cannot come back to this run.
async fn join_port(
    endpoint: &Endpoint,
    settings: &Settings,
    daemon_url: Option<&str>,
) -> Result<(), Failure> {
    if settings.listen.port() == 0 {
        return Err(Failure::usage(
            "port 0 cannot be shared",
            "give listen a port",
        ));
    }
    if daemon_url.is_some_and(|url| loopback_address(url).is_none()) {
        return Err(Failure::usage(
            "the run's daemon is off loopback, where runs do not register",
            "have the daemon listen on loopback",
        ));
    }
    endpoint.router.port.join().await
}

pub(super) fn cannot_see_command() -> Failure {
    Failure::system(
        "the system's table of processes does not show this run's command",
        "mount a /proc of this pid namespace",
    )
}

/// This keeps an outer `exec`'s broker alive for us. If it fails, `Outer::find` says why.
async fn attach_to_outer_run(context: &Context) {
    if let Ok(Some(link)) = context.link()
        && link.run.is_some()
        && let Ok(client) = link.client(context.patience())
    {
        drop(client.post::<()>(protocol::ATTACH, &ProcessId::own()).await);
    }
}

/// In the result, `listen` is the standard port.
fn settings_of_run(context: &Context, outer: Option<&Outer>) -> Result<Settings, Failure> {
    let mut settings = outer.map_or_else(
        || Settings::clone(&context.settings),
        |outer| outer.settings.clone(),
    );
    let status = outer.and_then(|outer| outer.status.as_ref());
    if let Some(outer) = outer
        && !context.flags.has(setting::listen)
    {
        let link = &outer.peer.link;
        let of_daemon = if link.run.is_none() {
            link.loopback_address()
        } else {
            None
        };
        settings.listen = status
            .and_then(|status| status.standard_address)
            .or(of_daemon)
            .unwrap_or(settings.listen);
    }
    // An address off loopback is meant for the daemon. A run has no callers on the network.
    if !is_loopback(settings.listen.ip()) {
        settings.listen.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    // A job can share this setting with its sidecar, which then keeps the log.
    if settings
        .audit_log
        .take_if(|log| log.as_os_str() == "/dev/stdout")
        .is_some()
        && !status.is_some_and(|status| status.guards.audit_log)
    {
        return Err(Failure::usage(
            "audit_log is /dev/stdout, which belongs to the command",
            "use /dev/stderr or a file",
        ));
    }
    Ok(settings)
}

async fn identify(
    broker: &Arc<Broker>,
    lazy: bool,
    settings: &Settings,
) -> Result<Option<Account>, Failure> {
    if !lazy {
        return showing_source(broker, broker.sign_in()).await.map(Some);
    }
    // This is long enough to get past a silent IMDS to az, whose subscription the command needs.
    let mut patience = settings.probe_timeout * 2;
    let is_named = settings.subscription_id.is_some() && settings.subscription_guid().is_none();
    if is_named {
        patience = settings.request_timeout;
    }
    match showing_source(broker, broker.account(Instant::now() + patience)).await {
        Ok(account) => Ok(Some(account)),
        // The command cannot be given a name in place of the id.
        Err(failure) if is_named => Err(failure),
        Err(failure) => {
            if failure.code != Code::Timeout {
                tracing::warn!(code = ?failure.code, "{}", failure.with_fix());
            }
            broker.announce_when_found();
            Ok(None)
        }
    }
}

async fn stay_for_inner_runs(endpoint: &Endpoint, run: &Registration) {
    log::finish();
    // Whoever reads the command's output waits until every writer has closed it.
    release_inherited_files(&[]);
    let (deadline, mut naming) = (Instant::now() + LINGER, None);
    loop {
        endpoint.inner_runs_ended().await;
        naming = if Instant::now() < deadline {
            process_that_names(run, naming).await
        } else {
            None
        };
        if naming.is_none() && !endpoint.has_inner_runs() {
            break;
        }
        sleep(LINGER_POLL).await;
    }
}

/// Passes the standard port on, and finishes what it was relaying.
async fn wind_down(endpoint: &Arc<Endpoint>) {
    endpoint.router.port.leave().await;
    endpoint.end_run();
    if endpoint.has_connections() {
        endpoint.drain().await;
    }
}

/// `likely` is tried first, which spares a search of every process on each poll.
async fn process_that_names(run: &Registration, likely: Option<u32>) -> Option<u32> {
    let (name, command) = (Some([Some(run.id.to_string())]), run.command);
    let names_run = move |pid: &u32| variables(*pid, [vars::AZBROKER_RUN]) == name;
    let search = move || {
        likely
            .filter(&names_run)
            .or_else(|| started_since(command).find(&names_run))
    };
    inspect_system(search).await.ok()?
}

fn random_key() -> Result<Secret, Failure> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::system(format!("cannot make a key: {error}"), "try again"))?;
    Ok(Secret::new(hex::encode(bytes)))
}
