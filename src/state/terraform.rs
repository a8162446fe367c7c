//! Azure's provider and backend blocks in `.tf` files.

use std::path::Path;

use super::error::Unreadable;
use super::finding::{FileKind, Findings, Home};
use super::rules::{self, Provider, StoredSetting, Value};
use super::tree::{Node, Shape, Tree, hcl};

const PROVIDERS: &[&str] = &["azurerm", "azuread", "azapi"];

/// A provider's or a backend's settings.
pub struct Block<'a> {
    pub name: String,
    pub provider: Provider,
    pub body: Node<'a>,
}

pub fn read(name: &Path, text: &str) -> Result<Findings, Unreadable> {
    let (tree, mut findings) = (parse(text)?, Findings::new(name, FileKind::TerraformSource));
    let mut blocks = Vec::from_iter(blocks(tree.root()));
    blocks.sort_by_key(|block| block.body.line());
    for block in blocks {
        findings.add(
            &block.name,
            Home::TerraformBlock,
            rules::judge(block.provider, &settings(block.body))?,
        );
    }
    Ok(findings)
}

pub fn parse(text: &str) -> Result<Tree, Unreadable> {
    hcl::parse(&text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn blocks(file: Node<'_>) -> impl Iterator<Item = Block<'_>> {
    let providers = file
        .entries_at("provider")
        .filter(|entry| PROVIDERS.contains(&entry.key))
        .map(|entry| Block {
            name: match entry.value.literal("alias") {
                Some(alias) => format!("provider {}.{alias}", entry.key),
                None => format!("provider {}", entry.key),
            },
            provider: Provider::TerraformAzure,
            body: entry.value,
        });
    providers.chain(file.all("terraform/backend/azurerm").map(|body| Block {
        name: "backend azurerm".into(),
        provider: Provider::TerraformBackend,
        body,
    }))
}

/// The other local names that a file gives to Azure's providers.
pub fn renamed_providers(file: Node<'_>) -> impl Iterator<Item = &str> {
    file.entries_at("terraform/required_providers")
        .filter_map(|required| {
            let kind = required.value.literal("source")?.rsplit('/').next()?;
            (PROVIDERS.contains(&kind) && !PROVIDERS.contains(&required.key))
                .then_some(required.key)
        })
}

pub fn settings(body: Node<'_>) -> Vec<StoredSetting> {
    let settings = body.entries().map(|entry| StoredSetting {
        key: entry.key.to_owned(),
        line: entry.line as usize,
        value: match entry.value.shape() {
            Shape::Null => Value::Unset,
            Shape::Text => Value::Clear(entry.value.text().to_owned()),
            Shape::List if entry.value.children().next().is_none() => Value::Clear("[]".to_owned()),
            _ => Value::Computed,
        },
    });
    settings.collect()
}
