//! The command line: arguments in, results out. Only this module reads the real environment.

mod control;
mod credential;
mod doctor;
mod env;
mod exec;
mod flags;
mod help;
mod job;
mod lend;
mod login;
mod manual;
mod output;
mod profiles;
mod serve;
mod service;
mod setup;
mod stand_in;
mod stand_in_install;
mod state;
mod status;
mod token;
mod whoami;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use output::Exit;

use crate::env::Env;
use crate::lend::containers::inside;
use crate::lend::{PART_COMMAND, run_part};
use crate::os::{launcher, supervised};
use crate::{handoff, log};

const EXAMPLE: &str = "Example:
  azbroker exec -- terraform plan

Exit codes: 0 on success, 1 for a failure or findings, 2 for wrong usage, settings or input.
`exec` ends as its command does, and uses 125, 126 and 127 for its own failures.";

/// One token endpoint on loopback for Terraform, Pulumi and every other Azure tool
#[derive(Parser)]
#[command(name = "azbroker", version, after_help = EXAMPLE, styles = help::STYLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Exec(exec::Args),
    Job(job::Args),
    Attach(lend::AttachArgs),
    Ssh(lend::SshArgs),
    Login(login::LoginArgs),
    Logout(login::LogoutArgs),
    Profiles(profiles::Args),
    Status(status::Args),
    Serve(serve::Args),
    Service(service::Args),
    Env(env::Args),
    Setup(setup::Args),
    Whoami(whoami::Args),
    Token(token::Args),
    Doctor(doctor::Args),
    Wait(control::WaitArgs),
    Stop(control::StopArgs),
    Flush(control::FlushArgs),
    State(state::Args),
    Credential(credential::Args),
    StandIn(stand_in_install::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
}

/// Runs the `azbroker` command with this process's arguments and environment.
#[allow(
    clippy::disallowed_methods,
    reason = "this is where the real environment becomes a value"
)]
pub(crate) fn run() -> ExitCode {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    if args.get(1).is_some_and(|word| word == launcher::AS_COMMAND) && args.len() > 2 {
        args.drain(..2);
    }
    let mut env: Env = std::env::vars_os().collect();
    inside::settle_in(&mut env);
    let called_as = args
        .first()
        .and_then(|name| Path::new(name).file_stem())
        .unwrap_or_default();
    log::use_terminal(&env);
    let word = args.get(1).and_then(|word| word.to_str());
    let outcome = match word {
        Some(supervised::GUARD_COMMAND) => return supervised::guard_main(args[2..].to_vec()),
        Some(PART_COMMAND) => run_part(&args[2..], &env).map_err(Exit::from),
        _ if let Some(stand_in) = handoff::stand_in::called(called_as) => {
            stand_in::run(stand_in, &args[1..], &env)
        }
        _ => match parse(&args, called_as) {
            Ok(cli) => dispatch(cli.command, env),
            Err(usage) => Err(report_usage(&usage, &args, &env)),
        },
    };
    log::finish();
    outcome.map_or_else(Exit::report, |()| ExitCode::SUCCESS)
}

fn parse(args: &[OsString], called_as: &OsStr) -> Result<Cli, clap::Error> {
    let mut args = args.to_vec();
    if let Some(implied) = credential::arguments_in(called_as) {
        args.splice(1..1, implied);
    }
    let command = help::shortened(Cli::command(), &args);
    Cli::from_arg_matches(&command.try_get_matches_from(args)?)
}

/// Prints the help, the version or a mistake in the command line.
fn report_usage(usage: &clap::Error, args: &[OsString], env: &Env) -> Exit {
    drop(usage.print());
    // The command is the first one that is named, even after a misplaced flag.
    let commands = Cli::command();
    let mut words = args.iter().skip(1).take_while(|word| *word != "--");
    let command = words.find_map(|word| commands.find_subcommand(word));
    let code = match command.map(clap::Command::get_name) {
        _ if !usage.use_stderr() => 0,
        Some("exec" | "ssh") => exec::OWN_FAILURE,
        Some("env") => {
            env::after_wrong_usage(&args[1..], usage, env);
            output::WRONG_INPUT
        }
        Some("job") if words.any(|word| word == "start") => {
            job::after_wrong_usage(env);
            output::WRONG_INPUT
        }
        _ => output::WRONG_INPUT,
    };
    Exit::quietly(code.into())
}

fn dispatch(command: Command, env: Env) -> Result<(), Exit> {
    match command {
        Command::Exec(args) => exec::run(args, env),
        Command::Job(args) => job::run(args, env),
        Command::Attach(args) => lend::attach(args, env),
        Command::Ssh(args) => lend::ssh(args, env),
        Command::Login(args) => login::login(args, env),
        Command::Logout(args) => login::logout(args, env),
        Command::Profiles(args) => profiles::run(args, env),
        Command::Status(args) => status::run(args, env),
        Command::Serve(args) => serve::run(args, env),
        Command::Service(args) => service::run(args, env),
        Command::Setup(args) => setup::run(args, env),
        Command::Credential(args) => credential::run(args, env),
        Command::Env(args) => env::run(args, env),
        Command::Whoami(args) => whoami::run(args, env),
        Command::Token(args) => token::run(args, env),
        Command::Doctor(args) => doctor::run(args, env),
        Command::Wait(args) => control::wait(args, env),
        Command::Stop(args) => control::stop(args, env),
        Command::Flush(args) => control::flush(args, env),
        Command::StandIn(args) => stand_in_install::run(args),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::man(&args),
        Command::State(args) => Err(Exit::quietly(state::run(args, &env))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_reference_is_generated_from_their_definitions() {
        let mut table = String::from("| Command | Does |\n|---|---|\n");
        for command in Cli::command().get_subcommands() {
            table += &format!(
                "| `{}` | {} |\n",
                command.get_name(),
                command.get_about().unwrap()
            );
        }
        crate::generated_docs::check("commands.md", "src/cli", &table);
    }
}
