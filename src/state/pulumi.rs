//! The providers in a Pulumi export or checkpoint.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::error::Unreadable;
use super::finding::{Findings, Home, Repair};
use super::json::{self, JsonText, Object};
use super::rules::{self, Fault, Provider, Value, Violation};
use super::stack_config;

/// Why the broker's one identity may not be able to stand in for a provider's credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnCredentials {
    AuxiliaryTenants,
    ClientIdsDiffer,
    TenantIdsDiffer,
}

#[derive(Deserialize)]
pub struct Checkpoint<'a> {
    #[serde(borrow)]
    latest: Option<Deployment<'a>>,
    config: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Deployment<'a> {
    #[serde(borrow)]
    resources: Option<Providers<'a, StateResource<'a>>>,
    pending_operations: Option<Providers<'a, Operation<'a>>>,
}

#[derive(Deserialize)]
struct Operation<'a> {
    #[serde(borrow)]
    resource: StateResource<'a>,
}

#[derive(Deserialize)]
struct StateResource<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    urn: Option<&'a RawValue>,
    inputs: Option<&'a RawValue>,
    outputs: Option<&'a RawValue>,
}

/// One provider, with its inputs and its outputs judged.
struct Judged {
    provider: Provider,
    urn: String,
    pending: bool,
    sides: [(Object, Vec<Violation>); 2],
}

pub fn read_checkpoint(
    checkpoint: Checkpoint,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    let config = source.object(checkpoint.config)?;
    stack_config::judge(config.settings, Home::CheckpointConfig, findings)?;
    match checkpoint.latest {
        Some(deployment) => read_deployment(deployment, source, findings),
        None => Ok(()),
    }
}

pub fn read_deployment(
    deployment: Deployment,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    let settled = deployment.resources.into_iter().flat_map(|list| list.0);
    let pending = (deployment.pending_operations.into_iter()).flat_map(|list| list.0);
    let providers = (settled.map(|found| (found, false)))
        .chain(pending.map(|found| (found, true)))
        .map(|((provider, resource), pending)| Judged::new(provider, &resource, pending, source))
        .collect::<Result<Vec<_>, _>>()?;

    let clients_differ = ids_differ(&providers, "clientId");
    let tenants_differ = ids_differ(&providers, "tenantId");
    for judged in providers {
        let own_credentials = if judged.has(Fault::AuxiliaryTenants) {
            Some(OwnCredentials::AuxiliaryTenants)
        } else if clients_differ && judged.readable("clientId").is_some() {
            Some(OwnCredentials::ClientIdsDiffer)
        } else if tenants_differ && judged.readable("tenantId").is_some() {
            Some(OwnCredentials::TenantIdsDiffer)
        } else {
            None
        };
        judged.report(Home::PulumiProvider(own_credentials), findings);
    }
    Ok(())
}

/// Copies of one provider, such as the one in a pending operation, share a URN and count as one.
fn ids_differ(providers: &[Judged], key: &str) -> bool {
    let named: Vec<_> = (providers.iter())
        .filter_map(|judged| Some((&judged.urn, judged.readable(key)?)))
        .collect();
    named.first().is_some_and(|(first_urn, first_id)| {
        named.iter().any(|(urn, _)| urn != first_urn)
            && (named.iter()).any(|(_, id)| !id.eq_ignore_ascii_case(first_id))
    })
}

impl Judged {
    fn new(
        provider: Provider,
        resource: &StateResource,
        pending: bool,
        source: &JsonText,
    ) -> Result<Self, Unreadable> {
        let side = |raw| {
            let object = source.object(raw)?;
            rules::judge(provider, &object.settings).map(|violations| (object, violations))
        };
        let urn = resource.urn.and_then(json::string);
        Ok(Self {
            provider,
            urn: urn.unwrap_or_else(|| resource.r#type.to_string()),
            pending,
            sides: [side(resource.inputs)?, side(resource.outputs)?],
        })
    }

    fn has(&self, fault: Fault) -> bool {
        let mut violations = self.sides.iter().flat_map(|(_, violations)| violations);
        violations.any(|violation| violation.fault == fault)
    }

    /// An Azure provider's values for `key`, inputs first.
    fn values(&self, key: &str) -> impl Iterator<Item = &Value> {
        (self.sides.iter().flat_map(|(object, _)| &object.settings))
            .filter(move |setting| self.provider.is_pulumi_azure() && setting.key == key)
            .map(|setting| &setting.value)
    }

    fn readable(&self, key: &str) -> Option<&str> {
        self.values(key).find_map(|value| match value {
            Value::Clear(id) if !id.is_empty() => Some(id.as_str()),
            _ => None,
        })
    }

    fn report(self, home: Home, findings: &mut Findings) {
        let mut ids = self.values("clientId").chain(self.values("tenantId"));
        let encrypted_ids = ids.any(|id| matches!(id, Value::Encrypted));
        drop(ids);
        let (mut edits, mut all) = (Vec::new(), Vec::new());
        for (object, violations) in self.sides {
            let removable = violations.iter().filter(|v| v.fault.is_removable());
            edits.extend(object.remove(&removable.map(|v| v.index).collect::<Vec<_>>()));
            all.extend(violations);
        }
        if !edits.is_empty() {
            findings.repairs.push(Repair {
                removal: home.removal(),
                edits,
                encrypted_ids,
            });
        }
        let suffix = if self.pending { " (pending)" } else { "" };
        findings.add(&format!("{}{suffix}", self.urn), home, all);
    }
}

/// The providers that we have rules for, out of an array of `T`. The rest take no memory.
struct Providers<'a, T>(Vec<(Provider, StateResource<'a>)>, PhantomData<T>);

impl<'a> From<Operation<'a>> for StateResource<'a> {
    fn from(operation: Operation<'a>) -> Self {
        operation.resource
    }
}

impl<'de, 'a, T: Deserialize<'de> + Into<StateResource<'a>>> Deserialize<'de> for Providers<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new(), PhantomData))
    }
}

impl<'de, 'a, T: Deserialize<'de> + Into<StateResource<'a>>> Visitor<'de> for Providers<'a, T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<T>()? {
            let resource: StateResource = item.into();
            let package = resource.r#type.strip_prefix("pulumi:providers:");
            if let Some(provider) = package.and_then(Provider::of_pulumi_package) {
                self.0.push((provider, resource));
            }
        }
        Ok(self)
    }
}
