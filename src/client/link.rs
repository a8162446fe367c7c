//! The broker that an environment points to, and how to be admitted by it.

use std::net::SocketAddr;
use std::time::Duration;

use super::{Client, ProfileKeys};
use crate::config::{Callers, TOKEN_PATH, loopback_address, parse_variant};
use crate::env::Env;
use crate::model::{Failure, RunId, Secret};
use crate::vars;

/// SDKs need some value in `IDENTITY_HEADER`. A broker with no key ignores this one.
pub(crate) const NO_KEY: &str = "azbroker";

#[derive(Clone)]
pub(crate) struct Link {
    pub url: String,
    pub key: Option<Secret>,
    /// The broker's `callers`, if `exec` or `env` exported it.
    pub callers: Option<Callers>,
    /// The `exec` that the broker belongs to. A daemon has none.
    pub run: Option<RunId>,
    /// Where `url` names a profile, that profile's key is sent in place of `key`.
    pub profile_keys: ProfileKeys,
}

impl Link {
    pub(crate) fn from_env(env: &Env) -> Option<Self> {
        Some(Self::at(env.text(vars::AZBROKER_URL)?, env))
    }

    /// The broker at `url`, with whatever `env` holds for that broker.
    pub(crate) fn at(url: String, env: &Env) -> Self {
        // A real host's `IDENTITY_HEADER` must never be sent to a broker.
        let endpoint = format!("{}{TOKEN_PATH}", url.trim_end_matches('/'));
        let has_our_key = env.text(vars::IDENTITY_ENDPOINT) == Some(endpoint);
        let run = env
            .text(vars::AZBROKER_RUN)
            .and_then(|name| RunId::parse(&name));
        Self {
            key: has_our_key
                .then(|| env.secret(vars::IDENTITY_HEADER))
                .flatten(),
            callers: env
                .text(vars::AZBROKER_CALLERS)
                .and_then(|text| parse_variant(&text).ok()),
            run: run.filter(|run| Some(run.address()) == loopback_address(&url)),
            profile_keys: ProfileKeys::of(env),
            url,
        }
    }

    pub(crate) fn loopback_address(&self) -> Option<SocketAddr> {
        loopback_address(&self.url)
    }

    /// All of the client's calls together end within `patience`.
    pub(crate) fn client(&self, patience: Duration) -> Result<Client, Failure> {
        let same_user = self
            .callers
            .is_none_or(|callers| callers == Callers::SameUser);
        let client = Client::new(&self.url, self.key.clone(), same_user, patience)?;
        Ok(client.with_profile_keys(self.profile_keys.clone()))
    }
}
