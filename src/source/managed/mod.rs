//! The host's managed identity: finding out whether there is one, and asking for its tokens.

mod arc;
mod host;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::{Instant, timeout_at};

use host::{Host, Protocol};

use super::credential::refuse_if_removed;
use super::{Backoff, Capabilities, Choice, MANAGED_IDENTITY, Machine, Source, Step, Verdict};
use crate::config::Platform;
use crate::env::Env;
use crate::model::{
    Account, Ask, Code, Failure, Id, Kind, Principal, Reason, Retry, Selector, Token,
};
use crate::os::files::machine_is_azure;
use crate::upstream::http::Http;
use crate::vars;

pub(crate) const IF_ASKED_FOR: Step = Step {
    name: MANAGED_IDENTITY,
    waits_for: "IMDS",
    is_real: true,
    find: |machine, is_named| {
        Box::pin(find(
            machine,
            if is_named {
                Occasion::Named
            } else {
                Occasion::IfAskedFor
            },
        ))
    },
};

pub(crate) const AS_LAST_RESORT: Step = Step {
    find: |machine, _| Box::pin(find(machine, Occasion::LastResort)),
    ..IF_ASKED_FOR
};

const ASSIGN_ONE: &str = "run on an Azure host that has a managed identity, or raise probe_timeout";

/// Why we are looking for a managed identity.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// This look comes before the CLIs, and applies only if the host, the user or `az` points to one.
    IfAskedFor,
    /// This look comes after the CLIs.
    LastResort,
    /// The setting `source` names the managed identity.
    Named,
}

struct Managed {
    host: Host,
    http: Arc<Http>,
    env: Env,
    selector: Option<Selector>,
    account: Account,
}

async fn find(machine: &Machine, occasion: Occasion) -> Result<Verdict, Failure> {
    let Machine { settings, env, .. } = machine;
    let az = machine.az_sign_in().await?;
    let az = az
        .as_ref()
        .filter(|az| az.user.is_managed_identity() || az.user.cloud_shell);
    let announced = Host::announced(env, settings)?;
    if announced.is_none() {
        if occasion == Occasion::IfAskedFor && az.is_none() && !env.is_true(vars::ARM_USE_MSI) {
            refuse_if_removed(env, [vars::ARM_USE_MSI])?;
            return Ok(Verdict::absent("not asked for", "set ARM_USE_MSI=true"));
        }
        if occasion == Occasion::LastResort && env.has(vars::KUBERNETES_SERVICE_HOST) {
            let fix = "use workload identity, or set ARM_USE_MSI=true to use the node's";
            return Ok(Verdict::absent(
                "skipped in Kubernetes, where it would be the node's",
                fix,
            ));
        }
        if settings.imds_url.is_none() {
            refuse_if_removed(env, [vars::AZURE_POD_IDENTITY_AUTHORITY_HOST])?;
        }
    }
    if settings.client_id.is_none() {
        refuse_if_removed(env, [vars::ARM_CLIENT_ID, vars::ARM_CLIENT_ID_FILE_PATH])?;
    }
    let host = announced.unwrap_or_else(|| Host::imds(settings));
    let is_person = matches!(host.protocol, Protocol::CloudShell);
    // An alias is by definition not an identity of this host.
    let configured = settings.wanted_client().cloned();
    let selector = match (configured, az) {
        _ if is_person => None,
        (Some(id), _) => Some(Selector::Client(id)),
        (None, Some(az)) => az.user.selector()?,
        (None, None) => None,
    };
    // Azure Machine Learning serves no request that names no identity.
    let of_compute = match host.protocol {
        Protocol::Version2017(_) => env
            .text(vars::DEFAULT_IDENTITY_CLIENT_ID)
            .and_then(|id| Id::parse(&id)),
        _ => None,
    };
    let selector = selector.or(of_compute.map(Selector::Client));
    let mut principal = Principal {
        tenant_id: settings
            .tenant_id
            .clone()
            .or_else(|| Some(az?.tenant.clone())),
        ..Principal::default()
    };
    match &selector {
        Some(Selector::Client(id)) => principal.client_id = Some(id.clone()),
        Some(Selector::Object(id)) => principal.object_id = Some(id.clone()),
        _ => {}
    }
    let kind = if is_person {
        Kind::Person
    } else {
        Kind::ManagedIdentity
    };
    let mut account = Account::new(MANAGED_IDENTITY, kind, principal)
        .in_subscription(az.and_then(|az| az.subscription.as_ref()));
    account.subscription_id = settings.subscription_guid().or(account.subscription_id);
    let source = Managed {
        host,
        http: Arc::clone(&machine.http),
        env: env.clone(),
        selector,
        account,
    };
    let verdict = match source.host.protocol {
        Protocol::Imds => probe(machine, source, occasion).await?,
        _ => Verdict::ready(source),
    };
    if matches!(verdict, Verdict::Ready(_))
        && settings
            .tenant_id
            .as_ref()
            .is_some_and(|tenant| tenant.is_domain())
    {
        return Err(Failure::upstream(
            "tenant_id is a domain, which a managed identity's tokens cannot be checked against",
            "set tenant_id (ARM_TENANT_ID) to the tenant's GUID",
        ));
    }
    Ok(verdict)
}

/// Asks IMDS for a real token, since other clouds and proxies answer at its address too.
async fn probe(machine: &Machine, source: Managed, occasion: Occasion) -> Result<Verdict, Failure> {
    let settings = &machine.settings;
    let named = Vec::from_iter(settings.source.iter().map(|name| name.as_str()));
    let expected = named.len() == 1
        || settings.platform == Platform::Azure
        || (settings.platform == Platform::Auto && machine_is_azure());
    let others_follow = occasion == Occasion::IfAskedFor
        || (named.contains(&MANAGED_IDENTITY) && named.last() != Some(&MANAGED_IDENTITY));
    let budget = match (expected, others_follow) {
        (true, _) => settings.request_timeout,
        // The tenth that is left covers our own work, so a laptop loses one `probe_timeout` at most.
        (false, true) => settings.probe_timeout * 9 / 10,
        (false, false) => settings.probe_timeout * 4,
    };
    let budget = budget.min(settings.request_timeout);
    let deadline = Instant::now() + budget;
    let ask = Ask::from(settings.first_resource());
    let silent = |_| {
        let cause = format!("IMDS was silent for {budget:?}");
        Failure::new(Code::Timeout, cause, ASSIGN_ONE).transient()
    };
    // A transient failure is waited out only where there should be an IMDS. Elsewhere it is the answer.
    let is_waited_out = |failure: &Failure| {
        matches!(failure.retry, Retry::After(_))
            && failure.reason != Reason::NeedsSelector
            && (expected || failure.reason == Reason::HostUpdating)
    };
    let attempt = || async {
        let answer = timeout_at(deadline, source.fetch(&ask)).await;
        match answer.map_err(silent).flatten() {
            Err(failure) if is_waited_out(&failure) => Err(failure),
            answer => Ok(answer),
        }
    };
    let first_token = match Backoff::until(deadline).retry(attempt).await? {
        Ok(token) => Some(token),
        Err(failure) if failure.reason == Reason::NeedsSelector => None,
        Err(failure) if failure.code != Code::WrongIdentity => {
            return Ok(Verdict::absent(failure.cause(), ASSIGN_ONE));
        }
        // Nobody asked for a managed identity, so the id is more likely an application's.
        Err(failure) if occasion == Occasion::LastResort => {
            let fix = "if the id is an application's, set ARM_CLIENT_SECRET or give the job `id-token: write`; otherwise assign that identity to this host";
            return Err(Failure::new(failure.code, failure.cause(), fix));
        }
        Err(failure) => return Err(failure),
    };
    Ok(Verdict::Ready(Choice::new(source, first_token)))
}

#[async_trait]
impl Source for Managed {
    fn account(&self) -> &Account {
        &self.account
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::OF_HOST
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let selector = ask.selector.as_ref().or(self.selector.as_ref());
        self.host
            .token(&self.http, &self.env, &ask.resource, selector)
            .await
    }
}
