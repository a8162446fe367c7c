use super::exec::{OWN_FAILURE, become_tool};
use super::output::Exit;
use crate::config::Flags;
use crate::env::Env;
use crate::lend::{containers, ssh};
use crate::log::Prefix;
use crate::run::Context;

/// Lend your identity to running containers, until Ctrl-C
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker attach -p dev shop-api-1\n\nContainers that were created under `exec --containers` have all of a run's variables. Any other gets only `az`."
)]
pub(crate) struct AttachArgs {
    /// The engine's program [default: docker if it is on PATH, else podman]
    #[arg(long, value_name = "PROGRAM")]
    engine: Option<String>,
    #[command(flatten)]
    flags: Flags,
    /// The containers' names or ids
    #[arg(value_name = "CONTAINER", required = true)]
    containers: Vec<String>,
}

/// Open a shell or run a command on another machine, with your identity
///
/// That machine needs the same version of azbroker. Options for ssh come after ours, and its own -p after the host.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker ssh -p dev buildbox terraform plan")]
pub(crate) struct SshArgs {
    #[command(flatten)]
    flags: Flags,
    /// The arguments of ssh: its options, the host, and a command if you want no shell
    #[arg(
        value_name = "ARG",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    args: Vec<String>,
}

pub(crate) fn attach(args: AttachArgs, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    Ok(containers::attach(
        &context,
        args.engine.as_deref(),
        &args.containers,
    )?)
}

pub(crate) fn ssh(args: SshArgs, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName);
    let context = context.map_err(|mistakes| Exit::from(mistakes).with_code(OWN_FAILURE))?;
    Err(become_tool(ssh::prepare(&context, &args.args)))
}
