//! A program that prints an assertion, as the agents of Buildkite and CircleCI do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;

use crate::azcli::{real_program, without_broker};
use crate::config::setting;
use crate::env::Env;
use crate::model::{Claims, Failure, Id, Secret, TOKEN_LIMIT};
use crate::os::supervised::{self, Job};
use crate::os::text::Text;
use crate::source::{AssertionSupplier, Machine};

const SETTING: &str = setting::oidc_command.name;

pub(crate) struct Command {
    program: PathBuf,
    args: Vec<String>,
    env: Env,
    time_limit: Duration,
}

impl Command {
    pub(crate) async fn find(machine: &Machine) -> Result<Self, Failure> {
        let settings = &machine.settings;
        let (name, args) = settings
            .oidc_command
            .split_first()
            .expect("a command is configured");
        let mut env = without_broker(&machine.env).await;
        env.set(
            &setting::oidc_audience.variable(),
            settings.oidc_audience.as_str(),
        );
        let program = if Path::new(name).is_absolute() {
            Some(name.into())
        } else {
            real_program(name, &env).await?
        };
        Ok(Self {
            program: program.ok_or_else(|| {
                Failure::upstream(
                    format!("the program of {SETTING} is not on PATH"),
                    "install it, or give its full path",
                )
            })?,
            args: args.to_vec(),
            env,
            // The program's time ends before the request's, so that the error can name the program.
            time_limit: settings.request_timeout * 3 / 4,
        })
    }
}

#[async_trait]
impl AssertionSupplier for Command {
    /// No error repeats the program's output, which may hold a secret that we cannot recognise.
    async fn assertion(&self, _: Option<&Id>) -> Result<Secret, Failure> {
        let job = Job {
            program: self.program.clone(),
            args: self.args.clone(),
            env: self.env.as_map().clone(),
            folder: None,
            busy_files: Vec::new(),
            time_limit: self.time_limit,
            stdout_limit: TOKEN_LIMIT,
        };
        let output = supervised::run(job)
            .await
            .map_err(|error| error.of(SETTING))?;
        let printed = Text::decode(&output.stdout)
            .intact()
            .map(|text| Secret::new(text.content.trim()));
        let fix = format!("run {SETTING} by hand to see what it does");
        match printed {
            _ if !output.success => Err(Failure::upstream(
                format!("{SETTING} ended with a failure"),
                fix,
            )),
            Ok(assertion) if is_jwt(&assertion) => Ok(assertion),
            _ => Err(Failure::upstream(
                format!("{SETTING} did not print one JWT and nothing else"),
                fix,
            )),
        }
    }
}

fn is_jwt(text: &Secret) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte);
    text.expose().bytes().all(is_plain) && Claims::read(text).expires_on.is_some()
}
