//! A running broker as the source of tokens, for a command inside an `exec` or in a daemon's shell.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::Context;
use crate::azcli::{self, AzFolder};
use crate::client::{self, Client, Link};
use crate::config::{Callers, Cloud, Settings, setting};
use crate::log::{showing_wait, tell};
use crate::model::{
    Account, Ask, Code, Failure, Id, Kind, Listing, OtherClients, Principal, Reason, Resource,
    Retry, Selector, SubscriptionRef, Token,
};

use crate::protocol::Status;
use crate::source::{Choice, SignInWatch, Source, SourceFinder, Traits};
use crate::vars::{self, Role};

/// The source of an application that an outer run serves beside its own.
const OUTER_RUN: &str = "outer-run";
const UPSTREAM: &str = "the broker at AZBROKER_URL";

/// The broker in reach.
pub(crate) struct Outer {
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
pub(crate) enum IfRunEnded {
    Refuse,
    /// This is safe for a command that announces its identity.
    UseOwnSource,
}

/// Whether `error` means that the broker is no longer there. A live run passes on the errors of its
/// own outer broker, and the port of an ended run goes to any program. So we ask who answers there.
async fn is_gone(
    error: &client::Error,
    link: &Link,
    client: &Client,
    if_ended: IfRunEnded,
) -> bool {
    match (link.run, error) {
        (None, _) => matches!(error, client::Error::Absent(_)),
        (_, client::Error::Absent(failure)) if failure.reason != Reason::NoDaemon => true,
        (run, _) => match client.run().await {
            Ok(answering) => answering != run,
            Err(client::Error::Failed(failure)) if failure.code == Code::Timeout => false,
            // A crowded broker hangs up too, which must not let a command out of that run's limits.
            Err(client::Error::Failed(failure)) if failure.retry != Retry::No => {
                if_ended == IfRunEnded::Refuse
            }
            Err(_) => true,
        },
    }
}

/// Returns `None` when the command should find a source itself.
pub(crate) async fn find(
    context: &Context,
    if_ended: IfRunEnded,
) -> Result<Option<Outer>, Failure> {
    let Some(link) = context.link()? else {
        return Ok(None);
    };
    let client = link.client(context.patience())?;
    let answer =
        match showing_wait(|| format!("the broker at {}", link.url), client.account()).await {
            Err(error) if is_gone(&error, &link, &client, if_ended).await => None,
            Err(error) => match Failure::from(error) {
                no_source if no_source.code == Code::NoCredential => Some(Err(no_source)),
                failure => return Err(failure),
            },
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
            tracing::warn!(
                "az's folder is not that of the broker at {}, so this command signs in there, outside that broker's limits",
                link.url
            );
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

/// The settings, plus the ids that `env` exported. Those are this shell's request, though exports are no settings.
pub(super) fn asked_for(context: &Context, link: &Link) -> Settings {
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

pub(super) fn inherit(settings: &mut Settings, outer: &Status) {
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
    if let Some(named) = &context.settings.az_config_dir {
        return is_local
            && std::path::absolute(named).ok() != outer.account.az_folder.as_ref().map(Into::into);
    }
    // The run has set the user's folder aside, so that folder is no new request.
    let is_set_aside = outer.account.login.is_some()
        && context
            .env
            .exported()
            .iter()
            .any(|name| name == vars::AZURE_CONFIG_DIR);
    is_local
        && !is_set_aside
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
    let settings = &context.settings;
    let files = [
        &settings.client_secret_file,
        &settings.client_certificate_file,
    ];
    let credential = credential
        .or(files
            .iter()
            .any(|file| file.is_some())
            .then_some("the credential's file in the settings"))
        .or(settings
            .assertion_settings()
            .next()
            .map(|setting| setting.name));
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
            watch: watch_of(&theirs).await,
            account: theirs.clone(),
            theirs,
        };
        source.aim_at(&self.settings, &client).await?;
        Ok(Choice::new(source, None))
    }

    fn waiting_for(&self) -> &'static str {
        UPSTREAM
    }

    fn other_clients(&self, own: &Account) -> OtherClients {
        own.other_clients.clone()
    }

    fn for_other_client(&self, settings: &Settings) -> Option<Arc<dyn SourceFinder>> {
        Some(Arc::new(Self {
            link: self.link.clone(),
            status: None,
            settings: settings.clone(),
            first_answer: Mutex::default(),
            patience: self.patience,
        }))
    }
}

/// The outer broker drops its tokens when its az signs in again, so we must drop ours too.
async fn watch_of(account: &Account) -> Option<SignInWatch> {
    let folder = AzFolder::at(account.az_folder.as_ref()?.into());
    Some(SignInWatch::start(folder.sign_in_files()).await)
}

struct OuterSource {
    link: Link,
    patience: Duration,
    /// Who the outer broker was at first.
    theirs: Account,
    /// Who we are, which can be another of its tenants or identities.
    account: Account,
    selector: Option<Selector>,
    watch: Option<SignInWatch>,
}

impl OuterSource {
    /// Moves to the identity, tenant and subscription that the settings name, as far as the outer
    /// broker can serve them. `policy::check` then refuses whatever still differs.
    async fn aim_at(&mut self, settings: &Settings, client: &Client) -> Result<(), Failure> {
        let (theirs, home) = (&self.theirs, self.theirs.principal.tenant_id.as_ref());
        if let Some(id) = &settings.client_id
            && theirs.principal.client_id.as_ref() != Some(id)
            && !settings.client_id_aliases.contains(id)
            && let Some(tenant) = theirs.other_clients.tenant_of(id)
        {
            let principal = Principal {
                tenant_id: settings.tenant_id.clone().or(Some(tenant.clone())),
                client_id: Some(id.clone()),
                ..Principal::default()
            };
            self.account = Account {
                subscription_id: settings.subscription_guid(),
                ..Account::new(OUTER_RUN, Kind::ServicePrincipal, principal)
            };
            self.selector = Some(Selector::Client(id.clone()));
            return Ok(());
        }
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

        if let Some(domain) = settings
            .tenant_id
            .as_ref()
            .filter(|tenant| is_host && tenant.is_domain())
        {
            tracing::warn!(%domain, "a managed identity's tokens cannot be checked against the domain {domain}; give the tenant's GUID");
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
            let listing = client.subscriptions(&[]).await?;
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
        let token = client.token(&ask).await.map_err(|error| match error {
            client::Error::Absent(_) => Failure::new(
                Code::NoCredential,
                format!(
                    "the broker at {}, which this run uses, has stopped",
                    self.link.url
                ),
                "start it again with `azbroker serve`, or start the run again",
            ),
            client::Error::Failed(failure) => failure.retry(Retry::No),
        })?;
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

    fn watch(&self) -> Option<&SignInWatch> {
        self.watch.as_ref()
    }

    async fn is_signed_in_as_before(&self) -> bool {
        let now =
            async { Ok::<_, Failure>(self.link.client(self.patience)?.account().await?.account) };
        now.await
            .is_ok_and(|now| now.signed_in_as() == self.theirs.signed_in_as())
    }

    async fn subscriptions(&self, further_tenants: &[Id]) -> Option<Result<Listing, Failure>> {
        Some(
            async {
                Ok(self
                    .link
                    .client(self.patience)?
                    .subscriptions(further_tenants)
                    .await?)
            }
            .await,
        )
    }
}
