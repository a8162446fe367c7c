//! `ARM_*` and `AZURE_*` as two families of variables, which may describe two applications.

use crate::config::Settings;
use crate::env::Env;
use crate::model::{Id, Principal};
use crate::vars::{self, CredentialKind};

/// An assertion is the job's, but these belong to one application.
const BOUND: [CredentialKind; 3] = [
    CredentialKind::Certificate,
    CredentialKind::CertificatePassword,
    CredentialKind::ClientSecret,
];

/// Each row has the prefix, and the variables for the client and the tenant.
const FAMILIES: [(&str, &str, &str); 2] = [
    ("ARM_", vars::ARM_CLIENT_ID, vars::ARM_TENANT_ID),
    ("AZURE_", vars::AZURE_CLIENT_ID, vars::AZURE_TENANT_ID),
];

/// The family that describes another application than the one in the settings.
pub struct OtherFamily {
    prefix: &'static str,
    pub principal: Principal,
}

impl OtherFamily {
    /// There is one only if the two families name different clients.
    pub fn find(env: &Env, settings: &Settings) -> Option<Self> {
        let id = |name| Id::parse(&env.text(name)?);
        let [Some(first), Some(second)] = FAMILIES.map(|(_, client, _)| id(client)) else {
            return None;
        };
        let is_alias = |id| settings.client_id_aliases.contains(id);
        if first == second || is_alias(&first) || is_alias(&second) {
            return None;
        }
        let (prefix, client, tenant) =
            FAMILIES[usize::from(settings.client_id.as_ref() != Some(&second))];
        let principal = Principal {
            client_id: id(client),
            tenant_id: id(tenant),
            ..Principal::default()
        };
        Some(Self { prefix, principal })
    }

    pub fn credentials(&self) -> impl Iterator<Item = &'static str> {
        BOUND
            .into_iter()
            .flat_map(vars::holding)
            .filter(|name| name.starts_with(self.prefix))
    }
}

/// `env` with no secret or certificate but those of the application in the settings.
pub fn without_others_credentials(env: &Env, settings: &Settings) -> Env {
    let mut own = env.clone();
    if let Some(other) = OtherFamily::find(env, settings) {
        other.credentials().for_each(|name| own.remove(name));
    }
    own
}

pub fn without_bound_credentials(env: &Env) -> Env {
    let mut rest = env.clone();
    BOUND
        .into_iter()
        .flat_map(vars::holding)
        .for_each(|name| rest.remove(name));
    rest
}
