use std::io::Write;

use super::output::{Exit, print};
use crate::config::{Flags, parse_origin, setting};
use crate::env::Env;
use crate::handoff::shell::{Format, render, render_what_fits};
use crate::log::Prefix;
use crate::model::Secret;
use crate::plan::key_for_url;
use crate::run::{Context, shell};
use crate::vars;

const EXAMPLES: &str = r#"Example:
  eval "$(azbroker env)"
  azbroker env --format fish | source
  azbroker env --format powershell | Out-String | Invoke-Expression
  for /f "delims=" %i in ('azbroker env --format cmd') do @%i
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
    #[arg(long)]
    stand_in: bool,
    /// Where the tools reach the daemon, if not at listen on this machine
    #[arg(long, value_name = "URL", value_parser = http_origin)]
    url: Option<url::Url>,
    /// Undo an earlier env, and give the shell its own values back
    #[arg(long, conflicts_with_all = ["stand_in", "url", "profile"])]
    unset: bool,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let format = args.format.unwrap_or_else(|| Format::usual(&env));
    if args.unset {
        return print(render(&shell::leave(&env)?, format)?);
    }
    let is_local = args.url.is_none();
    let profile = args.flags.values.get(setting::profile.name).cloned();
    let profile = profile.or_else(|| env.users_own().text(vars::AZBROKER_PROFILE));
    enter(args, format, &env).inspect_err(|_| {
        if format.is_shell()
            && is_local
            && let Some(mut changes) = profile.and_then(|name| shell::shut_out(&name, &env))
        {
            if format.can_keep_copies() {
                changes.save_users_values(&env);
            }
            drop(render_what_fits(changes, format).map(print));
        }
    })
}

fn enter(args: Args, format: Format, env: &Env) -> Result<(), Exit> {
    let context = Context::apart_from_shell(args.flags, env.clone(), Prefix::OurName)?;
    if format.is_shell()
        && let Some(name) = shell::profile_in_force(&context)
    {
        tracing::warn!(
            "this shell stays with the profile {name}; `azbroker env --unset` leaves it"
        );
        return Ok(());
    }
    let url = args.url.map(|url| url.origin().ascii_serialization());
    let (mut changes, key) =
        shell::prepare(&context, env, url, format == Format::Dotenv, args.stand_in)?;
    if format.can_keep_copies() {
        changes.save_users_values(env);
    }
    let script = render(&changes, format)?;
    if let Some(key) = key
        && format == Format::Github
        && context.env.is_true(vars::GITHUB_ACTIONS)
    {
        mask_in_github_logs(&key);
    }
    print(script)
}

/// GitHub prints the environment file's values above every later step. Its runner takes this
/// command from stderr too, and never shows it.
fn mask_in_github_logs(key: &Secret) {
    for spelling in [key.expose(), &key_for_url(key)] {
        drop(writeln!(
            std::io::stderr(),
            "::add-mask::{}",
            spelling.replace('%', "%25")
        ));
    }
}

fn http_origin(text: &str) -> Result<url::Url, String> {
    Some(parse_origin(text)?)
        .filter(|url| url.scheme() == "http")
        .ok_or_else(|| "the daemon speaks only http".into())
}
