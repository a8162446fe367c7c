//! A service principal with a client secret.

use async_trait::async_trait;

use super::application::{Application, Ids, Prover};
use super::credential::{Credential, refuse_if_removed};
use super::grant::{GrantRequest, Proof};
use super::{Machine, Step, Verdict};
use crate::config::setting;
use crate::model::Failure;
use crate::vars::{self, CredentialKind::ClientSecret};

pub(crate) const STEP: Step = Step {
    name: "client-secret",
    waits_for: "Entra",
    is_real: true,
    find: |machine, _| Box::pin(async { find(machine) }),
};

struct SecretProver(Credential);

fn find(machine: &Machine) -> Result<Verdict, Failure> {
    let Some(secret) = Credential::find(machine, ClientSecret) else {
        refuse_if_removed(&machine.env, vars::holding(ClientSecret))?;
        return Ok(Verdict::absent(
            "not configured",
            &machine.settings.fix_for_missing(
                &[setting::client_secret_file],
                "set ARM_CLIENT_SECRET, ARM_CLIENT_ID and ARM_TENANT_ID",
            ),
        ));
    };
    let ids = Ids::configured(machine, secret.variable)?;
    Ok(Verdict::ready(Application::new(
        machine,
        STEP,
        ids,
        SecretProver(secret),
    )))
}

#[async_trait]
impl Prover for SecretProver {
    async fn prove(&self, _: &GrantRequest<'_>) -> Result<Proof, Failure> {
        self.0.text().await.map(Proof::Secret)
    }
}
