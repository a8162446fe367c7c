//! Runs `az` and `azd`: one at a time, for a bounded time, and never pointed back at a broker.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::material::{CREDENTIAL_VARIABLES, secrets_in};
use super::{entra, reply};
use crate::config::Env;
use crate::os::process::programs_on_path;
use crate::os::supervised::{self, Job, Output, RunError};
use crate::token::{Code, Failure, Secret, Token, without_secrets};

pub const RUN_LIMIT: Duration = Duration::from_secs(60);
/// A file that marks a folder on `PATH` as holding our stand-in `az`.
pub const STAND_IN_MARKER: &str = ".azbroker-stand-in";

/// How Python and Go word a fault of the network or of Entra's servers.
const PASSING_FAULTS: &[&str] = &[
    "HTTP Error: 5",
    "HTTP Error: 429",
    "Max retries exceeded",
    "ConnectionError",
    "Connection aborted",
    "status code was 5",
    "status code was 429",
    "RESPONSE 5",
    "RESPONSE 429",
    "dial tcp",
    "connection reset",
    "i/o timeout",
];

pub struct Tool {
    name: &'static str,
    login: &'static str,
    env: Env,
    /// Exists while the tool rewrites its token cache, when ending it would sign the user out.
    busy_file: Option<PathBuf>,
    /// Kept from the tool, and masked should it print one all the same.
    secrets: Vec<Secret>,
    turn: Arc<Mutex<()>>,
}

impl Tool {
    pub fn new(
        name: &'static str,
        login: &'static str,
        env: &Env,
        busy_file: Option<PathBuf>,
    ) -> Self {
        let secrets = secrets_in(env);
        let mut env = without_broker(env);
        for variable in CREDENTIAL_VARIABLES.iter().copied().flatten() {
            env.remove(variable);
        }
        env.set("AZURE_CORE_NO_COLOR", "true");
        env.set("NO_COLOR", "1");
        // The uploaders outlive the tool, and would be ended with it anyway.
        env.set("AZURE_CORE_COLLECT_TELEMETRY", "false");
        env.set("AZURE_DEV_COLLECT_TELEMETRY", "no");
        Self {
            name,
            login,
            env,
            busy_file,
            secrets,
            turn: Arc::default(),
        }
    }

    /// The tool runs in a system folder, so a relative path in its environment would point elsewhere.
    pub fn with_folder(mut self, variable: &str, folder: &Path) -> Self {
        self.env.set(variable, folder);
        self
    }

    pub fn program(&self) -> Result<PathBuf, Failure> {
        let name = self.name;
        real_program(name, &self.env).ok_or_else(|| {
            Failure::new(
                Code::NoCredential,
                format!("{name} is signed in, but it is not installed on PATH"),
                format!("put {name} on the broker's PATH, or name another source in `source`"),
            )
        })
    }

    pub fn signed_out(&self) -> Failure {
        Failure::new(
            Code::NoCredential,
            "not signed in",
            format!("run `{}`", self.login),
        )
    }

    pub async fn token(&self, args: Vec<String>) -> Result<Token, Failure> {
        let mut output = self.run(args.clone()).await?;
        // The user's own az may have been rewriting the cache at that instant.
        if !output.success && output.stderr.contains("does not exist in MSAL token cache") {
            output = self.run(args).await?;
        }
        if !output.success {
            return Err(self.failure(&output));
        }
        reply::token(self.name, &reply::json(&output.stdout), SystemTime::now())
    }

    async fn run(&self, args: Vec<String>) -> Result<Output, Failure> {
        let name = self.name;
        let turn = Arc::clone(&self.turn).lock_owned().await;
        tracing::debug!("running {name} {}", args.join(" "));
        let job = Job {
            program: self.program()?,
            args,
            env: self.env.as_map().clone(),
            busy_file: self.busy_file.clone(),
            time_limit: RUN_LIMIT,
            stdout_limit: reply::REPLY_LIMIT,
        };
        // In a task of its own, so that the next turn waits for this run even if its caller gives up.
        let run = tokio::spawn(async move {
            let _turn = turn;
            supervised::run(job).await
        });
        let by_hand = format!("run {name} by hand to see what it does");
        run.await
            .unwrap_or_else(|error| Err(RunError::Spawn(error.into())))
            .map_err(|error| match error {
                RunError::Spawn(error) => {
                    Failure::source(format!("cannot start {name}: {error}"), by_hand)
                }
                RunError::TimedOut => Failure::new(
                    Code::Timeout,
                    format!("{name} did not finish in {RUN_LIMIT:?}"),
                    by_hand,
                ),
                RunError::TooMuchOutput => Failure::source(
                    format!(
                        "{name} printed more than the limit of {} bytes",
                        reply::REPLY_LIMIT
                    ),
                    by_hand,
                ),
            })
    }

    pub fn failure(&self, output: &Output) -> Failure {
        let (name, login) = (self.name, self.login);
        if output.killed {
            return Failure::source(format!("{name} was ended by a signal"), "try again").passing();
        }
        let said = without_secrets(&error_lines(output), &Vec::from_iter(&self.secrets));
        // Entra's code comes first: these messages suggest a new login whatever the cause.
        if let Some(failure) = entra::explain(&said, login) {
            return failure;
        }
        if PASSING_FAULTS
            .iter()
            .any(|sign| output.stderr.contains(sign))
            && !output.stderr.contains("CERTIFICATE_VERIFY")
        {
            return Failure::source(
                format!("{name} could not reach Entra: {said}"),
                "check the network, then try again",
            )
            .passing();
        }
        if said.contains(login) {
            return Failure::new(
                Code::NoCredential,
                format!("{name} said: {said}"),
                format!("run `{login}`"),
            );
        }
        Failure::source(
            format!("{name} failed: {said}"),
            format!("run {name} by hand to see more, or `{login}` again"),
        )
    }
}

/// The error itself, without the warnings and the traceback around it.
fn error_lines(output: &Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let messages = output
        .stderr
        .lines()
        .chain(stdout.lines())
        .filter(|line| line.starts_with('{'));
    let from_azd = messages.filter_map(|line| {
        Some(
            reply::json(line.as_bytes())["data"]["message"]
                .as_str()?
                .to_owned(),
        )
    });
    let from_az = output
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("ERROR: "))
        .map(str::to_owned);
    let errors: Vec<String> = from_azd
        .chain(from_az)
        .filter(|line| !line.contains("Here is the traceback"))
        .collect();
    match (errors.is_empty(), output.stderr.trim()) {
        (false, _) => errors.join(" "),
        (true, "") => "it printed no reason".into(),
        (true, stderr) => stderr.into(),
    }
}

/// `env` with nothing in it that leads to a broker.
pub fn without_broker(env: &Env) -> Env {
    let mut clean = env.users_own();
    let leads_here = |name: &&str| {
        [
            "AZBROKER_",
            "AZD_AUTH_",
            "IDENTITY_",
            "MSI_",
            "ARM_MSI_",
            "AZURE_POD_IDENTITY_",
        ]
        .iter()
        .any(|prefix| name.starts_with(prefix))
    };
    for name in env.names().filter(leads_here) {
        clean.remove(name);
    }
    if let Some(path) = env.os("PATH") {
        let others =
            std::env::split_paths(path).filter(|folder| !folder.join(STAND_IN_MARKER).exists());
        clean.set("PATH", std::env::join_paths(others).unwrap_or_default());
    }
    clean
}

/// The first `name` on `PATH` that is not this program under that name.
pub fn real_program(name: &str, env: &Env) -> Option<PathBuf> {
    let ourselves = std::env::current_exe().and_then(std::fs::canonicalize).ok();
    programs_on_path(name, env.os("PATH")?)
        .into_iter()
        .find(|program| {
            !program.with_file_name(STAND_IN_MARKER).exists()
                && program.canonicalize().ok() != ourselves
        })
}
