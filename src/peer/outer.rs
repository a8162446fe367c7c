//! Whether a command inside a run, or in a daemon's shell, gets its tokens from that broker.

use super::Peer;
use super::identity::{Difference, Wanted};
use crate::client::Link;
use crate::config::{Cloud, Flags, Settings, setting};
use crate::env::{Env, Ledger};
use crate::log::{showing_wait, tell};
use crate::model::{Account, Code, Failure, Id, Resource, SubscriptionRef};
use crate::protocol::{LENT_PREFIX, Status};
use crate::source::given_credential;
use crate::vars;

/// What a command asks for.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub settings: &'a Settings,
    pub flags: &'a Flags,
    pub env: &'a Env,
    /// The two halves of `env`.
    pub own: &'a Env,
    pub ledger: &'a Ledger,
}

/// What to do when the environment names an `exec` that has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfRunEnded {
    Refuse,
    /// This is safe for a command that announces its identity.
    UseOwnSource,
}

/// The broker that is a command's source.
pub(crate) struct Outer {
    pub peer: Peer,
    /// There is none while that broker has no source.
    pub status: Option<Status>,
    /// Our settings, with what only that broker knows filled in.
    pub settings: Settings,
}

impl Outer {
    /// Returns `None` when the command should sign in by itself.
    pub(crate) async fn find(
        peer: &Peer,
        request: Request<'_>,
        if_ended: IfRunEnded,
    ) -> Result<Option<Self>, Failure> {
        let url = &peer.link.url;
        let status = match showing_wait(|| format!("the broker at {url}"), peer.status()).await {
            Ok(status) if request.is_served_by(peer, &status.account)? => Some(status),
            Ok(_) => return Ok(None),
            Err(error) if peer.is_gone(&error).await => {
                return request.do_without(peer, if_ended).map(|()| None);
            }
            Err(error) => match (Failure::from(error), request.credential()) {
                (failure, Some(_)) if failure.code == Code::WrongIdentity => return Ok(None),
                (failure, _) if failure.code != Code::NoCredential => return Err(failure),
                (_, Some(_)) => return Ok(None),
                (_, None) => None,
            },
        };
        Ok(Some(Self::new(peer, status, request)))
    }

    pub(super) fn new(peer: &Peer, status: Option<Status>, request: Request<'_>) -> Self {
        let (peer, mut settings) = (peer.clone(), request.settings.clone());
        // The ids that `env` exported are a shell's request, although exports are no settings.
        if peer.link.run.is_none() {
            take_exported_ids(&mut settings, request.env);
        }
        if peer.link.loopback_address().is_some() {
            settings.callers = peer.link.callers.unwrap_or(settings.callers);
        }
        if let Some(theirs) = &status {
            let resource = |text: &String| Resource::parse(text).ok();
            let allowed = theirs.guards.allow_resources.iter().filter_map(resource);
            settings.cloud = Cloud::parse(&theirs.cloud).unwrap_or(settings.cloud);
            settings.arm_url = resource(&theirs.arm_url).unwrap_or(settings.arm_url);
            settings.graph_url = resource(&theirs.graph_url).unwrap_or(settings.graph_url);
            (settings.client_id_aliases).extend_from_slice(&theirs.client_id_aliases);
            settings.outer.allow_resources = allowed.collect();
            settings.outer.any = theirs.is_limited;
        }
        Self {
            peer,
            status,
            settings,
        }
    }

    /// The settings for a command that keeps no audit log. A run is left to apply the lists that it has
    /// too, so that it can record a refusal.
    pub(crate) fn settings_for_one_call(&self) -> Settings {
        let mut settings = self.settings.clone();
        settings.request_timeout = self.peer.patience;
        if let Some(run) = self.status.as_ref().filter(|status| status.pinned) {
            if settings.allow_resources == settings.outer.allow_resources {
                settings.allow_resources.clear();
            }
            if settings.allow_tenants == run.guards.allow_tenants {
                settings.allow_tenants.clear();
            }
        }
        settings
    }

    /// The URL of the daemon whose answers would be the same as those of a run on this broker.
    pub(crate) fn mirrored_daemon(&self, request: Request<'_>) -> Option<String> {
        let wanted = Wanted::by(&self.settings);
        let is_mirrored = match &self.status {
            Some(Status { account, .. }) => {
                let matters = |difference| match difference {
                    Difference::SignIn | Difference::Source => false,
                    // Providers send ARM_CLIENT_ID themselves, but no client id that was given another way.
                    Difference::Client => !request.env.has(vars::ARM_CLIENT_ID),
                    Difference::Tenant => true,
                    // With az, a subscription can pick another tenant.
                    Difference::Subscription => account.has_other_tenants,
                };
                !wanted.differences(account).into_iter().any(matters)
            }
            None => {
                (wanted.tenant_id.or(wanted.client_id)).is_none() && wanted.subscription.is_none()
            }
        };
        match self.peer.link.run {
            _ if request.settings.restricts() || !is_mirrored => None,
            // The daemon on the standard port of this machine is not the run behind a relay.
            None if self.peer.link.url.contains(LENT_PREFIX) => None,
            // Providers cannot present the key that a daemon off loopback needs.
            None => (self.peer.link.loopback_address()).map(|_| self.peer.link.url.clone()),
            Some(_) => self.status.as_ref()?.daemon_url.clone(),
        }
    }
}

impl Request<'_> {
    /// The variable or setting with which the command would sign in as an application.
    pub(crate) fn credential(&self) -> Option<&'static str> {
        given_credential(self.settings, self.own)
    }

    fn do_without(&self, gone: &Peer, if_ended: IfRunEnded) -> Result<(), Failure> {
        let Link { url, run, .. } = &gone.link;
        // A profile says who the command is, so it needs no run for that.
        if self.settings.profile.is_some() {
            return Ok(());
        }
        // The job chose its identity once, and its host's own must not take that one's place.
        let names_identity = self.credential().is_some()
            || self.flags.has(setting::source)
            || self.flags.has(setting::client_id);
        let signs_in_itself = if_ended == IfRunEnded::UseOwnSource && names_identity;
        if self.env.has(vars::AZBROKER_JOB) && !signs_in_itself {
            return Err(Failure::new(
                Code::NoCredential,
                "the job's sign-in has ended: it was stopped, a later one failed, or its --lifetime is over",
                "sign in again, with `azbroker job start` or the Action",
            ));
        }
        if run.is_some() && if_ended == IfRunEnded::Refuse {
            return Err(Failure::new(
                Code::NoCredential,
                "the `azbroker exec` that this command was started under has ended",
                "start a new `azbroker exec`, or unset AZBROKER_URL",
            ));
        }
        tell(format_args!(
            "no broker is running at {url} (AZBROKER_URL), so this command finds a source itself"
        ));
        Ok(())
    }

    /// Only a flag insists on a source. A `source` from elsewhere gets a notice.
    fn is_served_by(&self, peer: &Peer, theirs: &Account) -> Result<bool, Failure> {
        let mut wanted = Wanted::by(self.settings);
        wanted.credential = self.credential();
        wanted.az_folder = match wanted.az_folder {
            Some(folder) => peer.shares_our_paths().then_some(folder),
            None => peer.users_az_folder(*self, theirs),
        };
        let who = format!("the broker at {} is {theirs}", peer.link.url);
        match wanted.differences(theirs).first() {
            Some(Difference::SignIn) => {
                let own = wanted.credential.unwrap_or("another az folder or profile");
                tracing::warn!("{who}, but this command has {own} to sign in with");
                return Ok(false);
            }
            Some(Difference::Source) if wanted.profile.is_some() => return Ok(false),
            Some(Difference::Source) if self.flags.has(setting::source) => {
                return Err(Failure::new(
                    Code::WrongIdentity,
                    format!("{who}, which does not match --source"),
                    "leave out --source, or run this outside that broker's run or shell",
                ));
            }
            Some(Difference::Source) => {
                tracing::warn!("the setting `source` is not used, since {who}")
            }
            _ => {}
        }
        Ok(true)
    }
}

/// Fills the ids that the settings leave open from the variables that providers read.
pub(crate) fn take_exported_ids(settings: &mut Settings, env: &Env) {
    let id = |name| Id::parse(&env.text(name)?);
    let subscription = || SubscriptionRef::parse(&env.text(vars::ARM_SUBSCRIPTION_ID)?);
    settings.tenant_id = settings.tenant_id.take().or(id(vars::ARM_TENANT_ID));
    settings.client_id = settings.client_id.take().or(id(vars::ARM_CLIENT_ID));
    settings.subscription_id = settings.subscription_id.take().or_else(subscription);
}
