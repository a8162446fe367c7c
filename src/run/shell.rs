//! `env`: the variables that point a shell at the daemon.

use std::time::Duration;

use super::route::had;
use super::{Context, block_on, check_daemon};
use crate::client::Link;
use crate::config::{Callers, Via, base_url, loopback_address, read_key};
use crate::handoff::environment::{Changes, Handoff};
use crate::handoff::stand_in;
use crate::model::{Failure, Reason, Secret};
use crate::vars;

/// `env` often runs from a shell's start-up file, so it waits little for a daemon that is stuck.
const DAEMON_PATIENCE: Duration = Duration::from_secs(3);

/// Returns the changes, and the key if they hold one. `url` is where tools reach the daemon.
pub fn prepare(
    context: &Context,
    url: Option<String>,
    with_stand_in: bool,
) -> Result<(Changes, Option<Secret>), Failure> {
    let Context { env, settings, .. } = context;
    if let Some(name) = &settings.profile {
        return Err(Failure::usage(
            format!("`env` cannot point a shell at the profile {name}"),
            format!("use `azbroker exec -p {name}`, which starts a shell"),
        )
        .because(Reason::WrongSetting));
    }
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
        env: env.users_own(),
        settings: settings.clone(),
        flags: context.flags.clone(),
        overruled: Vec::new(),
    };
    let link = fresh.with_settings(Link::at(url.clone(), &fresh.env))?;
    let is_named = settings.subscription_id.is_some() && settings.subscription_guid().is_none();
    let named_account = block_on(async {
        if !is_remote {
            check_daemon(&fresh, &link, DAEMON_PATIENCE).await?;
        }
        if !is_named {
            return Ok(None);
        }
        let mut asking = fresh;
        asking.env.set(vars::AZBROKER_URL, &url);
        asking.account().await.map(Some)
    })?;

    let uses_cli = settings.via == Via::Cli;
    let folder = (with_stand_in || uses_cli)
        .then(|| stand_in::lasting_folder(env))
        .transpose()?;
    let same_shell = env
        .text(vars::AZBROKER_RUN)
        .filter(|name| name.starts_with("shell-"));
    let new_shell = || {
        format!(
            "shell-{}-{}",
            std::process::id(),
            jiff::Timestamp::now().as_millisecond()
        )
    };
    let handoff = Handoff {
        settings,
        url: &url,
        key: key.as_ref(),
        providers_url: &url,
        providers_key: key
            .as_ref()
            .filter(|_| is_remote || settings.callers == Callers::Key),
        uses_cli,
        sdks_use_cli: uses_cli,
        uses_databricks: false,
        steers_kubelogin: had(&env.users_own(), vars::AZURE_FEDERATED_TOKEN_FILE),
        other_tenants: Vec::new(),
        hides_az: false,
        // A shell outlives `az account set`, so it gets only what is configured.
        account: named_account.as_ref(),
        cloud: settings.cloud,
        callers: settings.callers,
        stand_in: folder.as_deref(),
        backstop: folder.as_ref().and_then(|_| stand_in::backstop(env)),
        run: folder
            .as_ref()
            .map(|_| same_shell.unwrap_or_else(new_shell)),
        overruled: None,
    };
    Ok((handoff.changes(env), key))
}
