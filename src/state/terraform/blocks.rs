//! The blocks of a source file that hold sign-in settings, and the files that Terragrunt generates.

use super::remote_state;
use crate::state::error::Unreadable;
use crate::state::keys::Provider;
use crate::state::terms::Meaning;
use crate::state::tree::{Entry, Node, Shape, hcl, json};

pub(crate) struct Block<'a> {
    pub name: String,
    /// The name by which the module knows the provider. A backend has none.
    pub local_name: Option<&'a str>,
    pub provider: Provider,
    pub body: Node<'a>,
    /// The meaning of its keys is a guess where an expression gives the type of the backend.
    pub meaning: Meaning,
}

/// Knows which provider a local name stands for.
pub(crate) trait LocalNames {
    fn provider_named(&self, local_name: &str) -> Provider;
}

pub(crate) fn blocks<'a>(
    file: Node<'a>,
    names: &'a dyn LocalNames,
) -> impl Iterator<Item = Block<'a>> {
    let providers = file.entries_at("provider").flat_map(move |entry| {
        let provider = names.provider_named(entry.key);
        entry.value.bodies().map(move |body| Block {
            name: match body.literal("alias") {
                Some(alias) => format!("provider {}.{alias}", entry.key),
                None => format!("provider {}", entry.key),
            },
            local_name: Some(entry.key),
            provider,
            body,
            meaning: Meaning::Known,
        })
    });
    let backend = |name: String, body, meaning| Block {
        name,
        local_name: None,
        provider: Provider::TerraformBackend,
        body,
        meaning,
    };
    let backends = file
        .all("terraform/backend/azurerm")
        .map(move |body| backend("backend azurerm".into(), body, Meaning::Known));
    let data_sources = (file
        .entries_at("data/terraform_remote_state")
        .chain(file.entries_at("check/*/data/terraform_remote_state")))
    .map(|entry| {
        (
            format!("data.terraform_remote_state.{}", entry.key),
            entry.value,
        )
    });
    let remote_states = (file
        .all("remote_state")
        .map(|state| ("remote_state".to_owned(), state))
        .chain(data_sources))
    .filter_map(|(name, state)| {
        Some((
            name,
            state,
            remote_state::meaning_of_config(state.literal("backend"))?,
        ))
    })
    .flat_map(move |(name, state, meaning)| {
        state
            .all("config")
            .map(move |config| backend(name.clone(), config, meaning))
    });
    let extra_arguments = file
        .entries_at("terraform/extra_arguments")
        .map(|entry| Block {
            name: format!("extra_arguments {}", entry.key),
            local_name: None,
            provider: Provider::Other,
            body: entry.value,
            meaning: Meaning::Known,
        });
    providers
        .chain(backends)
        .chain(remote_states)
        .chain(extra_arguments)
}

/// Whether an interpolation supplies whole blocks or arguments where a sign-in setting can stand.
pub(crate) fn has_gap(file: Node, names: &dyn LocalNames) -> bool {
    let ours = blocks(file, names).filter(|block| block.provider != Provider::Other);
    let mut bodies = ours
        .map(|block| block.body)
        .chain(file.all("terraform"))
        .chain([file]);
    bodies.any(|body| body.get(hcl::GAP).is_some())
}

/// One text that a `generate` block may write.
pub(crate) struct Generated<'a> {
    pub name: &'a str,
    pub is_variables: bool,
    pub path: &'a str,
    pub line: u32,
    text: Node<'a>,
    is_json: bool,
}

/// The files for Terraform that a Terragrunt file writes into the module.
pub(crate) fn generated(file: Node<'_>) -> impl Iterator<Item = Generated<'_>> {
    file.entries_at("generate").flat_map(
        |Entry {
             key: name,
             value: block,
             ..
         }| {
            // A path that comes from an expression may be a source's.
            let path = block.literal("path").unwrap_or(".tf");
            let (path, is_json) = path
                .strip_suffix(".json")
                .map_or((path, false), |rest| (rest, true));
            let is_variables = [".tfvars", ".tfbackend", "backend.hcl", "backend.conf"]
                .iter()
                .any(|end| path.ends_with(end));
            let is_for_terraform = is_variables || path.ends_with(".tf") || path.ends_with(".tofu");
            let contents = block
                .entries()
                .filter(move |entry| is_for_terraform && entry.key == "contents");
            contents.flat_map(move |Entry { line, value, .. }| {
                let nothing_shown = value.outcomes().next().is_none().then_some(value);
                value
                    .outcomes()
                    .chain(nothing_shown)
                    .map(move |text| Generated {
                        name,
                        is_variables,
                        path,
                        line,
                        text,
                        is_json,
                    })
            })
        },
    )
}

impl Generated<'_> {
    /// Calls `read` with the file as it will be written.
    pub(crate) fn open(&self, read: impl FnOnce(Node)) -> Result<(), Unreadable> {
        match self.text.shape() {
            // A map here is the argument of `jsonencode`.
            Shape::Map => read(self.text),
            Shape::Text | Shape::Template if self.is_json => {
                read(json::parse(self.text.text(), self.text.line())?.root())
            }
            Shape::Text | Shape::Template => {
                read(hcl::parse_embedded(self.text, self.line)?.root())
            }
            _ => return Err(Unreadable::Computed),
        }
        Ok(())
    }
}
