//! `ARM_*` and `AZURE_*` as two families of variables, which may describe two applications.

use crate::config::Settings;
use crate::env::Env;
use crate::model::{Id, Principal};
use crate::vars;

const ARM: &str = "ARM_";
const AZURE: &str = "AZURE_";

/// The family that describes another application than the one in the settings.
pub(crate) struct OtherFamily {
    prefix: &'static str,
    pub principal: Principal,
}

impl OtherFamily {
    /// Finds the other family, which exists only if the two name different clients.
    pub(crate) fn find(env: &Env, settings: &Settings) -> Option<Self> {
        let id = |name| Id::parse(&env.text(name)?);
        // An id from a file or from the program has reached the settings by now.
        let has_id_elsewhere = env
            .first(credentials_of(ARM).chain([vars::ARM_CLIENT_ID_FILE_PATH]))
            .is_some();
        let of_arm = match id(vars::ARM_CLIENT_ID) {
            None if has_id_elsewhere => settings.client_id.clone()?,
            named => named?,
        };
        let of_azure = id(vars::AZURE_CLIENT_ID)?;
        if of_arm == of_azure
            || [&of_arm, &of_azure]
                .iter()
                .any(|id| settings.client_id_aliases.contains(id))
        {
            return None;
        }
        let (prefix, client, tenant) = if settings.client_id.as_ref() == Some(&of_azure) {
            (ARM, of_arm, vars::ARM_TENANT_ID)
        } else {
            (AZURE, of_azure, vars::AZURE_TENANT_ID)
        };
        Some(Self {
            prefix,
            principal: Principal {
                client_id: Some(client),
                tenant_id: id(tenant),
                ..Principal::default()
            },
        })
    }

    pub(crate) fn credentials(&self) -> impl Iterator<Item = &'static str> {
        credentials_of(self.prefix)
    }
}

fn credentials_of(prefix: &'static str) -> impl Iterator<Item = &'static str> {
    vars::of_one_application().filter(move |name| name.starts_with(prefix))
}

/// Whether `ARM_*` has a credential and no id, beside a whole application in `AZURE_*`. The credential then belongs to another application.
pub(crate) fn is_arm_unnamed(env: &Env) -> bool {
    let has_credential = |prefix| env.first(credentials_of(prefix)).is_some();
    has_credential(ARM)
        && has_credential(AZURE)
        && env.first([
            vars::ARM_CLIENT_ID,
            vars::ARM_CLIENT_ID_FILE_PATH,
            vars::AZURE_CLIENT_ID,
        ]) == Some(vars::AZURE_CLIENT_ID)
}

/// `env` with no secret or certificate but those of the application in the settings.
pub(crate) fn without_others_credentials(env: &Env, settings: &Settings) -> Env {
    let other = OtherFamily::find(env, settings)
        .map(|other| other.prefix)
        .or(is_arm_unnamed(env).then_some(ARM));
    env.without(other.into_iter().flat_map(credentials_of))
}

/// `env` with no secret or certificate but those of `family`, if there is one.
pub(crate) fn with_credentials_of(family: Option<&OtherFamily>, env: &Env) -> Env {
    let is_kept = |name: &str| family.is_some_and(|family| name.starts_with(family.prefix));
    env.without(vars::of_one_application().filter(|name| !is_kept(name)))
}
