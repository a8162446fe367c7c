use super::output::Exit;
use crate::config::Flags;
use crate::env::Env;
use crate::log::Prefix;
use crate::os::{memory, systemd};
use crate::run::{Context, block_on, daemon};
use crate::vars;

/// Run the daemon, or the sidecar
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker serve &\n  eval \"$(azbroker env)\" && azbroker wait && terraform plan"
)]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(args: Args, mut env: Env) -> Result<(), Exit> {
    memory::return_large_blocks();
    // This comes first, since reading the settings starts a thread. With no LISTEN_PID, the socket may be another's.
    let inherited = if env.has(vars::LISTEN_PID) {
        systemd::inherited_listener()
    } else {
        Ok(None)
    };
    // A daemon is no part of the run that it may have been started in.
    env.remove(vars::AZBROKER_OVERRULED);
    let context = Context::apart_from_shell(args.flags, env, Prefix::TimeAndLevel)?;
    Ok(block_on(async {
        context.leave_run().await?;
        daemon::serve(&context, inherited).await
    })?)
}
