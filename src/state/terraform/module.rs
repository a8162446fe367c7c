//! What the files of one folder say about each other: which provider a local name stands for, and
//! which variables end up as credentials.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use super::blocks::{self, Block, LocalNames};
use super::wanted::Wanted;
use super::{parse_as, provider_of, provider_sources};
use crate::os::text;
use crate::state::keys::{self, Provider};
use crate::state::limits::SOURCE_BYTES;
use crate::state::rules::walk;
use crate::state::syntax::{Name, Syntax};
use crate::state::terms::FileKind;
use crate::state::tree::Node;

/// How many locals a value is followed through.
const LONGEST_CHAIN: usize = 8;
/// How far below its module a variable file may lie, as in `envs/prod/main.tfvars`.
const LEVELS_BELOW: usize = 2;
const TESTS: &[&str] = &[
    ".tftest.hcl",
    ".tofutest.hcl",
    ".tftest.json",
    ".tofutest.json",
];

const AZURE_WORDS: &[&str] = &["azure", "Azure", "azapi", "microsoft", "msgraph"];
const CLOUD_WORDS: &[&str] = &["provider", "resource", "backend"];

#[derive(Default)]
pub(crate) struct Module {
    providers: HashMap<String, Provider>,
    pub(super) wanted: Wanted,
    /// Names such as `var.secret`, whose values are never stored.
    ephemeral: HashSet<String>,
    has_sources: bool,
    /// The modules that it calls, by name. Only a saved plan has them at hand.
    pub(super) called: HashMap<String, Module>,
    /// The module has providers or resources, and no word of Azure.
    pub(super) is_for_another_cloud: bool,
}

/// Reads each folder once.
#[derive(Default)]
pub(crate) struct Modules {
    by_folder: HashMap<PathBuf, Rc<Module>>,
    deadline: Option<Instant>,
}

impl Modules {
    /// After `deadline`, no further file is opened.
    pub(crate) fn until(deadline: Instant) -> Self {
        Self {
            deadline: Some(deadline),
            ..Self::default()
        }
    }

    /// The module that the file belongs to.
    pub(crate) fn of(&mut self, file: &Path) -> Rc<Module> {
        let levels = match Syntax::of(file).format() {
            Some(FileKind::TerraformVariables) => LEVELS_BELOW,
            // A module keeps its tests in a folder of their own.
            Some(FileKind::TerraformSource)
                if Name::of(file).ends_with(TESTS)
                    && file
                        .parent()
                        .is_some_and(|folder| folder.ends_with("tests")) =>
            {
                return self.of(&file.with_file_name("../main.tf"));
            }
            Some(FileKind::TerraformSource | FileKind::TerragruntConfig) => 0,
            _ => return Rc::default(),
        };
        let mut modules = file.ancestors().skip(1).take(levels + 1).map(|folder| {
            Rc::clone(
                self.by_folder
                    .entry(folder.to_owned())
                    .or_insert_with(|| Rc::new(Module::read(folder, self.deadline))),
            )
        });
        modules
            .find(|module| module.has_sources)
            .unwrap_or_default()
    }
}

impl Module {
    /// A file that cannot be read is left out here, and named when its own turn comes.
    fn read(folder: &Path, deadline: Option<Instant>) -> Self {
        let entries = Path::new(".")
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let is_source = |path: &PathBuf| {
            let name = Name::of(path);
            let is_loaded = !name.is_copy && !name.base.starts_with('.');
            let format = name.syntax().format();
            // The kernel's own files claim to be empty, and reading one can wait for ever.
            is_loaded
                && matches!(
                    format,
                    Some(FileKind::TerraformSource | FileKind::TerragruntConfig)
                )
                && path
                    .metadata()
                    .is_ok_and(|file| (1..=SOURCE_BYTES).contains(&file.len()))
        };
        let files = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_source));
        // Each pass reads the files again, so that only one of them is in memory at a time.
        let in_time = || deadline.is_none_or(|deadline| Instant::now() < deadline);
        let texts = || {
            files
                .iter()
                .take_while(|_| in_time())
                .filter_map(|path| Some((Syntax::of(path), text::read(path, SOURCE_BYTES).ok()?)))
        };
        Self {
            has_sources: !files.is_empty(),
            ..Self::of_texts(texts, HashMap::new())
        }
    }

    /// `texts` gives the module's files, once for each pass.
    pub(crate) fn of_texts<T: AsRef<str>, I: Iterator<Item = (Syntax, T)>>(
        texts: impl Fn() -> I,
        called: HashMap<String, Self>,
    ) -> Self {
        let each_with = |words: &[&str], read: &mut dyn FnMut(Node)| {
            let trees = texts()
                .filter(|(_, text)| mentions(text, words))
                .filter_map(|(syntax, text)| parse_as(syntax, text.as_ref()).ok());
            for tree in trees {
                read(tree.root());
                blocks::generated(tree.root()).for_each(|file| _ = file.open(&mut *read));
            }
        };

        let mut module = Self {
            called,
            ..Self::default()
        };
        module.is_for_another_cloud = !texts().any(|(_, text)| mentions(&text, AZURE_WORDS))
            && texts().any(|(syntax, text)| {
                syntax.format() == Some(FileKind::TerraformSource) && mentions(&text, CLOUD_WORDS)
            });
        each_with(&["required_providers", "ephemeral"], &mut |file| {
            module.note_declarations(file)
        });
        let mut wanted = Wanted::default();
        each_with(&["var.", "local."], &mut |file| {
            blocks::blocks(file, &module).for_each(|block| note_uses(&block, &mut wanted));
            module.note_calls(file, &mut wanted);
        });
        module.wanted = wanted;
        for _ in 0..LONGEST_CHAIN {
            let before = module.wanted.clone();
            if before.from("local").next().is_some() {
                each_with(&["locals"], &mut |file| module.note_locals(file, &before));
            }
            if module.wanted.len() == before.len() {
                break;
            }
        }
        module
    }

    pub(super) fn is_ephemeral(&self, reference: &str) -> bool {
        let name_end = reference
            .match_indices('.')
            .nth(1)
            .map_or(reference.len(), |(at, _)| at);
        reference.starts_with("ephemeral.") || self.ephemeral.contains(&reference[..name_end])
    }

    fn note_declarations(&mut self, file: Node) {
        let declared =
            provider_sources(file).map(|(name, source)| (name.to_owned(), provider_of(source)));
        self.providers
            .extend(declared.filter(|(_, provider)| *provider != Provider::Other));
        let variables = file
            .entries_at("variable")
            .filter(|entry| entry.value.literal("ephemeral") == Some("true"));
        self.ephemeral
            .extend(variables.map(|entry| format!("var.{}", entry.key)));
    }

    /// What a called module wants of an argument is wanted of what the argument is made from.
    fn note_calls(&self, file: Node, wanted: &mut Wanted) {
        for call in file.entries_at("module") {
            if let Some(called) = self.called.get(call.key) {
                call.value
                    .entries()
                    .for_each(|argument| wanted.add_sources(&called.wanted, "var", argument));
            }
        }
    }

    /// What a wanted local is made from is wanted too.
    fn note_locals(&mut self, file: Node, wanted: &Wanted) {
        for local in file.entries_at("locals") {
            self.wanted.add_sources(wanted, "local", local);
            wanted.follow("local", local, &mut |reached| {
                if walk::references(reached.node).any(|reference| self.is_ephemeral(reference)) {
                    self.ephemeral.insert(format!("local.{}", local.key));
                }
            });
        }
    }
}

impl LocalNames for Module {
    fn provider_named(&self, local_name: &str) -> Provider {
        let declared = self.providers.get(local_name).copied();
        declared.unwrap_or_else(|| provider_of(local_name))
    }
}

fn note_uses(block: &Block, wanted: &mut Wanted) {
    walk::settings(block.provider, block.body, &mut |spot| {
        if spot.fault.is_credential() {
            spot.references()
                .for_each(|reference| wanted.add(reference, spot.fault));
        }
    });
    // A backend's whole config can come from a variable.
    for reference in walk::references(block.body) {
        keys::backend_credentials()
            .for_each(|(key, fault)| wanted.add(&format!("{reference}.{key}"), fault));
    }
}

fn mentions(text: impl AsRef<str>, words: &[&str]) -> bool {
    words.iter().any(|word| text.as_ref().contains(word))
}
