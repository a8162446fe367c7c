//! The command line: the only place that prints or reads the real environment.

mod state;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "azbroker", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    State(state::Args),
}

/// Runs the `azbroker` command with this process's arguments and environment.
pub fn run() -> ExitCode {
    match Cli::parse().command {
        Command::State(args) => state::run(args),
    }
}
