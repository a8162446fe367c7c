//! Every command takes every setting, but its help shows only those that matter to it. `-h` fits on one screen.

use std::ffi::OsString;

use clap::builder::Styles;
use clap::{Arg, Command};

use crate::config::setting::*;
use crate::config::{SETTINGS, Setting, profiles};
use crate::terminal::{BOLD, HEADING};

pub(crate) const STYLES: Styles = Styles::styled()
    .header(HEADING)
    .usage(HEADING)
    .literal(BOLD);

const RARE_COMMANDS: [&str; 11] = [
    "attach",
    "ssh",
    "logout",
    "serve",
    "wait",
    "stop",
    "flush",
    "credential",
    "stand-in",
    "completions",
    "man",
];

const WHO: [&Setting; 4] = [subscription_id, tenant_id, client_id, source];
const LIMITS: [&Setting; 4] = [expect_principal, allow_resources, allow_tenants, audit_log];
const OF_DAEMON: [&Setting; 3] = [listen, callers, key_file];
const CREDENTIALS: [&Setting; 3] = [client_secret_file, client_certificate_file, oidc_token_file];
const THE_REST: &str = "Every other setting is a flag too: `azbroker serve --help` lists them all.";

/// The settings that a command's `-h` shows, and those that its `--help` adds.
fn settings_of(command: &str) -> [Vec<&'static Setting>; 2] {
    let of_run = || [&WHO[..], &LIMITS, &[via]].concat();
    match command {
        "exec" => [
            vec![profile, subscription_id, expect_principal],
            [of_run(), vec![container_image]].concat(),
        ],
        "attach" => [
            vec![profile],
            [&WHO[..], &LIMITS, &[container_image]].concat(),
        ],
        "ssh" | "start" => [vec![profile], of_run()],
        "login" => [
            vec![tenant_id, subscription_id],
            [&[client_id, cloud][..], &CREDENTIALS].concat(),
        ],
        "set" => [
            vec![tenant_id, subscription_id, account],
            profiles::settings().collect(),
        ],
        "serve" => [[&OF_DAEMON[..], &[source]].concat(), SETTINGS.into()],
        "env" => [
            vec![profile],
            [&[subscription_id, tenant_id, via][..], &OF_DAEMON].concat(),
        ],
        "token" | "whoami" | "doctor" => [vec![profile], WHO.into()],
        "service" | "wait" | "stop" | "flush" => [vec![listen], OF_DAEMON.into()],
        "credential" | "docker" | "git" => [vec![profile], Vec::new()],
        _ => Default::default(),
    }
}

/// `root`, cut down if `args` ask for help.
pub(crate) fn shortened(mut root: Command, args: &[OsString]) -> Command {
    let own = || args.iter().skip(1).take_while(|word| *word != "--");
    let is_long = own().any(|word| word == "--help" || word == "help");
    if is_long {
        root.build();
        return root.mut_subcommands(for_long_help);
    } else if args.len() >= 2 && !own().any(|word| word == "-h") {
        return root;
    }
    let mut root = root.disable_help_subcommand(true).after_help(
        "Example: azbroker exec -- terraform plan\n`azbroker --help` lists the other commands.",
    );
    root.build();
    root.mut_subcommands(|command| {
        let is_rare = RARE_COMMANDS.contains(&command.get_name());
        for_short_help(command).hide(is_rare)
    })
}

fn for_long_help(command: Command) -> Command {
    let [main, more] = settings_of(command.get_name());
    let mut notes = notes_of(&command);
    if !more.is_empty() && !["serve", "set"].contains(&command.get_name()) {
        notes = format!("{notes}\n\n{THE_REST}");
    }
    let shown = [main, more].concat();
    let command = command.mut_args(|arg| {
        let is_hidden = is_among(&arg, SETTINGS) && !is_among(&arg, &shown);
        if is_hidden { arg.hide(true) } else { arg }
    });
    command.after_help(notes).mut_subcommands(for_long_help)
}

fn for_short_help(command: Command) -> Command {
    let [shown, _] = settings_of(command.get_name());
    let command = command.mut_args(|arg| {
        if !is_among(&arg, SETTINGS) && arg.get_id() != "config" {
            return arg;
        }
        let (is_hidden, help) = (
            !is_among(&arg, &shown),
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
    let example = Vec::from_iter(notes_of(&command).lines().take(2)).join("\n");
    command.after_help(example).mut_subcommands(for_short_help)
}

fn notes_of(command: &Command) -> String {
    command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn is_among(arg: &Arg, settings: &[&Setting]) -> bool {
    settings.iter().any(|setting| setting.name == arg.get_id())
}
