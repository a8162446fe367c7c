//! `.terraform/terraform.tfstate`, where `init` keeps the backend's settings.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::state::error::Unreadable;
use crate::state::finding::Findings;
use crate::state::json::{self, JsonText};
use crate::state::keys::Provider;
use crate::state::rules;
use crate::state::terms::{Location, Meaning};

#[derive(Deserialize)]
pub(crate) struct Backend<'a> {
    #[serde(borrow)]
    r#type: &'a RawValue,
    config: Option<&'a RawValue>,
}

pub(crate) fn read(
    backend: &Backend,
    source: &JsonText,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    // A type that Terraform could not have written may be a damaged `azurerm`, so it is an error and not
    // "clean".
    let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let kind = json::string(backend.r#type).filter(|kind| kind.chars().all(is_name));
    if kind.ok_or_else(|| source.malformed(backend.r#type))? != "azurerm" {
        return Ok(());
    }
    let config = source.object(backend.config)?;
    let violations = rules::judge(Provider::TerraformBackend, &config.settings)?;
    // Terraform writes an unset key as null. `hash` stays, or it would ask for a new `init`.
    findings
        .repairs
        .add(Location::BackendCache, &violations, |indexes| {
            config.set_null(indexes)
        });
    findings.add(
        "backend azurerm",
        Location::BackendCache,
        Meaning::Known,
        violations,
    );
    Ok(())
}
