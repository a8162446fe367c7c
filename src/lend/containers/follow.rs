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

use super::engine::{Container, Engine, Words};
use super::inside::PROGRAM;
use super::{network, variables};
use crate::env::Env;
use crate::lend::lender::Lender;
use crate::lend::{IN_CONTAINER, PART_COMMAND, sidekick};
use crate::log;
use crate::model::{Failure, one_line};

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
        let is_chosen = |container: &Container| {
            let is_it = |service: &String| container.label(SERVICE_LABEL) == Some(service);
            (self.services.as_ref()).is_none_or(|all| all.iter().any(is_it))
        };
        let running = engine.running(&self.filters).await?;
        Ok(running.into_iter().filter(is_chosen).collect())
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
    network::owner(engine, lender, &container.host_config.network_mode).await?;
    variables::check_follows_run(&container.variables())?;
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
