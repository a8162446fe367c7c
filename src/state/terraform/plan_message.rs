//! The `tfplan` inside a saved plan: a protobuf message, which alone has the run's variables and the backend's settings.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::{Module, plan, remote_state};
use crate::state::error::Unreadable;
use crate::state::finding::Findings;
use crate::state::keys::Provider;
use crate::state::rules::walk;
use crate::state::shapes;
use crate::state::terms::Location;
use crate::state::tree::msgpack;

const NEWEST_VERSION: u32 = 3;

/// The tags are those of Terraform's `planfile.proto`, which OpenTofu shares.
#[derive(Message)]
struct Plan {
    #[prost(uint32, tag = "1")]
    version: u32,
    #[prost(btree_map = "string, message", tag = "2")]
    variables: BTreeMap<String, Dynamic>,
    #[prost(message, repeated, tag = "3")]
    resource_changes: Vec<ResourceChange>,
    #[prost(message, optional, tag = "13")]
    backend: Option<Backend>,
}

#[derive(Message)]
struct Backend {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(message, optional, tag = "2")]
    config: Option<Dynamic>,
}

#[derive(Message)]
struct ResourceChange {
    #[prost(message, optional, tag = "9")]
    change: Option<Change>,
    #[prost(string, tag = "13")]
    address: String,
}

#[derive(Message)]
struct Change {
    #[prost(message, repeated, tag = "2")]
    values: Vec<Dynamic>,
}

#[derive(Message, PartialEq)]
#[prost(skip_debug)]
struct Dynamic {
    #[prost(bytes = "bytes", tag = "1")]
    msgpack: Bytes,
}

/// A value may be a secret.
impl std::fmt::Debug for Dynamic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// `root` tells which variables end up as credentials.
pub(crate) fn read(
    message: Vec<u8>,
    root: &Module,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    let plan = Plan::decode(Bytes::from(message)).map_err(|_| Unreadable::Damaged("protobuf"))?;
    match plan.version {
        NEWEST_VERSION => {}
        ..NEWEST_VERSION => return Err(Unreadable::OlderVersion(plan.version)),
        _ => return Err(Unreadable::NewerVersion(plan.version)),
    }
    if let Some(Backend {
        kind,
        config: Some(config),
    }) = &plan.backend
        && kind == "azurerm"
    {
        let config = msgpack::parse(&config.msgpack)?;
        walk::settings(Provider::TerraformBackend, config.root(), &mut |spot| {
            if let Some(violation) = spot.violation() {
                findings.push("backend azurerm", Location::Plan, spot.meaning, violation);
            }
        });
    }
    for (name, value) in &plan.variables {
        let (value, mut found) = (msgpack::parse(&value.msgpack)?, findings.for_part());
        plan::read_variable(
            "the value",
            name,
            value.root(),
            &root.wanted,
            !root.is_for_another_cloud,
            &mut found,
        );
        shapes::find(&value.root().to_json(), &mut found);
        findings.absorb(&format!("variable {name}"), found);
    }
    // A data source that is read only during the apply is in neither of the plan's states.
    let data_source = format!("data.{}.", remote_state::TYPE);
    for ResourceChange { change, address } in &plan.resource_changes {
        if let Some(change) = change
            && address.contains(&data_source)
        {
            for value in &change.values {
                remote_state::judge(address, msgpack::parse(&value.msgpack)?.root(), findings);
            }
        }
    }
    Ok(())
}
