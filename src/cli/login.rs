//! `login` and `logout`.

use std::ffi::OsString;

use super::output::Exit;
use crate::config::{Flags, profiles, setting};
use crate::env::Env;
use crate::log::Prefix;
use crate::model::{Failure, ProfileName};
use crate::profile::login::{self, Login};
use crate::run::{Context, block_on};
use crate::vars;

/// Sign a profile in with the real az, and add the profile if it is new
///
/// With no NAME and no profile, it signs your own az in.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker login prod --tenant-id contoso.example -- --use-device-code"
)]
pub(crate) struct LoginArgs {
    /// The profile
    #[arg(conflicts_with = "profile")]
    name: Option<String>,
    /// Sign out first, so that az keeps no older token
    #[arg(long)]
    fresh: bool,
    /// Sign out first, and ask for multi-factor authentication
    #[arg(long)]
    mfa: bool,
    #[command(flatten)]
    flags: Flags,
    /// More arguments for az login
    #[arg(last = true, value_name = "AZ_ARGS")]
    az_arguments: Vec<OsString>,
}

/// Sign a profile out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker logout prod")]
pub(crate) struct LogoutArgs {
    /// The profile
    #[arg(conflicts_with = "profile")]
    name: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn login(args: LoginArgs, env: Env) -> Result<(), Exit> {
    let flags = Flags {
        allows_new_profile: true,
        ..with_profile(args.flags, args.name, &env)
    };
    let known = profiles::names(&flags, &env)?;
    let context = Context {
        uses_daemon_as_cache: false,
        ..Context::apart_from_shell(flags, env, Prefix::OurName)?
    };
    let is_new = context
        .settings
        .profile
        .as_ref()
        .is_some_and(|name| !known.iter().any(|known| known == name.as_str()));
    // The run's profile came from another file, and a namesake would take over its folder.
    if is_new
        && context.env.has(vars::AZBROKER_AZ_FOLDER)
        && context.env.text(vars::AZBROKER_PROFILE).as_deref()
            == context.settings.profile.as_ref().map(ProfileName::as_str)
    {
        return Err(Exit::wrong_input(Failure::usage(
            "this run's profile is not in the settings file",
            "give the run's --config",
        )));
    }
    let how = Login {
        is_new,
        is_fresh: args.fresh,
        with_mfa: args.mfa,
        az_arguments: &args.az_arguments,
    };
    block_on(context.keep_to_run())?;
    Ok(login::login(&context, &how)?)
}

pub(crate) fn logout(args: LogoutArgs, env: Env) -> Result<(), Exit> {
    let context = Context::apart_from_shell(
        with_profile(args.flags, args.name, &env),
        env,
        Prefix::OurName,
    )?;
    block_on(context.keep_to_run())?;
    Ok(login::logout(&context)?)
}

/// Inside a profile's run these commands mean that profile, although its variable is our own export.
fn with_profile(mut flags: Flags, name: Option<String>, env: &Env) -> Flags {
    flags.config = flags.config.or_else(|| env.path(vars::AZBROKER_CONFIG));
    if let Some(name) = name.or_else(|| env.text(vars::AZBROKER_PROFILE)) {
        flags.values.entry(setting::profile.name).or_insert(name);
    }
    flags
}
