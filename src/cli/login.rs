//! `login` and `logout`.

use std::ffi::OsString;

use super::output::Exit;
use crate::config::{Flags, SettingsFile, setting};
use crate::env::Env;
use crate::log::Prefix;
use crate::model::{Failure, ProfileName};
use crate::profile::login::{self, Login};
use crate::profile::logout;
use crate::run::{Context, block_on};
use crate::vars;

/// Sign a profile in, and add it if it is new
///
/// With no NAME and no profile, it signs your own az in.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker login prod --tenant contoso.example -- --use-device-code\n  azbroker login test --from prod --subscription 'Contoso Test'"
)]
pub(crate) struct LoginArgs {
    /// The profile
    #[arg(conflicts_with = "profile")]
    name: Option<String>,
    /// Add the profile on another one's sign-in, with no browser
    #[arg(long, value_name = "OTHER", value_parser = ProfileName::parse, conflicts_with_all = ["fresh", "mfa", "az_arguments"])]
    from: Option<ProfileName>,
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
    /// Sign every profile out. Your own az stays signed in
    #[arg(long, conflicts_with_all = ["name", "profile"])]
    all: bool,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn login(args: LoginArgs, env: Env) -> Result<(), Exit> {
    let flags = Flags {
        allows_new_profile: true,
        ..with_profile(args.flags, args.name, &env)
    };
    let file = SettingsFile::read(&flags, &env);
    let context = Context {
        uses_daemon_as_cache: false,
        ..Context::apart_from_shell(flags, env, Prefix::OurName)?
    };
    let name = context.settings.profile.as_ref();
    let is_new = name.is_some_and(|name| !file.has_profile(name));
    // The run's profile came from another file, and a namesake would take over its folder.
    if is_new
        && context.env.has(vars::AZBROKER_AZ_FOLDER)
        && context.env.text(vars::AZBROKER_PROFILE).as_deref() == name.map(ProfileName::as_str)
    {
        return Err(Exit::wrong_input(Failure::usage(
            "this run's profile is not in the settings file",
            "give the run's --config; if the profile is gone, first end this run, or evaluate `azbroker env --unset`",
        )));
    }
    let how = Login {
        file: &file,
        is_fresh: args.fresh,
        with_mfa: args.mfa,
        az_arguments: &args.az_arguments,
    };
    block_on(context.keep_to_run())?;
    match (&args.from, name) {
        (None, _) => Ok(login::login(&context, &how)?),
        (Some(other), Some(name)) => Ok(login::share(name, other, &context)?),
        (Some(_), None) => Err(Exit::wrong_input(Failure::usage(
            "--from needs a name for the new profile",
            "put that name after `login`",
        ))),
    }
}

pub(crate) fn logout(args: LogoutArgs, env: Env) -> Result<(), Exit> {
    let mut flags = with_profile(args.flags, args.name, &env);
    if args.all {
        flags.values.remove(setting::profile.name);
        let env = env.without([vars::AZBROKER_PROFILE]);
        let context = Context::apart_from_shell(flags, env, Prefix::OurName)?;
        block_on(context.leave_run())?;
        let file = SettingsFile::read(&context.flags, &context.own);
        return Ok(logout::logout_all(&file, &context.env)?);
    }
    let context = Context::apart_from_shell(flags, env, Prefix::OurName)?;
    block_on(context.keep_to_run())?;
    Ok(logout::logout(&context)?)
}

/// Inside a profile's run these commands mean that profile, although its variable is our own export.
fn with_profile(mut flags: Flags, name: Option<String>, env: &Env) -> Flags {
    flags.config = flags.config.or_else(|| env.path(vars::AZBROKER_CONFIG));
    if let Some(name) = name.or_else(|| env.text(vars::AZBROKER_PROFILE)) {
        flags.values.entry(setting::profile.name).or_insert(name);
    }
    flags
}
