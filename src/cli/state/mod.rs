//! `azbroker state`: auth settings in Pulumi and Terraform files.

mod check;
mod github;
mod print;
mod sarif;
mod scrub;
mod stacks;
mod summary;
mod text;

use std::process::ExitCode;

use super::output::{FAILED, WRONG_INPUT};
use crate::env::Env;
use crate::os::out_of_memory;
use crate::state::MORE_MEMORY;

/// Find and remove auth settings in Pulumi and Terraform state
#[derive(clap::Args)]
#[command(after_help = "Examples:
  azbroker state check
  azbroker state check --stacks
  azbroker state scrub --stacks --write")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(check::Args),
    Scrub(scrub::Args),
}

/// The variants are in rising order, so the worst of several files decides the exit code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
enum ExitLevel {
    Success = 0,
    Failure = FAILED,
    BadInput = WRONG_INPUT,
}

pub(crate) fn run(args: Args, env: &Env) -> ExitCode {
    let message = format!(
        "azbroker: error: there is not enough memory for this input\nazbroker: fix: {MORE_MEMORY}\n"
    );
    out_of_memory::exit_with(message, WRONG_INPUT);
    let exit = match args.command {
        Command::Check(args) => check::run(&args, env),
        Command::Scrub(args) => scrub::run(&args, env),
    };
    ExitCode::from(exit as u8)
}
