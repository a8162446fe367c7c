//! The routes behind our own commands, and their JSON. All of them need admission.

use serde::{Deserialize, Serialize};

use crate::token::{Account, Id};

/// `Status`, proved by a token.
pub const WHOAMI: &str = "/azbroker/v1/whoami";
/// `Status`, with no token fetched unless the tenant is unknown without one.
pub const ACCOUNT: &str = "/azbroker/v1/account";
/// The IMDS dialect, plus a `tenant` parameter.
pub const TOKEN: &str = "/azbroker/v1/token";
pub const SUBSCRIPTIONS: &str = "/azbroker/v1/subscriptions";
pub const FLUSH: &str = "/azbroker/v1/flush";
/// `Stopping`. The connection then stays open until the daemon has drained.
pub const STOP: &str = "/azbroker/v1/stop";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub account: Account,
    /// As `az` names it.
    pub cloud: String,
    pub arm_url: String,
    /// True under `exec`, where the identity cannot change.
    pub pinned: bool,
    pub guards: Guards,
}

/// The settings that narrow what the broker serves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Guards {
    pub expect_principal: Vec<Id>,
    pub allow_resources: Vec<String>,
    pub allow_tenants: Vec<Id>,
    pub audit_log: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stopping {
    pub delay_ms: u64,
    /// The longest that the drain can take.
    pub drain_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Flushed {
    /// How many tokens were forgotten.
    pub flushed: usize,
}
