//! `env`: the variables that point a shell at the daemon.

use std::time::Duration;

use super::apply::{is_default_of_az, plan_and_apply, with_backstop};
use super::{Context, block_on};
use crate::client::Link;
use crate::config::{Callers, Flags, Via, base_url, loopback_address, profiles, read_key, setting};
use crate::env::Env;
use crate::handoff::stand_in;
use crate::model::{Account, Code, Failure, ProfileName, ProfileRef, Reason, RunId, Secret};
use crate::os::blocking::inspect_system;
use crate::os::process::table::{ancestry, variables};
use crate::peer::{Peer, check};
use crate::plan::{Changes, Facts, RunningBroker, Start};
use crate::protocol::{Status, profile_in, profile_url};
use crate::vars;

/// `env` often runs from a shell's start-up file, so it waits little for a daemon that is stuck.
const DAEMON_PATIENCE: Duration = Duration::from_secs(3);

/// Returns the changes to `env`, and the key if they hold one. `url` is where tools reach the daemon.
pub(crate) fn prepare(
    context: &Context,
    env: &Env,
    url: Option<String>,
    is_env_file: bool,
    with_stand_in: bool,
) -> Result<(Changes, Option<Secret>), Failure> {
    let (settings, profile) = (&context.settings, context.settings.profile.as_ref());
    if profile.is_some() && url.is_some() {
        return Err(Failure::usage(
            "a daemon serves its profiles only on its own machine, so --url cannot have one",
            "leave out one of the two",
        )
        .because(Reason::WrongSetting));
    }
    let start = if is_env_file || url.is_some() {
        Start::Elsewhere
    } else {
        Start::Shell
    };
    let key = settings.key_file.as_deref().map(read_key).transpose()?;
    let url = url.unwrap_or_else(|| base_url(settings.listen));
    let is_remote = loopback_address(&url).is_none();
    if url.ends_with(":0") {
        tracing::warn!("no daemon is reached at port 0: give --url the address that it logged");
    }
    if is_remote && key.is_none() {
        return Err(Failure::usage(
            "--url is off loopback, where a key is needed",
            "set key_file",
        )
        .because(Reason::WrongSetting));
    }
    // What an earlier `env` or an `exec` exported says nothing about this request.
    let fresh = Context {
        env: context.env.users_own(),
        ..context.clone()
    };
    let mut link = fresh.with_settings(Link::at(url.clone(), &fresh.env))?;
    if let Some(name) = profile {
        link.url = profile_url(
            &url,
            &ProfileRef {
                name: name.clone(),
                pin: Some(profiles::pin(settings)),
            },
        );
    }
    let (account, status, is_real_az_the_run) = block_on(async {
        let account = account_to_export(&fresh, &url).await;
        let daemon = Peer {
            link: link.clone(),
            patience: DAEMON_PATIENCE,
        };
        if profile.is_some() {
            let ours = account.as_ref().ok().and_then(Option::as_ref);
            check::profile(&daemon, ours).await?;
        }
        if !is_remote {
            check::daemon(&daemon, fresh.request()).await?;
        }
        let status = if is_remote {
            None
        } else {
            daemon.status().await.ok()
        };
        let is_real_az_the_run = match &status {
            _ if profile.is_some() || settings.az_config_dir.is_some() => false,
            Some(status) => is_default_of_az(&status.account, env).await,
            // A daemon that starts later will use the user's az, unless it is given a credential.
            None => fresh.env.first(vars::of_applications()).is_none(),
        };
        Ok((account?, status, is_real_az_the_run))
    })?;
    if env
        .text(vars::AZBROKER_RUN)
        .is_some_and(|name| RunId::parse(&name).is_some())
    {
        tracing::warn!(
            "these variables lead to the daemon, and so out of the `azbroker exec` that this shell was started under"
        );
    }
    let target = Target {
        daemon: &url,
        own_url: &link.url,
        key: key.as_ref(),
        account: account.as_ref(),
        status: status.as_ref(),
        is_real_az_the_run,
    };
    Ok((target.changes(context, env, start, with_stand_in)?, key))
}

/// A start-up file may run a plain `env`, which must not take a shell out of its profile.
pub(crate) fn profile_in_force(context: &Context) -> Option<String> {
    context
        .env
        .text(vars::AZBROKER_PROFILE)
        .filter(|_| context.settings.profile.is_none())
}

/// The changes that leave a shell with no identity. Otherwise it would go on as someone else after `env -p` has failed.
pub(crate) fn shut_out(profile: &str, env: &Env) -> Option<Changes> {
    const NOWHERE: &str = "http://127.0.0.1:0";
    let name = ProfileName::parse(profile.trim())
        .or_else(|_| ProfileName::parse("invalid"))
        .ok()?;
    let flags = Flags {
        config: Some("/dev/null".into()),
        values: [(setting::profile.name, name.to_string())].into(),
        allows_new_profile: true,
    };
    // No variable or file counts, since one of them may be what failed.
    let context = Context::load(flags, Env::default()).ok()?;
    let own_url = profile_url(NOWHERE, &ProfileRef { name, pin: Some(0) });
    Target {
        daemon: NOWHERE,
        own_url: &own_url,
        key: None,
        account: None,
        status: None,
        is_real_az_the_run: false,
    }
    .changes(&context, env, Start::Shell, true)
    .ok()
}

/// Where a shell's tools are sent.
struct Target<'a> {
    daemon: &'a str,
    /// The same, or the URL of the profile there.
    own_url: &'a str,
    key: Option<&'a Secret>,
    account: Option<&'a Account>,
    /// What the daemon says of itself, if it is running.
    status: Option<&'a Status>,
    is_real_az_the_run: bool,
}

impl Target<'_> {
    fn changes(
        &self,
        context: &Context,
        env: &Env,
        start: Start,
        with_stand_in: bool,
    ) -> Result<Changes, Failure> {
        let (settings, has_profile) = (&context.settings, context.settings.profile.is_some());
        let is_wanted = with_stand_in
            || has_profile
            || settings.via == Via::Cli
            || matches!(start, Start::Shell);
        let stand_in = is_wanted.then(|| with_backstop(stand_in::lasting_folder(env), env));
        // A profile's shell starts afresh, or an earlier `az account set` would outrank its subscription.
        let same_shell = env
            .text(vars::AZBROKER_RUN)
            .filter(|name| name.starts_with("shell-") && !has_profile);
        let new_shell = || {
            format!(
                "shell-{}-{}",
                std::process::id(),
                jiff::Timestamp::now().as_millisecond()
            )
        };
        let needs_key = loopback_address(self.daemon).is_none() || settings.callers == Callers::Key;
        plan_and_apply(&Facts {
            start,
            settings,
            env,
            replaced: &context.overruled,
            name: is_wanted.then(|| same_shell.unwrap_or_else(new_shell)),
            broker: RunningBroker {
                url: self.own_url,
                key: self.key,
                providers_url: self.daemon,
                providers_key: if needs_key { self.key } else { None },
                cloud: settings.cloud,
                callers: settings.callers,
                kind: self.status.map(|status| status.account.kind),
                has_limits: self.status.is_some_and(|status| status.guards.restricts()),
                gives_assertions: false,
            },
            account: self.account,
            stand_in,
            is_real_az_the_run: self.is_real_az_the_run,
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
        // If `env` failed here, the shell would go on as whoever it was before.
        Err(failure)
            if settings.profile.is_some() && (!is_named || failure.code == Code::NoCredential) =>
        {
            tracing::warn!("{}", failure.with_fix());
            Ok(None)
        }
        account => account.map(Some),
    }
}

/// The changes that undo `env`.
pub(crate) fn leave(env: &Env) -> Result<Changes, Failure> {
    // The router walks up from a caller, and would stop only at what the shell or its parents were started with.
    let names_run = |pid| {
        let [run, url] =
            variables(pid, [vars::AZBROKER_RUN, vars::AZBROKER_URL]).unwrap_or_default();
        run.is_some_and(|run| RunId::parse(&run).is_some())
            || url.is_some_and(|url| profile_in(&url).is_some())
    };
    let is_below_run = move || {
        ancestry(std::process::id())
            .skip(1)
            .any(|process| names_run(process.pid))
    };
    block_on(async {
        let mut changes = Changes::undoing(env).await;
        if inspect_system(is_below_run).await? {
            changes.unset.remove(vars::AZBROKER_RUN);
            changes
                .set
                .insert(vars::AZBROKER_RUN.into(), RunId::NONE.into());
        }
        Ok(changes)
    })
}
