//! The host's managed identity: finding out whether there is one, and asking for its tokens.

mod arc;
mod host;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::{Instant, timeout_at};

use host::{Host, Platform};

use super::az::Az;
use super::http::Http;
use super::{Backoff, Choice, Limits, Machine, Source, Verdict, material};
use crate::config::{self, Env};
use crate::os::files::machine_is_azure;
use crate::token::{
    Account, Ask, Code, Failure, Kind, Principal, Retry, Selector, SourceName, Token,
};

const ASSIGN_ONE: &str = "run on an Azure host that has a managed identity, or raise probe_timeout";

/// Why we are looking for a managed identity.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// Before the CLIs: only if the host, the user or `az` points to one.
    AskedFor,
    /// After the CLIs.
    LastResort,
    /// It is in `source`.
    Named,
}

struct Managed {
    host: Host,
    http: Arc<Http>,
    env: Env,
    selector: Option<Selector>,
    account: Account,
}

pub async fn find(machine: &Machine, reason: Reason) -> Result<Verdict, Failure> {
    let Machine { settings, env, .. } = machine;
    // A broken az is reported when its own turn comes.
    let az = Az::open(machine).await.ok().flatten();
    let az = az
        .as_ref()
        .and_then(Az::sign_in)
        .filter(|az| az.user.is_managed_identity() || az.user.cloud_shell);
    let announced = Host::announced(env, settings)?;
    if announced.is_none() {
        if reason == Reason::AskedFor && az.is_none() && !env.is_true("ARM_USE_MSI") {
            material::refuse_if_removed(env, &["ARM_USE_MSI"])?;
            return Ok(Verdict::absent("not asked for", "set ARM_USE_MSI=true"));
        }
        if reason == Reason::LastResort && env.has("KUBERNETES_SERVICE_HOST") {
            let fix = "use workload identity, or set ARM_USE_MSI=true to use the node's";
            return Ok(Verdict::absent(
                "skipped in Kubernetes, where it would be the node's",
                fix,
            ));
        }
        if settings.imds_url.is_none() {
            material::refuse_if_removed(env, &["AZURE_POD_IDENTITY_AUTHORITY_HOST"])?;
        }
    }
    if settings.client_id.is_none() {
        material::refuse_if_removed(env, &["ARM_CLIENT_ID", "ARM_CLIENT_ID_FILE_PATH"])?;
    }
    let host = announced.unwrap_or_else(|| Host::imds(settings));
    let is_person = matches!(host.platform, Platform::CloudShell);
    // An alias is by definition not an identity of this host.
    let configured = settings
        .client_id
        .clone()
        .filter(|id| !settings.client_id_aliases.contains(id));
    let selector = match (configured, az) {
        _ if is_person => None,
        (Some(id), _) => Some(Selector::Client(id)),
        (None, Some(az)) => az.user.selector()?,
        (None, None) => None,
    };
    let account = Account {
        source: SourceName::ManagedIdentity,
        kind: if is_person {
            Kind::Person
        } else {
            Kind::ManagedIdentity
        },
        principal: Principal {
            tenant_id: settings
                .tenant_id
                .clone()
                .or_else(|| Some(az?.tenant.clone())),
            client_id: if let Some(Selector::Client(id)) = &selector {
                Some(id.clone())
            } else {
                None
            },
            object_id: if let Some(Selector::Object(id)) = &selector {
                Some(id.clone())
            } else {
                None
            },
            name: None,
        },
        subscription_id: settings
            .subscription_id
            .clone()
            .or_else(|| az?.subscription.clone()),
    };
    let source = Managed {
        host,
        http: Arc::clone(&machine.http),
        env: env.clone(),
        selector,
        account,
    };
    let verdict = match source.host.platform {
        Platform::Imds => probe(machine, source, reason).await?,
        _ => Verdict::ready(source),
    };
    if matches!(verdict, Verdict::Ready(_))
        && settings
            .tenant_id
            .as_ref()
            .is_some_and(|tenant| tenant.is_domain())
    {
        return Err(Failure::source(
            "tenant_id is a domain, which a managed identity's tokens cannot be checked against",
            "set tenant_id (ARM_TENANT_ID) to the tenant's GUID",
        ));
    }
    Ok(verdict)
}

/// Asks IMDS for a real token, since much else answers at its address.
async fn probe(machine: &Machine, source: Managed, reason: Reason) -> Result<Verdict, Failure> {
    let settings = &machine.settings;
    let named = settings.sources.as_deref().unwrap_or_default();
    let expected = named.len() == 1
        || settings.platform == config::Platform::Azure
        || (settings.platform == config::Platform::Auto && machine_is_azure());
    let others_follow = reason == Reason::AskedFor
        || (named.contains(&SourceName::ManagedIdentity)
            && named.last() != Some(&SourceName::ManagedIdentity));
    let budget = match (expected, others_follow) {
        (true, _) => settings.request_timeout,
        // A little under, so that the whole detour costs a laptop one `probe_timeout` at most.
        (false, true) => settings.probe_timeout * 9 / 10,
        (false, false) => settings.probe_timeout * 4,
    };
    let budget = budget.min(settings.request_timeout);
    let deadline = Instant::now() + budget;
    let ask = Ask::from(settings.first_resource());
    let mut backoff = Backoff::until(deadline);
    let first_token = loop {
        let failure = match timeout_at(deadline, source.fetch(&ask)).await {
            Ok(Ok(token)) => break Some(token),
            Ok(Err(failure)) => failure,
            Err(_) => Failure::new(
                Code::Timeout,
                format!("IMDS was silent for {budget:?}"),
                ASSIGN_ONE,
            )
            .passing(),
        };
        match failure.retry {
            Retry::WithSelector => break None,
            Retry::After(_) if expected && backoff.wait(&failure).await => {}
            Retry::After(_) if expected => return Err(failure),
            // Nobody asked for a managed identity, so the id is more likely an application's.
            _ if failure.code == Code::WrongIdentity && reason == Reason::LastResort => {
                let fix = "if the id is an application's, set ARM_CLIENT_SECRET or give the job `id-token: write`; otherwise assign that identity to this host";
                return Err(Failure::new(failure.code, failure.cause(), fix));
            }
            _ if failure.code == Code::WrongIdentity => return Err(failure),
            _ => return Ok(Verdict::absent(failure.cause(), ASSIGN_ONE)),
        }
    };
    Ok(Verdict::Ready(Choice {
        source: Arc::new(source),
        first_token,
    }))
}

#[async_trait]
impl Source for Managed {
    fn account(&self) -> &Account {
        &self.account
    }

    fn limits(&self) -> Limits {
        Limits::IMDS
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let selector = ask.selector.as_ref().or(self.selector.as_ref());
        self.host
            .token(&self.http, &self.env, &ask.resource, selector)
            .await
    }
}
