//! `azbroker state`: auth settings in Pulumi and Terraform files.

mod check;
mod print;
mod scrub;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::output::{FAILED, WRONG_INPUT};
use crate::env::Env;
use crate::state::{self, Input, Unreadable};

/// Find and remove auth settings in Pulumi and Terraform state
#[derive(clap::Args)]
#[command(after_help = "Examples:
  azbroker state check .
  pulumi stack export | azbroker state scrub - | pulumi stack import")]
pub struct Args {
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

pub fn run(args: Args, env: &Env) -> ExitCode {
    let exit = match args.command {
        Command::Check(args) => check::run(&args, env),
        Command::Scrub(args) => scrub::run(&args),
    };
    ExitCode::from(exit as u8)
}

/// The files that one argument stands for.
fn inputs(path: &Path) -> Vec<Result<Input, (PathBuf, Unreadable)>> {
    if path.as_os_str() == "-" {
        return vec![Ok(Input::Stdin)];
    }
    if !state::is_folder(path) {
        return vec![Ok(Input::Named(path.to_owned()))];
    }
    state::search(path).collect()
}
