//! A service principal with a client certificate.

mod certificate;
mod contents;
mod problem;

use std::time::SystemTime;

use async_trait::async_trait;

pub(crate) use certificate::Certificate;

use super::application::{Application, Ids, Prover};
use super::credential::{Credential, refuse_if_removed};
use super::grant::{GrantRequest, Proof};
use super::{Machine, Step, Verdict};
use crate::config::setting;
use crate::model::{Failure, Secret};
use crate::vars::{self, CredentialKind};

pub(crate) const STEP: Step = Step {
    name: "client-certificate",
    waits_for: "Entra",
    is_real: true,
    find: |machine, _| Box::pin(async { find(machine) }),
};

struct Signer {
    certificate: Credential,
    password: Option<Secret>,
    send_chain: bool,
}

fn find(machine: &Machine) -> Result<Verdict, Failure> {
    let env = &machine.env;
    let first = |kind| env.first(vars::holding(kind));
    let password = first(CredentialKind::CertificatePassword);
    let Some(certificate) = Credential::find(machine, CredentialKind::Certificate) else {
        refuse_if_removed(env, vars::holding(CredentialKind::Certificate))?;
        return match (
            password,
            first(CredentialKind::ClientSecret).or(first(CredentialKind::Assertion)),
        ) {
            (Some(password), None) => Err(Failure::upstream(
                format!("{password} is set, but no certificate is"),
                format!("set ARM_CLIENT_CERTIFICATE_PATH, or unset {password}"),
            )),
            _ => Ok(Verdict::absent(
                "not configured",
                &machine.settings.fix_for_missing(
                    &[setting::client_certificate_file],
                    "set ARM_CLIENT_CERTIFICATE_PATH, ARM_CLIENT_ID and ARM_TENANT_ID",
                ),
            )),
        };
    };
    let ids = Ids::configured(machine, certificate.variable)?;
    // A password may begin or end with a space, but not with a line end.
    let password = password.and_then(|name| env.os(name));
    let signer = Signer {
        certificate,
        password: password
            .map(|text| Secret::new(text.to_string_lossy().trim_end_matches(['\r', '\n']))),
        send_chain: env.is_true(vars::AZURE_CLIENT_SEND_CERTIFICATE_CHAIN),
    };
    Ok(Verdict::ready(Application::new(machine, STEP, ids, signer)))
}

#[async_trait]
impl Prover for Signer {
    async fn prove(&self, request: &GrantRequest<'_>) -> Result<Proof, Failure> {
        let (bytes, password, send_chain) = (
            self.certificate.bytes().await?,
            self.password.clone(),
            self.send_chain,
        );
        let (client, token_url) = (request.client.clone(), request.token_url());
        // Opening a PFX can take a second, which cached replies must not wait for.
        let signing = tokio::task::spawn_blocking(move || {
            let now = SystemTime::now();
            Certificate::parse(bytes, password.as_ref(), now)?.assertion(
                client.as_str(),
                &token_url,
                send_chain,
                now,
            )
        });
        let signed = signing
            .await
            .unwrap_or_else(|_| Err(Failure::system("signing was cut short", "try again")));
        signed
            .map(Proof::Assertion)
            .map_err(|failure| failure.within(self.certificate.variable))
    }
}
