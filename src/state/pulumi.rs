//! The providers in a Pulumi export or checkpoint.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Unreadable;
use super::finding::{Findings, Repair};
use super::go_json::{AnyCase, Kept, Sifted};
use super::json::{self, JsonText, Object};
use super::keys::Provider;
use super::rules::{self, Violation};
use super::stack_config;
use super::terms::{Fault, Location, OwnCredentials, Value};

#[derive(Deserialize)]
pub(crate) struct Checkpoint<'a> {
    stack: Option<&'a RawValue>,
    #[serde(borrow)]
    latest: Option<AnyCase<Deployment<'a>>>,
    config: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(crate) struct Deployment<'a> {
    #[serde(borrow)]
    resources: Option<Kept<StateResource<'a>>>,
    pending_operations: Option<Kept<Operation<'a>>>,
}

#[derive(Deserialize)]
struct Operation<'a> {
    #[serde(borrow)]
    resource: AnyCase<StateResource<'a>>,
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

pub(crate) fn read_checkpoint(
    checkpoint: Checkpoint,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    findings.stack = checkpoint.stack.and_then(json::string);
    let config = source.object(checkpoint.config)?;
    stack_config::judge(config.settings, Location::CheckpointConfig, true, findings)?;
    match checkpoint.latest {
        Some(AnyCase(deployment)) => read_deployment(deployment, source, findings),
        None => Ok(()),
    }
}

pub(crate) fn read_deployment(
    deployment: Deployment,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    let pending = deployment.pending_operations.unwrap_or_default();
    findings.pending_operations = pending.total;
    let settled = deployment.resources.unwrap_or_default().items.into_iter();
    let providers = (settled.map(|resource| (resource, false)))
        .chain(
            pending
                .items
                .into_iter()
                .map(|operation| (operation.resource.0, true)),
        )
        .map(|(resource, pending)| Judged::new(&resource, pending, source))
        .collect::<Result<Vec<_>, _>>()?;

    if findings.stack.is_none() {
        findings.stack = providers.first().and_then(|judged| stack_of(&judged.urn));
    }
    let [clients_unknown, tenants_unknown] =
        ["clientId", "tenantId"].map(|key| are_several(&providers, key));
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
        let encrypted_ids = (clients_unknown && judged.is_encrypted("clientId"))
            || (tenants_unknown && judged.is_encrypted("tenantId"));
        let location = if judged.provider.is_exact() {
            Location::PulumiProvider(own_credentials)
        } else {
            Location::OtherPulumiProvider
        };
        judged.report(location, encrypted_ids, findings);
    }
    Ok(())
}

fn stack_of(urn: &str) -> Option<String> {
    Some(
        urn.strip_prefix("urn:pulumi:")?
            .split_once("::")?
            .0
            .to_owned(),
    )
}

/// Whether more than one provider has such an id, so that there is something to compare.
fn are_several(providers: &[Judged], key: &str) -> bool {
    let mut naming = providers
        .iter()
        .filter(|judged| judged.readable(key).is_some() || judged.is_encrypted(key));
    naming
        .next()
        .is_some_and(|first| naming.any(|other| other.urn != first.urn))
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
    fn new(resource: &StateResource, pending: bool, source: &JsonText) -> Result<Self, Unreadable> {
        let provider = Provider::of_pulumi_package(resource.package().unwrap_or_default());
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

    fn is_encrypted(&self, key: &str) -> bool {
        self.values(key).any(|id| matches!(id, Value::Encrypted))
    }

    fn report(self, location: Location, encrypted_ids: bool, findings: &mut Findings) {
        let (mut edits, mut all) = (Vec::new(), Vec::new());
        for (object, violations) in self.sides {
            let removable = violations.iter().filter(|v| v.fault.is_removable());
            edits.extend(object.remove(&removable.map(|v| v.index).collect::<Vec<_>>()));
            all.extend(violations);
        }
        if !edits.is_empty() && self.provider.is_exact() {
            findings.repairs.push(Repair {
                removal: location.removal(),
                edits,
                encrypted_ids,
            });
        }
        let suffix = if self.pending { " (pending)" } else { "" };
        findings.add(
            &format!("{}{suffix}", self.urn),
            location,
            self.provider.is_exact(),
            all,
        );
    }
}

impl StateResource<'_> {
    fn package(&self) -> Option<&str> {
        self.r#type.strip_prefix("pulumi:providers:")
    }
}

impl Sifted for StateResource<'_> {
    fn matters(&self) -> bool {
        self.package().is_some()
    }
}

impl Sifted for Operation<'_> {
    fn matters(&self) -> bool {
        self.resource.0.matters()
    }
}
