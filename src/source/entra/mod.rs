//! Service principals: an application that proves itself to Entra with a certificate, a secret or
//! an OIDC assertion.

mod assertion;
mod explain;
mod grant;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use url::Url;

use assertion::{Assertions, Issuer};
pub use explain::explain;
use grant::{Grant, Proof};

use super::az::Az;
use super::certificate::Certificate;
use super::http::Http;
use super::material::{self, Material, refuse_if_removed};
use super::{Limits, Machine, Source, Verdict};
use crate::token::{Account, Ask, Failure, Id, Kind, Principal, Secret, SourceName, Token};

struct Application {
    http: Arc<Http>,
    authority: Url,
    ids: Ids,
    credential: Credential,
    account: Account,
}

struct Ids {
    tenant: Id,
    client: Id,
}

enum Credential {
    Certificate {
        material: Material,
        password: Option<Secret>,
        send_chain: bool,
    },
    Secret(Material),
    /// `az` is kept only when it is signed in as this same application.
    Oidc {
        assertions: Box<Assertions>,
        az: Option<Box<Az>>,
    },
}

pub fn find_certificate(machine: &Machine) -> Result<Verdict, Failure> {
    let env = &machine.env;
    let Some(material) = Material::find(env, material::CERTIFICATE) else {
        refuse_if_removed(env, material::CERTIFICATE)?;
        let other_credential = env
            .first(material::SECRET)
            .or_else(|| env.first(material::ASSERTION));
        return match env.first(material::CERTIFICATE_PASSWORD) {
            Some(password) if other_credential.is_none() => Err(Failure::source(
                format!("{password} is set, but no certificate is"),
                format!("set ARM_CLIENT_CERTIFICATE_PATH, or unset {password}"),
            )),
            _ => Ok(Verdict::absent(
                "not configured",
                "set ARM_CLIENT_CERTIFICATE_PATH, ARM_CLIENT_ID and ARM_TENANT_ID",
            )),
        };
    };
    let ids = Ids::configured(machine, material.variable)?;
    // A password may begin or end with a space, but not with a line end.
    let password = env
        .first(material::CERTIFICATE_PASSWORD)
        .and_then(|name| env.os(name));
    let password =
        password.map(|text| Secret::new(text.to_string_lossy().trim_end_matches(['\r', '\n'])));
    let send_chain = env.is_true("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN");
    Ok(Application::ready(
        machine,
        ids,
        Credential::Certificate {
            material,
            password,
            send_chain,
        },
    ))
}

pub fn find_secret(machine: &Machine) -> Result<Verdict, Failure> {
    let Some(material) = Material::find(&machine.env, material::SECRET) else {
        refuse_if_removed(&machine.env, material::SECRET)?;
        return Ok(Verdict::absent(
            "not configured",
            "set ARM_CLIENT_SECRET, ARM_CLIENT_ID and ARM_TENANT_ID",
        ));
    };
    Ok(Application::ready(
        machine,
        Ids::configured(machine, material.variable)?,
        Credential::Secret(material),
    ))
}

pub async fn find_oidc(machine: &Machine) -> Result<Verdict, Failure> {
    const SET_UP: &str = "give the job `id-token: write`, pass SYSTEM_ACCESSTOKEN and a service connection, or set ARM_OIDC_TOKEN_FILE_PATH";
    let Machine { env, settings, .. } = machine;
    let handed = Assertions::handed(env);
    let switch = material::OIDC_SWITCH
        .iter()
        .copied()
        .find(|name| env.is_true(name));
    // The variable by which the user asked for OIDC. Without one, it is only what CI offers every job.
    let asked_by = handed
        .as_ref()
        .map(|material| material.variable)
        .or(switch)
        .or(env.first(material::OIDC_REQUEST));
    if handed.is_none() {
        refuse_if_removed(env, &[material::ASSERTION, material::OIDC_REQUEST].concat())?;
    }
    let issuer = match Issuer::find(env, &settings.oidc_audience) {
        Ok(issuer) => issuer,
        Err(_) if handed.is_some() => None,
        Err(half) if asked_by.is_none() => return Ok(Verdict::Absent(half)),
        Err(half) => return Err(half),
    };
    if handed.is_none() && issuer.is_none() {
        refuse_if_removed(env, material::OIDC_SWITCH)?;
        return match asked_by {
            Some(variable) => Err(Failure::source(
                format!("{variable} is set, but nothing here supplies an assertion"),
                SET_UP,
            )),
            None => Ok(Verdict::absent("not configured", SET_UP)),
        };
    }
    let named = settings
        .sources
        .as_ref()
        .is_some_and(|sources| sources.contains(&SourceName::Oidc));
    if asked_by.is_none() && !named && env.is_true("ARM_USE_MSI") {
        refuse_if_removed(env, material::OIDC_SWITCH)?;
        return Ok(Verdict::absent(
            "passed over, as ARM_USE_MSI is set",
            "set ARM_USE_OIDC=true",
        ));
    }
    let az = Az::open(machine).await.ok().flatten();
    let ids = match (Ids::of_job(machine, az.as_ref()), asked_by) {
        (Some(ids), _) => ids,
        (None, Some(variable)) => Ids::configured(machine, variable)?,
        (None, None) => {
            return Ok(Verdict::absent(
                "no client id and tenant are known",
                "set ARM_CLIENT_ID and ARM_TENANT_ID",
            ));
        }
    };
    let same_principal = |az: &Az| {
        let theirs = &az.account().principal;
        theirs.client_id.as_ref() == Some(&ids.client)
            && theirs.tenant_id.as_ref() == Some(&ids.tenant)
    };
    let az = az.filter(same_principal).map(Box::new);
    Ok(Application::ready(
        machine,
        ids,
        Credential::Oidc {
            assertions: Box::new(Assertions { handed, issuer }),
            az,
        },
    ))
}

impl Ids {
    /// `variable` holds the credential, which is half a configuration without these.
    fn configured(machine: &Machine, variable: &str) -> Result<Self, Failure> {
        let missing = |what: &str, name: &str| {
            Failure::source(
                format!("{variable} is set, but no {what} is"),
                format!("set {name}, or unset {variable}"),
            )
        };
        Ok(Self {
            client: machine
                .settings
                .client_id
                .clone()
                .ok_or_else(|| missing("client id", "ARM_CLIENT_ID"))?,
            tenant: machine
                .settings
                .tenant_id
                .clone()
                .ok_or_else(|| missing("tenant", "ARM_TENANT_ID"))?,
        })
    }

    /// The settings' ids, else those that the AzureCLI task or `azure/login` signed in with.
    fn of_job(machine: &Machine, az: Option<&Az>) -> Option<Self> {
        let from_task = |name: &str| Id::parse(&machine.env.text(name)?);
        let az = az
            .map(|az| &az.account().principal)
            .filter(|principal| principal.client_id.is_some());
        let settings = &machine.settings;
        let client = settings
            .client_id
            .clone()
            .or_else(|| from_task("AZURESUBSCRIPTION_CLIENT_ID"));
        let tenant = settings
            .tenant_id
            .clone()
            .or_else(|| from_task("AZURESUBSCRIPTION_TENANT_ID"));
        Some(Self {
            client: client.or_else(|| az?.client_id.clone())?,
            tenant: tenant.or_else(|| az?.tenant_id.clone())?,
        })
    }
}

impl Application {
    fn ready(machine: &Machine, ids: Ids, credential: Credential) -> Verdict {
        let (source, job_subscription) = match &credential {
            Credential::Certificate { .. } => (SourceName::ClientCertificate, None),
            Credential::Secret(_) => (SourceName::ClientSecret, None),
            Credential::Oidc { az, .. } => {
                let from_task = machine
                    .env
                    .text("AZURESUBSCRIPTION_SUBSCRIPTION_ID")
                    .and_then(|id| Id::parse(&id));
                (
                    SourceName::Oidc,
                    from_task.or_else(|| az.as_ref()?.account().subscription_id.clone()),
                )
            }
        };
        let account = Account {
            source,
            kind: Kind::ServicePrincipal,
            principal: Principal {
                tenant_id: Some(ids.tenant.clone()),
                client_id: Some(ids.client.clone()),
                ..Principal::default()
            },
            subscription_id: machine
                .settings
                .subscription_id
                .clone()
                .or(job_subscription),
        };
        let authority = machine.settings.authority.clone();
        Verdict::ready(Self {
            http: Arc::clone(&machine.http),
            authority,
            ids,
            credential,
            account,
        })
    }

    async fn proof(&self, grant: &Grant<'_>) -> Result<Proof, Failure> {
        match &self.credential {
            Credential::Secret(material) => material.text().await.map(Proof::Secret),
            Credential::Oidc { assertions, .. } => {
                assertions.fresh(&self.http).await.map(Proof::Assertion)
            }
            Credential::Certificate {
                material,
                password,
                send_chain,
            } => {
                let (bytes, password, send_chain) =
                    (material.bytes().await?, password.clone(), *send_chain);
                let (client, token_url) = (grant.client.clone(), grant.token_url());
                // Opening a PFX can take a second, and cached replies wait on nothing.
                let signed = tokio::task::spawn_blocking(move || {
                    let now = SystemTime::now();
                    Certificate::parse(bytes, password.as_ref(), now)?.assertion(
                        client.as_str(),
                        &token_url,
                        send_chain,
                        now,
                    )
                });
                let signed = signed
                    .await
                    .unwrap_or_else(|_| Err(Failure::source("signing was cut short", "try again")));
                signed
                    .map(Proof::Assertion)
                    .map_err(|failure| failure.within(material.variable))
            }
        }
    }
}

#[async_trait]
impl Source for Application {
    fn account(&self) -> &Account {
        &self.account
    }

    fn limits(&self) -> Limits {
        Limits::WEB
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let tenant = ask.tenant.as_ref().unwrap_or(&self.ids.tenant);
        let grant = Grant {
            http: &self.http,
            authority: &self.authority,
            tenant,
            client: &self.ids.client,
        };
        let granted = async {
            grant
                .exchange(self.proof(&grant).await?, &ask.resource)
                .await
        }
        .await;
        match (granted, &self.credential) {
            (Err(failure), Credential::Oidc { az: Some(az), .. }) => {
                tracing::debug!("asking az, which is signed in as the same application: {failure}");
                az.fetch(ask).await.map_err(|_| failure)
            }
            (granted, _) => granted,
        }
    }
}
