//! The live broker at `AZBROKER_URL`. It is used as it is, but never against what a command was
//! told to insist on: a guard that it would not keep is a refusal.

use super::context::Context;
use super::output::{Exit, showing_wait, tell};
use crate::client::{self, Client};
use crate::endpoint::api::Status;
use crate::handoff::environment::{URL, is_daemons_shell};
use crate::source::CREDENTIAL_VARIABLES;
use crate::token::{Code, Failure, Id, Kind, Resource, SourceName};

pub struct Running {
    pub client: Client,
    /// An error when the broker has no identity yet.
    pub status: Result<Status, Failure>,
}

/// `None` when there is no broker of ours there. `proved` asks it for a token.
pub async fn find(context: &Context, proved: bool) -> Result<Option<Running>, Exit> {
    let Context { env, settings, .. } = context;
    let Some(url) = env.text(URL) else {
        return Ok(None);
    };
    let client = context
        .client(&url, context.patience())
        .map_err(Exit::wrong_input)?;
    let asking = async {
        if proved || !settings.expect_principal.is_empty() {
            client.whoami().await
        } else {
            client.account().await
        }
    };
    let instead = |what: &str| {
        tell(format_args!(
            "{what} is running at {} ({URL}), so this command finds a source itself",
            client.url()
        ));
        Ok(None)
    };
    let answer = showing_wait(|| format!("the broker at {}", client.url()), asking).await;
    if is_daemons_shell(env) && is_an_execs(&client, &answer).await {
        return instead("no daemon but another `exec`");
    }
    let mut status = match answer {
        Err(client::Error::Absent(_)) => return instead("no broker"),
        Ok(status) => status,
        Err(client::Error::Failed(failure)) if failure.code == Code::NoCredential => {
            return Ok(Some(Running {
                client,
                status: Err(failure),
            }));
        }
        Err(error) => return Err(error.into()),
    };
    if let Some(setting) = contradicted(context, &status) {
        let cause = format!(
            "the broker at {} is {}, which does not match {setting}",
            client.url(),
            status.account
        );
        return Err(Failure::new(Code::WrongIdentity, cause, way_out(setting)).into());
    }
    mention_unused(context, &status);
    // A subscription that an outer `exec` or `env` exported is this shell's, though it is no setting.
    let exported = env
        .text("ARM_SUBSCRIPTION_ID")
        .and_then(|id| Id::parse(&id));
    let account = &mut status.account;
    account.subscription_id = settings
        .subscription_id
        .clone()
        .or(exported)
        .or(account.subscription_id.take());
    Ok(Some(Running {
        client,
        status: Ok(status),
    }))
}

impl Running {
    /// A command that `exec` starts asks the broker itself, so only the broker can keep its guards.
    pub fn check_guards(&self, context: &Context) -> Result<(), Failure> {
        fn narrows<T: PartialEq>(ours: &[T], theirs: &[T]) -> bool {
            ours.is_empty() || (!theirs.is_empty() && theirs.iter().all(|item| ours.contains(item)))
        }
        let (settings, status) = (&context.settings, self.status.as_ref().ok());
        let theirs = status
            .map(|status| status.guards.clone())
            .unwrap_or_default();
        let resources: Vec<String> = settings
            .allowed
            .resources
            .iter()
            .map(Resource::to_string)
            .collect();
        let is_pinned = status.is_some_and(|status| status.pinned);
        let kept = [
            (
                "expect_principal",
                is_pinned || narrows(&settings.expect_principal, &theirs.expect_principal),
            ),
            (
                "allow_resources",
                narrows(&resources, &theirs.allow_resources),
            ),
            (
                "allow_tenants",
                narrows(&settings.allowed.tenants, &theirs.allow_tenants),
            ),
            (
                "audit_log",
                settings.audit_log.is_none() || theirs.audit_log,
            ),
        ];
        match (kept.iter().find(|(_, is_kept)| !is_kept), &self.status) {
            (None, _) => Ok(()),
            (Some(_), Err(no_identity)) => Err(no_identity.clone()),
            (Some((setting, _)), Ok(_)) => {
                let cause = format!(
                    "the broker at {} is already running, and would not keep to {setting}",
                    self.client.url()
                );
                Err(Failure::new(Code::NotAllowed, cause, way_out(setting)))
            }
        }
    }

    /// The endpoint serves only the broker's own tenant, whatever subscription the tools are given.
    pub async fn check_subscription(&self) -> Result<(), Failure> {
        let Some(account) = self
            .status
            .as_ref()
            .ok()
            .map(|status| &status.account)
            .filter(|account| account.source == SourceName::AzureCli)
        else {
            return Ok(());
        };
        let listing = self.client.subscriptions().await?;
        let mut known = listing.allowed.iter().chain(&listing.forbidden);
        match known.find(|known| Some(&known.id) == account.subscription_id.as_ref()) {
            Some(named) if Some(&named.tenant_id) != account.principal.tenant_id.as_ref() => {
                Err(Failure::new(
                    Code::WrongIdentity,
                    format!(
                        "the subscription {} is in the tenant {}, but the broker at {} is {account}",
                        named.id,
                        named.tenant_id,
                        self.client.url()
                    ),
                    format!("use `--via cli`, or unset {URL} to use a broker of your own"),
                ))
            }
            _ => Ok(()),
        }
    }
}

async fn is_an_execs(client: &Client, answer: &Result<Status, client::Error>) -> bool {
    match answer {
        Ok(status) => status.pinned,
        // An `exec` has a key of its own, so it refuses this shell's.
        Err(client::Error::Failed(failure)) if failure.code == Code::NotAdmitted => client
            .without_key()
            .account()
            .await
            .is_ok_and(|status| status.pinned),
        Err(_) => false,
    }
}

/// The setting that names another identity than the broker's.
fn contradicted(context: &Context, status: &Status) -> Option<&'static str> {
    let (settings, account) = (&context.settings, &status.account);
    let (principal, expected) = (&account.principal, &settings.expect_principal);
    let tenants = settings
        .tenant_id
        .as_ref()
        .zip(principal.tenant_id.as_ref());
    let clients = settings
        .client_id
        .as_ref()
        .zip(principal.client_id.as_ref());
    let contradictions = [
        (
            "expect_principal",
            !expected.is_empty() && !principal.is_among(expected, account.kind),
        ),
        (
            "tenant_id",
            tenants.is_some_and(|(ours, theirs)| {
                ours != theirs && !ours.is_domain() && !theirs.is_domain()
            }),
        ),
        (
            "allow_tenants",
            principal.tenant_id.is_some()
                && settings
                    .allowed
                    .tenant(principal.tenant_id.as_ref())
                    .is_err(),
        ),
        // These two may be inherited from a run that overruled them, so only a flag insists.
        (
            "--source",
            context.has_flag("source") && !names_source(context, status),
        ),
        (
            "--client-id",
            context.has_flag("client_id")
                && account.kind != Kind::Person
                && clients.is_some_and(|(ours, theirs)| ours != theirs),
        ),
    ];
    contradictions
        .into_iter()
        .find_map(|(setting, contradicts)| contradicts.then_some(setting))
}

fn names_source(context: &Context, status: &Status) -> bool {
    context
        .settings
        .sources
        .as_ref()
        .is_none_or(|named| named.contains(&status.account.source))
}

fn mention_unused(context: &Context, status: &Status) {
    let own = context.env.users_own();
    let mut credentials = CREDENTIAL_VARIABLES.iter().copied().flatten().copied();
    let credential =
        credentials.find(|name| !name.starts_with("IDENTITY_") && own.text(name).is_some());
    if let Some(unused) =
        credential.or((!names_source(context, status)).then_some("the setting `source`"))
    {
        tracing::warn!(
            "{unused} is not used, since a broker is already running as {}; unset {URL} to use it",
            status.account
        );
    }
}

fn way_out(setting: &str) -> String {
    format!("change {setting} here or in that broker, or unset {URL} to use a broker of your own")
}
