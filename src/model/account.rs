//! Who the broker is.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Id, OtherClients, ProfileName, Subscription};

/// A source's name, as in the `source` setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceName(Id);

impl SourceName {
    pub(crate) fn new(name: &'static str) -> Self {
        Self(Id::parse(name).expect("a constant name"))
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl fmt::Display for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What sort of principal it is. This decides the reply to a request that names another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Person,
    ServicePrincipal,
    ManagedIdentity,
}

/// An identity, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Principal {
    pub tenant_id: Option<Id>,
    pub object_id: Option<Id>,
    pub client_id: Option<Id>,
    pub name: Option<String>,
}

impl Principal {
    /// Whether `ids` has its object id or its client id. A person's client id does not count, because
    /// it is that of the CLI, which everybody shares.
    pub(crate) fn is_among(&self, ids: &[Id], kind: Kind) -> bool {
        let client = if kind == Kind::Person {
            None
        } else {
            self.client_id.as_ref()
        };
        [self.object_id.as_ref(), client]
            .into_iter()
            .flatten()
            .any(|id| ids.contains(id))
    }

    /// Whether a request for the client `id` is one for this principal.
    pub(crate) fn answers_for(&self, id: &Id, aliases: &[Id]) -> bool {
        self.client_id.as_ref() == Some(id) || aliases.contains(id)
    }

    /// The name under which it signed in: an application's client id, or a person's name.
    pub(crate) fn signed_in_as(&self, kind: Kind) -> Option<&str> {
        match kind {
            Kind::Person => self.name.as_deref(),
            _ => self.client_id.as_ref().map(Id::as_str),
        }
    }

    /// Fills what is unknown here from `other`.
    pub(crate) fn or(self, other: &Self) -> Self {
        Self {
            tenant_id: self.tenant_id.or_else(|| other.tenant_id.clone()),
            object_id: self.object_id.or_else(|| other.object_id.clone()),
            client_id: self.client_id.or_else(|| other.client_id.clone()),
            name: self.name.or_else(|| other.name.clone()),
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, &self.client_id, &self.object_id) {
            (Some(name), _, _) => f.write_str(name)?,
            (_, Some(id), _) => write!(f, "client id {id}")?,
            (_, _, Some(id)) => write!(f, "object id {id}")?,
            _ => f.write_str("an identity with no known name")?,
        }
        match &self.tenant_id {
            Some(tenant) => write!(f, " in tenant {tenant}"),
            None => Ok(()),
        }
    }
}

/// A source's identity, with the subscription that it works in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub source: SourceName,
    pub kind: Kind,
    #[serde(flatten)]
    pub principal: Principal,
    pub subscription_id: Option<Id>,
    pub subscription_name: Option<String>,
    pub tenant_name: Option<String>,
    /// Whether it is known to have other tenants besides its own.
    pub has_other_tenants: bool,
    /// The folder of the `az` that it comes from, if any.
    pub az_folder: Option<String>,
    pub other_clients: OtherClients,
    pub profile: Option<ProfileName>,
    /// The command that signs in to `az_folder`, if a setting names that in place of the user's own.
    pub login_command: Option<String>,
    /// Its ARM token lacks the MFA that Azure demands for changes. It is false until there is a token.
    pub lacks_mfa: bool,
}

impl Account {
    pub(crate) fn new(source: &'static str, kind: Kind, principal: Principal) -> Self {
        Self {
            source: SourceName::new(source),
            kind,
            principal,
            subscription_id: None,
            subscription_name: None,
            tenant_name: None,
            has_other_tenants: false,
            az_folder: None,
            other_clients: OtherClients::default(),
            profile: None,
            login_command: None,
            lacks_mfa: false,
        }
    }

    pub(crate) fn signed_in_as(&self) -> Option<&str> {
        self.principal.signed_in_as(self.kind)
    }

    /// Whether both get their tokens from one sign-in, whatever their tenants and subscriptions are.
    pub(crate) fn has_sign_in_of(&self, other: &Self) -> bool {
        (&self.source, self.signed_in_as(), &self.az_folder)
            == (&other.source, other.signed_in_as(), &other.az_folder)
    }

    /// `az_folder`, if it is not the one that the user's variables lead to.
    pub(crate) fn configured_az_folder(&self) -> Option<&str> {
        self.login_command.as_ref().and(self.az_folder.as_deref())
    }

    /// The warning for `lacks_mfa`, and its fix.
    pub(crate) fn mfa_advice(&self) -> Option<(&'static str, String)> {
        let login = self.login_command.as_deref().unwrap_or("azbroker login");
        let cause = "this sign-in has no MFA, so Azure will allow reading but may refuse changes";
        self.lacks_mfa
            .then(|| (cause, format!("run `{login} --mfa`")))
    }

    /// What `az` would give as the user's name.
    pub(crate) fn user_name(&self) -> &str {
        let Principal {
            name, client_id, ..
        } = &self.principal;
        name.as_deref()
            .or(client_id.as_ref().map(Id::as_str))
            .unwrap_or("azbroker")
    }

    /// Who it is, by the shortest name that a person would know it by.
    pub(crate) fn who(&self) -> String {
        let Principal {
            name,
            client_id,
            object_id,
            ..
        } = &self.principal;
        match (name, client_id.as_ref().or(object_id.as_ref())) {
            (Some(name), _) => name.clone(),
            (_, Some(id)) => id.to_string(),
            _ if self.kind == Kind::ManagedIdentity => "a managed identity of this host".into(),
            _ => "an identity with no known name".into(),
        }
    }

    /// Its profile and its subscription, or its tenant if it has none. An id stands in for a name that is not known.
    pub(crate) fn workplace(&self) -> Option<String> {
        let known_as = |kind, name: &Option<String>, id: &Option<Id>| {
            let name = name.as_deref().filter(|name| !name.is_empty());
            Some(format!("{kind} {}", name.or(id.as_ref().map(Id::as_str))?))
        };
        let place = known_as(
            "subscription",
            &self.subscription_name,
            &self.subscription_id,
        )
        .or_else(|| known_as("tenant", &self.tenant_name, &self.principal.tenant_id));
        let parts = self.profile.iter().map(ToString::to_string).chain(place);
        parts.reduce(|profile, place| format!("{profile}, {place}"))
    }

    pub(crate) fn in_subscription(self, subscription: Option<&Subscription>) -> Self {
        Self {
            subscription_id: subscription.map(|subscription| subscription.id.clone()),
            subscription_name: subscription.map(|subscription| subscription.name.clone()),
            tenant_name: subscription.and_then(Subscription::tenant_name),
            ..self
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, through {}", self.principal, self.source)
    }
}
