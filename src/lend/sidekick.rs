//! A detached process that lives as long as the command does, so that we can still become that command.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Command;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::containers::Following;
use super::line::{self, RemoteExec};
use super::{PART_COMMAND, ssh};
use crate::config::LogFormat;
use crate::env::Env;
use crate::log::{self, Prefix};
use crate::model::Failure;
use crate::os::process::{ExitWatch, own_program, release_inherited_files, spawn_detached};
use crate::run::{Context, block_on};

/// It is an argument, so it holds no secret. The run's key comes in the environment.
#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    command: u32,
    logs_json: bool,
    patience: Duration,
    task: Task,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    LendToContainers(Following),
    LendToMachine { host: String, exec: RemoteExec },
    RelayFrom { socket: String },
}

/// Starts the task, and waits for what it passes to [`report`]. `context` is `None` at the far end.
pub(super) fn start<T: DeserializeOwned>(
    task: Task,
    context: Option<&Context>,
    env: &Env,
) -> Result<T, Failure> {
    let orders = Orders {
        command: std::process::id(),
        logs_json: context.is_some_and(|it| it.settings.log_format == LogFormat::Json),
        patience: context.map_or(ssh::GREETING_PATIENCE, Context::patience),
        task,
    };
    let mut line = String::new();
    let started = own_program().and_then(|program| {
        let mut command = Command::new(program);
        command.args([PART_COMMAND, &serde_json::to_string(&orders)?]);
        command.env_clear().envs(env.as_map());
        BufReader::new(spawn_detached(command)?).read_line(&mut line)
    });
    serde_json::from_str(&line).unwrap_or_else(|_| {
        let why = started.map_or_else(|error| error.to_string(), |_| "it ended at once".into());
        let cause = format!("cannot start the relay: {why}");
        Err(Failure::system(cause, "try again"))
    })
}

/// Lets the command start.
pub(super) fn report(ready: impl Serialize) {
    drop(io::stdout().write_all(&line::encode(&Ok::<_, Failure>(ready))));
}

pub(super) fn obey(orders: Orders, env: &Env) -> Result<(), Failure> {
    release_inherited_files(&[0, 1, 2]);
    let format = if orders.logs_json {
        LogFormat::Json
    } else {
        LogFormat::Text
    };
    log::start(format, Prefix::OurName, env);
    let work = async {
        match orders.task {
            Task::LendToContainers(following) => following.lend(env, orders.patience).await,
            Task::LendToMachine { host, exec } => {
                ssh::lend(&host, exec, env, orders.patience).await
            }
            Task::RelayFrom { socket } => ssh::relay(&socket, orders.patience).await,
        }
    };
    let outcome = block_on(async {
        let command = ExitWatch::new(orders.command).map_err(|error| {
            Failure::system(format!("cannot watch the command: {error}"), "try again")
        })?;
        tokio::select! {
            () = command.exited() => Ok(()),
            outcome = work => outcome,
        }
    });
    // A task fails only before its report, so whoever started it is still reading.
    if outcome.is_err() {
        drop(io::stdout().write_all(&line::encode(&outcome)));
    }
    Ok(())
}
