//! Who the broker is.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceName {
    ClientCertificate,
    ClientSecret,
    Oidc,
    ManagedIdentity,
    AzureCli,
    Azd,
    Emulator,
}

impl SourceName {
    pub const ALL: [Self; 7] = [
        Self::ClientCertificate,
        Self::ClientSecret,
        Self::Oidc,
        Self::ManagedIdentity,
        Self::AzureCli,
        Self::Azd,
        Self::Emulator,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ClientCertificate => "client-certificate",
            Self::ClientSecret => "client-secret",
            Self::Oidc => "oidc",
            Self::ManagedIdentity => "managed-identity",
            Self::AzureCli => "azure-cli",
            Self::Azd => "azd",
            Self::Emulator => "emulator",
        }
    }
}

impl fmt::Display for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Decides the reply to a request for an identity that is not ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Person,
    ServicePrincipal,
    ManagedIdentity,
}

/// An identity, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    pub tenant_id: Option<Id>,
    pub object_id: Option<Id>,
    pub client_id: Option<Id>,
    pub name: Option<String>,
}

impl Principal {
    /// Whether `ids` has its object id or its client id. A person's client id is the CLI's, which everybody shares.
    pub fn is_among(&self, ids: &[Id], kind: Kind) -> bool {
        let client = self.client_id.as_ref().filter(|_| kind != Kind::Person);
        [self.object_id.as_ref(), client]
            .into_iter()
            .flatten()
            .any(|id| ids.contains(id))
    }

    /// Fills what is unknown here from `other`.
    pub fn or(self, other: &Self) -> Self {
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: Id,
    pub name: String,
    pub tenant_id: Id,
}

/// The subscriptions that an identity can reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub allowed: Vec<Subscription>,
    /// Those in tenants that `allow_tenants` leaves out.
    pub forbidden: Vec<Subscription>,
    /// Tenants besides our own whose subscriptions ARM did not tell.
    pub unlisted: Vec<Id>,
}

/// A source's identity, with the subscription that it works in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub source: SourceName,
    pub kind: Kind,
    #[serde(flatten)]
    pub principal: Principal,
    pub subscription_id: Option<Id>,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, through {}", self.principal, self.source)
    }
}
