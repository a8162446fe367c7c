//! Runs the user's `pulumi`, with a time limit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Runtime;

use super::history::{self, Update};
use super::{Stack, StackError};
use crate::env::Env;
use crate::model::without_secrets;
use crate::os::process::program_in;
use crate::os::signals::StopSignals;
use crate::os::supervised::{self, Job, RunError};
use crate::state::error::Unreadable;
use crate::state::limits::STATE_BYTES;
use crate::state::quoting::printable;

/// How a self-managed backend and Pulumi's cloud refuse to change a stack that is in use.
const LOCKED: &[&str] = &[
    "the stack is currently locked",
    "update is currently in progress",
];

/// Masking a shorter value would garble the text and hide nothing.
const SHORTEST_MASKED: usize = 8;

pub(crate) struct Pulumi {
    program: PathBuf,
    env: Env,
    time_limit: Duration,
    signals: StopSignals,
    runtime: Runtime,
    was_interrupted: bool,
}

impl Pulumi {
    pub(crate) fn find(env: &Env, time_limit: Duration) -> Result<Self, StackError> {
        // A relative folder is skipped, since the repository that is being checked controls it.
        let mut folders = env.search_path().filter(|folder| folder.is_absolute());
        let program = folders
            .find_map(|folder| program_in(&folder, "pulumi"))
            .ok_or(StackError::NoPulumi)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(StackError::Start)?;
        let signals = runtime
            .block_on(async { StopSignals::listen() })
            .map_err(StackError::Start)?;
        Ok(Self {
            program,
            env: env.clone(),
            time_limit,
            signals,
            runtime,
            was_interrupted: false,
        })
    }

    /// The stacks of the project in that folder, or else of the whole backend.
    pub(super) fn list(&mut self, project: Option<&Path>) -> Result<Vec<Stack>, StackError> {
        let flags = ["--all", "--json", "--fully-qualify-stack-names"];
        let flags = if project.is_some() {
            &flags[1..]
        } else {
            &flags
        };
        serde_json::from_slice(&self.run("ls", flags, project, true)?)
            .map_err(|_| StackError::NotAList("ls"))
    }

    /// Secrets stay encrypted, so this needs no passphrase.
    pub(super) fn export(
        &mut self,
        stack: &Stack,
        is_interruptible: bool,
    ) -> Result<Vec<u8>, StackError> {
        self.run(
            "export",
            &[&stack.flag()],
            stack.project.as_deref(),
            is_interruptible,
        )
    }

    pub(super) fn history(
        &mut self,
        stack: &Stack,
        is_interruptible: bool,
    ) -> Result<Vec<Update>, StackError> {
        let flags = [
            &stack.flag(),
            "--json",
            &format!("--page-size={}", history::PAGE),
        ];
        let json = self.run(
            "history",
            &flags,
            stack.project.as_deref(),
            is_interruptible,
        )?;
        serde_json::from_slice(&json).map_err(|_| StackError::NotAList("history"))
    }

    /// A signal does not cut it short, because a killed import leaves the stack locked.
    pub(super) fn import(&mut self, stack: &Stack, file: &Path) -> Result<(), StackError> {
        match self.run(
            "import",
            &[&stack.flag(), &format!("--file={}", file.display())],
            stack.project.as_deref(),
            false,
        ) {
            Err(StackError::Failed { said, .. })
                if LOCKED.iter().any(|words| said.contains(words)) =>
            {
                Err(StackError::Locked {
                    stack: stack.name.clone(),
                })
            }
            outcome => outcome.map(drop),
        }
    }

    pub(crate) fn was_interrupted(&mut self) -> bool {
        let signals = &mut self.signals;
        self.was_interrupted |= self.runtime.block_on(async {
            // The runtime learns of a signal only when it has had a turn.
            tokio::task::yield_now().await;
            signals.next().now_or_never().is_some()
        });
        self.was_interrupted
    }

    fn run(
        &mut self,
        verb: &'static str,
        flags: &[&str],
        project: Option<&Path>,
        is_interruptible: bool,
    ) -> Result<Vec<u8>, StackError> {
        if is_interruptible && self.was_interrupted() {
            return Err(StackError::Interrupted);
        }
        let start = ["stack", verb, "--non-interactive", "--color=never"];
        let job = Job {
            program: self.program.clone(),
            args: start
                .iter()
                .chain(flags)
                .map(|word| word.to_string())
                .collect(),
            env: self.env.as_map().clone(),
            // The project in the working folder can name the backend.
            folder: Some(project.unwrap_or(Path::new(".")).into()),
            busy_files: Vec::new(),
            time_limit: self.time_limit,
            stdout_limit: STATE_BYTES as usize,
        };
        let signals = &mut self.signals;
        let outcome = self.runtime.block_on(async {
            tokio::select! {
                outcome = supervised::run(job) => Some(outcome),
                () = signals.next(), if is_interruptible => None,
            }
        });
        self.was_interrupted |= outcome.is_none();
        match outcome.ok_or(StackError::Interrupted)? {
            Ok(output) if output.success => Ok(output.stdout),
            Ok(output) => Err(StackError::Failed {
                verb,
                said: self.complaint(&output.stderr),
            }),
            Err(RunError::Spawn(error)) => Err(StackError::Start(error)),
            Err(RunError::TimedOut(_)) => Err(StackError::TimedOut {
                verb,
                limit: self.time_limit,
            }),
            Err(RunError::TooMuchOutput(_)) => Err(Unreadable::TooLarge(STATE_BYTES).into()),
        }
    }

    /// Only the line of the error is repeated, because the rest can quote the state.
    fn complaint(&self, stderr: &str) -> String {
        let Some(error) = stderr.lines().find_map(|line| line.strip_prefix("error: ")) else {
            return "it gave no reason".to_owned();
        };
        // The query of a backend's URL can be a SAS.
        let words = error.split(' ').map(|word| match word.split_once('?') {
            Some((url, _)) if word.contains("://") => url,
            _ => word,
        });
        let is_secret = |name: &&str| {
            name.starts_with("PULUMI_")
                && (name.ends_with("_TOKEN") || name.ends_with("_PASSPHRASE"))
        };
        let mut secrets = self.env.secrets();
        secrets.extend(
            self.env
                .names()
                .filter(is_secret)
                .filter_map(|name| self.env.secret(name))
                .filter(|secret| secret.expose().len() >= SHORTEST_MASKED),
        );
        printable(&without_secrets(
            &Vec::from_iter(words).join(" "),
            &Vec::from_iter(&secrets),
        ))
    }
}
