//! Subscriptions, and finding the one that the user means.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Code, Failure, Id, is_guid, is_unprintable, one_line};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub id: Id,
    pub name: String,
    pub tenant_id: Id,
    /// What else az's profile or ARM says of it, such as its `state`, under az's names.
    pub details: Map<String, Value>,
}

/// The subscriptions that an identity can reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub allowed: Vec<Subscription>,
    /// These are in tenants that `allow_tenants` leaves out.
    pub forbidden: Vec<Subscription>,
    /// The tenants whose subscriptions could not be listed.
    pub unlisted: Vec<Id>,
    /// Why the first of those could not.
    pub why_unlisted: Option<Failure>,
    /// The same `az` reaches these, but as another account.
    pub of_other_accounts: Vec<Subscription>,
    /// The entries that az makes up for the tenants in which the identity has no subscription.
    pub bare_tenants: Vec<Subscription>,
}

/// `az`'s name for the account of a tenant in which it has no subscription. Providers look for it.
const TENANT_LEVEL: &str = "N/A(tenant level account)";

impl Subscription {
    /// The subscription as an account of `az`. It is `user`'s unless it names its own, and the caller adds the cloud.
    pub(crate) fn to_az_json(&self, user: Value, is_default: bool) -> Value {
        let mut fields = Value::from(self.details.clone());
        fields["id"] = self.id.as_str().into();
        fields["isDefault"] = is_default.into();
        fields["name"] = self.name.as_str().into();
        fields["tenantId"] = self.tenant_id.as_str().into();
        fields["user"] = self.details.get("user").cloned().unwrap_or(user);
        fields
    }

    /// Marks it as reached by another account than the broker's.
    pub(crate) fn of_user(mut self, name: &str, kind: &str) -> Self {
        self.details
            .insert("user".into(), json!({ "name": name, "type": kind }));
        self
    }

    /// Fails for one that `of_user` has marked.
    pub(crate) fn check_is_brokers(&self) -> Result<(), Failure> {
        let Some(user) = self.details.get("user") else {
            return Ok(());
        };
        let (id, owner) = (&self.id, user["name"].as_str().unwrap_or_default());
        Err(Failure::new(
            Code::WrongIdentity,
            format!(
                "the subscription {id} belongs to {owner}, another of az's accounts than the broker's"
            ),
            format!(
                "run the command under `azbroker exec --subscription-id {id}`, with this run's profile if it has one, and with AZBROKER_URL unset"
            ),
        ))
    }

    /// A state that is not known counts as enabled.
    pub(crate) fn is_enabled(&self) -> bool {
        let state = self.details.get("state").and_then(Value::as_str);
        state.is_none_or(|state| state == "Enabled")
    }

    /// Only az's profile has the tenant's name.
    pub(crate) fn tenant_name(&self) -> Option<String> {
        let names = ["tenantDisplayName", "tenantDefaultDomain"];
        names
            .iter()
            .find_map(|name| Some(one_line(self.details.get(*name)?.as_str()?, 256)))
    }

    /// A subscription of which only the ids are known.
    pub(crate) fn unlisted(id: &Id, tenant: &Id) -> Self {
        let name = if id == tenant {
            TENANT_LEVEL
        } else {
            id.as_str()
        };
        let details = [
            ("state", Value::Null),
            ("homeTenantId", tenant.as_str().into()),
            ("managedByTenants", Value::Array(Vec::new())),
        ];
        Self {
            id: id.clone(),
            name: name.into(),
            tenant_id: tenant.clone(),
            details: details
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        }
    }
}

impl Listing {
    pub(crate) fn own(&self) -> impl Iterator<Item = &Subscription> {
        self.allowed.iter().chain(&self.forbidden)
    }

    /// Finds one of the identity's own subscriptions, or says why it is not there.
    pub(crate) fn find(
        &self,
        wanted: &SubscriptionRef,
        tenant: Option<&Id>,
    ) -> Result<&Subscription, Failure> {
        if let Some(found) = wanted.pick(self.own(), tenant)? {
            return Ok(found);
        }
        if let Some(anothers) = wanted.pick(&self.of_other_accounts, tenant)? {
            anothers.check_is_brokers()?;
        }
        Err(match self.unlisted.first() {
            Some(tenant) => {
                let why = self
                    .why_unlisted
                    .as_ref()
                    .map(|why| format!(": {why}"))
                    .unwrap_or_default();
                Failure::upstream(
                    format!(
                        "the subscription {wanted} cannot be looked up, since those of the tenant {tenant} could not be listed{why}"
                    ),
                    "try again, or give the subscription's id and its tenant",
                )
            }
            None => Failure::usage(
                format!("the identity has no subscription {wanted}"),
                wanted.suggest(self.own()).unwrap_or_else(|| {
                    "check subscription_id (ARM_SUBSCRIPTION_ID), and the identity's roles".into()
                }),
            ),
        })
    }
}

/// A subscription as the user gave it: by its id or by its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SubscriptionRef {
    text: String,
    /// The text, if it has the form of an id. A short name has that form too.
    as_id: Option<Id>,
}

impl SubscriptionRef {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_usable =
            !text.is_empty() && text.chars().count() <= 256 && !text.contains(is_unprintable);
        is_usable.then(|| Self {
            text: one_line(text, 256),
            as_id: Id::parse(text),
        })
    }

    /// The id, if the text cannot be a name.
    pub(crate) fn id(&self) -> Option<&Id> {
        self.as_id.as_ref().filter(|id| is_guid(id.as_str()))
    }

    /// Finds it among `known`. An id outranks a name, and `tenant` decides between equal names.
    pub(crate) fn pick<'a>(
        &self,
        known: impl IntoIterator<Item = &'a Subscription>,
        tenant: Option<&Id>,
    ) -> Result<Option<&'a Subscription>, Failure> {
        let (name, mut named) = (self.text.to_lowercase(), Vec::<&Subscription>::new());
        for subscription in known {
            if Some(&subscription.id) == self.as_id.as_ref() {
                return Ok(Some(subscription));
            }
            if subscription.name.to_lowercase() == name
                && named.iter().all(|other| other.id != subscription.id)
            {
                named.push(subscription);
            }
        }
        if named.iter().any(|found| Some(&found.tenant_id) == tenant) {
            named.retain(|found| Some(&found.tenant_id) == tenant);
        }
        match named[..] {
            [first, second, ..] => Err(Failure::usage(
                format!(
                    "several subscriptions are named {self}, among them {} and {}",
                    first.id, second.id
                ),
                "give the id of the one that you mean",
            )),
            _ => Ok(named.pop()),
        }
    }

    /// A fix that names the few of `known` which this may have been meant as.
    pub(crate) fn suggest<'a>(
        &self,
        known: impl IntoIterator<Item = &'a Subscription>,
    ) -> Option<String> {
        let wanted = self.text.to_lowercase();
        let likeness = |text: &str| {
            let text = text.to_lowercase();
            let bonus = if text.contains(&wanted) { 0.5 } else { 0.0 };
            strsim::normalized_damerau_levenshtein(&wanted, &text) + bonus
        };
        let scored = |it: &'a Subscription| (likeness(&it.name).max(likeness(it.id.as_str())), it);
        let mut near = Vec::from_iter(known.into_iter().map(scored));
        near.retain(|(likeness, _)| *likeness > 0.5);
        near.sort_by(|one, other| other.0.total_cmp(&one.0));
        let names = near.iter().take(3).map(|(_, it)| format!("'{}'", it.name));
        (!near.is_empty()).then(|| {
            let names = Vec::from_iter(names).join(" or ");
            format!("give --subscription a whole name or id, such as {names}")
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for SubscriptionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id() {
            Some(id) => id.fmt(f),
            None => write!(f, "'{}'", self.text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_outranks_a_name_and_only_the_tenant_decides_between_equal_names() {
        let id = |text| Id::parse(text).unwrap();
        let known = [
            ("s1", "s2", "a"),
            ("s2", "Prod É", "a"),
            ("s3", "prod é", "b"),
        ]
        .map(|(own, name, tenant)| Subscription {
            id: id(own),
            name: name.into(),
            tenant_id: id(tenant),
            details: Map::new(),
        });
        let pick = |text, tenant: Option<Id>| {
            let found = SubscriptionRef::parse(text)
                .unwrap()
                .pick(&known, tenant.as_ref());
            found
                .map(|found| found.map(|found| found.id.as_str()))
                .map_err(|failure| failure.cause())
        };
        assert_eq!(pick("S2", None), Ok(Some("s2")));
        assert_eq!(pick("PROD É", Some(id("b"))), Ok(Some("s3")));
        assert_eq!(pick("dev", None), Ok(None));
        assert!(pick("prod é", None).unwrap_err().contains("s2 and s3"));
    }
}
