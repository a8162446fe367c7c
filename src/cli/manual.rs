//! Shell completions and the man page, both made from the command line's own definition.

use std::io;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::Cli;
use super::output::{Exit, print};
use crate::config::setting;
use crate::model::Failure;

/// Print a shell's completions
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker completions bash > ~/.local/share/bash-completion/completions/azbroker"
)]
pub(crate) struct CompletionsArgs {
    /// The shell to complete for
    shell: Shell,
}

/// Print the man page, or that of one command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker man exec | man -l -")]
pub(crate) struct ManArgs {
    /// A command, such as `exec` or `state check`
    command: Vec<String>,
}

/// clap's scripts can only list fixed values. So a profile is given this fixed value, which is then replaced by a call to us.
const PLACEHOLDER: &str = "PROFILE_NAMES";
const LIST_PROFILES: &str = "azbroker profiles --names";

pub(crate) fn completions(args: &CompletionsArgs) -> Result<(), Exit> {
    let (mut script, mut root) = (Vec::new(), Cli::command());
    root.build();
    clap_complete::generate(
        args.shell,
        &mut with_placeholder(root),
        "azbroker",
        &mut script,
    );
    let script = String::from_utf8_lossy(&script);
    let names = format!("{LIST_PROFILES} 2>/dev/null");
    print(match args.shell {
        Shell::Bash => script.replace(PLACEHOLDER, &format!("$({names})")),
        Shell::Zsh => script.replace(&format!("({PLACEHOLDER})"), &format!("{{compadd -- $({names})}}")),
        Shell::Fish => format!(
            "{}complete -c azbroker -n '__fish_seen_subcommand_from login logout set rename remove' -f -a '({names})'\n",
            script.replace(&format!("{PLACEHOLDER}\\t''"), &format!("({names})"))
        ),
        // clap's script for PowerShell completes no values, so we add a step for profiles.
        Shell::PowerShell => without_usings(&script).replacen("    $commandElements = ", &format!(
            "    $before = @($commandAst.CommandElements | Where-Object {{ $_.Extent.EndOffset -lt $cursorPosition }})[-1]
    if (\"$before\" -cin '-p', '--profile', '--from', 'login', 'logout', 'set', 'rename', 'remove' -and $wordToComplete -notlike '-*') {{
        return @({LIST_PROFILES} 2>$null) -like \"$wordToComplete*\"
    }}
    $commandElements = "), 1),
        _ => script.into(),
    })
}

/// `using` is allowed only at the top of a file, and this script may be added to the end of a profile.
fn without_usings(script: &str) -> String {
    let lines = script
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("using namespace "));
    String::from_iter(lines)
        .replace(
            "[CompletionResult",
            "[System.Management.Automation.CompletionResult",
        )
        .replace(
            "[StringConstant",
            "[System.Management.Automation.Language.StringConstant",
        )
}

fn with_placeholder(command: Command) -> Command {
    let command = command.mut_args(|arg| {
        if [setting::profile.name, "name", "from"].contains(&arg.get_id().as_str()) {
            arg.value_parser([PLACEHOLDER])
        } else {
            arg
        }
    });
    command.mut_subcommands(with_placeholder)
}

pub(crate) fn man(args: &ManArgs) -> Result<(), Exit> {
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
