//! Whether an identity is the one that the settings ask for, and what they allow. An empty list
//! allows everything.

use crate::config::Settings;
use crate::model::{Ask, Code, Failure, Id, Kind, Principal, Resource};

/// What a token shows.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub claimed: &'a Principal,
    /// A request that names its own tenant or identity outranks the settings' default one.
    pub ask: &'a Ask,
}

/// The one answer to "is this who was asked for?", for every source and for a running broker.
///
/// An id that is not known passes, except against an allow list once there is a token. A person
/// passes for any client id, because programs carry the id that CI uses.
pub(crate) fn check(
    settings: &Settings,
    kind: Kind,
    known: &Principal,
    proof: Option<Evidence<'_>>,
) -> Result<(), Failure> {
    let wrong = |cause: String, fix: &str| Err(Failure::new(Code::WrongIdentity, cause, fix));
    let is_default_tenant = proof.is_none_or(|proof| proof.ask.tenant.is_none());
    let is_default_identity = proof.is_none_or(|proof| proof.ask.selector.is_none());

    if let Some((wanted, actual)) = settings.tenant_id.as_ref().zip(known.tenant_id.as_ref())
        && is_default_tenant
        && wanted != actual
        && !(wanted.is_domain() || actual.is_domain())
    {
        return wrong(
            format!("the identity is {known}, but the tenant should be {wanted}"),
            "correct tenant_id (ARM_TENANT_ID), or pick a source in that tenant with `source`",
        );
    }
    if let Some((wanted, actual)) = settings.client_id.as_ref().zip(known.client_id.as_ref())
        && is_default_identity
        && kind != Kind::Person
        && wanted != actual
        && !settings.client_id_aliases.contains(wanted)
    {
        return wrong(
            format!(
                "the client id {wanted} was asked for, but the identity has the client id {actual}"
            ),
            "give that application's credential, correct client_id (--client-id, ARM_CLIENT_ID), or add it to client_id_aliases",
        );
    }
    if let Some(wanted) = &settings.account
        && is_default_identity
        && !known
            .signed_in_as(kind)
            .is_some_and(|name| name.eq_ignore_ascii_case(wanted))
    {
        return wrong(
            format!("the identity is {known}, but the account should be {wanted}"),
            &settings.fix_for_account(known.signed_in_as(kind)),
        );
    }
    if let Some(Evidence { claimed, .. }) = proof
        && !settings.expect_principal.is_empty()
        && !claimed.is_among(&settings.expect_principal, kind)
    {
        let cause = match &claimed.object_id {
            Some(id) => format!(
                "the token is for {claimed} (object id {id}), which is not in expect_principal"
            ),
            None => "the token's claims do not say whose it is, and expect_principal is set".into(),
        };
        return wrong(
            cause,
            "sign in as the expected principal, or change expect_principal",
        );
    }
    // Only a token can show which tenant a domain stands for.
    let is_tenant_settled =
        proof.is_some() || known.tenant_id.as_ref().is_some_and(|id| !id.is_domain());
    if is_default_tenant && is_tenant_settled {
        allow_tenant(settings, known.tenant_id.as_ref())
    } else {
        Ok(())
    }
}

pub(crate) fn allow_resource(settings: &Settings, resource: &Resource) -> Result<(), Failure> {
    if settings.allow_resources.is_empty() || settings.allow_resources.contains(resource) {
        return Ok(());
    }
    Err(Failure::new(
        Code::NotAllowed,
        format!("the resource {resource} is not in allow_resources"),
        "add it to allow_resources, spelled exactly so",
    ))
}

/// `None` is a tenant that is not known, which no list allows.
pub(crate) fn allow_tenant(settings: &Settings, tenant: Option<&Id>) -> Result<(), Failure> {
    let allowed = &settings.allow_tenants;
    match tenant {
        _ if allowed.is_empty() => Ok(()),
        Some(tenant) if allowed.contains(tenant) => Ok(()),
        Some(tenant) => Err(Failure::new(
            Code::NotAllowed,
            format!("the tenant {tenant} is not in allow_tenants"),
            "add it to allow_tenants",
        )),
        None => Err(Failure::new(
            Code::NotAllowed,
            "the token's tenant is not known, and allow_tenants is set",
            "set tenant_id",
        )),
    }
}
