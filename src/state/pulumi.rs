//! The providers in a Pulumi export or checkpoint.

use std::borrow::Cow;
use std::collections::HashSet;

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

/// The key whose value can be compared, and then those that stand in for it.
type IdKeys = &'static [&'static str];
const CLIENT_KEYS: IdKeys = &["clientId", "clientIdFilePath"];
const TENANT_KEYS: IdKeys = &["tenantId"];
/// Each of these belongs to one application, even where no client id says which.
const SECRET_KEYS: IdKeys = &[
    "clientSecret",
    "clientSecretFilePath",
    "clientCertificate",
    "clientCertificatePath",
];

enum Id {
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
    let applications = || providers.iter().filter(|judged| judged.has_application());
    let share_a_secret =
        are_same(applications().map(|judged| judged.id(SECRET_KEYS))) == Some(true);
    let clients = match are_same(applications().map(|judged| judged.id(CLIENT_KEYS))) {
        Some(false) => Some(OwnCredentials::ClientIdsDiffer),
        None if !share_a_secret => Some(OwnCredentials::IdsHidden),
        _ => None,
    };
    let tenant_ids = providers.iter().map(|judged| judged.id(TENANT_KEYS));
    let tenants = match are_same(tenant_ids.filter(Option::is_some)) {
        Some(false) => Some(OwnCredentials::TenantIdsDiffer),
        None => Some(OwnCredentials::IdsHidden),
        Some(true) => None,
    };
    for judged in providers {
        let own_credentials = if judged.has(Fault::AuxiliaryTenants) {
            Some(OwnCredentials::AuxiliaryTenants)
        } else if judged.has(Fault::MappedCredential) {
            Some(OwnCredentials::MappedCredential)
        } else if clients.is_some() && judged.has_application() {
            clients
        } else {
            judged.id(TENANT_KEYS).and(tenants)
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

/// Gives no answer where a missing or hidden id could differ from another.
fn are_same(ids: impl Iterator<Item = Option<Id>>) -> Option<bool> {
    let (mut readable, mut unknown) = (HashSet::new(), 0);
    for id in ids {
        match id {
            Some(Id::Readable(id)) => _ = readable.insert(id),
            _ => unknown += 1,
        }
    }
    match readable.len() {
        2.. => Some(false),
        known => (known + unknown < 2).then_some(true),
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

    fn has_application(&self) -> bool {
        self.id(CLIENT_KEYS).is_some() || self.id(SECRET_KEYS).is_some()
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
            Value::Clear(secret) if setting.key == SECRET_KEYS[0] => {
                Some(Id::Readable(secret.clone()))
            }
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
