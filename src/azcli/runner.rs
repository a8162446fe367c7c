//! Runs `az` and `azd`: one at a time for each folder, and for a bounded time.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::shield::Shield;
use super::{Launch, complaint, real_program, without_broker};
use crate::env::Env;
use crate::model::{Code, Failure, Quoting, Secret, Token};
use crate::os::inert_copy::InertCopy;
use crate::os::supervised::{self, Job, Output, RunError};
use crate::os::{blocking, files};
use crate::upstream::token_reply::{self, REPLY_LIMIT};
use crate::vars;

pub(crate) const RUN_LIMIT: Duration = Duration::from_secs(60);
/// This is under `RUN_LIMIT`, so that the caller learns what the wait was for.
const LOCK_LIMIT: Duration = Duration::from_secs(55);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// A program that holds a sign-in and prints tokens.
#[derive(Clone, Copy)]
pub(crate) struct SignInProgram {
    pub name: &'static str,
    /// The command that signs in.
    pub login: &'static str,
    pub folder_variable: &'static str,
    /// One of these files exists while the program rewrites its token cache. A kill then would sign the user out.
    pub busy_files: &'static [&'static str],
}

pub(crate) const AZ: SignInProgram = SignInProgram {
    name: "az",
    login: "az login",
    folder_variable: vars::AZURE_CONFIG_DIR,
    // The second is for an encrypted cache, which is the default on Windows.
    busy_files: &[
        "msal_token_cache.json.lockfile",
        "msal_token_cache.bin.lockfile",
    ],
};

impl SignInProgram {
    pub(crate) fn signed_out(self) -> Failure {
        Failure::new(
            Code::NoCredential,
            "not signed in",
            format!("run `{}`", self.login),
        )
    }
}

/// How the user signs in to the folder that a program runs on.
#[derive(Clone, Default)]
pub(crate) enum LoginAdvice {
    #[default]
    Plain,
    /// The user's variable names the folder, so a command that they paste must name it too.
    InFolder(PathBuf),
    /// Our own `login` command, with its arguments.
    Ours(String),
}

impl LoginAdvice {
    pub(crate) fn command(&self, cli: SignInProgram, arguments: Option<&str>) -> String {
        let rest = arguments
            .map(|arguments| format!(" {arguments}"))
            .unwrap_or_default();
        let (variable, login) = (cli.folder_variable, cli.login);
        match self {
            Self::Plain => format!("{login}{rest}"),
            Self::Ours(command) if rest.is_empty() => command.clone(),
            Self::Ours(command) => format!("{command} --{rest}"),
            Self::InFolder(folder) => {
                let folder = Quoting::NATIVE.quote(&folder.to_string_lossy());
                match Quoting::NATIVE {
                    Quoting::Unix => format!("{variable}={folder} {login}{rest}"),
                    Quoting::PowerShell => format!("$env:{variable} = {folder}; {login}{rest}"),
                }
            }
        }
    }
}

pub(crate) struct Runner {
    cli: SignInProgram,
    folder: PathBuf,
    env: Env,
    secrets: Vec<Secret>,
    advice: LoginAdvice,
    /// The program has worked only in a copy of the working folder.
    is_shim: AtomicBool,
    /// Whether `az` gets a copy of its profile.
    is_shielded: AtomicBool,
    /// Keeps this process's runs apart where the folder cannot be locked.
    turn: Arc<Mutex<()>>,
}

impl Runner {
    /// `folder` holds the sign-in. It must be absolute, since the program runs in another folder than ours.
    pub(crate) fn new(cli: SignInProgram, folder: &Path, mut env: Env) -> Self {
        let advice = env
            .os(cli.folder_variable)
            .map_or(LoginAdvice::Plain, |_| LoginAdvice::InFolder(folder.into()));
        env.set(cli.folder_variable, folder);
        // An upgrade would outlast our time limit, and be killed halfway.
        env.set(vars::AZURE_AUTO_UPGRADE, "false");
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
            advice,
            is_shim: false.into(),
            is_shielded: false.into(),
            turn: Arc::default(),
        }
    }

    /// Runs the program on its own sign-in alone: it sees no credential, and no way to a broker.
    pub(crate) async fn isolated(cli: SignInProgram, folder: &Path, env: &Env) -> Self {
        let mut clean = without_broker(env).await;
        vars::credentials().for_each(|name| clean.remove(name));
        Self {
            secrets: env.secrets(),
            ..Self::new(cli, folder, clean)
        }
    }

    /// For an `az` folder that the user's own `az` may be writing meanwhile.
    pub(crate) fn shielded(self) -> Self {
        Self {
            is_shielded: true.into(),
            ..self
        }
    }

    pub(crate) fn signed_in_by(self, command: Option<String>) -> Self {
        Self {
            advice: command.map_or(self.advice, LoginAdvice::Ours),
            ..self
        }
    }

    pub(crate) fn login(&self) -> String {
        self.advice.command(self.cli, None)
    }

    pub(crate) fn signed_out(&self) -> Failure {
        self.cli
            .signed_out()
            .fixed_by(format!("run `{}`", self.login()))
    }

    /// Names the folder only if the user does, so that a wrapper's own default applies.
    pub(crate) fn for_wrapper(mut self) -> Self {
        if matches!(self.advice, LoginAdvice::Plain) {
            self.env.remove(self.cli.folder_variable);
        }
        self
    }

    pub(crate) async fn program(&self) -> Result<PathBuf, Failure> {
        let name = self.cli.name;
        real_program(name, &self.env).await?.ok_or_else(|| {
            Failure::new(
                Code::NoCredential,
                format!("{name} is signed in, but it is not installed on PATH"),
                format!("put {name} on the broker's PATH, or name another source in `source`"),
            )
        })
    }

    pub(crate) async fn token(&self, args: &[&str]) -> Result<Token, Failure> {
        let printed = self.run(args).await?;
        token_reply::token(
            self.cli.name,
            &token_reply::json(&printed),
            SystemTime::now(),
        )
    }

    /// Returns what the program printed on stdout.
    pub(crate) async fn run(&self, args: &[&str]) -> Result<Vec<u8>, Failure> {
        let is_shielded = self.is_shielded.load(Relaxed);
        let mut output = self.run_with_retries(args, is_shielded).await?;
        // A wrapper that changes az's working folder or its home leads it past the shield's files.
        if is_shielded && complaint::may_have_missed_its_folder(&output) {
            let was_cache_missed = complaint::has_missed_its_cache(&output);
            output = self.run_with_retries(args, false).await?;
            // The cache may only have been in mid-write, so that proves nothing about later runs.
            self.is_shielded
                .store(was_cache_missed || !output.success, Relaxed);
        }
        if output.success {
            Ok(output.stdout)
        } else {
            Err(complaint::explain(
                self.cli,
                &output,
                &self.secrets,
                &self.advice,
            ))
        }
    }

    async fn run_with_retries(&self, args: &[&str], is_shielded: bool) -> Result<Output, Failure> {
        let run = |is_shim| self.run_once(args, is_shim, is_shielded);
        let mut output = run(self.is_shim.load(Relaxed)).await?;
        // A version manager's shim fails before the program starts if it cannot see the project's files.
        if !self.is_shim.load(Relaxed) && complaint::is_from_launcher(&output) {
            output = run(true).await?;
            self.is_shim
                .store(!complaint::is_from_launcher(&output), Relaxed);
        }
        // An az that the user runs takes no lock of ours, and may have been rewriting the cache.
        if complaint::has_missed_its_cache(&output) {
            output = run(self.is_shim.load(Relaxed)).await?;
        }
        Ok(output)
    }

    async fn run_once(
        &self,
        args: &[&str],
        is_shim: bool,
        is_shielded: bool,
    ) -> Result<Output, Failure> {
        let name = self.cli.name;
        let copy = self.working_copy(is_shim).await?;
        let launch = Launch::of(self.program().await?, self.env.clone()).await?;
        let mut job = Job {
            args: launch
                .first_args
                .iter()
                .chain(args)
                .map(|&arg| arg.into())
                .collect(),
            env: launch.env.as_map().clone(),
            program: launch.program,
            folder: copy.as_ref().map(|copy| copy.folder.clone()),
            busy_files: self
                .cli
                .busy_files
                .iter()
                .map(|file| self.folder.join(file))
                .collect(),
            time_limit: RUN_LIMIT,
            stdout_limit: REPLY_LIMIT,
        };
        let locks = (
            Arc::clone(&self.turn).lock_owned().await,
            self.lock_folder().await?,
        );
        // The copy is made after the wait for our turn, so that it is as new as it can be.
        let shield = if is_shielded {
            self.shield(&mut job).await?
        } else {
            None
        };
        tracing::debug!(program = name, "running {name} {}", args.join(" "));
        // The task keeps the locks until the program has ended, even if our caller gives up.
        let run = tokio::spawn(async move {
            let (_locks, folder) = (locks, job.folder.clone());
            let outcome = supervised::run(job).await;
            if let Some(folder) = folder {
                drop(blocking::run(&folder, move |_| drop((shield, copy))).await);
            }
            outcome
        });
        let outcome = run
            .await
            .unwrap_or_else(|error| Err(RunError::Spawn(error.into())));
        outcome.map_err(|error| error.of(name))
    }

    /// The folder that the program must run in, if earlier runs have shown it to be a shim.
    pub(crate) async fn folder_for_shim(&self) -> Result<Option<InertCopy>, Failure> {
        self.working_copy(self.is_shim.load(Relaxed)).await
    }

    async fn working_copy(&self, is_shim: bool) -> Result<Option<InertCopy>, Failure> {
        let (Some(parent), true) = (self.env.data_folder(), is_shim) else {
            return Ok(None);
        };
        let name = self.folder.file_name().unwrap_or_default().to_owned();
        let make = move |_: &Path| InertCopy::of_working_folder(&parent, &name).ok();
        Ok(blocking::run(Path::new("the working folder"), make).await?)
    }

    /// Points `job` at a copy of the profile, which lasts as long as the result.
    async fn shield(&self, job: &mut Job) -> Result<Option<Shield>, Failure> {
        let (working, env) = (job.folder.clone(), self.env.clone());
        let make = move |users: &Path| Shield::of(users, working.as_deref(), &env);
        let shield = blocking::run(&self.folder, make).await??;
        if let Some(shield) = &shield {
            job.folder = Some(shield.working_folder.clone());
            job.env.insert(
                self.cli.folder_variable.into(),
                shield.config_dir.clone().into(),
            );
        }
        Ok(shield)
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
