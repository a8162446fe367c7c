//! The user's daemon as a cache, for a command that has found its own source. Whatever goes wrong
//! here, the command asks that source.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;

use super::Peer;
use crate::azcli;
use crate::client::Link;
use crate::config::{Callers, Settings, base_url, loopback_address, read_key_blocking};
use crate::env::Env;
use crate::model::{Account, Ask, Code, Failure, Token};
use crate::os::{blocking, files, text};
use crate::protocol::profile_url;
use crate::source::SharedCache;

/// A daemon that takes longer to say who it is would save no time.
const PATIENCE: Duration = Duration::from_secs(1);

/// The file that holds the URL of the user's daemon.
fn address_file(env: &Env) -> Option<PathBuf> {
    Some(env.data_folder()?.join("daemon"))
}

/// Lets the user's commands find the daemon. It works without that, as in a read-only container.
pub(crate) async fn announce(listen: SocketAddr, env: &Env) {
    let write = move |file: &Path| {
        files::create_private_dir(file.parent().unwrap_or(file))?;
        files::write_if_changed(file, base_url(listen).as_bytes(), 0o600)
    };
    let Some(file) = address_file(env) else {
        return;
    };
    // A second daemon, as for a trial, must not take the first one's place.
    if let Ok(Some(url)) = blocking::run_within(PATIENCE, &file, read_url).await
        && url != base_url(listen)
        && let Ok(first) = daemon_at(url, env).client()
        && let Ok(None) = first.run().await
    {
        return;
    }
    drop(blocking::run_within(PATIENCE, &file, write).await);
}

/// Leaves the file alone if a later daemon has written it.
pub(crate) async fn withdraw(listen: SocketAddr, env: &Env) {
    let remove = move |file: &Path| {
        (read_url(file)? == base_url(listen)).then(|| files::remove_if_there(file))
    };
    if let Some(file) = address_file(env) {
        drop(blocking::run_within(PATIENCE, &file, remove).await);
    }
}

fn read_url(file: &Path) -> Option<String> {
    Some(base_url(loopback_address(
        text::read(file, 256).ok()?.trim(),
    )?))
}

fn daemon_at(url: String, env: &Env) -> Peer {
    let mut link = Link::at(url, env);
    link.callers = Some(Callers::SameUser);
    Peer {
        link,
        patience: PATIENCE,
    }
}

pub(crate) struct DaemonCache {
    settings: Arc<Settings>,
    env: Env,
    /// The daemon is stuck or could not be flushed, and is not asked again.
    is_given_up: AtomicBool,
}

impl DaemonCache {
    pub(crate) fn new(settings: Arc<Settings>, env: &Env) -> Self {
        Self {
            settings,
            env: env.clone(),
            is_given_up: false.into(),
        }
    }

    /// The user's daemon, if it has the sign-in of `account`.
    async fn daemon_of(&self, account: &Account) -> Result<Option<Peer>, Failure> {
        let settings = &self.settings;
        let may_be_shared = settings.profile.is_some() || azcli::is_source_of(account);
        let file = match address_file(&self.env) {
            Some(file) if may_be_shared && !self.is_given_up.load(Relaxed) => file,
            _ => return Ok(None),
        };
        let Some(mut url) = blocking::run_within(PATIENCE, &file, read_url).await? else {
            return Ok(None);
        };
        if let Some(name) = &settings.profile {
            url = profile_url(&url, &name.into());
        }
        let mut daemon = daemon_at(url, &self.env);
        if let Some(file) = &settings.key_file {
            daemon.link.key = Some(blocking::run(file, read_key_blocking).await??);
        }
        let is_same_cloud = daemon.status_as(account).await?.arm_url == settings.arm_url.as_str();
        daemon.patience = settings.request_timeout;
        Ok(is_same_cloud.then_some(daemon))
    }

    fn pass_over(&self, failure: &Failure) {
        if failure.code != Code::Timeout {
            tracing::debug!(cause = %failure, "the daemon is not used: {failure}");
        } else if !self.is_given_up.swap(true, Relaxed) {
            tracing::warn!(cause = %failure, "the daemon is slow, and is not used ({failure}); if its az holds this one up, run `azbroker stop`");
        }
    }
}

#[async_trait]
impl SharedCache for DaemonCache {
    async fn token(&self, account: &Account, ask: &Ask) -> Option<Token> {
        let token = match self.daemon_of(account).await {
            Ok(daemon) => daemon?
                .token_as(account, ask.clone())
                .await
                .map_err(Failure::from),
            Err(failure) => Err(failure),
        };
        token.inspect_err(|failure| self.pass_over(failure)).ok()
    }

    async fn flush(&self, account: &Account) {
        let daemon = self.daemon_of(account).await;
        if !matches!(daemon, Ok(Some(daemon)) if daemon.flush().await.is_ok()) {
            self.is_given_up.store(true, Relaxed);
        }
    }
}
