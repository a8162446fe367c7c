//! `env`: the variables that point a shell at the daemon.

use std::time::Duration;

use super::apply::{is_default_of_az, plan_and_apply, with_backstop};
use super::{Context, block_on};
use crate::azcli::without_broker;
use crate::client::{Link, ProfileKeys};
use crate::config::{Flags, Via, base_url, loopback_address, profiles, setting};
use crate::env::Env;
use crate::handoff::shell::Format;
use crate::handoff::stand_in;
use crate::model::{Account, Code, Failure, ProfileName, ProfileRef, Reason, RunId, Secret};
use crate::os::blocking::inspect_system;
use crate::os::process::table::{ancestry, variables};
use crate::peer::{Peer, Pin, check};
use crate::plan::{Changes, Facts, RunningBroker, Start, plan};
use crate::protocol::{Status, profile_url};
use crate::vars;

/// `env` often runs from a shell's start-up file, so it waits little for a broker that is stuck.
const PATIENCE: Duration = Duration::from_secs(3);

/// Who the variables are for.
pub(crate) struct Reader {
    /// Where its tools reach the daemon, if not at `listen`.
    pub url: Option<String>,
    pub format: Format,
    pub wants_stand_in: bool,
    /// It is an application, which gets no more than its SDK reads.
    pub is_for_sdk: bool,
}

/// Whether the shell is to be left as it is. A start-up file may run `env`, which must not take a shell
/// out of its run or its profile.
pub(crate) fn stays(context: &Context, reader: &Reader) -> Result<bool, Failure> {
    let in_force = context.env.text(vars::AZBROKER_PROFILE);
    let asked = context.settings.profile.as_ref().map(ProfileName::as_str);
    if let (Some(name), None, true) = (&in_force, asked, reader.is_for_sdk) {
        return Err(Failure::usage(
            format!(
                "this shell is the profile {name}, but these variables would be the daemon's own identity"
            ),
            format!("add `-p {name}`, or run this outside that profile"),
        ));
    }
    if let (Some(name), None, true) = (&in_force, asked, reader.format.is_shell()) {
        tracing::warn!(
            "this shell stays with the profile {name}; `azbroker env --unset` leaves it"
        );
        return Ok(true);
    }
    let Some(run) = block_on(async { Ok(Peer::live_run(&context.env, PATIENCE).await) })? else {
        return Ok(false);
    };
    let is_runs_profile = context.link()?.is_some();
    let is_for_others =
        reader.is_for_sdk || matches!(reader.format, Format::Dotenv | Format::Github);
    if is_for_others || (asked.is_some() && !is_runs_profile) {
        block_on(run.leave())?;
        tracing::warn!("these variables lead to the daemon, and so out of this `azbroker exec`");
        return Ok(false);
    }
    let mut of_identity = profiles::WHO.into_iter().chain([setting::subscription_id]);
    if let Some(setting) = of_identity.find(|setting| context.flags.has(setting)) {
        return Err(Failure::usage(
            format!(
                "this shell is inside an `azbroker exec`, so --{} cannot apply",
                setting.flag()
            ),
            "give that flag to an inner `azbroker exec`, or run this outside the run",
        ));
    }
    tracing::warn!("this shell stays in the `azbroker exec` that it was started under");
    Ok(true)
}

/// Returns the changes to `env`, and the key if they hold one.
pub(crate) fn prepare(
    context: &Context,
    env: &Env,
    reader: &Reader,
) -> Result<(Changes, Option<Secret>), Failure> {
    let settings = &context.settings;
    let origin = (reader.url.clone()).unwrap_or_else(|| base_url(settings.listen));
    let is_remote = loopback_address(&origin).is_none();
    let wrong = |cause, fix| Err(Failure::usage(cause, fix).because(Reason::WrongSetting));
    if settings.profile.is_some() && reader.url.is_some() {
        return wrong(
            "a daemon serves its profiles only on its own machine, so --url cannot have one",
            "leave out one of the two",
        );
    }
    if is_remote && settings.key_file.is_none() {
        return wrong(
            "--url is off loopback, where a key is needed",
            "set key_file",
        );
    }
    if origin.ends_with(":0") {
        tracing::warn!("no daemon is reached at port 0: give --url the address that it logged");
    }
    let is_dotenv = reader.format == Format::Dotenv;
    let is_elsewhere = is_dotenv || reader.is_for_sdk || reader.url.is_some();
    let is_on_endpoint =
        settings.via == Via::Endpoint || (settings.via == Via::Auto && is_elsewhere);
    let daemon = block_on(Daemon::meet(context, &origin, is_on_endpoint))?;

    // This machine's folders would mean nothing in the env file of a container.
    let is_for_container = is_remote && is_dotenv;
    let needs_stand_in = !is_on_endpoint && !is_for_container;
    let has_stand_in = needs_stand_in
        || !is_elsewhere
        || reader.wants_stand_in
        || (settings.profile.is_some() && !reader.is_for_sdk);
    if !is_on_endpoint && !has_stand_in {
        tracing::warn!("providers will run `az` there, which must be a copy of azbroker");
    }
    let status = daemon.status.as_ref();
    let changes = plan_and_apply(&Facts {
        start: if is_elsewhere {
            Start::Elsewhere
        } else {
            Start::Shell
        },
        settings,
        env,
        replaced: &context.overruled,
        name: has_stand_in.then(|| shell_name(env, settings.profile.is_some())),
        broker: RunningBroker {
            url: &daemon.url,
            key: daemon.key.as_ref(),
            providers_url: &origin,
            cloud: settings.cloud,
            callers: settings.callers,
            kind: status.map(|status| status.account.kind),
            has_limits: status.is_some_and(|status| status.is_limited),
            gives_assertions: false,
        },
        account: daemon.account.as_ref(),
        stand_in: has_stand_in.then(|| with_backstop(stand_in::lasting_folder(env), env)),
        is_real_az_the_run: daemon.is_users_az,
    })?;
    Ok((changes, daemon.key))
}

/// The daemon, as this shell is to use it.
struct Daemon {
    /// It names the shell's profile or pin, if there is one.
    url: String,
    key: Option<Secret>,
    /// What the daemon says of itself, if it is running on this machine.
    status: Option<Status>,
    account: Option<Account>,
    is_users_az: bool,
}

impl Daemon {
    /// Fails if a daemon is running, and is not who the shell asks for.
    async fn meet(context: &Context, origin: &str, is_on_endpoint: bool) -> Result<Self, Failure> {
        let settings = &context.settings;
        // What an earlier `env` or an `exec` exported says nothing about this request.
        let fresh = context.without_exports();
        // An earlier `env` has removed the credential, so only its pin is left of that.
        let earlier_pin = || Pin::in_url(&context.env.text(vars::AZBROKER_URL)?);
        let url = match (
            &settings.profile,
            Pin::of(fresh.request()).or_else(earlier_pin),
        ) {
            (Some(name), _) => pinned_profile_url(origin, name, profiles::pin(settings)),
            (None, Some(pin)) => format!("{origin}{}{pin}", Pin::PREFIX),
            (None, None) => origin.into(),
        };
        let peer = Peer {
            link: fresh.with_settings(Link::at(url.clone(), &fresh.env))?,
            patience: PATIENCE,
        };
        let account = account_to_export(&fresh, origin).await;
        let mut key = peer.link.key.clone();
        if let Some(name) = &settings.profile {
            key = Some(ProfileKeys::of(&fresh.env).key(name).await?);
            check::profile(&peer, account.as_ref().ok().and_then(Option::as_ref)).await?;
        }
        let status = match loopback_address(origin) {
            Some(_) => check::daemon(&peer, fresh.request(), is_on_endpoint).await?,
            None => None,
        };
        let is_users_az = match &status {
            _ if url != origin || settings.az_config_dir.is_some() => false,
            Some(status) => is_default_of_az(&status.account, &context.own).await,
            // A daemon that starts later will use the user's az.
            None => true,
        };
        Ok(Self {
            account: account?,
            url,
            key,
            status,
            is_users_az,
        })
    }
}

/// A plain shell outlives `az account set`, so it gets only what is configured, with a name turned into its id.
async fn account_to_export(context: &Context, daemon: &str) -> Result<Option<Account>, Failure> {
    let settings = &context.settings;
    let is_named = settings.subscription_id.is_some() && settings.subscription_guid().is_none();
    if !is_named && settings.profile.is_none() {
        return Ok(None);
    }
    let mut asking = context.clone();
    asking.env.set(vars::AZBROKER_URL, daemon);
    match asking.account().await {
        // The profile may be signed in later, and its shell then works with no new `env`.
        Err(failure)
            if settings.profile.is_some() && (!is_named || failure.code == Code::NoCredential) =>
        {
            tracing::warn!("{}", failure.with_fix());
            Ok(None)
        }
        account => account.map(Some),
    }
}

fn pinned_profile_url(origin: &str, name: &ProfileName, pin: u32) -> String {
    let (name, pin) = (name.clone(), Some(pin));
    profile_url(origin, &ProfileRef { name, pin })
}

/// A profile's shell starts afresh, or an earlier `az account set` would outrank its subscription.
fn shell_name(env: &Env, has_profile: bool) -> String {
    match env.text(vars::AZBROKER_RUN) {
        Some(name) if name.starts_with("shell-") && !has_profile => name,
        _ => {
            let now = jiff::Timestamp::now().as_millisecond();
            format!("shell-{}-{now}", std::process::id())
        }
    }
}

/// The changes that leave a shell with no identity, after `env -p` has failed. They need no setting
/// and no folder, since one of those may be what failed.
pub(crate) fn shut_out(profile: &str, env: &Env) -> Option<Changes> {
    let name = ProfileName::parse(profile.trim())
        .or_else(|_| ProfileName::parse("invalid"))
        .ok()?;
    let flags = Flags {
        config: Some("/dev/null".into()),
        values: [(setting::profile.name, name.to_string())].into(),
        allows_new_profile: true,
    };
    let defaults = Context::load(flags, Env::default()).ok()?.settings;
    let usual = Context::load(Flags::default(), env.without([vars::AZBROKER_PROFILE]));
    let listen = usual.map_or(defaults.listen, |usual| usual.settings.listen);
    // A daemon refuses this pin at once. A closed port would be tried again and again.
    let url = pinned_profile_url(&base_url(listen), &name, ProfileRef::SHUT_OUT);
    let stand_in = with_backstop(stand_in::lasting_folder(env), env);
    // The shell stays within the limits of the run that it was started in.
    let run = env
        .text(vars::AZBROKER_RUN)
        .filter(|name| RunId::parse(name).is_some());
    let planned = plan(&Facts {
        start: Start::Shell,
        settings: &defaults,
        env,
        replaced: &[],
        name: Some(run.unwrap_or_else(|| shell_name(env, true))),
        broker: RunningBroker {
            url: &url,
            key: None,
            providers_url: &url,
            cloud: defaults.cloud,
            callers: defaults.callers,
            kind: None,
            has_limits: false,
            gives_assertions: false,
        },
        account: None,
        stand_in: stand_in.ok().map(Ok),
        is_real_az_the_run: false,
    });
    Some(planned.ok()?.changes)
}

/// The changes that undo `env`.
pub(crate) fn leave(env: &Env) -> Result<Changes, Failure> {
    // The router walks up from a caller, and would find the run that the shell or a parent was started in.
    let names_run = |pid| {
        let [run] = variables(pid, [vars::AZBROKER_RUN]).unwrap_or_default();
        run.is_some_and(|run| RunId::parse(&run).is_some())
    };
    let is_below_run = move || {
        let mut parents = ancestry(std::process::id()).skip(1);
        parents.any(|process| names_run(process.pid))
    };
    block_on(async {
        if let Some(run) = Peer::live_run(env, PATIENCE).await {
            run.leave().await?;
        }
        let mut changes = Changes::undoing(env, &without_broker(env).await);
        if inspect_system(is_below_run).await? {
            changes.unset.remove(vars::AZBROKER_RUN);
            (changes.set).insert(vars::AZBROKER_RUN.into(), RunId::NONE.into());
        }
        Ok(changes)
    })
}
