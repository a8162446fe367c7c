//! `exec` becomes its command, and the broker is a detached helper beside it. So the command gets
//! each signal exactly once, and its exit status and its terminal need no relaying.

mod helper;
mod notices;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;

use super::context::{Context, block_on};
use super::log::{self, Prefix};
use super::output::Exit;
use super::running::{self, Running};
use super::stand_in;
use crate::config::{Cloud, Env, Flags};
use crate::handoff::environment::{
    EXEC_RUN, Handoff, RUN, STAND_IN, URL, Via, is_daemons_shell, new_run,
};
use crate::os::process::become_command;
use crate::source::STAND_IN_MARKER;
use crate::token::{Account, Failure, Secret};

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
    outer: Option<Outer>,
}

struct Outer {
    /// It is another `exec`'s, not a daemon.
    is_pinned: bool,
    cloud: Cloud,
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
    let ready = match outer_broker(args, context)? {
        Some(outer) => outer,
        None if settings
            .audit_log
            .as_ref()
            .is_some_and(|log| log.as_os_str() == "/dev/stdout") =>
        {
            let cause = "audit_log is /dev/stdout, which belongs to the command";
            return Err(Failure::source(cause, "use /dev/stderr or a file").into());
        }
        None => helper::start(args.lazy, &args.flags)?,
    };
    let stand_in = match &ready.stand_in {
        Ok(folder) => Some(folder.as_path()),
        Err(failure) if args.via == Via::Cli => return Err(failure.clone().into()),
        Err(failure) => {
            let failure = failure
                .clone()
                .within("a tool that runs az will not reach the broker");
            tracing::warn!("{}", failure.with_fix());
            None
        }
    };
    let outer = ready.outer.as_ref();
    let inherited_run = env
        .text(RUN)
        .filter(|_| outer.is_some_and(|outer| outer.is_pinned));
    let handoff = Handoff {
        settings,
        url: &ready.url,
        key: ready.key.as_ref(),
        // Where a daemon's `env` has put the key in the URL, providers need it there.
        key_in_url: outer.is_some()
            && env
                .text("ARM_MSI_ENDPOINT")
                .is_some_and(|url| url.starts_with("http://azbroker:")),
        via: args.via,
        account: ready.account.as_ref(),
        cloud: outer.map_or(settings.cloud, |outer| outer.cloud),
        callers: outer.map_or(settings.callers, |_| context.callers()),
        stand_in,
        run: Some(inherited_run.unwrap_or_else(|| new_run(EXEC_RUN))),
    };
    let changes = handoff.changes(env);
    notices::surprises(context, &handoff, &changes);
    notices::identity(&ready, context);
    Ok(changes.applied_to(env))
}

fn outer_broker(args: &Args, context: &Context) -> Result<Option<Ready>, Exit> {
    let finding = async {
        let Some(running) = running::find(context, !args.lazy).await? else {
            return Ok(None);
        };
        running.check_guards(context)?;
        if args.via == Via::Endpoint {
            running.check_subscription().await?;
        }
        Ok(Some(running))
    };
    // Most runs have none, and need no runtime to know it.
    let found = if context.env.has(URL) {
        block_on(finding)?
    } else {
        None
    };
    let Some(Running { client, status }) = found else {
        return Ok(None);
    };
    let status = match status {
        Err(failure) if !args.lazy => return Err(failure.into()),
        status => status
            .inspect_err(|failure| tracing::warn!("{}", failure.with_fix()))
            .ok(),
    };
    let inherited = context
        .env
        .path(STAND_IN)
        .filter(|folder| folder.join(STAND_IN_MARKER).exists());
    Ok(Some(Ready {
        url: client.url(),
        key: client.key().cloned(),
        stand_in: inherited.map_or_else(|| stand_in::lasting_folder(&context.env), Ok),
        outer: Some(Outer {
            is_pinned: status
                .as_ref()
                .map_or(!is_daemons_shell(&context.env), |status| status.pinned),
            cloud: status
                .as_ref()
                .and_then(|status| Cloud::parse(&status.cloud).ok())
                .unwrap_or(context.settings.cloud),
        }),
        account: status.map(|status| status.account),
    }))
}
