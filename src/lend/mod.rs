//! Lends a run to a container or to another machine.
//!
//! A *relay* listens on the loopback of the far end, and passes each request along a *line* to the
//! *lender*. That trusts nothing on the line, and asks the run's broker for what a run may give away.

pub(crate) mod containers;
mod lender;
mod line;
mod relay;
mod sidekick;
pub(crate) mod ssh;

use std::ffi::OsString;
use std::sync::Arc;

use crate::config::{Via, setting};
use crate::env::Env;
use crate::model::Failure;
use crate::run::{self, Context};

#[cfg(fuzzing)]
pub(crate) use lender::request;

/// The first argument that makes this binary one of the processes that lending needs.
pub(crate) const PART_COMMAND: &str = "__lend";
const IN_CONTAINER: &str = "container";
const CHECK_RELAY: &str = "check";
const ON_MACHINE: &str = "machine";

pub(crate) fn run_part(args: &[OsString], env: &Env) -> Result<(), Failure> {
    let args = Vec::from_iter(args.iter().filter_map(|arg| arg.to_str()));
    match args[..] {
        [IN_CONTAINER] => containers::inside::relay(),
        [CHECK_RELAY, identity] => containers::inside::check_relay(identity),
        [ON_MACHINE, socket] => ssh::start_shell(socket, env).map(|never| match never {}),
        [orders] if let Ok(orders) = serde_json::from_str(orders) => sidekick::obey(orders, env),
        _ => Err(Failure::usage(
            format!("{PART_COMMAND} is for azbroker's own use"),
            "use one version of azbroker at both ends",
        )),
    }
}

/// Starts the run that is to be lent, and returns the environment of its command.
fn start_run(context: &Context, words: &[OsString]) -> Result<Env, Failure> {
    if context.settings.via == Via::Oidc {
        return Err(Failure::usage(
            "an OIDC assertion never goes to a container or to another machine",
            "leave out --via, or use `--via cli`",
        ));
    }
    // On this route the broker gives out no assertion, even if the command passes its variables on.
    let mut context = context.clone();
    if context.settings.via == Via::Auto {
        Arc::make_mut(&mut context.settings).via = Via::Cli;
        (context.flags.values).insert(setting::via.name, <&str>::from(Via::Cli).into());
    }
    run::exec::prepare(&context, false, words)
}

fn random_name() -> Result<String, Failure> {
    let name = getrandom::u64().map_err(|error| {
        Failure::system(format!("cannot make a random name: {error}"), "try again")
    });
    Ok(format!("{:016x}", name?))
}
