//! Gives each chosen container a relay whenever it starts, through the engine's own `exec`.

use std::collections::HashSet;
use std::convert::Infallible;
use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::IDENTITY_LABEL;
use super::engine::{Container, Engine, Words};
use super::inside::PROGRAM;
use crate::env::Env;
use crate::lend::lender::Lender;
use crate::lend::{IN_CONTAINER, PART_COMMAND, sidekick};
use crate::log;
use crate::model::{Code, Failure, one_line};

pub(super) const SERVICE_LABEL: &str = "com.docker.compose.service";
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LAST_WORDS_LIMIT: u64 = 1024;

#[derive(Serialize, Deserialize)]
pub(in crate::lend) struct Following {
    pub(super) engine: Words,
    /// The filters of `ps` that a container must pass.
    pub(super) filters: Vec<String>,
    /// The Compose services that it must be one of. A file can give any service our other labels.
    pub(super) services: Option<Vec<String>>,
}

impl Following {
    /// This is the work of a sidekick.
    pub(in crate::lend) async fn lend(&self, env: &Env, patience: Duration) -> Result<(), Failure> {
        let lender = Lender::of_run(env, patience).await?;
        let words = &self.engine;
        sidekick::report(());
        let engine = Engine {
            words,
            env,
            patience,
        };
        let report = |failure: Failure, _| {
            log::failure(&failure);
            Ok(())
        };
        self.serve(engine, &lender, report).await
    }

    /// `report` gets each relay's failure, and whether no other relay is left. Its error ends this.
    pub(super) async fn serve(
        &self,
        engine: Engine<'_>,
        lender: &Lender,
        report: impl Fn(Failure, bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (changed, mut relays) = (Notify::new(), FuturesUnordered::new());
        let (found, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
        let looking = async {
            let mut known = HashSet::new();
            loop {
                changed.notified().await;
                match self.running(engine).await {
                    Ok(running) => {
                        let start = |it: &Container| (it.id.clone(), it.state.started_at.clone());
                        let before =
                            std::mem::replace(&mut known, running.iter().map(start).collect());
                        let new = running
                            .into_iter()
                            .filter(|it| !before.contains(&start(it)));
                        new.for_each(|container| drop(found.send(container)));
                    }
                    Err(failure) => {
                        log::failure(&failure.within("cannot look for containers"));
                        sleep(engine.patience).await;
                        changed.notify_one();
                    }
                }
            }
        };
        let serving = async {
            loop {
                tokio::select! {
                    Some(container) = arrivals.recv() => relays.push(serve_one(engine, lender, container)),
                    Some(outcome) = relays.next() => if let Err(failure) = outcome {
                        report(failure, relays.is_empty())?;
                    },
                }
            }
        };
        tokio::select! {
            never = watch_starts(engine, &changed) => match never {},
            never = looking => never,
            failed = serving => failed,
        }
    }

    async fn running(&self, engine: Engine<'_>) -> Result<Vec<Container>, Failure> {
        let mut args = vec!["ps", "--quiet", "--no-trunc"];
        args.extend(self.filters.iter().flat_map(|filter| ["--filter", filter]));
        let ids = engine.text(&args, b"").await?;
        let inspected = futures_util::future::join_all(ids.lines().map(|id| engine.inspect(id)));
        let is_chosen = |container: &Container| {
            let is_it = |service: &String| container.label(SERVICE_LABEL) == Some(service);
            container.state.running
                && self
                    .services
                    .as_ref()
                    .is_none_or(|all| all.iter().any(is_it))
        };
        let mut running = Vec::new();
        for (id, container) in ids.lines().zip(inspected.await) {
            match container {
                Ok(container) if is_chosen(&container) => running.push(container),
                // One that has been removed since cannot be inspected.
                Err(failure) if engine.text(&args, b"").await?.contains(id) => return Err(failure),
                _ => {}
            }
        }
        Ok(running)
    }
}

/// The engines print different events, so any output only means that it is time to look again.
async fn watch_starts(engine: Engine<'_>, changed: &Notify) -> Infallible {
    // Past events are asked for too, since a container may start before the engine has heard us,
    // and the clock of an engine in a virtual machine can be far behind ours.
    let args = [
        "events",
        "--since=24h",
        "--filter=type=container",
        "--filter=event=start",
    ];
    changed.notify_one();
    loop {
        if let Ok(mut events) = engine.command(&args).stderr(Stdio::null()).spawn()
            && let Some(mut output) = events.stdout.take()
        {
            while let Ok(1..) = output.read(&mut [0; 4096]).await {
                changed.notify_one();
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn serve_one(
    engine: Engine<'_>,
    lender: &Lender,
    container: Container,
) -> Result<(), Failure> {
    let Err(failure) = run_relay(engine, lender, &container).await else {
        return Ok(());
    };
    // A relay also fails when its container ends, which is no news.
    let now = engine.inspect(&container.id).await;
    let is_same_start = |now: &Container| now.state.started_at == container.state.started_at;
    if now.is_ok_and(|now| now.state.running && is_same_start(&now)) {
        return Err(failure.within(format_args!("{} is not served", container.name())));
    }
    Ok(())
}

async fn run_relay(
    engine: Engine<'_>,
    lender: &Lender,
    container: &Container,
) -> Result<(), Failure> {
    check_network(engine, lender, &container.host_config.network_mode).await?;
    let args = [
        "exec",
        "--interactive",
        &container.id,
        PROGRAM,
        PART_COMMAND,
        IN_CONTAINER,
    ];
    let mut relay = (engine.command(&args).spawn()).map_err(|error| engine.cannot_start(&error))?;
    let (Some(input), Some(output), Some(errors)) =
        (relay.stdout.take(), relay.stdin.take(), relay.stderr.take())
    else {
        unreachable!("all three streams are piped");
    };
    (lender.serve(container.name(), BufReader::new(input), output, None)).await?;

    let (mut errors, mut said) = (errors.take(LAST_WORDS_LIMIT), Vec::new());
    drop(timeout(RETRY_PAUSE, errors.read_to_end(&mut said)).await);
    // The engine may take a moment to record that the container has ended.
    sleep(RETRY_PAUSE).await;
    let said = one_line(&String::from_utf8_lossy(&said), 400);
    Err(Failure::system(
        format!("its relay has ended. {said}").trim_end_matches(['.', ' ']),
        "restart the container, or run `azbroker attach` for it",
    ))
}

/// Containers that share a network share one relay, so they must be one identity.
pub(super) async fn check_network(
    engine: Engine<'_>,
    lender: &Lender,
    mode: &str,
) -> Result<(), Failure> {
    let (mut mode, mut seen) = (mode.to_owned(), HashSet::new());
    while let Some(owner) = mode.strip_prefix("container:")
        && seen.insert(owner.to_owned())
    {
        let owner = engine.inspect(owner).await?;
        check_identity(&owner, lender)?;
        mode = owner.host_config.network_mode;
    }
    check_network_mode(&mode)
}

pub(super) fn check_identity(container: &Container, lender: &Lender) -> Result<(), Failure> {
    if container
        .label(IDENTITY_LABEL)
        .is_none_or(|identity| identity == lender.identity())
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!(
            "{} was created for another identity, subscription or limits",
            container.name()
        ),
        "use the profile and the flags that it was created with, or create it again",
    ))
}

/// On the host's network the relay would serve every user of that machine.
pub(super) fn check_network_mode(mode: &str) -> Result<(), Failure> {
    if mode == "host" || mode.starts_with("ns:") {
        return Err(Failure::usage(
            format!(
                "on the network `{mode}`, every user of the engine's machine would get the run's tokens"
            ),
            "give the container a network of its own, and publish its ports",
        ));
    }
    Ok(())
}
