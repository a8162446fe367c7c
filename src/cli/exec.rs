use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::SocketAddr;

use super::output::Exit;
use crate::config::{Flags, is_loopback, setting};
use crate::env::Env;
use crate::handoff::stand_in;
use crate::lend::containers;
use crate::log::{self, Prefix};
use crate::model::Failure;
use crate::os::process::{become_command, remedy};
use crate::run::{self, Context};
use crate::vars;

pub(crate) const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a command with a broker that lives as long as it does
///
/// It ends as the command does. Its own failures are 125, 126 (cannot run) and 127 (not found).
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker exec -- terraform plan")]
pub(crate) struct Args {
    /// Start the command without getting a token first
    #[arg(long)]
    lazy: bool,
    /// Lend the identity to the containers that CMD starts
    ///
    /// CMD is `docker run`, `docker compose`, or the same of podman. In Compose the default is the services that have `build:`.
    #[arg(long, value_name = "SERVICES", num_args = 0..=1, require_equals = true, value_delimiter = ',', conflicts_with = "lazy")]
    containers: Option<Vec<String>>,
    /// Be the broker for the process with this id
    #[arg(long, hide = true, value_name = "PID")]
    helper_of: Option<u32>,
    #[command(flatten)]
    flags: Flags,
    /// The command and its arguments [default: your shell, if there is a profile]
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(mut args: Args, env: Env) -> Result<(), Exit> {
    #[cfg(target_os = "linux")]
    crate::os::process::init::leave_an_init_behind();
    check_listen(&args.flags).map_err(|failure| Exit::from(failure).with_code(OWN_FAILURE))?;
    let context = Context::new(args.flags, env, Prefix::OurName);
    let context = context.map_err(|mistakes| Exit::from(mistakes).with_code(OWN_FAILURE))?;
    if let Some(pid) = args.helper_of {
        return Ok(run::serve_as_helper(pid, args.lazy, &context)?);
    }
    if args.command.is_empty() {
        let is_unix_shell = cfg!(unix) || context.env.has(vars::MSYSTEM);
        let names = is_unix_shell
            .then_some(vars::SHELL)
            .into_iter()
            .chain(cfg!(windows).then_some(vars::COMSPEC));
        let shell = context
            .env
            .first(names)
            .and_then(|name| context.env.os(name))
            .unwrap_or("sh".as_ref());
        let no_command = || {
            Exit::from(Failure::usage(
                "there is no command to run",
                "give one after `--`, or name a profile with -p to get a shell",
            ))
            .with_code(OWN_FAILURE)
        };
        args.command.push(
            context
                .settings
                .profile
                .as_ref()
                .map(|_| shell.into())
                .ok_or_else(no_command)?,
        );
    }
    Err(become_tool(match &args.containers {
        Some(services) => containers::prepare(&context, services, &args.command),
        None => {
            run::exec::prepare(&context, args.lazy, &args.command).map(|env| (args.command, env))
        }
    }))
}

/// Becomes the command of a run that is ready. It returns only on failure.
pub(super) fn become_tool(prepared: Result<(Vec<OsString>, Env), Failure>) -> Exit {
    let (command, env) = match prepared {
        Ok(prepared) => prepared,
        Err(failure) => return Exit::from(failure).with_code(OWN_FAILURE),
    };
    log::finish();
    let (program, words) = (&command[0], stand_in::without_batch_file(&command, &env));
    let error = become_command(&words[0], &words[1..], env.as_map());
    let (code, fix) = match error.kind() {
        ErrorKind::NotFound => (NOT_FOUND, "check its name and PATH"),
        _ => (CANNOT_RUN, "check that it is a program, and its mode"),
    };
    Exit::from(Failure::system(
        format!("cannot run {}: {error}", program.display()),
        remedy(program, &error).unwrap_or_else(|| fix.into()),
    ))
    .with_code(code)
}

/// An address off loopback in a variable or the settings file is the daemon's, but a flag asks it of this run.
fn check_listen(flags: &Flags) -> Result<(), Failure> {
    let flag = flags.values.get(setting::listen.name);
    match flag.and_then(|text| text.trim().parse::<SocketAddr>().ok()) {
        Some(address) if !is_loopback(address.ip()) => Err(Failure::usage(
            format!("--listen {address} is off loopback, and a run serves only its own command"),
            "leave out --listen, or serve other machines and containers with `azbroker serve`",
        )),
        _ => Ok(()),
    }
}
