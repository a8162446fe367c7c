//! `exec` becomes its command, and the broker is a detached helper beside it. So the command gets
//! each signal exactly once, and its exit status and its terminal need no relaying.

mod helper;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;

use super::context::{Context, block_on};
use super::log::{self, Prefix};
use super::output::{Exit, tell};
use super::stand_in;
use crate::config::{ALWAYS_LOGGED, Callers, Env, Flags, LogFormat};
use crate::handoff::environment::{Handoff, STAND_IN, Via};
use crate::os::process::become_command;
use crate::source::{CREDENTIAL_VARIABLES, STAND_IN_MARKER};
use crate::token::{Account, Failure, Kind, Secret};

pub const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a command with a broker that lives as long as it does
///
/// It ends as the command does. Its own failures are 125, 126 (cannot run) and 127 (not found).
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker exec -- terraform plan")]
pub struct Args {
    /// Start the command without getting a token first
    #[arg(long)]
    lazy: bool,
    /// How providers get their tokens
    #[arg(long, value_enum, default_value = "endpoint")]
    via: Via,
    /// Be the broker for the process with this id
    #[arg(long, hide = true, value_name = "PID")]
    helper_of: Option<u32>,
    #[command(flatten)]
    flags: Flags,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// A broker that is listening, ours or an outer one.
struct Ready {
    url: String,
    key: Option<Secret>,
    /// `None` under `--lazy`, when no source has been found yet.
    account: Option<Account>,
    stand_in: Result<PathBuf, Failure>,
    is_outer: bool,
}

pub fn run(args: Args, env: Env) -> Result<(), Exit> {
    let own_failure = |exit: Exit| exit.with_code(OWN_FAILURE);
    let context = Context::new(args.flags.clone(), env, Prefix::OurName).map_err(own_failure)?;
    if let Some(pid) = args.helper_of {
        return helper::serve(pid, args.lazy, &context);
    }
    let env = prepare(&args, &context).map_err(own_failure)?;
    log::finish();
    let program = &args.command[0];
    let error = become_command(program, &args.command[1..], env.as_map());
    let (code, fix) = match error.kind() {
        ErrorKind::NotFound => (NOT_FOUND, "check its name and PATH"),
        _ => (CANNOT_RUN, "check that it is a program, and its mode"),
    };
    Err(Exit::from(Failure::source(
        format!("cannot run {}: {error}", program.display()),
        fix,
    ))
    .with_code(code))
}

/// The command's environment, once a broker is ready for it.
fn prepare(args: &Args, context: &Context) -> Result<Env, Exit> {
    let Context { env, settings, .. } = context;
    let ready = match outer_broker(args.lazy, context)? {
        Some(outer) => outer,
        None => helper::start(args.lazy, &args.flags)?,
    };
    let stand_in = match &ready.stand_in {
        Ok(folder) => Some(folder.as_path()),
        Err(failure) if args.via == Via::Cli => return Err(failure.clone().into()),
        Err(failure) => {
            tracing::warn!(
                "{}",
                failure
                    .clone()
                    .within("a tool that runs az will not reach the broker")
                    .with_fix()
            );
            None
        }
    };
    // With `callers = key`, a daemon's `env` has put the key in the URL, and providers need it there.
    let key_in_url = ready.is_outer
        && env
            .text("ARM_MSI_ENDPOINT")
            .is_some_and(|url| url.starts_with("http://azbroker:"));
    if settings.callers == Callers::Key && args.via == Via::Endpoint && !key_in_url {
        tracing::warn!(
            "callers is `key`, which azurerm and azuread cannot present here; use `--via cli` for them"
        );
    }
    if env.text("AZURE_USERNAME").is_some() && env.text("AZURE_PASSWORD").is_some() {
        tracing::warn!(
            "AZURE_USERNAME and AZURE_PASSWORD are not used: the broker does not sign in with a password"
        );
    }
    announce(&ready, context);
    let (key, account) = (ready.key.as_ref(), ready.account.as_ref());
    let handoff = Handoff {
        settings,
        url: &ready.url,
        key,
        key_in_url,
        via: args.via,
        account,
        stand_in,
    };
    Ok(handoff.changes(env).applied_to(env))
}

fn outer_broker(lazy: bool, context: &Context) -> Result<Option<Ready>, Exit> {
    if !context.env.has(crate::handoff::environment::URL) {
        return Ok(None);
    }
    let Some((client, status)) = block_on(context.running_broker(!lazy))? else {
        return Ok(None);
    };
    let own = context.env.users_own();
    if let Some(variable) = CREDENTIAL_VARIABLES
        .iter()
        .copied()
        .flatten()
        .find(|name| !name.starts_with("IDENTITY_") && own.text(name).is_some())
    {
        tracing::warn!(
            "{variable} is not used, since a broker is already running; unset AZBROKER_URL to use it"
        );
    }
    let inherited = context
        .env
        .path(STAND_IN)
        .filter(|folder| folder.join(STAND_IN_MARKER).exists());
    Ok(Some(Ready {
        url: client.url(),
        key: client.key().cloned(),
        account: Some(status.account),
        stand_in: inherited.map_or_else(|| stand_in::lasting_folder(&context.env), Ok),
        is_outer: true,
    }))
}

/// Shown whatever the log's level: the identity is always visible.
fn announce(ready: &Ready, context: &Context) {
    let mut news = match &ready.account {
        Some(account)
            if account.kind == Kind::ManagedIdentity
                && account.principal.client_id.is_none()
                && account.principal.object_id.is_none() =>
        {
            format!(
                "running as a managed identity of this host, through {}",
                account.source
            )
        }
        Some(account) => format!("running as {account}"),
        None => "running with no source found yet".into(),
    };
    if ready.is_outer {
        news = format!("{news}, from the broker at {}", ready.url);
    }
    match context.settings.log_format {
        LogFormat::Text => {
            log::finish();
            tell(news);
        }
        LogFormat::Json => tracing::info!(target: ALWAYS_LOGGED, "{news}"),
    }
}
