//! The routes by which azbroker processes talk to each other, and their JSON.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config::Callers;
use crate::model::{
    Account, Failure, Id, ProfileRef, Reason, Resource, RunId, Secret, epoch_seconds, one_line,
};
use crate::os::process::table::ProcessId;

pub(crate) const PREFIX: &str = "/azbroker/v1/";
/// Gives the `Status`, after fetching a token that proves it.
pub(crate) const WHOAMI: &str = "/azbroker/v1/whoami";
/// Gives the `Status`. It fetches a token only if the tenant is otherwise unknown.
pub(crate) const ACCOUNT: &str = "/azbroker/v1/account";
/// The IMDS dialect, plus a `tenant` parameter.
pub(crate) const TOKEN: &str = "/azbroker/v1/token";
/// Takes `tenants`, a list of further tenants to ask ARM in, and `recent=true` if an earlier listing will do.
pub(crate) const SUBSCRIPTIONS: &str = "/azbroker/v1/subscriptions";
pub(crate) const FLUSH: &str = "/azbroker/v1/flush";
/// Gives `Stopping`. The connection then stays open until the daemon has drained.
pub(crate) const STOP: &str = "/azbroker/v1/stop";
/// Takes the `ProcessId` of an inner run's broker. The outer broker then stays as long as that does.
pub(crate) const ATTACH: &str = "/azbroker/v1/attach";
/// Fails if this run, or one around it, has limits that a command must not get away from.
pub(crate) const LEAVE: &str = "/azbroker/v1/leave";
/// Gives the `RunId` of the run that a token request from this caller would reach, or null.
pub(crate) const ROUTE: &str = "/azbroker/v1/route";
/// Takes a `Registration` and gives the `Holder`, who closes the connection when it gives up the port.
/// A GET only gives the `Holder`.
pub(crate) const RUNS: &str = "/azbroker/v1/runs";
/// The holder of the standard port lets the caller listen there too, and gives a `Handover`.
pub(crate) const CLAIM_PORT: &str = "/azbroker/v1/port/claim";
/// The holder stops listening. This follows a claim, on the same connection.
pub(crate) const RELEASE_PORT: &str = "/azbroker/v1/port/release";
/// A holder that is leaving asks a run's broker to claim the port.
pub(crate) const TAKE_PORT: &str = "/azbroker/v1/port/take";
/// Gives the `PortState`. It asks no source.
pub(crate) const PORT: &str = "/azbroker/v1/port";
/// The routes by which the brokers of one user share the standard port.
pub(crate) const PORT_ROUTES: [&str; 5] = [RUNS, PORT, CLAIM_PORT, RELEASE_PORT, TAKE_PORT];
/// Only the run whose id follows this answers the rest of the path.
pub(crate) const RUN_PREFIX: &str = "/runs/";
/// A daemon answers the rest of the path as the profile whose name follows this.
pub(crate) const PROFILE_PREFIX: &str = "/profiles/";
/// A relay answers the rest of the path. A broker does not, so a container cannot take one for its relay.
pub(crate) const LENT_PREFIX: &str = "/lent";
/// Names the container or the machine that a run's lender asks for, encoded as in a query.
pub(crate) const LENT_TO_HEADER: &str = "x-azbroker-lent-to";
/// Names the run that a relayed request is for. That run's broker repeats it in the reply.
pub(crate) const RUN_HEADER: &str = "x-azbroker-run";
/// The two addresses of the connection that a relayed request came on, with the caller's first.
pub(crate) const CALLER_HEADER: &str = "x-azbroker-caller";
/// Holds `VERSION`, in each request to a route below `PREFIX` and in its reply.
pub(crate) const VERSION_HEADER: &str = "x-azbroker-version";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// `stop` is exempt, since it is how a daemon of another version is restarted.
pub(crate) fn needs_same_version(route: &str) -> bool {
    route != STOP
}

/// The messages here change between versions, so only processes of one version exchange them.
pub(crate) fn check_versions(of_broker: &[u8], of_caller: &[u8]) -> Result<(), Failure> {
    if of_broker == of_caller {
        return Ok(());
    }
    let [broker, caller] =
        [of_broker, of_caller].map(|version| one_line(&String::from_utf8_lossy(version), 32));
    Err(Failure::usage(
        format!("the broker is azbroker {broker}, and its caller is {caller}"),
        "restart the daemon or the run, and give a sidecar the same version as its job",
    )
    .because(Reason::OtherVersion))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    #[serde(flatten)]
    pub account: Account,
    /// The cloud, as `az` names it.
    pub cloud: String,
    pub arm_url: String,
    /// True under `exec`, where the identity cannot change.
    pub pinned: bool,
    pub guards: Guards,
    /// Whether this broker or one further out has any limit.
    pub is_limited: bool,
    pub graph_url: String,
    pub client_id_aliases: Vec<Id>,
    /// The standard port, as an `exec` knows it. Its inner runs use the same one.
    pub standard_address: Option<SocketAddr>,
    /// The daemon that an `exec` mirrors: see `RunId::mirrors_daemon`.
    pub daemon_url: Option<String>,
}

impl Status {
    /// Whether a subscription that a shell chooses stays with that shell. Otherwise the broker follows az's default.
    pub(crate) fn keeps_subscriptions_apart(&self) -> bool {
        self.pinned || self.account.profile.is_some()
    }
}

/// The URL at which the daemon at `daemon` serves a profile.
pub(crate) fn profile_url(daemon: &str, name: &ProfileRef) -> String {
    let daemon = daemon.split(PROFILE_PREFIX).next().unwrap_or(daemon);
    format!("{}{PROFILE_PREFIX}{name}", daemon.trim_end_matches('/'))
}

/// The reverse of `profile_url`.
pub(crate) fn profile_in(url: &str) -> Option<ProfileRef> {
    ProfileRef::parse(url.split_once(PROFILE_PREFIX)?.1.trim_end_matches('/')).ok()
}

/// The path below which only a relay of that identity answers.
pub(crate) fn lent_prefix(identity: &str) -> String {
    format!("{LENT_PREFIX}-{identity}")
}

/// What the holder of the standard port must know of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub id: RunId,
    /// The command may clear its environment, so it is known by its process too.
    pub command: ProcessId,
    /// The SHA-256 of the run's key.
    pub key_digest: Vec<u8>,
    pub callers: Callers,
    pub request_timeout_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub process: ProcessId,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PortState {
    pub is_held_by_daemon: bool,
    /// Each run and its command. Some may have ended.
    pub runs: Vec<(RunId, ProcessId)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub runs: Vec<Registration>,
    /// Whether the claimant can listen before the holder has stopped.
    pub is_shared: bool,
    /// How much longer runs may still be registering anew.
    pub unsettled_ms: u64,
}

/// The settings that narrow what the broker serves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Guards {
    pub expect_principal: Vec<Id>,
    pub allow_resources: Vec<String>,
    pub allow_tenants: Vec<Id>,
    pub audit_log: bool,
}

impl Guards {
    pub(crate) fn restricts(&self) -> bool {
        self.audit_log
            || !(self.expect_principal.is_empty()
                && self.allow_resources.is_empty()
                && self.allow_tenants.is_empty())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stopping {
    pub delay_ms: u64,
    /// The longest that the drain can take.
    pub drain_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Flushed {
    /// How many tokens were forgotten.
    pub flushed: usize,
}

/// A token reply. It is joined by hand, because this is the hot path and a `Token` and a `Resource`
/// hold nothing to escape. `expires_in` comes first because .NET lets the later of the two win.
pub(crate) fn token_json(
    token: &Secret,
    resource: &Resource,
    remaining: Duration,
    end: SystemTime,
) -> String {
    let (mut expires_in, mut expires_on) = (itoa::Buffer::new(), itoa::Buffer::new());
    [
        r#"{"access_token":""#,
        token.expose(),
        r#"","token_type":"Bearer","resource":""#,
        resource.as_str(),
        r#"","expires_in":""#,
        expires_in.format(remaining.as_secs()),
        r#"","expires_on":""#,
        expires_on.format(epoch_seconds(end)),
        r#""}"#,
    ]
    .concat()
}
