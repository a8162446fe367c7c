//! The look at Terraform's, OpenTofu's and Terragrunt's files.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::{Program, Reader, Tool, parents};
use crate::state::keys::Provider;
use crate::state::terraform;
use crate::state::tree::{Node, Shape, Tree, hcl, json};

const LEVELS_BELOW: usize = 3;
const MOST_FOLDERS: usize = 200;

impl Reader<'_> {
    pub(super) fn at_terraform(&self, folder: &Path, absolute: &Path, tool: Tool) {
        let is_terragrunt = tool == Tool::Terragrunt
            || (tool == Tool::Unknown && folder.join("terragrunt.hcl").is_file());
        let (mut queue, mut seen) = (VecDeque::from([(folder.to_owned(), 0)]), BTreeSet::new());
        for visited in 0..MOST_FOLDERS {
            let mut unseen = std::iter::from_fn(|| queue.pop_front());
            let Some((current, level)) = unseen
                .find(|(folder, _)| folder.canonicalize().is_ok_and(|real| seen.insert(real)))
            else {
                return;
            };
            let (files, folders) = self.list(&current);
            let called = self.read_module(&files, is_terragrunt);
            if visited == 0 && is_terragrunt {
                let above = parents(absolute)
                    .skip(1)
                    .flat_map(|above| self.list(above).0);
                for file in
                    above.filter(|file| file.extension().is_some_and(|ending| ending == "hcl"))
                {
                    self.read_terraform(&file, true);
                }
            }
            if level < LEVELS_BELOW {
                queue.extend(folders.into_iter().map(|below| (below, level + 1)));
            }
            queue.extend(
                called
                    .into_iter()
                    .map(|source| (current.join(source), LEVELS_BELOW)),
            );
        }
        self.found.lock().has_gaps |= !queue.is_empty();
    }

    /// Reads the backend's settings that `init` is being given, or was given before.
    pub(super) fn at_backend_config(&self, folder: &Path, words: &[String]) {
        let note = |path: &Path, body: Node<'_>| {
            self.found.lock().note_settings(
                path,
                Provider::TerraformBackend,
                &terraform::settings(body),
            )
        };
        // A shell's `-c` has a whole command line in one word.
        let words = Vec::from_iter(
            words
                .iter()
                .flat_map(|word| word.split_whitespace())
                .map(|word| word.replace(['"', '\''], "")),
        );
        for (index, word) in words.iter().enumerate() {
            let given = match word.trim_start_matches('-').strip_prefix("backend-config") {
                Some("") => words.get(index + 1).map(String::as_str),
                attached => attached.and_then(|rest| rest.strip_prefix('=')),
            };
            let (path, text) = match given.map(|given| (given, given.split_once('='))) {
                Some((_, Some((key, value)))) => {
                    ("-backend-config".into(), Some(format!("{key} = {value:?}")))
                }
                Some((file, None)) => (folder.join(file), self.text(&folder.join(file))),
                None => continue,
            };
            if let Some(tree) = text.and_then(|text| terraform::parse(&text).ok()) {
                note(&path, tree.root());
            }
        }
        let cache = folder.join(".terraform/terraform.tfstate");
        if let Some(tree) = self
            .text(&cache)
            .and_then(|text| json::parse_hcl(&text).ok())
        {
            let backends = tree
                .root()
                .all("backend")
                .filter(|backend| backend.literal("type") == Some("azurerm"));
            backends
                .flat_map(|backend| backend.all("config"))
                .for_each(|config| note(&cache, config));
        }
    }

    /// Returns the relative paths of the local modules that it calls.
    fn read_module(&self, files: &[PathBuf], is_terragrunt: bool) -> Vec<String> {
        let read = |path| Some((path, self.read_terraform(path, is_terragrunt)?));
        let trees = Vec::from_iter(files.iter().map(PathBuf::as_path).filter_map(read));
        // A provider can go by another local name, which any file of the module may declare.
        let renamed = Vec::from_iter(
            trees
                .iter()
                .flat_map(|(_, tree)| terraform::renamed_providers(tree.root())),
        );
        for (path, tree) in &trees {
            for block in tree
                .root()
                .entries_at("provider")
                .filter(|block| renamed.contains(&block.key))
            {
                self.found.lock().note_settings(
                    path,
                    Provider::TerraformAzure,
                    &terraform::settings(block.value),
                );
            }
        }
        let calls = trees.iter().flat_map(|(_, tree)| {
            tree.root()
                .all("module/*")
                .chain(tree.root().all("terraform"))
        });
        calls
            .filter_map(|call| call.literal("source"))
            .filter(|source| source.starts_with('.'))
            .map(str::to_owned)
            .collect()
    }

    fn read_terraform(&self, path: &Path, is_terragrunt: bool) -> Option<Tree> {
        let name = path
            .file_name()?
            .to_str()
            .filter(|name| !name.starts_with('.'))?;
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let parse = if ends_with(&[".tf", ".tofu"]) || (is_terragrunt && ends_with(&[".hcl"])) {
            terraform::parse
        } else if ends_with(&[".tf.json", ".tofu.json"]) {
            json::parse_hcl
        } else {
            return None;
        };
        let text = self.text(path);
        // A provisioner or an `exec` block runs other tools.
        text.iter()
            .filter(|text| text.contains("exec"))
            .for_each(|text| self.note_text(text));
        let tree = text.and_then(|text| parse(&text).ok());
        self.found.lock().terraform = true;
        self.found.lock().has_gaps |=
            tree.is_none() && path.metadata().is_ok_and(|file| file.len() > 0);
        let tree = tree?;
        self.found.lock().note_terraform(path, tree.root());
        // Terragrunt writes these into the module before it runs Terraform.
        for contents in tree
            .root()
            .entries_at("generate/*")
            .filter(|entry| entry.key == "contents")
        {
            let texts = contents
                .value
                .outcomes()
                .filter(|text| matches!(text.shape(), Shape::Text | Shape::Template));
            for generated in texts.filter_map(|text| hcl::parse_embedded(text, contents.line).ok())
            {
                self.found.lock().note_terraform(path, generated.root());
            }
        }
        Some(tree)
    }
}

impl Program {
    fn note_terraform(&mut self, path: &Path, file: Node<'_>) {
        let providers = file
            .entries_at("provider")
            .filter(|block| terraform::PROVIDERS.contains(&block.key));
        for block in providers {
            self.unnamed_client |= block.value.get("client_id").is_none();
            self.note_settings(
                path,
                Provider::TerraformAzure,
                &terraform::settings(block.value),
            );
        }
        let states = file
            .all("remote_state")
            .chain(file.all("data/terraform_remote_state/*"));
        let configs = states
            .filter(|state| state.literal("backend") == Some("azurerm"))
            .flat_map(|state| state.all("config"));
        for config in file.all("terraform/backend/azurerm").chain(configs) {
            self.note_settings(
                path,
                Provider::TerraformBackend,
                &terraform::settings(config),
            );
        }
        let mut names = [
            "provider",
            "terraform/required_providers",
            "resource",
            "data",
        ]
        .into_iter()
        .flat_map(|path| file.entries_at(path));
        self.databricks |= names.any(|entry| entry.key.starts_with("databricks"));
    }
}
