//! `azbroker state`: auth settings in Pulumi and Terraform files.

mod check;
mod print;
mod scrub;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::output::{FAILED, WRONG_INPUT};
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

/// In rising order, so that the worst of several files decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
enum Outcome {
    Success = 0,
    Failure = FAILED,
    BadInput = WRONG_INPUT,
}

pub fn run(args: Args) -> ExitCode {
    let exit = match args.command {
        Command::Check(args) => check::run(&args),
        Command::Scrub(args) => scrub::run(&args),
    };
    ExitCode::from(exit as u8)
}

/// The files that one argument stands for.
fn inputs(path: &Path) -> Vec<Result<Input, (PathBuf, Unreadable)>> {
    if path.as_os_str() == "-" {
        return vec![Ok(Input::Stdin)];
    }
    if !path.is_dir() {
        return vec![Ok(Input::Named(path.to_owned()))];
    }
    state::search(path).collect()
}
