//! Runs `az` and `azd`: one at a time for each folder, and for a bounded time.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::{complaint, real_program, without_broker};
use crate::env::Env;
use crate::model::{Code, Failure, Secret, Token};
use crate::os::supervised::{self, Job, Output, RunError};
use crate::os::{blocking, files};
use crate::upstream::token_reply::{self, REPLY_LIMIT};
use crate::vars;

pub const RUN_LIMIT: Duration = Duration::from_secs(60);
/// This is under `RUN_LIMIT`, so that the caller learns what the wait was for.
const LOCK_LIMIT: Duration = Duration::from_secs(55);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// A program that holds a sign-in and prints tokens.
#[derive(Clone, Copy)]
pub struct SignInProgram {
    pub name: &'static str,
    /// The command that signs in.
    pub login: &'static str,
    pub folder_variable: &'static str,
    /// This file exists while the program rewrites its token cache. A kill then would sign the user out.
    pub busy_file: Option<&'static str>,
}

pub const AZ: SignInProgram = SignInProgram {
    name: "az",
    login: "az login",
    folder_variable: vars::AZURE_CONFIG_DIR,
    busy_file: Some("msal_token_cache.json.lockfile"),
};

impl SignInProgram {
    pub fn signed_out(self) -> Failure {
        Failure::new(
            Code::NoCredential,
            "not signed in",
            format!("run `{}`", self.login),
        )
    }
}

pub struct Runner {
    cli: SignInProgram,
    folder: PathBuf,
    env: Env,
    secrets: Vec<Secret>,
    /// Keeps this process's runs apart where the folder cannot be locked.
    turn: Arc<Mutex<()>>,
}

impl Runner {
    /// `folder` holds the sign-in. It must be absolute, since the program runs in a system folder.
    pub fn new(cli: SignInProgram, folder: &Path, mut env: Env) -> Self {
        env.set(cli.folder_variable, folder);
        env.set(vars::AZURE_CORE_NO_COLOR, "true");
        env.set(vars::NO_COLOR, "1");
        // The telemetry uploaders outlive the program, and would be killed with it anyway.
        env.set(vars::AZURE_CORE_COLLECT_TELEMETRY, "false");
        env.set(vars::AZURE_DEV_COLLECT_TELEMETRY, "no");
        Self {
            cli,
            folder: folder.to_owned(),
            secrets: env.secrets(),
            env,
            turn: Arc::default(),
        }
    }

    /// Runs the program on its own sign-in alone: it sees no credential, and no way to a broker.
    pub async fn isolated(cli: SignInProgram, folder: &Path, env: &Env) -> Self {
        let mut clean = without_broker(env).await;
        vars::credentials().for_each(|name| clean.remove(name));
        Self {
            secrets: env.secrets(),
            ..Self::new(cli, folder, clean)
        }
    }

    pub async fn program(&self) -> Result<PathBuf, Failure> {
        let name = self.cli.name;
        real_program(name, &self.env).await?.ok_or_else(|| {
            Failure::new(
                Code::NoCredential,
                format!("{name} is signed in, but it is not installed on PATH"),
                format!("put {name} on the broker's PATH, or name another source in `source`"),
            )
        })
    }

    pub async fn token(&self, args: &[&str]) -> Result<Token, Failure> {
        let printed = self.run(args).await?;
        token_reply::token(
            self.cli.name,
            &token_reply::json(&printed),
            SystemTime::now(),
        )
    }

    /// Returns what the program printed on stdout.
    pub async fn run(&self, args: &[&str]) -> Result<Vec<u8>, Failure> {
        let mut output = self.run_once(args).await?;
        // An az that the user runs takes no lock of ours, and may have been rewriting the cache.
        if !output.success && output.stderr.contains("does not exist in MSAL token cache") {
            output = self.run_once(args).await?;
        }
        match output.success {
            true => Ok(output.stdout),
            false => Err(complaint::explain(self.cli, &output, &self.secrets)),
        }
    }

    async fn run_once(&self, args: &[&str]) -> Result<Output, Failure> {
        let name = self.cli.name;
        let job = Job {
            program: self.program().await?,
            args: args.iter().map(|&arg| arg.into()).collect(),
            env: self.env.as_map().clone(),
            busy_file: self.cli.busy_file.map(|file| self.folder.join(file)),
            time_limit: RUN_LIMIT,
            stdout_limit: REPLY_LIMIT,
        };
        let locks = (
            Arc::clone(&self.turn).lock_owned().await,
            self.lock_folder().await?,
        );
        tracing::debug!(program = name, "running {name} {}", args.join(" "));
        // The task keeps the locks until the program has ended, even if our caller gives up.
        let run = tokio::spawn(async move {
            let _locks = locks;
            supervised::run(job).await
        });
        let outcome = run
            .await
            .unwrap_or_else(|error| Err(RunError::Spawn(error.into())));
        outcome.map_err(|error| {
            let (code, cause) = match error {
                RunError::Spawn(error) => {
                    (Code::SourceFailed, format!("cannot start {name}: {error}"))
                }
                RunError::TimedOut => (
                    Code::Timeout,
                    format!("{name} did not finish in {RUN_LIMIT:?}"),
                ),
                RunError::TooMuchOutput => (
                    Code::SourceFailed,
                    format!("{name} printed more than the limit of {REPLY_LIMIT} bytes"),
                ),
            };
            Failure::new(
                code,
                cause,
                format!("run {name} by hand to see what it does"),
            )
        })
    }

    /// Parallel runs read each other's half-written token cache, so azbroker processes take turns.
    async fn lock_folder(&self) -> Result<Option<File>, Failure> {
        let deadline = Instant::now() + LOCK_LIMIT;
        while Instant::now() < deadline {
            match blocking::run(&self.folder, files::try_lock_folder).await? {
                Ok(None) => sleep(LOCK_POLL).await,
                // A file system with no locks is no reason to do without tokens.
                locked => return Ok(locked.ok().flatten()),
            }
        }
        let (name, folder) = (self.cli.name, self.folder.display());
        Err(Failure::new(
            Code::Timeout,
            format!("other azbroker processes kept {name} busy in {folder} for {LOCK_LIMIT:?}"),
            "try again, or let the runs share one sign-in through `azbroker serve`",
        ))
    }
}
