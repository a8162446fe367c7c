//! The command of a job's run: this binary again, detached. It starts the run as `exec` does, and waits.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::NotStarted;
use crate::config::Flags;
use crate::env::Env;
use crate::log;
use crate::model::Failure;
use crate::os::process::release_inherited_files;
use crate::os::process::table::ProcessId;
use crate::plan::{Changes, Start};
use crate::run::announce::announce;
use crate::run::{Context, block_on, exec, helper};
use crate::state::{Command, Program};

/// The line that the keeper writes to `job start`, on a pipe.
#[derive(Serialize, Deserialize)]
pub(super) struct Handover {
    pub keeper: ProcessId,
    pub broker: ProcessId,
    pub key: String,
    pub changes: Changes,
}

/// It takes the place of the handover. The reason is in the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Refusal {
    WrongSettings,
    NoRun,
}

/// Starts a keeper that lacks the `hidden` variables, and waits until its run is ready.
pub(super) fn start(
    flags: &Flags,
    lifetime: Duration,
    hidden: &[&str],
    log: File,
) -> Result<Handover, NotStarted> {
    let lifetime = format!("--lifetime={}ms", lifetime.as_millis());
    let words = ["job", "start", "--keeper", &lifetime];
    let answer: Result<Handover, Refusal> = helper::ask_detached(&words, flags, |command| {
        command.stderr(log);
        for name in hidden {
            command.env_remove(name);
        }
    })?;
    answer.map_err(NotStarted::Refused)
}

/// Starts the run, and keeps it for `lifetime`. `env` still has the variables that a profile took out of the context.
pub(crate) fn keep(context: &Context, env: &Env, lifetime: Duration) -> Result<(), Failure> {
    let handover = start_run(context, env)?;
    log::finish();
    // If `job start` is gone, nobody can use the run.
    if answer(&Ok(handover)).is_err() {
        return Ok(());
    }
    // A CI service waits until every writer has closed a step's output. Our stderr is the log.
    release_inherited_files(&[2]);
    block_on(async {
        tokio::time::sleep(lifetime).await;
        tracing::warn!("the job's run has ended after {lifetime:?}, its --lifetime");
        Ok(())
    })
}

pub(crate) fn refuse(refusal: Refusal) {
    drop(answer(&Err(refusal)));
}

fn answer(answer: &Result<Handover, Refusal>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(answer)?)
}

fn start_run(context: &Context, env: &Env) -> Result<Handover, Failure> {
    let keeper = ProcessId::own();
    if !keeper.is_alive() {
        return Err(helper::cannot_see_command());
    }
    let report = helper::start_for_job(&context.flags, &context.env)?;
    // No program is known yet, so the stand-in asks about each module when Terraform calls it.
    let start = Start::Command {
        command: &Command::new(&["job"]),
        program: &Program::default(),
        overruled: &context.settings.overruled(&context.flags, &context.own),
        has_server: false,
    };
    let changes = exec::plan_run(context, env, start, &report)?;
    announce(&report, context.settings.log_format);
    Ok(Handover {
        keeper,
        broker: report.broker,
        key: report.key,
        changes,
    })
}
