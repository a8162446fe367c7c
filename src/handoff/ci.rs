//! How a CI service is told to give a run's variables to the later steps of a job.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;

use super::shell::{self, render};
use crate::env::Env;
use crate::model::{Failure, Secret};
use crate::os::{blocking, files};
use crate::plan::Changes;
use crate::vars;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Write to the files of GitHub Actions
    Github,
    /// Print the logging commands of Azure Pipelines
    AzurePipelines,
    /// Print a script for sh, bash and zsh to evaluate
    Sh,
}

impl Format {
    /// That of the service which runs this step.
    pub(crate) fn usual(env: &Env) -> Self {
        if env.is_true(vars::GITHUB_ACTIONS) {
            Self::Github
        } else if env.is_true(vars::TF_BUILD) {
            Self::AzurePipelines
        } else {
            Self::Sh
        }
    }

    /// Hands `changes` to the later steps, and returns what must be printed for that.
    pub(crate) fn publish(self, mut changes: Changes, env: &Env) -> Result<Vec<u8>, Failure> {
        if self == Self::Sh {
            changes.save_users_values(env);
            return render(&changes, shell::Format::Sh);
        }
        changes.blank_what_is_removed(env);
        // A service keeps its own list of folders, and puts the last that it was given first.
        changes.set.remove(vars::PATH);
        changes.first_on_path.reverse();
        if self == Self::Github {
            write_for_github(&changes, env).map(|()| Vec::new())
        } else {
            commands_for_pipelines(&changes, env).map(Vec::from)
        }
    }

    /// Keeps `key` out of the job's log. Both services take this command from stderr too, and never show it.
    pub(crate) fn mask(self, key: &Secret) {
        let command = match self {
            Self::Github => format!("::add-mask::{}\n", key.expose().replace('%', "%25")),
            Self::AzurePipelines => logging_command("task.setsecret", key.expose()),
            Self::Sh => return,
        };
        drop(io::stderr().write_all(command.as_bytes()));
    }
}

/// `text` as a job's log can show it, with nothing that a service would take for a command.
pub(crate) fn without_commands(text: &str) -> String {
    let line = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.into()
        }
    };
    String::from_iter(text.split_inclusive(['\r', '\n']).map(line))
        .replace("##[", "## [")
        .replace("##vso[", "## vso[")
}

fn write_for_github(changes: &Changes, env: &Env) -> Result<(), Failure> {
    let mut folders = String::new();
    for folder in &changes.first_on_path {
        folders += plain_text(vars::PATH, folder.as_os_str(), &["\r", "\n"])?;
        folders.push('\n');
    }
    let variables = render(changes, shell::Format::Github)?;
    append(vars::GITHUB_ENV, variables, env)?;
    append(vars::GITHUB_PATH, folders.into(), env)
}

fn append(variable: &str, lines: Vec<u8>, env: &Env) -> Result<(), Failure> {
    let fix = "run this in a step of GitHub Actions, or choose another --format";
    let file = env.path(variable);
    let file = file.ok_or_else(|| Failure::usage(format!("{variable} is not set"), fix))?;
    let write = move |file: &Path| files::append_private(file)?.write_all(&lines);
    blocking::wait(&file, write)?
        .map_err(|error| Failure::system(format!("cannot write to {variable}: {error}"), fix))
}

fn commands_for_pipelines(changes: &Changes, env: &Env) -> Result<String, Failure> {
    // The agent puts a variable's value in the place of `$(NAME)`, and has no escape for that.
    let text = |name, value| plain_text(name, value, &["$("]);
    let mut commands = String::new();
    for (name, value) in &changes.set {
        // The agent spells every name in upper case, so it cannot change one that is not.
        if cfg!(windows) || *name == name.to_uppercase() {
            let command = format!("task.setvariable variable={name}");
            commands += &logging_command(&command, text(name, value)?);
        } else if name == vars::NO_PROXY_LOWER {
            check_proxy_exceptions(env)?;
        }
    }
    for folder in &changes.first_on_path {
        commands += &logging_command("task.prependpath", text(vars::PATH, folder.as_os_str())?);
    }
    Ok(commands)
}

/// Python and curl prefer this spelling, and would send the run's key to a proxy.
fn check_proxy_exceptions(env: &Env) -> Result<(), Failure> {
    match env.text(vars::NO_PROXY_LOWER) {
        Some(list) if list != "*" && !list.split(',').any(|host| host.trim() == "127.0.0.1") => {
            Err(Failure::usage(
                "no_proxy lacks 127.0.0.1, and a pipeline cannot change a variable in lower case",
                "add 127.0.0.1 to the agent's no_proxy, or use `azbroker exec` in each step",
            ))
        }
        _ => Ok(()),
    }
}

fn logging_command(command: &str, value: &str) -> String {
    let value = value
        .replace('%', "%AZP25")
        .replace('\r', "%0D")
        .replace('\n', "%0A");
    format!("##vso[{command}]{value}\n")
}

fn plain_text<'a>(name: &str, value: &'a OsStr, special: &[&str]) -> Result<&'a str, Failure> {
    let refuse = |what: String| {
        let fix = "correct it, or use `azbroker exec` in each step";
        Failure::usage(format!("the value for {name} {what}"), fix)
    };
    let text = (value.to_str()).ok_or_else(|| refuse("is not valid UTF-8".into()))?;
    match special.iter().find(|special| text.contains(**special)) {
        Some(found) => Err(refuse(format!(
            "holds {found:?}, which the CI service would act on"
        ))),
        None => Ok(text),
    }
}
