use super::flags::one_of;
use super::output::{Exit, FAILED, print};
use crate::config::Flags;
use crate::env::Env;
use crate::log::Prefix;
use crate::model::Failure;
use crate::run::{Context, block_on};
use crate::setup::service::{self, Manager, Standing};

/// Run the daemon at login
///
/// It is a systemd user unit, a launchd agent or a Windows logon entry. The flags of `install` go to `serve`.
/// `status` exits 1 unless the service is installed and the daemon answers.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker service install")]
pub(crate) struct Args {
    #[arg(value_enum)]
    action: Action,
    /// With install, keep the flags that the service has now, except those that are given
    #[arg(long, hide_short_help = true)]
    keep_flags: bool,
    /// What starts the daemon, if not this system's own
    #[arg(long, hide = true, value_parser = one_of::<Manager>())]
    manager: Option<Manager>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    Install,
    Uninstall,
    Status,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let manager = args.manager.unwrap_or(Manager::NATIVE);
    let mut flags = args.flags;
    if args.keep_flags {
        let (_, kept) = block_on(async {
            service::installed(manager, &env).await.ok_or_else(|| {
                Failure::usage("the service is not installed", "leave out --keep-flags")
            })
        })?;
        flags.config = flags.config.or(kept.config);
        flags.values = kept.values.into_iter().chain(flags.values).collect();
    }
    let context = |env| Context::apart_from_shell(flags, env, Prefix::OurName);
    match args.action {
        Action::Install => {
            let context = context(env)?;
            block_on(context.leave_run())?;
            Ok(block_on(service::install(manager, &context))?)
        }
        // `uninstall` loads no settings, so that wrong ones cannot stand in its way.
        Action::Uninstall => Ok(block_on(service::uninstall(manager, &env))?),
        Action::Status => {
            let Standing { file, url } = block_on(service::status(manager, &context(env)?))?;
            print(format!(
                "installed  {}\nrunning    {}\n",
                file.as_ref()
                    .map_or("no".into(), |file| file.display().to_string()),
                url.as_deref().unwrap_or("no")
            ))?;
            file.and(url).map(drop).ok_or(Exit::quietly(FAILED.into()))
        }
    }
}
