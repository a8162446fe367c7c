//! `-h` fits on one screen, and shows only what most people need. `--help` has everything.

use std::ffi::OsString;

use clap::Command;
use clap::builder::Styles;

use crate::config::{SETTINGS, Setting, setting};
use crate::terminal::{BOLD, HEADING};

pub(crate) const STYLES: Styles = Styles::styled()
    .header(HEADING)
    .usage(HEADING)
    .literal(BOLD);

const RARE_COMMANDS: [&str; 10] = [
    "attach",
    "ssh",
    "logout",
    "wait",
    "stop",
    "flush",
    "credential",
    "stand-in",
    "completions",
    "man",
];

/// The settings that matter most to a command.
fn main_settings(command: &str) -> &'static [&'static Setting] {
    match command {
        "exec" => &[
            setting::profile,
            setting::subscription_id,
            setting::expect_principal,
        ],
        "login" => &[
            setting::tenant_id,
            setting::subscription_id,
            setting::client_id,
        ],
        "serve" => &[
            setting::listen,
            setting::source,
            setting::callers,
            setting::key_file,
        ],
        "service" | "wait" | "stop" | "flush" => &[setting::listen],
        "logout" | "profiles" => &[],
        _ => &[setting::profile],
    }
}

/// `root`, cut down if `args` ask for short help.
pub(crate) fn shortened(root: Command, args: &[OsString]) -> Command {
    let own = || args.iter().skip(1).take_while(|word| *word != "--");
    if own().any(|word| word == "--help" || word == "help")
        || !(args.len() < 2 || own().any(|word| word == "-h"))
    {
        return root;
    }
    let mut root = root.disable_help_subcommand(true).after_help(
        "Example: azbroker exec -- terraform plan\n`azbroker --help` lists the other commands.",
    );
    root.build();
    root.mut_subcommands(|command| {
        let is_rare = RARE_COMMANDS.contains(&command.get_name());
        with_main_settings(command).hide(is_rare)
    })
}

fn with_main_settings(command: Command) -> Command {
    let shown = main_settings(command.get_name());
    let command = command.mut_args(|arg| {
        let is = |setting: &&Setting| setting.name == arg.get_id();
        if !SETTINGS.iter().any(is) && arg.get_id() != "config" {
            return arg;
        }
        let (is_hidden, help) = (
            !shown.iter().any(is),
            arg.get_help().map(ToString::to_string).unwrap_or_default(),
        );
        let first_sentence = help
            .split(" [default")
            .flat_map(|text| text.split(['.', ':']))
            .next()
            .unwrap_or_default()
            .to_owned();
        arg.hide_short_help(is_hidden)
            .help(first_sentence)
            .help_heading(None)
    });
    // Short help keeps only the heading of the examples, and the first of them.
    let notes = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let example = Vec::from_iter(notes.lines().take(2)).join("\n");
    command
        .after_help(example)
        .mut_subcommands(with_main_settings)
}
