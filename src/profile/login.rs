//! `login`. The real `az` signs a person in, and we only check who that was, and keep what it showed.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::az::Az;
use super::folders::Folder;
use super::logout::sign_out;
use super::{no_such_profile, portable, values_in};
use crate::azcli::{self, AzFolder, Profile, SignIn};
use crate::config::{Cloud, Setting, Settings, SettingsFile, profiles, setting};
use crate::log::tell;
use crate::model::{Code, Failure, Id, ProfileName, Reason, Subscription, one_line};
use crate::os::held_signals::HeldSignals;
use crate::os::{blocking, files};
use crate::run::{Context, block_on};
use crate::source::{self, LastResult};

/// The challenge with which ARM asks for MFA: `{"access_token":{"acrs":{"essential":true,"values":["p1"]}}}`.
const MFA_CHALLENGE: &str =
    "eyJhY2Nlc3NfdG9rZW4iOnsiYWNycyI6eyJlc3NlbnRpYWwiOnRydWUsInZhbHVlcyI6WyJwMSJdfX19";

pub(crate) struct Login<'a> {
    pub file: &'a SettingsFile,
    pub is_fresh: bool,
    pub with_mfa: bool,
    pub az_arguments: &'a [OsString],
}

type Values = Vec<(&'static Setting, String)>;

pub(crate) fn login(context: &Context, login: &Login<'_>) -> Result<(), Failure> {
    let settings = &context.settings;
    let Some(name) = &settings.profile else {
        return sign_person_in(context, login).map(drop);
    };
    LastResult::forget(name, &context.own);
    if !login.file.has_profile(name) {
        return add_profile(name, context, login);
    }
    let mut unsaved = values_in(&context.flags);
    if settings.az_config_dir.is_none() {
        check_application(context)?;
    } else if let (ours, Some(picked)) = sign_person_in(context, login)?
        && !context.flags.has(setting::subscription_id)
        && ours.subscription.is_some_and(|ours| ours.id != picked.id)
    {
        tracing::warn!("az has picked the subscription {}", picked.name);
        unsaved.push((setting::subscription_id, picked.id.to_string()));
    }
    let unsaved = Vec::from_iter(unsaved.iter().map(|(it, text)| (*it, text.as_str())));
    if let (false, Some(command)) = (unsaved.is_empty(), settings.set_command(&unsaved)) {
        tracing::warn!("the profile {name} stays as it was; to change it, run `{command}`");
    }
    Ok(())
}

/// Adds the profile `name`, with the sign-in of `other`, and with its settings except where a flag differs.
pub(crate) fn share(
    name: &ProfileName,
    other: &ProfileName,
    context: &Context,
) -> Result<(), Failure> {
    let (flags, env) = (&context.flags, &context.own);
    let mut file = SettingsFile::read(flags, env);
    if file.has_profile(name) {
        return Err(exists(name));
    } else if !file.has_profile(other) {
        return Err(no_such_profile(other, &file));
    }
    let load = |name, file: &SettingsFile| Settings::of_profile(name, file, env, &source::names());
    let (theirs, mut values) = (load(other, &file)?, values_in(flags));
    file.copy(other, name);
    if let Some(folder) = &theirs.az_config_dir {
        values.insert(0, (setting::az_config_dir, portable(folder, env)));
    }
    values
        .iter()
        .for_each(|(it, text)| file.set(name, it, text));
    let mut settings = load(name, &file)?;

    if let Some(folder) = settings.az_config_dir.clone() {
        // Either of the two flags leaves the other open, since az knows which belong together.
        match [setting::subscription_id, setting::tenant_id].map(|it| flags.has(it)) {
            [true, false] => settings.tenant_id = None,
            [false, true] => settings.subscription_id = None,
            _ => {}
        }
        settings.profile = Some(other.clone());
        let profile = block_on(AzFolder::at(folder).profile())?;
        let signed_in = checked_sign_in(&profile, &settings).map_err(|failure| {
            if flags.has(setting::account) {
                return failure.fixed_by(format!(
                    "leave out --from, so that {name} signs in by itself"
                ));
            }
            failure
        })?;
        if signed_in.subscription.is_none() && theirs.subscription_id.is_some() {
            return Err(Failure::usage(
                format!("the sign-in of {other} has no single subscription in that tenant"),
                format!("add --subscription, or give {name} a sign-in of its own, without --from"),
            ));
        }
        values = with_learned(values, signed_in);
    } else {
        let settings = Arc::new(settings);
        check_application(&Context {
            settings,
            ..context.clone()
        })?;
    }
    save(name, Some(other.clone()), values, context)
}

fn add_profile(name: &ProfileName, context: &Context, login: &Login<'_>) -> Result<(), Failure> {
    let (flags, mut settings) = (&context.flags, Settings::clone(&context.settings));
    let mut values = values_in(flags);
    let allows_az = settings.source.is_empty()
        || (settings.source.iter()).any(|name| name.as_str() == azcli::SOURCE);
    let is_person = settings.az_config_dir.is_some() || (settings.client_id.is_none() && allows_az);
    if let (false, Some(cloud)) = (
        flags.has(setting::cloud),
        unflagged_cloud(context, is_person)?,
    ) {
        let mut flags = flags.clone();
        flags
            .values
            .insert(setting::cloud.name, cloud.name().into());
        settings = Settings::load_from(login.file, &flags, &context.own, &source::names())
            .map_err(|mistakes| mistakes[0].clone())?;
        values.push((setting::cloud, cloud.name().into()));
    }
    if !is_person {
        check_application(context)?;
        return save(name, None, values, context);
    }

    // A subscription that was meant for another identity must not be saved in a new profile.
    if !flags.has(setting::subscription_id) {
        settings.subscription_id = None;
    }
    let folder = Folder::of(name, &context.own)?;
    settings.az_config_dir.get_or_insert(folder.of_az.clone());
    let (settings, was_there) = (Arc::new(settings), folder.exists()?);
    // Neither a failure nor Ctrl-C may leave a sign-in that no profile leads to.
    let _signals = (!was_there).then(HeldSignals::hold);
    let outcome = sign_person_in(
        &Context {
            settings,
            ..context.clone()
        },
        login,
    )
    .and_then(|(signed_in, _)| save(name, None, with_learned(values, signed_in), context));
    // Another `login` of the same name may have won meanwhile.
    let is_saved = || SettingsFile::read(flags, &context.own).has_profile(name);
    if outcome.is_err() && !was_there && !is_saved() {
        folder.delete()?;
    }
    outcome
}

/// The cloud that a variable or the user's own az has chosen, unless it is the public one.
fn unflagged_cloud(context: &Context, is_person: bool) -> Result<Option<Cloud>, Failure> {
    let cloud = match AzFolder::of(&context.own) {
        Some(users) if is_person && context.settings.cloud == Cloud::PUBLIC => {
            block_on(users.cloud())?.ok()
        }
        _ => Some(context.settings.cloud),
    };
    Ok(cloud.filter(|cloud| *cloud != Cloud::PUBLIC))
}

fn check_application(context: &Context) -> Result<(), Failure> {
    let (account, _) = block_on(context.whoami())?;
    let lead = account.workplace().map(|place| place + ": ");
    tell(format_args!(
        "{}signed in as {}",
        lead.unwrap_or_default(),
        account.who()
    ));
    Ok(())
}

/// Returns the account that the settings choose, and the subscription that az has made its default.
fn sign_person_in(
    context: &Context,
    login: &Login<'_>,
) -> Result<(SignIn, Option<Subscription>), Failure> {
    let mut settings = Settings::clone(&context.settings);
    let az = block_on(prepare_az(context))?;
    if let Some(Ok(folder)) = (settings.profile.as_ref()).map(|name| Folder::of(name, &context.own))
        && folder.of_az == az.folder.path
    {
        folder.note_use_by(login.file)?;
    }
    block_on(async {
        let scope = settings.arm_url.scope();
        let mut words = vec!["login", "--output", "none"];
        if let Some(tenant) = &settings.tenant_id {
            words.extend(["--tenant", tenant.as_str()]);
        }
        let is_known = settings.profile.is_some() && !settings.is_profile_new;
        if is_known && settings.subscription_id.is_none() {
            words.push("--allow-no-subscriptions");
        }
        if login.with_mfa {
            az.require_version([2, 77], "--mfa")?;
            words.extend(["--scope", &scope, "--claims-challenge", MFA_CHALLENGE]);
        }
        // az keeps a token for each spelling of a resource, and a sign-in replaces only one of them.
        if login.is_fresh || login.with_mfa {
            sign_out(&az, &settings, login.file, &context.own).await?;
        }
        az.run(&words, login.az_arguments).await?;

        let profile = az.folder.profile().await?;
        let picked = profile.default_account();
        // az has picked an account in the tenant that it was given, and so shows the id behind a domain.
        if settings.tenant_id.as_ref().is_some_and(Id::is_domain) {
            settings.tenant_id = picked.map(|entry| entry.tenant_id.clone());
        }
        // An earlier sign-in may still be there, and would hide who this one was.
        picked.map_or(Ok(()), |entry| check_account(&entry.user.name, &settings))?;
        let signed_in = checked_sign_in(&profile, &settings)?;
        Ok((signed_in, picked.and_then(|entry| entry.subscription())))
    })
}

/// The `az` for these settings. A folder of ours is made first, and put in their cloud.
async fn prepare_az(context: &Context) -> Result<Az, Failure> {
    let (settings, own) = (&context.settings, &context.own);
    let folder = settings.az_config_dir.as_deref();
    let is_ours =
        |folder: &&Path| profiles::all_folders(own).is_some_and(|all| folder.starts_with(all));
    let Some(ours) = folder.filter(is_ours) else {
        return Az::on(folder, &context.env).await;
    };
    let users = AzFolder::of(own).map(|folder| folder.path);
    let prepare = move |folder: &Path| {
        files::create_private_dir(folder)?;
        users.map_or(Ok(()), |users| azcli::carry_over(&users, folder))
    };
    blocking::run(ours, prepare).await?.map_err(|error| {
        Failure::system(
            format!("cannot set up {}: {error}", ours.display()),
            "set XDG_DATA_HOME to a folder that you can write",
        )
    })?;
    let (az, cloud) = (Az::on(folder, &context.env).await?, settings.cloud);
    // Without the flag, a custom cloud stays, and so does the cloud of a profile that names none.
    let must_move = match AzFolder::at(ours.into()).cloud().await? {
        Ok(current) if current == cloud => false,
        Ok(_) if cloud != Cloud::PUBLIC => true,
        _ => context.flags.has(setting::cloud),
    };
    if must_move {
        az.run(&["cloud", "set", "--name", cloud.az_name()], &[])
            .await?;
    }
    Ok(az)
}

/// Finds the account that the settings choose, and says who that is.
fn checked_sign_in(profile: &Profile, settings: &Settings) -> Result<SignIn, Failure> {
    let signed_in = profile.sign_in(settings)?.ok_or_else(|| {
        let fix = settings.sign_in_again("");
        Failure::new(Code::NoCredential, "az holds no sign-in there", fix)
    })?;
    check_account(&signed_in.user.name, settings)?;
    let user = one_line(&signed_in.user.name, 256);
    let tenant = profile.tenant_name(&signed_in.tenant);
    let place = match (&signed_in.subscription, tenant) {
        (Some(found), Some(tenant)) => format!("subscription {} of {tenant}", found.name),
        (Some(found), None) => format!("subscription {}", found.name),
        (None, tenant) => format!("tenant {}", tenant.unwrap_or(signed_in.tenant.to_string())),
    };
    tell(format_args!("signed in as {user}, in {place}"));
    Ok(signed_in)
}

fn check_account(user: &str, settings: &Settings) -> Result<(), Failure> {
    let user = one_line(user, 256);
    match &settings.account {
        Some(wanted) if !wanted.eq_ignore_ascii_case(&user) => Err(Failure::new(
            Code::WrongIdentity,
            format!("az signed in as {user}, but the account should be {wanted}"),
            settings.fix_for_account(Some(&user)),
        )),
        _ => Ok(()),
    }
}

/// The sign-in has shown the ids behind the flags' names and domains, and an id never changes.
fn with_learned(flagged: Values, signed_in: SignIn) -> Values {
    let mut values = vec![
        (setting::account, signed_in.user.name),
        (setting::tenant_id, signed_in.tenant.to_string()),
    ];
    values.extend(
        signed_in
            .subscription
            .map(|it| (setting::subscription_id, it.id.to_string())),
    );
    let learned = Vec::from_iter(values.iter().map(|(it, _)| it.name));
    values.extend((flagged.into_iter()).filter(|(it, _)| !learned.contains(&it.name)));
    values
}

/// Adds a profile with the settings of `original`, and then `values` in their order.
fn save(
    name: &ProfileName,
    original: Option<ProfileName>,
    values: Values,
    context: &Context,
) -> Result<(), Failure> {
    let new = name.clone();
    SettingsFile::edit(&context.flags, &context.own, move |file| {
        if file.has_profile(&new) {
            return Err(exists(&new));
        }
        original.inspect(|original| file.copy(original, &new));
        values
            .iter()
            .for_each(|(it, text)| file.set(&new, it, text));
        Ok(())
    })?;
    let config = context.settings.config_flag();
    tell(format_args!(
        "added the profile {name}; use it with `azbroker exec -p {name}{config}`"
    ));
    Ok(())
}

fn exists(name: &ProfileName) -> Failure {
    Failure::usage(
        format!("the profile {name} exists already"),
        "choose another name",
    )
    .because(Reason::WrongSetting)
}
