//! The broker of one `exec`: this binary again, detached, until the command has exited.

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::Ready;
use crate::broker::{Broker, Mode};
use crate::cli::context::{Context, block_on, showing_source};
use crate::cli::log;
use crate::cli::output::{Exit, FAILED, print};
use crate::cli::serve::{cannot_listen, listen_for_signals};
use crate::config::{Flags, SETTINGS, base_url, is_loopback};
use crate::endpoint::{self, Endpoint};
use crate::handoff::az;
use crate::os::process::{ExitWatch, own_program, spawn_detached};
use crate::token::{Account, Code, Failure, Secret};

/// The last run's helper frees the port just after its command ends.
const PORT_PATIENCE: Duration = Duration::from_millis(500);

/// The one line that the helper writes to `exec`, on a pipe. An error is the text to print.
type Report = Result<Listening, String>;

#[derive(Serialize, Deserialize)]
struct Listening {
    url: String,
    key: String,
    account: Option<Account>,
    /// An error is a `Failure`'s message.
    stand_in: Result<PathBuf, String>,
}

/// Starts the helper and waits for its report. Every wait of the helper's has a bound.
pub fn start(lazy: bool, flags: &Flags) -> Result<Ready, Exit> {
    let mut line = String::new();
    let started = command(lazy, flags)
        .and_then(spawn_detached)
        .and_then(|pipe| BufReader::new(pipe).read_line(&mut line));
    let why = started.err().map_or_else(
        || "it ended before it was ready".into(),
        |error| error.to_string(),
    );
    let report: Report = serde_json::from_str(&line).map_err(|_| {
        Failure::source(
            format!("cannot start the broker: {why}"),
            "try again, or run `azbroker doctor`",
        )
    })?;
    let listening = report.map_err(|text| Exit::new(FAILED, text))?;
    Ok(Ready {
        url: listening.url,
        key: Some(Secret::new(listening.key)),
        account: listening.account,
        stand_in: listening
            .stand_in
            .map_err(|message| Failure::from_message(Code::SourceFailed, &message)),
        outer: None,
    })
}

/// The helper gets our settings but not the command's arguments, so it matches no search for those.
fn command(lazy: bool, flags: &Flags) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command
        .args(["exec", "--helper-of", &std::process::id().to_string()])
        .args(lazy.then_some("--lazy"));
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
    command.args(["--", "broker"]);
    Ok(command)
}

pub fn serve(pid: u32, lazy: bool, context: &Context) -> Result<(), Exit> {
    block_on(async {
        // Merely held: a signal sent to every process must leave the command its tokens.
        let _signals = listen_for_signals()?;
        let command = ExitWatch::new(pid).map_err(|error| {
            Failure::source(format!("cannot watch the command: {error}"), "try again")
        })?;
        let mut kept = Kept::default();
        tokio::select! {
            () = command.exited() => {}
            failure = start_and_serve(lazy, context, &mut kept) => report(&Err(failure.text().into())),
        }
        kept.endpoint.inspect(|endpoint| endpoint.finish_audit());
        Ok(())
    })
}

/// What is put away only after the port has been freed.
#[derive(Default)]
struct Kept {
    endpoint: Option<Arc<Endpoint>>,
    stand_in: Option<TempDir>,
}

/// Returns only if it cannot start.
async fn start_and_serve(lazy: bool, context: &Context, kept: &mut Kept) -> Exit {
    let broker = context.own_broker(Mode::Pinned);
    let started = async {
        let key = random_key()?;
        let endpoint = Endpoint::new(
            Arc::clone(&context.settings),
            Arc::clone(&broker),
            Some(key.clone()),
        )?;
        let (account, listener) = tokio::try_join!(
            identify(&broker, lazy, context),
            listen(context.settings.listen)
        )?;
        let address = listener
            .local_addr()
            .map_err(|error| cannot_listen(context.settings.listen, &error))?;
        let stand_in =
            stand_in_folder().map(|folder| kept.stand_in.insert(folder).path().to_owned());
        let stand_in = stand_in.map_err(|failure| failure.message());
        report(&Ok(Listening {
            url: base_url(address),
            key: key.expose().into(),
            account,
            stand_in,
        }));
        Ok::<_, Failure>((endpoint, listener))
    };
    let (endpoint, listener) = match started.await {
        Ok(started) => started,
        Err(failure) => return failure.into(),
    };
    kept.endpoint = Some(Arc::clone(&endpoint));
    if !lazy {
        // azurerm asks for Graph's token first, and takes a moment to start.
        let graph = context.settings.graph.clone().into();
        tokio::spawn(async move { broker.token(&graph, broker.deadline()).await.map(drop) });
    }
    match endpoint.serve(&listener).await {}
}

async fn identify(
    broker: &Arc<Broker>,
    lazy: bool,
    context: &Context,
) -> Result<Option<Account>, Failure> {
    if !lazy {
        return showing_source(broker, broker.sign_in()).await.map(Some);
    }
    // Long enough to get past a silent IMDS to az, whose subscription the command needs.
    let found = showing_source(
        broker,
        broker.account(Instant::now() + context.settings.probe_timeout * 2),
    )
    .await;
    if let Some(failure) = found
        .as_ref()
        .err()
        .filter(|failure| failure.code != Code::Timeout)
    {
        tracing::warn!("{}", failure.with_fix());
    }
    if found.is_err() {
        broker.announce_when_found();
    }
    Ok(found.ok())
}

/// Never borrows the identity of whoever holds the port: it takes another.
async fn listen(mut address: SocketAddr) -> Result<TcpListener, Failure> {
    // An address off loopback is the daemon's. A run's broker has no callers on the network.
    if !is_loopback(address.ip()) {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let deadline = Instant::now() + PORT_PATIENCE;
    let mut pause = Duration::from_millis(1);
    let taken = loop {
        match endpoint::bind(address) {
            Ok(listener) => return Ok(listener),
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                return Err(cannot_listen(address, &error));
            }
            Err(error) if Instant::now() >= deadline => break cannot_listen(address, &error),
            Err(_) => sleep(pause).await,
        }
        pause = (pause * 2).min(Duration::from_millis(25));
    };
    let any_port = SocketAddr::new(address.ip(), 0);
    let listener = endpoint::bind(any_port).map_err(|error| cannot_listen(any_port, &error))?;
    let url = base_url(listener.local_addr().unwrap_or(any_port));
    tracing::warn!("{taken}, so this run has its own broker at {url}");
    if in_pulumi_project() {
        tracing::warn!(
            "an explicit Pulumi azuread provider would store {url} in state, and fail on the next refresh; \
             free the port before `pulumi up`, or run `azbroker state scrub` after it"
        );
    }
    Ok(listener)
}

fn in_pulumi_project() -> bool {
    let here = std::env::current_dir().unwrap_or_default();
    here.ancestors().any(|folder| {
        ["Pulumi.yaml", "Pulumi.yml"]
            .iter()
            .any(|name| folder.join(name).exists())
    })
}

fn stand_in_folder() -> Result<TempDir, Failure> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder
        .prefix("azbroker-")
        .tempdir()
        .and_then(|folder| az::install(folder.path()).map(|()| folder));
    folder.map_err(|error| {
        Failure::source(
            format!("cannot set up the stand-in az: {error}"),
            "set TMPDIR to a folder that you can write",
        )
    })
}

fn random_key() -> Result<Secret, Failure> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::source(format!("cannot make a key: {error}"), "try again"))?;
    Ok(Secret::new(
        bytes.map(|byte| format!("{byte:02x}")).concat(),
    ))
}

/// Our notices go first, so that they are not mixed into the command's output.
fn report(report: &Report) {
    log::finish();
    // If `exec` is gone, the watch on it ends us.
    drop(print(format!(
        "{}\n",
        serde_json::to_string(report).unwrap_or_default()
    )));
}
