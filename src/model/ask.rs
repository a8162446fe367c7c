//! What a caller may ask for. These values reach `az`'s command line, URLs, JSON and logs, so each
//! holds only characters that mean nothing there.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Code, Failure};

const LIST_LIMIT: usize = 16;

/// A request for one token. It is also that token's key in the cache.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ask {
    pub resource: Resource,
    /// `None` is the broker's own tenant.
    pub tenant: Option<Id>,
    /// `None` is the broker's own identity.
    pub selector: Option<Selector>,
}

impl From<Resource> for Ask {
    fn from(resource: Resource) -> Self {
        Self {
            resource,
            tenant: None,
            selector: None,
        }
    }
}

/// A token's audience, exactly as it was sent: a final slash matters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource(Arc<str>);

impl Resource {
    pub(crate) fn parse(text: &str) -> Result<Self, Failure> {
        if is_plain(text, 512, &IN_RESOURCE) {
            return Ok(Self(text.into()));
        }
        Err(Failure::new(
            Code::InvalidRequest,
            "the resource is missing or is not a plain URL or application id",
            "send one such as https://management.azure.com: up to 512 letters, digits and . - _ : /",
        ))
    }

    pub(crate) fn from_scope(scope: &str) -> Result<Self, Failure> {
        match scope.strip_suffix("/.default") {
            Some(resource) => Self::parse(resource),
            None => Err(Failure::new(
                Code::InvalidRequest,
                "only a resource's default scope can be served",
                "ask for one scope that ends in /.default",
            )),
        }
    }

    pub(crate) fn scope(&self) -> String {
        format!("{self}/.default")
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A tenant, subscription, client or object id, or a tenant's domain, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Id(Arc<str>);

impl Id {
    /// What `parse` takes, for error messages.
    pub(crate) const FORM: &str = "a GUID or a name of up to 128 letters, digits and . - _";

    pub(crate) fn parse(text: &str) -> Option<Self> {
        is_plain(text, 128, &IN_ID).then(|| Self(text.to_ascii_lowercase().into()))
    }

    /// The ids in a comma-separated list, up to a bound.
    pub(crate) fn list(text: &str) -> Vec<Self> {
        text.split(',')
            .filter_map(Self::parse)
            .take(LIST_LIMIT)
            .collect()
    }

    /// Parses a caller's parameter called `name`.
    pub(crate) fn parameter(name: &str, text: &str) -> Result<Self, Failure> {
        Self::parse(text).ok_or_else(|| {
            Failure::new(
                Code::InvalidRequest,
                format!("the {name} is not an id"),
                format!("send {}", Self::FORM),
            )
        })
    }

    /// Tokens name their tenant by id, so a domain cannot be compared with them.
    pub(crate) fn is_domain(&self) -> bool {
        self.0.contains('.')
    }

    /// Applications put these words in place of a tenant, so that people of any tenant can sign in to them.
    pub(crate) fn names_no_tenant(&self) -> bool {
        ["common", "organizations", "consumers"].contains(&self.as_str())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not an id")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Picks one of a host's managed identities.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Selector {
    Client(Id),
    Object(Id),
    ArmPath(Arc<str>),
}

impl Selector {
    pub(crate) fn arm_path(text: &str) -> Result<Self, Failure> {
        match text.strip_prefix('/') {
            Some(rest) if is_plain(rest, 1024, &IN_ARM_PATH) => Ok(Self::ArmPath(text.into())),
            _ => Err(Failure::new(
                Code::InvalidRequest,
                "the identity's resource id is not an ARM path",
                "send one that starts with /subscriptions/, or select by client_id",
            )),
        }
    }

    pub(crate) fn value(&self) -> &str {
        match self {
            Self::Client(id) | Self::Object(id) => id.as_str(),
            Self::ArmPath(path) => path,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self {
            Self::Client(_) => "client id",
            Self::Object(_) => "object id",
            Self::ArmPath(_) => "resource id",
        };
        write!(f, "{label} {}", self.value())
    }
}

/// This is a table for speed, since every request is checked against one.
type Alphabet = [bool; 256];

static IN_RESOURCE: Alphabet = alphanumerics_and(b".-_:/");
static IN_ID: Alphabet = alphanumerics_and(b".-_");
static IN_ARM_PATH: Alphabet = alphanumerics_and(b".-_/()");

const fn alphanumerics_and(marks: &[u8]) -> Alphabet {
    let (mut alphabet, mut index) = ([false; 256], 0);
    while index < alphabet.len() {
        alphabet[index] |= (index as u8).is_ascii_alphanumeric();
        if index < marks.len() {
            alphabet[marks[index] as usize] = true;
        }
        index += 1;
    }
    alphabet
}

/// Plain text starts with a letter or digit, so `az` never takes it for a flag or an `@file`.
fn is_plain(text: &str, limit: usize, alphabet: &Alphabet) -> bool {
    text.len() <= limit
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| alphabet[usize::from(byte)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_final_slash_survives_the_trip_through_a_scope() {
        let resource = Resource::parse("https://x.example/").unwrap();
        assert_eq!(resource.scope(), "https://x.example//.default");
        assert_eq!(Resource::from_scope(&resource.scope()).unwrap(), resource);
    }

    #[test]
    fn text_that_az_or_a_shell_would_act_on_is_refused() {
        for text in [
            "", "@file", "--debug", "x=@file", "a b", "a&b", "a\"b", "a\nb", "%PATH%", "é",
        ] {
            assert!(Resource::parse(text).is_err(), "{text}");
            assert!(Id::parse(text).is_none(), "{text}");
        }
    }
}
