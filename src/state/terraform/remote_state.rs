//! The `config` of each `terraform_remote_state` data source, which Terraform copies into its state.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::state::error::Unreadable;
use crate::state::finding::Findings;
use crate::state::go_json::{Kept, Sifted};
use crate::state::json::{self, JsonText};
use crate::state::keys::Provider;
use crate::state::rules::walk::{self, Spot};
use crate::state::terms::{Location, Meaning};
use crate::state::tree::Node;

pub(crate) const TYPE: &str = "terraform_remote_state";

#[derive(Deserialize)]
pub(crate) struct Resource<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    module: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    instances: Option<&'a RawValue>,
}

impl Sifted for Resource<'_> {
    fn matters(&self) -> bool {
        self.r#type == TYPE
    }
}

/// Version 4 has `resources`, and version 3 has `modules`.
pub(crate) fn read(
    resources: Kept<Resource>,
    modules: Option<&RawValue>,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    for resource in resources.items {
        let Some(instances) = resource.instances else {
            continue;
        };
        let module = resource
            .module
            .and_then(json::string)
            .map(|module| module + ".");
        let name = resource.name.and_then(json::string).unwrap_or_default();
        let address = format!("{}data.{TYPE}.{name}", module.unwrap_or_default());
        let instances = source.tree(instances)?;
        for attributes in instances
            .root()
            .all("attributes")
            .chain(instances.root().all("attributes_flat"))
        {
            judge(&address, attributes, findings);
        }
    }
    if let Some(modules) = modules {
        let modules = source.tree(modules)?;
        for resource in modules
            .root()
            .entries_at("resources")
            .filter(|entry| entry.value.literal("type") == Some(TYPE))
        {
            resource
                .value
                .all("primary/attributes")
                .for_each(|attributes| judge(resource.key, attributes, findings));
        }
    }
    Ok(())
}

/// How sure it is that the `config` beside this `backend` is Azure's. One that is no literal may be.
pub(crate) fn meaning_of_config(backend: Option<&str>) -> Option<Meaning> {
    match backend {
        Some("azurerm") => Some(Meaning::Known),
        Some(_) => None,
        None => Some(Meaning::Guessed),
    }
}

pub(crate) fn judge(address: &str, attributes: Node, findings: &mut Findings) {
    let Some(meaning) = meaning_of_config(attributes.literal("backend")) else {
        return;
    };
    let mut add = |spot: Spot| {
        if let Some(violation) = spot.violation() {
            findings.push(address, Location::RemoteStateData, meaning, violation);
        }
    };
    for config in attributes.all("config") {
        // The state keeps a value of no fixed type beside its type.
        walk::settings(
            Provider::TerraformBackend,
            config.get("value").unwrap_or(config),
            &mut add,
        );
    }
    // Old states have flat keys, such as `config.access_key`.
    for entry in attributes.entries() {
        if let Some(key) = entry
            .key
            .strip_prefix("config.")
            .and_then(|path| path.rsplit('.').next())
            && let Some(fault) = Provider::TerraformBackend.fault_of(key)
        {
            add(Spot::new(key, entry.line, fault, entry.value));
        }
    }
}
