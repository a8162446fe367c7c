//! `login` and `logout`. The real `az` signs a person in, and we only check who that was.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::azcli::{self, AZ, AzFolder, Runner, SignIn, without_broker};
use crate::config::{Setting, Settings, below_home, profiles, setting};
use crate::env::Env;
use crate::log::{self, tell};
use crate::model::{Code, Failure, ProfileName};
use crate::os::{blocking, files};
use crate::run::{Context, block_on};
use crate::vars;

/// The challenge with which ARM asks for MFA: `{"access_token":{"acrs":{"essential":true,"values":["p1"]}}}`.
const MFA_CHALLENGE: &str =
    "eyJhY2Nlc3NfdG9rZW4iOnsiYWNycyI6eyJlc3NlbnRpYWwiOnRydWUsInZhbHVlcyI6WyJwMSJdfX19";

pub(crate) struct Login<'a> {
    /// The profile is not in the settings file yet.
    pub is_new: bool,
    pub is_fresh: bool,
    pub with_mfa: bool,
    pub az_arguments: &'a [OsString],
}

/// The real `az`, on the folder that the settings lead to.
struct Az {
    program: PathBuf,
    folder: AzFolder,
    env: Env,
    /// The folder is a profile's, and holds nobody else's sign-in.
    is_apart: bool,
}

pub(crate) fn login(context: &Context, login: &Login<'_>) -> Result<(), Failure> {
    let settings = &context.settings;
    let allows_az = settings.source.is_empty()
        || settings
            .source
            .iter()
            .any(|name| name.as_str() == azcli::SOURCE);
    if !login.is_new
        && let Some(name) = &settings.profile
    {
        for flag in profiles::settings()
            .filter(|setting| context.flags.has(setting))
            .map(Setting::flag)
        {
            tracing::warn!(
                flag,
                "--{flag} holds only for this sign-in, since the profile {name} exists; edit the settings file to keep it"
            );
        }
    }
    let has_no_folder = settings.az_config_dir.is_none()
        && (!login.is_new || settings.client_id.is_some() || !allows_az);
    let learned = if settings.profile.is_some() && has_no_folder {
        tell(format_args!(
            "signed in as {}",
            block_on(context.whoami())?.0
        ));
        Vec::new()
    } else {
        let SignIn {
            user,
            tenant,
            subscription,
        } = sign_person_in(context, login)?;
        let place = subscription
            .as_ref()
            .map(|found| format!(", in subscription {} ({})", found.name, found.id));
        tell(format_args!(
            "signed in as {} in tenant {tenant}{}",
            user.name,
            place.unwrap_or_default()
        ));
        let subscription =
            subscription.map(|found| (setting::subscription_id, found.id.to_string()));
        [
            (setting::account, user.name),
            (setting::tenant_id, tenant.to_string()),
        ]
        .into_iter()
        .chain(subscription)
        .collect()
    };
    match &settings.profile {
        Some(name) if login.is_new => add_profile(context, name, &learned),
        _ => Ok(()),
    }
}

pub(crate) fn logout(context: &Context) -> Result<(), Failure> {
    let settings = &context.settings;
    if let (Some(name), None) = (&settings.profile, &settings.az_config_dir) {
        return Err(Failure::usage(
            format!("the profile {name} has no sign-in of its own"),
            "remove it from the settings file if it is no longer wanted",
        ));
    }
    Az::of(context, false)?.sign_out()
}

fn sign_person_in(context: &Context, login: &Login<'_>) -> Result<SignIn, Failure> {
    let (mut settings, az) = (
        Settings::clone(&context.settings),
        Az::of(context, login.is_new)?,
    );
    // A subscription that was meant for another identity must not be saved in a new profile.
    settings
        .subscription_id
        .take_if(|_| login.is_new && !context.flags.has(setting::subscription_id));
    if az.is_apart {
        az.prepare_folder(context)?;
    }
    // az keeps a token for each spelling of a resource, and a sign-in replaces only one of them.
    if login.is_fresh || login.with_mfa {
        az.sign_out()?;
    }
    let scope = settings.arm_url.scope();
    let mut words = vec!["login", "--output", "none"];
    words.extend(
        settings
            .tenant_id
            .iter()
            .flat_map(|tenant| ["--tenant", tenant.as_str()]),
    );
    if login.with_mfa {
        words.extend(["--scope", &scope, "--claims-challenge", MFA_CHALLENGE]);
    }
    az.run(&words, login.az_arguments)?;

    let signed_in = block_on(az.folder.profile())?
        .sign_in(&settings)?
        .ok_or_else(|| {
            Failure::upstream(
                format!("az left no sign-in in {}", az.folder.path.display()),
                "use an az that honours AZURE_CONFIG_DIR",
            )
        })?;
    match &settings.account {
        Some(wanted) if !wanted.eq_ignore_ascii_case(&signed_in.user.name) => Err(Failure::new(
            Code::WrongIdentity,
            format!(
                "az signed in as {}, but the account should be {wanted}",
                signed_in.user.name
            ),
            "run this again with --fresh, and pick that account",
        )),
        _ => Ok(signed_in),
    }
}

/// A flag outranks what the sign-in has shown.
fn add_profile(
    context: &Context,
    name: &ProfileName,
    learned: &[(&Setting, String)],
) -> Result<(), Failure> {
    let value = |setting: &'static Setting| {
        let of_sign_in = learned
            .iter()
            .find(|(known, _)| known.name == setting.name)
            .map(|(_, value)| value);
        let text = context.flags.values.get(setting.name).or(of_sign_in)?;
        // In the file, a relative path would start from the file's folder.
        let is_relative_path = setting.is_path() && below_home(text).is_none();
        if is_relative_path && let Ok(absolute) = std::path::absolute(text) {
            return Some((setting, absolute.display().to_string()));
        }
        Some((setting, text.clone()))
    };
    let values = Vec::from_iter(profiles::settings().filter_map(value));
    let file = profiles::add(name, &values, &context.flags, &context.env)?;
    tell(format_args!(
        "added the profile {name} to {}; use it with `azbroker exec -p {name}`",
        file.display()
    ));
    Ok(())
}

impl Az {
    fn of(context: &Context, is_new: bool) -> Result<Self, Failure> {
        let settings = &context.settings;
        let no_home = || {
            Failure::system(
                "there is no home folder for az's sign-in",
                format!("set {}, or az_config_dir", vars::HOME_HERE),
            )
        };
        let mut env = block_on(async { Ok(without_broker(&context.env).await) })?;
        let of_profile = settings
            .profile
            .as_ref()
            .and_then(|name| profiles::az_folder(name, &env));
        let apart = match &settings.az_config_dir {
            None if is_new => Some(of_profile.clone().ok_or_else(no_home)?),
            given => given
                .as_ref()
                .and_then(|folder| std::path::absolute(folder).ok()),
        };
        apart
            .iter()
            .for_each(|folder| AzFolder::at(folder.clone()).use_in(&mut env));
        let folder = AzFolder::of(&env).ok_or_else(no_home)?;
        let program =
            block_on(Runner::new(AZ, &folder.path, env.clone()).program()).map_err(|_| {
                Failure::new(
                    Code::NoCredential,
                    "az is not on PATH, and only it can sign a person in",
                    "install the Azure CLI",
                )
            })?;
        Ok(Self {
            is_apart: apart.is_some() && apart == of_profile,
            program,
            folder,
            env,
        })
    }

    fn prepare_folder(&self, context: &Context) -> Result<(), Failure> {
        let users = AzFolder::of(&context.own).map(|folder| folder.path);
        let prepare = move |folder: &Path| {
            files::create_private_dir(folder)?;
            users.map_or(Ok(()), |users| azcli::carry_over(&users, folder))
        };
        blocking::wait(&self.folder.path, prepare)?.map_err(|error| {
            Failure::system(
                format!("cannot set up {}: {error}", self.folder.path.display()),
                "set XDG_DATA_HOME to a folder that you can write",
            )
        })?;
        if context.flags.has(setting::cloud) {
            self.run(
                &["cloud", "set", "--name", context.settings.cloud.az_name()],
                &[],
            )
        } else {
            Ok(())
        }
    }

    fn sign_out(&self) -> Result<(), Failure> {
        match (
            block_on(self.folder.profile()).is_ok_and(|profile| profile.accounts.is_empty()),
            self.is_apart,
        ) {
            (true, _) => Ok(()),
            (false, true) => self.run(&["account", "clear"], &[]),
            (false, false) => self.run(&["logout"], &[]),
        }
    }

    /// It has the terminal and no time limit of ours, since it waits for a person. It runs in its
    /// own program's folder, where Python finds no module of a cloned repository.
    fn run(&self, words: &[&str], more: &[OsString]) -> Result<(), Failure> {
        log::finish();
        let mut command = Command::new(&self.program);
        command
            .args(words)
            .args(more)
            .env_clear()
            .envs(self.env.as_map());
        let safe_folder = self.program.parent().unwrap_or(&self.program);
        match command.current_dir(safe_folder).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(Failure::upstream(
                format!("`az {}` failed", words[0]),
                "see what it printed above",
            )),
            Err(error) => Err(Failure::system(
                format!("cannot start az: {error}"),
                "check its installation",
            )),
        }
    }
}
