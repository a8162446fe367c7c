//! The providers in a Pulumi export or checkpoint.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Unreadable;
use super::finding::Findings;
use super::go_json::{AnyCase, Kept, Sifted};
use super::json::{self, JsonText, Object};
use super::keys::Provider;
use super::rules::{self, Violation};
use super::stack_config;
use super::terms::{Fault, Location, Meaning, OwnCredentials, Value};

/// The key of an id, and then those of files that hold it.
type IdKeys = &'static [&'static str];
const CLIENT_KEYS: IdKeys = &["clientId", "clientIdFilePath"];
const TENANT_KEYS: IdKeys = &["tenantId"];

#[derive(PartialEq)]
enum Id {
    /// The id in lower case.
    Readable(String),
    Hidden,
}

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

pub(super) fn read_checkpoint(
    checkpoint: Checkpoint,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    findings.stack = checkpoint.stack.and_then(json::string);
    let config = source.object(checkpoint.config)?;
    stack_config::judge(
        config.settings,
        Location::CheckpointConfig,
        Meaning::Known,
        findings,
    )?;
    match checkpoint.latest {
        Some(AnyCase(deployment)) => read_deployment(deployment, source, findings),
        None => Ok(()),
    }
}

pub(super) fn read_deployment(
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
    let clients = disagreement(&providers, CLIENT_KEYS, OwnCredentials::ClientIdsDiffer);
    let tenants = disagreement(&providers, TENANT_KEYS, OwnCredentials::TenantIdsDiffer);
    for judged in providers {
        let own_credentials = if judged.has(Fault::AuxiliaryTenants) {
            Some(OwnCredentials::AuxiliaryTenants)
        } else if judged.has(Fault::MappedCredential) {
            Some(OwnCredentials::MappedCredential)
        } else {
            judged
                .id(CLIENT_KEYS)
                .and(clients)
                .or(judged.id(TENANT_KEYS).and(tenants))
        };
        let location = if judged.provider.is_exact() {
            Location::PulumiProvider(own_credentials)
        } else {
            Location::OtherPulumiProvider
        };
        judged.report(location, findings);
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

/// Why the providers that name an id cannot be taken for one identity, if they cannot.
///
/// Copies of one provider, such as the one in a pending operation, share a URN and count as one.
fn disagreement(
    providers: &[Judged],
    keys: IdKeys,
    differ: OwnCredentials,
) -> Option<OwnCredentials> {
    let named = Vec::from_iter(
        providers
            .iter()
            .filter_map(|judged| Some((&judged.urn, judged.id(keys)?))),
    );
    let (first_urn, first_id) = named.first()?;
    if named.iter().all(|(urn, _)| urn == first_urn) {
        None
    } else if named.iter().any(|(_, id)| *id == Id::Hidden) {
        Some(OwnCredentials::IdsHidden)
    } else {
        named.iter().any(|(_, id)| id != first_id).then_some(differ)
    }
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

    /// The id that an Azure provider names, in its inputs or else in its outputs.
    fn id(&self, keys: IdKeys) -> Option<Id> {
        if !self.provider.is_pulumi_azure() {
            return None;
        }
        let settings = self.sides.iter().flat_map(|(object, _)| &object.settings);
        let mut naming = settings.filter(|setting| keys.contains(&setting.key.as_str()));
        naming.find_map(|setting| match &setting.value {
            Value::Unset => None,
            Value::Clear(id) if id.is_empty() => None,
            Value::Clear(id) if setting.key == keys[0] => {
                Some(Id::Readable(id.to_ascii_lowercase()))
            }
            _ => Some(Id::Hidden),
        })
    }

    fn report(self, location: Location, findings: &mut Findings) {
        let mut all = Vec::new();
        for (object, violations) in self.sides {
            findings
                .repairs
                .add(location, &violations, |indexes| object.remove(indexes));
            all.extend(violations);
        }
        let suffix = if self.pending { " (pending)" } else { "" };
        findings.add(
            &format!("{}{suffix}", self.urn),
            location,
            self.provider.meaning(),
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
