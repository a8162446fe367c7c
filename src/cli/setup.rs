use super::output::Exit;
use crate::config::{Flags, setting};
use crate::env::Env;
use crate::log::Prefix;
use crate::model::Failure;
use crate::run::{Context, block_on};
use crate::setup::{docker, git};

/// Make Docker or git get their credentials from azbroker
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker setup docker contoso.azurecr.io\n  azbroker setup git"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// For Azure container registries, in Docker, podman, crane and oras
    ///
    /// With -p, these registries always get that profile. Otherwise they get the identity of the shell or the run.
    #[command(after_help = "Example:\n  azbroker setup docker contoso.azurecr.io")]
    Docker {
        /// The registries
        #[arg(value_name = "HOST", required_unless_present = "remove")]
        hosts: Vec<String>,
        /// Undo it, for every registry if none is named
        #[arg(long)]
        remove: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// For Azure DevOps
    ///
    /// With -p, git always gets that profile. Otherwise it gets the identity of the shell or the run.
    #[command(after_help = "Example:\n  azbroker setup git")]
    Git {
        /// Undo it
        #[arg(long)]
        remove: bool,
        #[command(flatten)]
        flags: Flags,
    },
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let (Tool::Docker { flags, .. } | Tool::Git { flags, .. }) = &args.tool;
    // The helper runs later and elsewhere, so a flag that it could not be given would be dropped silently.
    let is_kept = |name: &&str| *name == setting::profile.name;
    if !flags.values.keys().all(is_kept)
        || (flags.config.is_some() && matches!(args.tool, Tool::Docker { .. }))
    {
        return Err(Exit::wrong_input(Failure::usage(
            "the helper cannot be given that flag",
            "put the setting in a profile in the default settings file, and name it with -p",
        )));
    }
    let context = Context::apart_from_shell(flags.clone(), env, Prefix::OurName)?;
    let env = &context.env;
    let profile = if flags.has(setting::profile) {
        context.settings.profile.as_ref()
    } else {
        None
    };
    Ok(block_on(async {
        match &args.tool {
            Tool::Docker {
                hosts,
                remove: false,
                ..
            } => docker::register(hosts, profile, env).await,
            Tool::Docker { hosts, .. } => docker::unregister(hosts, env).await,
            Tool::Git { remove: false, .. } => git::register(flags, env).await,
            Tool::Git { .. } => git::unregister(env).await,
        }
    })?)
}
