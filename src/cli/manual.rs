//! Shell completions and the man page, both made from the command line's own definition.

use std::io;

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::Cli;
use super::output::{Exit, print};
use crate::model::Failure;

/// Print a shell's completions
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker completions bash > ~/.local/share/bash-completion/completions/azbroker"
)]
pub struct CompletionsArgs {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

/// Print the man page, or that of one command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker man exec | man -l -")]
pub struct ManArgs {
    /// A command, such as `exec` or `state check`
    command: Vec<String>,
}

pub fn completions(args: &CompletionsArgs) -> Result<(), Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "azbroker", &mut script);
    print(script)
}

pub fn man(args: &ManArgs) -> Result<(), Exit> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let command = args
        .command
        .iter()
        .try_fold(&root, |command, name| command.find_subcommand(name));
    let command = command.ok_or_else(|| {
        Exit::wrong_input(Failure::usage(
            "there is no such command",
            "see `azbroker --help`",
        ))
    })?;
    print(page(command).expect("writing to memory cannot fail"))
}

fn page(command: &Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page)?;
    Ok(page)
}
