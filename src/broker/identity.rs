//! The rules for each request: which token it means, which tokens we accept from the source, and what
//! happens when it names an identity that is not ours.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::entry::Grant;
use super::session::{CACHE_LIMIT, Session};
use crate::config::Settings;
use crate::model::{Account, Ask, Claims, Code, Failure, Id, Kind, Principal, Selector, Token};
use crate::policy;

pub(crate) struct Rules {
    settings: Arc<Settings>,
    /// The foreign ids that the user has been told about.
    noticed: Mutex<HashSet<Selector>>,
}

impl Rules {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            noticed: Mutex::default(),
        }
    }

    /// Returns what to ask the source for. A request that names our own tenant or identity gets the same key
    /// as one that names none.
    pub(crate) fn cache_key<'a>(
        &self,
        session: &Session,
        ask: &'a Ask,
    ) -> Result<Cow<'a, Ask>, Failure> {
        self.key_as(session, session.principal(), ask)
    }

    /// The key that `ask` had before any token revealed our own ids. Its token may still be cached there.
    pub(crate) fn key_before_first_token<'a>(
        &self,
        session: &Session,
        ask: &'a Ask,
    ) -> Option<Cow<'a, Ask>> {
        self.key_as(session, &session.source.account().principal, ask)
            .ok()
    }

    fn key_as<'a>(
        &self,
        session: &Session,
        ours: &Principal,
        ask: &'a Ask,
    ) -> Result<Cow<'a, Ask>, Failure> {
        let account = session.source.account();
        if ask.tenant.is_none() && ask.selector.is_none() {
            return Ok(Cow::Borrowed(ask));
        }
        let tenant = ask
            .tenant
            .as_ref()
            .filter(|tenant| !self.is_home(ours, tenant));
        if tenant.is_some() {
            policy::allow_tenant(&self.settings, tenant)?;
        }
        let foreign = ask
            .selector
            .as_ref()
            .filter(|selector| !self.matches(selector, ours));
        if let (Kind::ServicePrincipal, Some(selector @ Selector::Client(_))) =
            (account.kind, foreign)
        {
            return Err(not_this_application(selector, ours));
        }
        Ok(Cow::Owned(Ask {
            resource: ask.resource.clone(),
            tenant: if session.source.capabilities().spans_tenants {
                tenant.cloned()
            } else {
                None
            },
            selector: if account.kind == Kind::ManagedIdentity {
                foreign.cloned()
            } else {
                None
            },
        }))
    }

    /// Makes the checks that are possible only once the token's owner is known.
    pub(crate) fn authorize(
        &self,
        session: &Session,
        ask: &Ask,
        grant: Grant,
    ) -> Result<Grant, Failure> {
        let (account, holder) = (session.source.account(), grant.principal());
        if let Some(tenant) = ask.tenant.as_ref().filter(|tenant| {
            !session.source.capabilities().spans_tenants && !self.is_home(holder, tenant)
        }) {
            return Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "the tenant {tenant} was asked for, but a managed identity has only its own, and this is {holder}"
                ),
                "remove that tenant from the program, or sign in as a multi-tenant application or with az",
            ));
        }
        match (
            account.kind,
            ask.selector
                .as_ref()
                .filter(|selector| !self.matches(selector, holder)),
        ) {
            (Kind::ServicePrincipal, Some(selector)) => {
                return Err(not_this_application(selector, holder));
            }
            (Kind::Person, Some(selector)) => self.notice("a tool", selector, holder),
            (Kind::Person, None) => {
                let configured = self.settings.client_id.clone().map(Selector::Client);
                if let Some(selector) =
                    configured.filter(|selector| !self.matches(selector, holder))
                {
                    self.notice("the setting client_id", &selector, holder);
                }
            }
            _ => {}
        }
        Ok(grant)
    }

    /// Checks a token that the source gave for `key`, and returns whose it is.
    pub(crate) fn accept(
        &self,
        session: &Session,
        key: &Ask,
        token: &Token,
    ) -> Result<Principal, Failure> {
        let account = session.source.account();
        let claims = Claims::read(token.secret());
        let reported = reported_principal(account, key);
        check_tenant(&claims.principal, &reported)?;
        check_identity(account, key, &claims, &reported)?;

        let principal = Principal {
            name: reported.name.clone(),
            ..Principal::default()
        }
        .or(&claims.principal)
        .or(&reported)
        .or(&shown_before(session, key));
        let proof = policy::Evidence {
            claimed: &claims.principal,
            ask: key,
        };
        policy::check(&self.settings, account.kind, &principal, Some(proof))?;
        check_unchanged(session, key, &principal)?;
        // An opaque token has no claims to pin, so the next readable one does the pinning.
        if key.selector.is_none() && claims.principal != Principal::default() {
            pin(session, key, &principal);
        }
        Ok(principal)
    }

    fn is_home(&self, ours: &Principal, tenant: &Id) -> bool {
        [&ours.tenant_id, &self.settings.tenant_id]
            .into_iter()
            .flatten()
            .any(|home| home == tenant)
    }

    /// Whether `selector` names `principal`, or is to be answered as if it did.
    fn matches(&self, selector: &Selector, principal: &Principal) -> bool {
        match selector {
            Selector::Client(id) => principal.answers_for(id, &self.settings.client_id_aliases),
            Selector::Object(id) => principal.object_id.as_ref() == Some(id),
            Selector::ArmPath(_) => false,
        }
    }

    fn notice(&self, asker: &str, selector: &Selector, person: &Principal) {
        let mut noticed = self.noticed.lock();
        if noticed.contains(selector) {
            return;
        }
        if noticed.len() as u64 >= CACHE_LIMIT {
            noticed.clear();
        }
        noticed.insert(selector.clone());
        tracing::warn!(
            asked = selector.value(),
            "{asker} asked for the {selector}, which is not available here; it gets the token of {person}"
        );
    }
}

fn check_tenant(claimed: &Principal, reported: &Principal) -> Result<(), Failure> {
    match &reported.tenant_id {
        Some(wanted)
            if !wanted.is_domain() && differs(Some(wanted), claimed.tenant_id.as_ref()) =>
        {
            Err(Failure::new(
                Code::WrongIdentity,
                format!("the token is for {claimed}, but the tenant should be {wanted}"),
                "correct tenant_id (ARM_TENANT_ID), or pick a source in that tenant with `source`",
            ))
        }
        _ => Ok(()),
    }
}

/// Who the source says that a token for `key` belongs to.
fn reported_principal(account: &Account, key: &Ask) -> Principal {
    let own = account.principal.clone();
    let at_home = Principal {
        tenant_id: own.tenant_id.clone(),
        ..Principal::default()
    };
    match (&key.selector, &key.tenant) {
        (Some(Selector::Client(id)), _) => Principal {
            client_id: Some(id.clone()),
            ..at_home
        },
        (Some(Selector::Object(id)), _) => Principal {
            object_id: Some(id.clone()),
            ..at_home
        },
        (Some(Selector::ArmPath(_)), _) => at_home,
        (None, Some(tenant)) => Principal {
            tenant_id: Some(tenant.clone()),
            object_id: None,
            ..own
        },
        (None, None) => own,
    }
}

fn check_identity(
    account: &Account,
    key: &Ask,
    claims: &Claims,
    reported: &Principal,
) -> Result<(), Failure> {
    let claimed = &claims.principal;
    let other_path = match (&key.selector, &claims.arm_path) {
        (Some(Selector::ArmPath(asked)), Some(path)) => !asked.eq_ignore_ascii_case(path),
        _ => false,
    };
    let other_application = account.kind != Kind::Person
        && differs(reported.client_id.as_ref(), claimed.client_id.as_ref());
    if !(other_path
        || other_application
        || differs(reported.object_id.as_ref(), claimed.object_id.as_ref()))
    {
        return Ok(());
    }
    let wanted = key.selector.as_ref().map_or_else(
        || reported.to_string(),
        |selector| format!("the {selector}"),
    );
    Err(Failure::new(
        Code::WrongIdentity,
        format!("a token for {wanted} was asked for, but the source gave one for {claimed}"),
        "check client_id, and which identities this host has",
    ))
}

/// What earlier tokens have shown of the principal that `key` means.
fn shown_before(session: &Session, key: &Ask) -> Principal {
    let mut shown = Principal::default();
    let home = if key.tenant.is_none() {
        session.known.at_home.get()
    } else {
        None
    };
    shown.tenant_id = home.and_then(|home| home.tenant_id.clone());
    // A selector means another of the host's identities, which shares only the tenant with ours.
    if key.selector.is_none() {
        shown.object_id = session.known.object_ids.lock().get(&key.tenant).cloned();
        shown.client_id = home.and_then(|home| home.client_id.clone());
    }
    shown
}

/// Refuses a token whose principal differs from an earlier one. The tenant is compared for a selector too,
/// because all of a host's managed identities share one tenant.
fn check_unchanged(session: &Session, key: &Ask, principal: &Principal) -> Result<(), Failure> {
    let before = shown_before(session, key);
    let tenant = before.tenant_id.as_ref().filter(|id| !id.is_domain());
    if !differs(tenant, principal.tenant_id.as_ref())
        && !differs(before.object_id.as_ref(), principal.object_id.as_ref())
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!(
            "the principal has changed from {} to {principal}",
            session.principal()
        ),
        "sign in as before, or start again as the new one (for a daemon, `azbroker flush`)",
    ))
}

/// The first token in each tenant fixes the principal there for the session.
fn pin(session: &Session, key: &Ask, principal: &Principal) {
    let mut object_ids = session.known.object_ids.lock();
    let has_room = key.tenant.is_none() || (object_ids.len() as u64) < CACHE_LIMIT;
    if has_room && let Some(id) = principal.object_id.clone() {
        object_ids.insert(key.tenant.clone(), id);
    }
    if key.tenant.is_none() {
        session.known.at_home.get_or_init(|| principal.clone());
    }
}

/// True only when both ids are known. So a token that lacks a claim passes the check of that claim.
fn differs(one: Option<&Id>, other: Option<&Id>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

fn not_this_application(selector: &Selector, ours: &Principal) -> Failure {
    let ours = Principal {
        name: None,
        ..ours.clone()
    };
    Failure::new(
        Code::WrongIdentity,
        format!(
            "the {selector} was asked for, but the broker is the service principal with {ours}"
        ),
        "remove that id from the program, or add it to client_id_aliases to be answered as the broker's own",
    )
}
