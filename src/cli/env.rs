use std::io::Write;

use super::context::Context;
use super::log::Prefix;
use super::output::{Exit, print};
use super::stand_in;
use crate::config::{Callers, Env, Flags, base_url, is_loopback_host, parse_origin, read_key};
use crate::handoff::environment::{Handoff, RUN, Via, is_daemons_shell, key_for_url, new_run};
use crate::handoff::shell::{Format, render};
use crate::token::{Failure, Secret};

const EXAMPLES: &str = r#"Example:
  eval "$(azbroker env)"
  azbroker env --format fish | source
  azbroker env --format powershell | Out-String | Invoke-Expression
  azbroker env --format github >> "$GITHUB_ENV""#;

/// Print what to set and unset so that tools use `azbroker serve`
///
/// It needs no daemon. Give it the daemon's listen, callers and key_file. With a key_file, the
/// output holds the key.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell or file to write for
    #[arg(long, value_enum, default_value = if cfg!(windows) { "powershell" } else { "sh" })]
    format: Format,
    /// Also put the stand-in az first on PATH, for states that say "use the CLI"
    #[arg(long)]
    stand_in: bool,
    /// Where the tools reach the daemon, if not at listen on this machine
    #[arg(long, value_name = "URL", value_parser = http_origin)]
    url: Option<url::Url>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, env: Env) -> Result<(), Exit> {
    let Context { env, settings, .. } = Context::new(args.flags, env, Prefix::OurName)?;
    let key = settings
        .key_file
        .as_deref()
        .map(read_key)
        .transpose()
        .map_err(Exit::wrong_input)?;
    let stand_in = args
        .stand_in
        .then(|| stand_in::lasting_folder(&env))
        .transpose()?;
    let url = args.url.map_or_else(
        || base_url(settings.listen),
        |url| url.origin().ascii_serialization(),
    );
    let is_remote =
        !parse_origin(&url).is_ok_and(|url| url.host_str().is_some_and(is_loopback_host));
    if url.ends_with(":0") {
        tracing::warn!("no daemon is reached at port 0: give --url the address that it logged");
    }
    if is_remote && key.is_none() {
        return Err(Exit::wrong_input(Failure::source(
            "--url is off loopback, where a key is needed",
            "set key_file",
        )));
    }
    let same_shell = env.text(RUN).filter(|_| is_daemons_shell(&env));
    let handoff = Handoff {
        settings: &settings,
        url: &url,
        key: key.as_ref(),
        key_in_url: is_remote || settings.callers == Callers::Key,
        via: Via::Endpoint,
        // A shell outlives `az account set`, so it gets only what is configured.
        account: None,
        cloud: settings.cloud,
        callers: settings.callers,
        stand_in: stand_in.as_deref(),
        run: args
            .stand_in
            .then(|| same_shell.unwrap_or_else(|| new_run("shell"))),
    };
    let script = render(&handoff.changes(&env), args.format)?;
    if let Some(key) = key
        .as_ref()
        .filter(|_| args.format == Format::Github && env.is_true("GITHUB_ACTIONS"))
    {
        mask_in_github_logs(key);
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
