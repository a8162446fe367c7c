//! `.terraform/terraform.tfstate`, where `init` keeps the backend's settings.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Unreadable;
use super::finding::{Findings, Home, Removal, Repair};
use super::json::Source;
use super::rules::{self, Provider};

#[derive(Deserialize)]
pub struct Backend<'a> {
    r#type: String,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
}

pub fn read(backend: &Backend, source: &Source, findings: &mut Findings) -> Result<(), Unreadable> {
    if backend.r#type != "azurerm" {
        return Ok(());
    }
    let config = source.object(backend.config)?;
    let verdicts = rules::judge(Provider::TerraformBackend, &config.settings)?;
    // Terraform writes an unset key as null. `hash` stays, or it would ask for a new `init`.
    let removable = verdicts.iter().filter(|v| v.fault.is_removable());
    findings.repairs.push(Repair {
        removal: Removal::Default,
        edits: removable.map(|v| config.set_null(v.index)).collect(),
        encrypted_ids: false,
    });
    findings.add("backend azurerm", Home::BackendCache, verdicts);
    Ok(())
}
