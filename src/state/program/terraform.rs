//! What the files of one Terraform module say about signing in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Place, Program, SignIn};
use crate::state::keys::Provider;
use crate::state::terraform::{self, Module, blocks};
use crate::state::tree::{Node, Tree, json};

/// A file with none of these words has nothing for us, and is not parsed.
const WORDS: [&str; 4] = ["provider", "backend", "module", "remote_state"];
const CLIENT_CONFIG: &str = "_client_config.";

/// A module whose files have been read.
#[derive(Default)]
pub(super) struct Loaded {
    /// Blocks of one name are one block, because an override file adds to the original.
    pub blocks: BTreeMap<String, SignIn>,
    /// The source of each module that it calls, by the call's name.
    pub calls: BTreeMap<String, String>,
}

impl Loaded {
    pub(super) fn read(files: &[PathBuf], program: &mut Program) -> Self {
        let mut trees = Vec::new();
        for path in files {
            let tree = program
                .text(path)
                .and_then(|text| scan(path, &text, program));
            trees.extend(tree.map(|tree| (path.clone(), tree)));
        }
        Self::of(trees, program)
    }

    pub(super) fn of(mut trees: Vec<(PathBuf, Tree)>, program: &mut Program) -> Self {
        trees.sort_by_key(|(path, _)| path.to_string_lossy().contains("override."));
        // Any file of the module may give a provider another local name.
        let mut types = BTreeMap::new();
        for (path, tree) in &trees {
            for entry in tree.root().entries_at("terraform/required_providers") {
                let source = entry.value.literal("source").unwrap_or(entry.key);
                let kind = source.rsplit('/').next().unwrap_or(source).to_lowercase();
                let place = Place::new(path, entry.line);
                program.providers.entry(kind.clone()).or_insert(place);
                types.insert(entry.key, kind);
            }
        }
        let mut module = Self::default();
        for (path, tree) in &trees {
            module.add(path, tree.root(), &types, program);
            for generated in blocks::generated(tree.root()) {
                _ = generated.open(|file| module.add(path, file, &types, program));
            }
        }
        module
    }

    fn add(
        &mut self,
        path: &Path,
        file: Node,
        types: &BTreeMap<&str, String>,
        program: &mut Program,
    ) {
        for block in blocks::blocks(file, &Module::default()) {
            let place = Place::new(path, block.body.line());
            let (kind, provider) = match block.local_name {
                Some(name) => {
                    let kind = types.get(name).map_or(name, String::as_str);
                    program
                        .providers
                        .entry(kind.into())
                        .or_insert(place.clone());
                    (kind, Provider::of_source(kind))
                }
                None => (SignIn::BACKEND, block.provider),
            };
            if provider != Provider::Other {
                let sign_in = self.blocks.entry(block.name);
                let sign_in = sign_in.or_insert_with(|| SignIn::new(place, kind));
                sign_in.take(provider, terraform::settings(block.body));
            }
        }
        for call in file.entries_at("module") {
            // An override file need not repeat the source. One that is an expression reads as remote.
            if call.value.get("source").is_some() {
                let source = call.value.literal("source").unwrap_or_default();
                self.calls.insert(call.key.into(), source.into());
            }
        }
    }
}

/// Notes whether the text reads a client id, and parses it if it can hold anything more.
pub(super) fn scan(path: &Path, text: &str, program: &mut Program) -> Option<Tree> {
    if program.reads_client_id.is_none() {
        program.reads_client_id =
            line_that_reads_client_id(text).map(|line| Place::new(path, line));
    }
    if !WORDS.iter().any(|word| text.contains(word)) {
        return None;
    }
    program.or_unread(path, parse(path, text))
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Tree, crate::state::Unreadable> {
    if path.extension().is_some_and(|ending| ending == "json") {
        json::parse_hcl(text)
    } else {
        terraform::parse(text)
    }
}

/// The tree drops what lies inside a function's call or a string, so this reads the text.
fn line_that_reads_client_id(text: &str) -> Option<u32> {
    if !text.contains(CLIENT_CONFIG) {
        return None;
    }
    let mut is_in_depends_on = false;
    let reads = |line: &str| {
        let line = line.trim_start();
        let only_depends = is_in_depends_on || line.starts_with("depends_on");
        is_in_depends_on = only_depends && !line.contains(']');
        let is_comment = line.starts_with('#') || line.starts_with("//");
        let mut references = line.split("data.").skip(1).filter_map(|reference| {
            let (provider, rest) = reference.split_once(CLIENT_CONFIG)?;
            provider
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic())
                .then_some(rest)
        });
        !only_depends && !is_comment && references.any(may_be_client_id)
    };
    let index = text.lines().position(reads)?;
    Some(index as u32 + 1)
}

/// `rest` is as in `current[0].tenant_id`. With no attribute, the whole object is passed on.
fn may_be_client_id(rest: &str) -> bool {
    let is_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let mut rest = rest.trim_start_matches(is_name);
    if let Some((_, after_index)) = rest
        .strip_prefix('[')
        .and_then(|index| index.split_once(']'))
    {
        rest = after_index;
    }
    let attribute = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".*".contains(c));
    attribute.len() == rest.len()
        || !attribute.starts_with(is_name)
        || attribute.starts_with("client_id")
}
