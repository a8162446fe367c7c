//! The user's daemon as a cache, for a command that has found its own source. Whatever goes wrong
//! here, the command asks that source.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use hyper::Method;

use crate::azcli;
use crate::client::Client;
use crate::config::{Settings, base_url, loopback_address, read_key_blocking};
use crate::env::Env;
use crate::model::{Account, Ask, Code, Failure, RunId, Secret, Token};
use crate::os::{blocking, files, text};
use crate::protocol::{self, profile_url};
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
        && let Ok(first) = Client::new(&url, None, true, PATIENCE)
        && let Ok(None) = first
            .call::<Option<RunId>>(Method::GET, protocol::ROUTE)
            .await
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

pub(crate) struct DaemonCache {
    settings: Arc<Settings>,
    file: Option<PathBuf>,
    /// The daemon is stuck, and is not waited for again.
    has_timed_out: AtomicBool,
}

impl DaemonCache {
    pub(crate) fn new(settings: Arc<Settings>, env: &Env) -> Self {
        Self {
            settings,
            file: address_file(env),
            has_timed_out: false.into(),
        }
    }

    async fn ask_daemon(
        &self,
        file: &Path,
        ours: &Account,
        ask: &Ask,
    ) -> Result<Option<Token>, Failure> {
        let Some(mut url) = blocking::run_within(PATIENCE, file, read_url).await? else {
            return Ok(None);
        };
        if let Some(name) = &self.settings.profile {
            url = profile_url(&url, &name.into());
        }
        let key = self.key().await?;
        let client = |patience| Client::new(&url, key.clone(), true, patience);
        let is_ours = async || {
            let theirs = client(PATIENCE)?.account().await?;
            Ok::<_, Failure>(
                theirs.account.has_sign_in_of(ours)
                    && theirs.arm_url == self.settings.arm_url.as_str(),
            )
        };
        if !is_ours().await? {
            return Ok(None);
        }
        // The daemon's own tenant can change with `az account set`, and its user with `az login`.
        let tenant = ask
            .tenant
            .clone()
            .or_else(|| ours.principal.tenant_id.clone());
        let token = client(self.settings.request_timeout)?
            .token(&Ask {
                tenant,
                ..ask.clone()
            })
            .await?;
        Ok(is_ours().await?.then_some(token))
    }

    async fn key(&self) -> Result<Option<Secret>, Failure> {
        match &self.settings.key_file {
            Some(file) => blocking::run(file, read_key_blocking).await?.map(Some),
            None => Ok(None),
        }
    }
}

#[async_trait]
impl SharedCache for DaemonCache {
    async fn token(&self, account: &Account, ask: &Ask) -> Option<Token> {
        let may_be_shared = self.settings.profile.is_some() || azcli::is_source_of(account);
        if !may_be_shared || self.has_timed_out.load(Relaxed) {
            return None;
        }
        let outcome = self.ask_daemon(self.file.as_ref()?, account, ask).await;
        outcome.unwrap_or_else(|failure| {
            if failure.code != Code::Timeout {
    tracing::debug!(cause = %failure, "the daemon is not used: {failure}");
} else if !self.has_timed_out.swap(true, Relaxed) {
    tracing::warn!(cause = %failure, "the daemon is slow, and is not used ({failure}); if its az holds this one up, run `azbroker stop`");
}
            None
        })
    }
}
