//! The files of Terraform, OpenTofu and Terragrunt.

pub(crate) mod backend_cache;
pub(super) mod blocks;
mod module;
pub(crate) mod plan;
pub(crate) mod plan_message;
pub(crate) mod remote_state;
pub(crate) mod saved_plan;
pub(crate) mod source;
mod wanted;

pub(crate) use module::{Module, Modules};

use super::error::Unreadable;
use super::keys::Provider;
use super::rules::walk;
use super::syntax::Syntax;
use super::terms::{FileKind, StoredSetting};
use super::tree::{Node, Tree, hcl, json};

/// The types of the providers whose keys are known exactly.
const PROVIDERS: &[&str] = &["azurerm", "azuread", "azapi"];

/// Takes a provider's type, or its whole source address.
fn provider_of(source: &str) -> Provider {
    let kind = source.rsplit('/').next().unwrap_or(source);
    if PROVIDERS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(kind))
    {
        Provider::TerraformAzure
    } else {
        Provider::of_source(source)
    }
}

pub(crate) fn parse(text: &str) -> Result<Tree, Unreadable> {
    if text.contains('\r') {
        hcl::parse(&text.replace("\r\n", "\n").replace('\r', "\n"))
    } else {
        hcl::parse(text)
    }
}

pub(crate) fn parse_as(syntax: Syntax, text: &str) -> Result<Tree, Unreadable> {
    match syntax {
        // A variable file is plain JSON, with no expressions.
        Syntax::HclJson(FileKind::TerraformVariables) => json::parse(text, 1),
        Syntax::HclJson(_) => json::parse_hcl(text),
        _ => parse(text),
    }
}

/// Each local name that a file declares, with its source address. A stack declares them at the top level.
fn provider_sources(file: Node<'_>) -> impl Iterator<Item = (&str, &str)> {
    let required = file
        .entries_at("terraform/required_providers")
        .chain(file.entries_at("required_providers"));
    required.filter_map(|entry| Some((entry.key, entry.value.literal("source")?)))
}

pub(crate) fn settings(body: Node<'_>) -> Vec<StoredSetting> {
    let settings = body.entries().map(|entry| StoredSetting {
        key: entry.key.to_owned(),
        line: entry.line,
        value: walk::value_of(entry.value),
    });
    settings.collect()
}
