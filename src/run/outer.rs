//! A running broker as the source of tokens, for a command inside an `exec` or in a daemon's shell.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::Context;
use crate::azcli::{self, AzFolder};
use crate::client::{self, Client, Link};
use crate::config::{Callers, Cloud, Settings, setting};
use crate::log::{showing_wait, tell};
use crate::model::{
    Account, Ask, Code, Failure, Id, Kind, Listing, Principal, Resource, Retry, Selector,
    SubscriptionRef, Token,
};
use crate::policy::{self, Evidence};
use crate::protocol::Status;
use crate::source::{Choice, Source, SourceFinder, Traits};
use crate::vars::{self, Role};

const UPSTREAM: &str = "the broker at AZBROKER_URL";

/// The broker in reach.
pub struct Outer {
    pub link: Link,
    /// There is none while that broker has no source.
    pub status: Option<Status>,
    /// Our settings, with what only that broker knows filled in.
    pub settings: Settings,
    /// The first choice reuses the answer that `find` got.
    first_answer: Mutex<Option<Result<Status, Failure>>>,
    patience: Duration,
}

/// What to do when the environment names an `exec` that has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfRunEnded {
    Refuse,
    /// This is safe for a command that announces its identity.
    UseOwnSource,
}

/// Returns `None` when the command should find a source itself.
pub async fn find(context: &Context, if_ended: IfRunEnded) -> Result<Option<Outer>, Failure> {
    let Some(link) = context.link()? else {
        return Ok(None);
    };
    let client = link.client(context.patience())?;
    let answer =
        match showing_wait(|| format!("the broker at {}", link.url), client.account()).await {
            // A later run may have the port of ours, and then refuses our key.
            Err(client::Error::Failed(failure))
                if failure.code == Code::NotAdmitted && link.run.is_some() =>
            {
                None
            }
            Err(client::Error::Failed(failure)) if failure.code != Code::NoCredential => {
                return Err(failure);
            }
            Err(client::Error::Failed(no_source)) => Some(Err(no_source)),
            Err(client::Error::Absent(_)) => None,
            // An older `exec` answers on the standard port as if it were the daemon.
            Ok(status) if status.pinned && is_in_daemon_shell(context) => None,
            Ok(status) => Some(Ok(status)),
        };
    let Some(answer) = answer else {
        if link.run.is_some() && if_ended == IfRunEnded::Refuse {
            let cause = "the `azbroker exec` that this command was started under has ended";
            return Err(Failure::new(
                Code::NoCredential,
                cause,
                "start a new `azbroker exec`, or unset AZBROKER_URL",
            ));
        }
        tell(format_args!(
            "no broker is running at {} (AZBROKER_URL), so this command finds a source itself",
            link.url
        ));
        return Ok(None);
    };
    let status = answer.as_ref().ok().cloned();
    let mut settings = asked_for(context, &link);
    if let Some(status) = &status {
        if wants_another_az_folder(context, &link, status) {
            return Ok(None);
        }
        check_source(context, &link, status)?;
        inherit(&mut settings, status);
    }
    settings.callers = link.callers.unwrap_or(settings.callers);
    Ok(Some(Outer {
        link,
        status,
        settings,
        first_answer: Mutex::new(Some(answer)),
        patience: context.patience(),
    }))
}

/// Checks that providers which call the daemon directly get the identity that the settings ask for.
/// A daemon that does not answer passes, since it may be started later.
pub async fn check_daemon(
    context: &Context,
    link: &Link,
    patience: Duration,
) -> Result<(), Failure> {
    let (settings, client) = (asked_for(context, link), link.client(patience)?);
    let needs_token = !settings.expect_principal.is_empty();
    if !needs_token
        && settings.tenant_id.is_none()
        && settings.client_id.is_none()
        && settings.allow_tenants.is_empty()
    {
        return Ok(());
    }
    let Ok(status) = (if needs_token {
        client.whoami().await
    } else {
        client.account().await
    }) else {
        return Ok(());
    };
    let mut settings = settings;
    inherit(&mut settings, &status);
    let Account {
        kind, principal, ..
    } = &status.account;
    // Providers send their client id, and a host serves whichever of its identities is named.
    if *kind == Kind::ManagedIdentity {
        settings.client_id = None;
    }
    let ask = settings.first_resource().into();
    let proof = needs_token.then_some(Evidence {
        claimed: principal,
        ask: &ask,
    });
    policy::check(&settings, *kind, principal, proof)
        .map_err(|failure| failure.within(format_args!("the daemon at {}", link.url)))
}

/// The settings, plus the ids that `env` exported. Those are this shell's request, though exports are no settings.
fn asked_for(context: &Context, link: &Link) -> Settings {
    let mut settings = Settings::clone(&context.settings);
    if link.run.is_none() {
        let exported = |name| context.env.text(name);
        settings.tenant_id = settings
            .tenant_id
            .or_else(|| Id::parse(&exported(vars::ARM_TENANT_ID)?));
        settings.client_id = settings
            .client_id
            .or_else(|| Id::parse(&exported(vars::ARM_CLIENT_ID)?));
        settings.subscription_id = settings
            .subscription_id
            .or_else(|| SubscriptionRef::parse(&exported(vars::ARM_SUBSCRIPTION_ID)?));
    }
    settings
}

fn inherit(settings: &mut Settings, outer: &Status) {
    let resource = |text: &String| Resource::parse(text).ok();
    settings.cloud = Cloud::parse(&outer.cloud).unwrap_or(settings.cloud);
    settings.arm_url = resource(&outer.arm_url).unwrap_or_else(|| settings.arm_url.clone());
    settings.graph_url = outer
        .graph_url
        .as_ref()
        .and_then(resource)
        .unwrap_or_else(|| settings.cloud.graph());
    settings
        .client_id_aliases
        .extend(outer.client_id_aliases.iter().cloned());
    // The first token must be for a resource that both brokers allow.
    let theirs: Vec<Resource> = outer
        .guards
        .allow_resources
        .iter()
        .filter_map(resource)
        .collect();
    if settings.allow_resources.is_empty() {
        settings.allow_resources = theirs;
    } else if settings
        .allow_resources
        .iter()
        .any(|ours| theirs.contains(ours))
    {
        settings
            .allow_resources
            .retain(|ours| theirs.contains(ours));
    }
}

fn is_in_daemon_shell(context: &Context) -> bool {
    let is_under_exec = context
        .env
        .text(vars::AZBROKER_RUN)
        .is_some_and(|run| run.starts_with("exec-"));
    !is_under_exec
        && context
            .env
            .exported()
            .iter()
            .any(|name| name == vars::AZBROKER_URL)
}

/// A folder's path means the same to both brokers only if they are the same user's, on one machine.
fn wants_another_az_folder(context: &Context, link: &Link, outer: &Status) -> bool {
    let own = context.env.users_own();
    let is_local = link.run.is_some()
        || (link.loopback_address().is_some() && link.callers == Some(Callers::SameUser));
    let folders = AzFolder::of(&own).zip(outer.account.az_folder.as_ref());
    is_local
        && own.os(vars::AZURE_CONFIG_DIR).is_some()
        && folders.is_some_and(|(ours, theirs)| ours.path != std::path::Path::new(theirs))
}

/// Only a flag insists on a source. A credential or a `source` from elsewhere gets a notice.
fn check_source(context: &Context, link: &Link, outer: &Status) -> Result<(), Failure> {
    let (own, account) = (context.env.users_own(), &outer.account);
    let is_named =
        context.settings.source.is_empty() || context.settings.source.contains(&account.source);
    if !is_named && context.flags.has(setting::source) {
        return Err(Failure::new(
            Code::WrongIdentity,
            format!(
                "the broker at {} is {account}, which does not match --source",
                link.url
            ),
            "leave out --source, or unset AZBROKER_URL to use a broker of your own",
        ));
    }
    let credential = vars::credentials()
        .find(|name| !vars::has_role(name, Role::Export) && own.text(name).is_some());
    if let Some(unused) = credential.or((!is_named).then_some("the setting `source`")) {
        tracing::warn!(
            unused,
            "{unused} is not used, since a broker is already running as {account}; unset AZBROKER_URL to use it"
        );
    }
    Ok(())
}

#[async_trait]
impl SourceFinder for Outer {
    async fn choose(&self) -> Result<Choice, Failure> {
        let (client, first) = (
            self.link.client(self.patience)?,
            self.first_answer.lock().take(),
        );
        let theirs = match first {
            Some(answer) => answer?.account,
            None => client.account().await?.account,
        };
        let mut source = OuterSource {
            link: self.link.clone(),
            patience: self.patience,
            selector: None,
            account: theirs.clone(),
            theirs,
        };
        source.aim_at(&self.settings, &client).await?;
        Ok(Choice::new(source, None))
    }

    fn waiting_for(&self) -> &'static str {
        UPSTREAM
    }
}

struct OuterSource {
    link: Link,
    patience: Duration,
    /// Who the outer broker was at first.
    theirs: Account,
    /// Who we are, which can be another of its tenants or identities.
    account: Account,
    selector: Option<Selector>,
}

impl OuterSource {
    /// Moves to the identity, tenant and subscription that the settings name, as far as the outer
    /// broker can serve them. `policy::check` then refuses whatever still differs.
    async fn aim_at(&mut self, settings: &Settings, client: &Client) -> Result<(), Failure> {
        let (theirs, home) = (&self.theirs, self.theirs.principal.tenant_id.as_ref());
        let is_host = theirs.kind == Kind::ManagedIdentity;
        if let Some(id) = &settings.client_id
            && is_host
            && theirs.principal.client_id.as_ref() != Some(id)
            && !settings.client_id_aliases.contains(id)
        {
            self.selector = Some(Selector::Client(id.clone()));
            self.account.principal = Principal {
                tenant_id: home.cloned(),
                client_id: Some(id.clone()),
                ..Principal::default()
            };
        }

        let mut tenant = settings
            .tenant_id
            .clone()
            .filter(|tenant| !is_host && Some(tenant) != home);
        let wanted = settings.subscription_id.as_ref();
        let is_other = wanted.is_some_and(|wanted| {
            wanted.id().is_none() || wanted.id() != theirs.subscription_id.as_ref()
        });
        let is_moved = tenant.as_ref().is_some_and(|tenant| !tenant.is_domain());
        if azcli::is_source_of(theirs) && (is_other || is_moved) {
            // For az, as in a plain shell, a subscription picks its tenant, and a tenant its only subscription.
            let listing = client.subscriptions().await?;
            let mut there = listing
                .own()
                .filter(|known| Some(&known.tenant_id) == tenant.as_ref());
            let subscription = match wanted {
                Some(wanted) => Some(listing.find(wanted, tenant.as_ref().or(home))?.clone()),
                None => there.next().filter(|_| there.next().is_none()).cloned(),
            };
            tenant = subscription
                .as_ref()
                .map(|found| found.tenant_id.clone())
                .or(tenant);
            self.account = self.account.clone().in_subscription(subscription.as_ref());
        } else if is_other || (is_moved && wanted.is_none()) {
            self.account.subscription_id = settings.subscription_guid();
            self.account.subscription_name = None;
        }
        if tenant.is_some() && tenant.as_ref() != home {
            self.account.principal.tenant_id = tenant;
            self.account.principal.object_id = None;
        }
        Ok(())
    }
}

#[async_trait]
impl Source for OuterSource {
    fn account(&self) -> &Account {
        &self.account
    }

    fn traits(&self) -> Traits {
        Traits {
            spans_tenants: self.account.kind != Kind::ManagedIdentity,
            ..Traits::of_service(UPSTREAM)
        }
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        // The tenant is always named, because a daemon's own can change with `az account set`.
        let ask = Ask {
            resource: ask.resource.clone(),
            tenant: ask
                .tenant
                .clone()
                .or_else(|| self.account.principal.tenant_id.clone()),
            selector: ask.selector.clone().or_else(|| self.selector.clone()),
        };
        let client = self.link.client(self.patience)?;
        // The outer broker has retried already.
        let token = client
            .token(&ask)
            .await
            .map_err(|error| Failure::from(error).retry(Retry::No))?;
        // An opaque token, or the first for a tenant, would not show that a daemon's user has changed.
        if self.link.run.is_none() && self.theirs.kind != Kind::ManagedIdentity {
            let now = client.account().await?.account;
            if now.signed_in_as() != self.theirs.signed_in_as() {
                return Err(Failure::new(
                    Code::WrongIdentity,
                    format!(
                        "this run began as {}, but the daemon is now {now}",
                        self.theirs.principal
                    ),
                    "sign in as before, or start the run again",
                ));
            }
        }
        Ok(token)
    }

    async fn subscriptions(&self) -> Option<Result<Listing, Failure>> {
        Some(async { Ok(self.link.client(self.patience)?.subscriptions().await?) }.await)
    }
}
