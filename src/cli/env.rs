use std::ffi::OsString;
use std::io::IsTerminal;

use clap::ValueEnum;
use clap::error::ErrorKind;

use super::output::{Exit, print};
use crate::config::{Flags, Via, parse_origin, setting};
use crate::env::Env;
use crate::handoff::ci;
use crate::handoff::shell::{Format, render, render_what_fits};
use crate::log::Prefix;
use crate::model::Failure;
use crate::plan::Changes;
use crate::run::{Context, shell};
use crate::vars;

const EXAMPLES: &str = r#"Example:
  eval "$(azbroker env)"
  azbroker env --format fish | source
  azbroker env --format powershell | Out-String | Invoke-Expression
  for /f "delims=" %i in ('azbroker env --format cmd') do @%i
  azbroker env -p dev --only sdk > azure.env
  azbroker env --format github >> "$GITHUB_ENV""#;

/// Print what to set and unset so that tools use `azbroker serve`
///
/// It needs no daemon. Give it the daemon's listen, callers and key_file. With a key_file, the
/// output holds the key. It fails if a running daemon is not the identity that the settings ask for.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell or file to write for [default: sh, or on Windows outside Git Bash, powershell]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Put the stand-in az first on PATH with --url or --format dotenv too
    #[arg(long, hide_short_help = true)]
    stand_in: bool,
    /// Where the tools reach the daemon, if not at listen on this machine
    #[arg(long, value_name = "URL", value_parser = http_origin)]
    url: Option<url::Url>,
    /// Print only what an application's SDK needs, as a dotenv file for an IDE
    #[arg(long, value_enum, value_name = "TOOLS", conflicts_with_all = ["stand_in", "unset", "via"])]
    only: Option<Only>,
    /// Undo an earlier env, and give the shell its own values back
    #[arg(long, conflicts_with_all = ["stand_in", "url", "profile"])]
    unset: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    Sdk,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let of_only = args.only.map(|Only::Sdk| Format::Dotenv);
    let format = (args.format.or(of_only)).unwrap_or_else(|| Format::usual(&env));
    let profile = args.flags.values.get(setting::profile.name).cloned();
    if args.unset {
        return unset(format, &env).inspect_err(|_| drop(print(format.failing_script())));
    }
    enter(args, format, &env).inspect_err(|_| shut_out(profile, format, &env))
}

/// A command line that cannot be parsed leaves the shell as any other failure would.
pub(crate) fn after_wrong_usage(args: &[OsString], usage: &clap::Error, env: &Env) {
    let words = Vec::from_iter(args.iter().map(|word| word.to_string_lossy()));
    let value_of = |flag: &str| {
        let at = words.iter().position(|word| word.starts_with(flag))?;
        Some(match words[at][flag.len()..].trim_start_matches('=') {
            "" => words.get(at + 1).map_or("", |next| next),
            joined => joined,
        })
    };
    let format = value_of("--format").and_then(|name| Format::from_str(name, true).ok());
    let format = format.unwrap_or_else(|| Format::usual(env));
    match value_of("--profile").or(value_of("-p")) {
        None if value_of("--unset").is_some() => drop(print(format.failing_script())),
        // A word that we do not know may have been meant as `-p`, or as its value.
        None if usage.kind() == ErrorKind::UnknownArgument => {
            shut_out(Some(String::new()), format, env);
        }
        profile => shut_out(profile.map(String::from), format, env),
    }
}

/// If a profile was asked for, this keeps the shell from going on as whoever it was before.
fn shut_out(flag: Option<String>, format: Format, env: &Env) {
    let profile = flag.or_else(|| env.users_own().text(vars::AZBROKER_PROFILE));
    if format.is_shell()
        && !std::io::stdout().is_terminal()
        && let Some(mut changes) = profile.and_then(|name| shell::shut_out(&name, env))
    {
        if format.can_keep_copies() {
            changes.save_users_values(env);
        }
        drop(render_what_fits(changes, format).map(print));
    }
}

fn unset(format: Format, env: &Env) -> Result<(), Exit> {
    print(render(&shell::leave(env)?, format)?)
}

fn enter(mut args: Args, format: Format, env: &Env) -> Result<(), Exit> {
    let is_for_sdk = args.only.is_some();
    if is_for_sdk && format.is_shell() {
        return Err(Exit::wrong_input(Failure::usage(
            "in a shell, --only sdk would leave the other tools as somebody else",
            "leave out --only for a shell, or --format for an IDE's file",
        )));
    } else if is_for_sdk {
        // The other routes need a stand-in on `PATH`.
        (args.flags.values).insert(setting::via.name, <&str>::from(Via::Endpoint).into());
    }
    let context = Context::apart_from_shell(args.flags, env.clone(), Prefix::OurName)?;
    let reader = shell::Reader {
        url: args.url.map(|url| url.origin().ascii_serialization()),
        format,
        wants_stand_in: args.stand_in,
        is_for_sdk,
    };
    if shell::stays(&context, &reader)? {
        return print(render(&Changes::default(), format)?);
    }
    let (mut changes, key) = shell::prepare(&context, env, &reader)?;
    if is_for_sdk {
        changes.keep_only_sdks();
    } else if format.can_keep_copies() {
        changes.save_users_values(env);
    }
    let script = render(&changes, format)?;
    if let Some(key) = key
        && format == Format::Github
        && context.env.is_true(vars::GITHUB_ACTIONS)
    {
        // GitHub prints the environment file's values above every later step.
        ci::Format::Github.mask(&key);
    }
    print(script)
}

fn http_origin(text: &str) -> Result<url::Url, String> {
    Some(parse_origin(text)?)
        .filter(|url| url.scheme() == "http")
        .ok_or_else(|| "the daemon speaks only http".into())
}
