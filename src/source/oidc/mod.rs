//! A service principal with a federated credential. Each exchange gets a new OIDC assertion, since
//! they last only minutes.

mod command;
mod host_identity;
mod issuer;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use tokio::time::{Instant, timeout_at};

use command::Command;
use host_identity::HostIdentity;
use issuer::Issuer;

use super::application::{Application, Ids};
use super::credential::{Credential, refuse_if_removed};
use super::{AssertionSupplier, Backoff, Choice, Machine, Source, Step, Verdict};
use crate::azcli::{self, SignIn};
use crate::config::setting;
use crate::env::Env;
use crate::model::{Claims, Code, Failure, Id, Secret, rfc3339};
use crate::upstream::http::Http;
use crate::vars::{
    self,
    CredentialKind::{Assertion, OidcRequest, OidcSwitch},
    holding,
};

const UPSTREAM: &str = "Entra or the OIDC issuer";

pub(crate) const STEP: Step = Step {
    name: "oidc",
    waits_for: UPSTREAM,
    is_real: true,
    find: |machine, is_named| Box::pin(find(machine, is_named)),
};

/// The variable that shows each CI service, and how a job gets assertions there.
const CI_SERVICES: [(&str, &str); 3] = [
    (
        vars::GITHUB_ACTIONS,
        "give the job `permissions: id-token: write`, and set ARM_CLIENT_ID and ARM_TENANT_ID",
    ),
    (
        vars::TF_BUILD,
        "run this in an AzureCLI task that has a service connection, and pass SYSTEM_ACCESSTOKEN in its `env:`",
    ),
    (
        vars::GITLAB_CI,
        "list ARM_OIDC_TOKEN under the job's `id_tokens:`, with `aud: api://AzureADTokenExchange`, and set ARM_CLIENT_ID and ARM_TENANT_ID",
    ),
];

pub(super) fn is_in_ci(env: &Env) -> bool {
    CI_SERVICES
        .iter()
        .any(|(variable, _)| env.is_true(variable))
}

fn how_to_set_up(env: &Env) -> &'static str {
    match CI_SERVICES
        .iter()
        .find(|(variable, _)| env.is_true(variable))
    {
        Some((_, advice)) => advice,
        None => {
            "name a file with an assertion in ARM_OIDC_TOKEN_FILE_PATH, or a program that prints one in oidc_command"
        }
    }
}

/// An assertion that a variable holds or names, a CI service that issues them, or both.
struct Assertions {
    given: Option<Credential>,
    issuer: Option<Issuer>,
    http: Arc<Http>,
}

async fn find(machine: &Machine, is_named: bool) -> Result<Verdict, Failure> {
    let Machine { env, settings, .. } = machine;
    if let Some(client) = &settings.managed_identity_client_id {
        let ids = Ids::configured(machine, setting::managed_identity_client_id.name)?;
        let supplier = HostIdentity::find(machine, client).await?;
        return Ok(Verdict::ready(Application::federated(
            machine, STEP, ids, supplier,
        )));
    }
    if !settings.oidc_command.is_empty() {
        let ids = Ids::configured(machine, setting::oidc_command.name)?;
        let supplier = Command::find(machine).await?;
        return Ok(Verdict::ready(Application::federated(
            machine, STEP, ids, supplier,
        )));
    }
    let given = Credential::find(machine, Assertion);
    // CI offers OIDC to every job. This is the variable by which the user asked for it, if any.
    let asked_by = (given.as_ref().map(|given| given.variable))
        .or(holding(OidcSwitch).find(|name| env.is_true(name)))
        .or(env.first(holding(OidcRequest)));
    if given.is_none() {
        refuse_if_removed(env, holding(Assertion).chain(holding(OidcRequest)))?;
    }
    let issuer = match Issuer::find(env, settings) {
        Ok(issuer) => issuer,
        Err(_) if given.is_some() => None,
        Err(incomplete) if asked_by.is_none() => return Ok(Verdict::Absent(incomplete)),
        Err(incomplete) => return Err(incomplete),
    };
    if given.is_none() && issuer.is_none() {
        refuse_if_removed(env, holding(OidcSwitch))?;
        let may_use_az = !is_named
            && env
                .first([vars::CI, vars::TF_BUILD, vars::SYSTEM_OIDCREQUESTURI])
                .is_none();
        return match asked_by {
            // A laptop may load a team's file that sets ARM_USE_OIDC. With no assertion, azurerm goes on to az too.
            Some(variable) if may_use_az && machine.az_sign_in().await?.is_some() => {
                tracing::warn!(
                    variable,
                    "{variable} is set, but nothing here supplies an assertion and this is no CI job, so it is passed over"
                );
                Ok(Verdict::absent("no assertion", how_to_set_up(env)))
            }
            Some(variable) => Err(Failure::upstream(
                format!("{variable} is set, but nothing here supplies an assertion"),
                how_to_set_up(env),
            )),
            None => Ok(Verdict::absent("not configured", how_to_set_up(env))),
        };
    }
    if asked_by.is_none() && !is_named && env.is_true(vars::ARM_USE_MSI) {
        refuse_if_removed(env, holding(OidcSwitch))?;
        return Ok(Verdict::absent(
            "passed over, as ARM_USE_MSI is set",
            "set ARM_USE_OIDC=true",
        ));
    }
    let az = machine
        .az_sign_in()
        .await?
        .filter(|az| az.user.service_principal().is_some());
    let ids = match (ids_of_job(machine, az.as_ref()), asked_by) {
        (Some(ids), _) => ids,
        (None, Some(variable)) => Ids::configured(machine, variable)?,
        (None, None) => {
            return Ok(Verdict::absent(
                "no client id and tenant are known",
                &machine.settings.fix_for_missing(
                    &[setting::client_id, setting::tenant_id],
                    "set ARM_CLIENT_ID and ARM_TENANT_ID",
                ),
            ));
        }
    };
    let az = az.filter(|az| {
        az.user.service_principal().as_ref() == Some(&ids.client) && az.tenant == ids.tenant
    });
    let mut application = Application::federated(
        machine,
        STEP,
        ids,
        Assertions {
            given,
            issuer,
            http: Arc::clone(&machine.http),
        },
    );
    let from_task = id_in(machine, vars::AZURESUBSCRIPTION_SUBSCRIPTION_ID);
    match az.as_ref().and_then(|az| az.subscription.as_ref()) {
        _ if settings.subscription_id.is_none() && from_task.is_some() => {
            application.account.subscription_id = from_task
        }
        Some(subscription) => {
            application.account = application.account.in_subscription(Some(subscription))
        }
        None => {}
    }
    Ok(match az {
        Some(_) => prove_or_hand_over(machine, application).await,
        None => Verdict::ready(application),
    })
}

/// `az` is signed in as this application, but perhaps with a secret, and Entra may then refuse the
/// job's assertion. Only an exchange can tell.
async fn prove_or_hand_over(machine: &Machine, application: Application) -> Verdict {
    // The other half of the request's time is left for az.
    let limit = machine.settings.request_timeout / 2;
    let (ask, deadline) = (
        machine.settings.first_resource().into(),
        Instant::now() + limit,
    );
    let late = |_| {
        let cause = format!("{UPSTREAM} did not answer within {limit:?}");
        Failure::new(Code::Timeout, cause, "check the network and any proxy")
    };
    let attempt = || async {
        timeout_at(deadline, application.fetch(&ask))
            .await
            .map_err(late)?
    };
    match Backoff::until(deadline).retry(attempt).await {
        Ok(token) => Verdict::Ready(Choice::new(application, Some(token))),
        Err(why) => Verdict::HandOver {
            to: azcli::SOURCE,
            why,
        },
    }
}

/// Returns the configured ids, or else those that the AzureCLI task or `azure/login` signed in with.
fn ids_of_job(machine: &Machine, az: Option<&SignIn>) -> Option<Ids> {
    let settings = &machine.settings;
    let client = settings
        .client_id
        .clone()
        .or_else(|| id_in(machine, vars::AZURESUBSCRIPTION_CLIENT_ID));
    let tenant = settings
        .tenant_id
        .clone()
        .or_else(|| id_in(machine, vars::AZURESUBSCRIPTION_TENANT_ID));
    Some(Ids {
        client: client.or_else(|| az?.user.service_principal())?,
        tenant: tenant.or_else(|| Some(az?.tenant.clone()))?,
    })
}

fn id_in(machine: &Machine, variable: &str) -> Option<Id> {
    Id::parse(&machine.env.text(variable)?)
}

#[async_trait]
impl AssertionSupplier for Assertions {
    async fn assertion(&self, connection: Option<&Id>) -> Result<Secret, Failure> {
        if let Some(given) = &self.given {
            match unexpired(given).await {
                Err(failure) if self.issuer.is_some() => {
                    tracing::warn!(
                        variable = given.variable,
                        "{failure}; asking the CI service for an assertion instead"
                    );
                }
                outcome => return outcome,
            }
        }
        let issuer = self
            .issuer
            .as_ref()
            .expect("`find` requires an assertion or an issuer");
        issuer.issue(&self.http, connection).await
    }
}

async fn unexpired(given: &Credential) -> Result<Secret, Failure> {
    let assertion = given.text().await?;
    match Claims::read(&assertion).expires_on {
        Some(end) if end <= SystemTime::now() => Err(Failure::upstream(
            format!(
                "the OIDC token from {} expired at {}",
                given.variable,
                rfc3339(end)
            ),
            "supply a fresh one, or let the broker fetch its own from a rotated file, GitHub Actions or Azure Pipelines",
        )),
        _ => Ok(assertion),
    }
}
