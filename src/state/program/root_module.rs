//! One root module, as Terraform and OpenTofu load it for a command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::terraform::{Loaded, parse, scan};
use super::{Command, Given, LARGEST_FILE, Place, Program, SignIn, files_in, is_named, variables};
use crate::env::Env;
use crate::os::text::Text;
use crate::state::keys::Provider;
use crate::state::terms::{StoredSetting, Value};
use crate::state::terraform::{self, saved_plan};
use crate::state::tree::json;
use crate::vars;

const TERRAFORM_FILES: &[&str] = &[".tf", ".tf.json"];
const TOFU_FILES: &[&str] = &[".tf", ".tf.json", ".tofu", ".tofu.json"];
const TEST_FILES: &[&str] = &[
    ".tftest.hcl",
    ".tftest.json",
    ".tofutest.hcl",
    ".tofutest.json",
];
const CONFIGURE_PROVIDERS: &[&str] = &[
    "apply", "console", "destroy", "import", "plan", "query", "refresh", "test",
];
const NEED_NO_BACKEND: &[&str] = &["", "fmt", "get", "login", "logout", "validate", "version"];
const BACKEND: &str = "backend azurerm";

struct Root<'a> {
    command: Command,
    folder: PathBuf,
    /// Where `init` keeps the modules and the backend's settings.
    data: PathBuf,
    program: &'a mut Program,
}

pub(super) fn read(command: &Command, env: &Env, program: &mut Program) {
    let first_word = command.args.iter().find(|arg| !arg.starts_with('-'));
    let subcommand = first_word.map_or("", String::as_str);
    let folder = command.folder_after(&["chdir"]);
    let mut root = Root {
        command: with_further_args(command, subcommand, env),
        data: folder.join(env.path(vars::TF_DATA_DIR).unwrap_or(".terraform".into())),
        folder,
        program,
    };
    let mut modules = match subcommand {
        "apply" if let Some(saved) = root.saved_plan() => saved,
        _ => root.modules(),
    };
    if subcommand == "test" {
        modules.extend(root.tests());
    }
    if let Some(top) = modules.first_mut() {
        root.configure_backend(top);
    }
    let is_help = command.has(&["-help", "--help", "-h"]);
    let has_providers = !is_help && CONFIGURE_PROVIDERS.contains(&subcommand);
    let has_backend = !is_help && !NEED_NO_BACKEND.contains(&subcommand);
    for (name, mut block) in modules.into_iter().flat_map(|module| module.blocks) {
        block.is_configured = if name == BACKEND {
            has_backend
        } else {
            has_providers
        };
        root.program.blocks.push(block);
    }
    if !has_providers {
        root.program.reads_client_id = None;
        root.program.providers.clear();
    }
    if root
        .program
        .served()
        .any(|block| block.tenant == Given::Expression)
    {
        let sources = files_in(&root.folder, root.endings());
        root.program.tenants_of_variables =
            variables::tenants(&root.command, &root.folder, &sources, env);
    }
}

/// Terraform takes further arguments from variables. They rank below those of the command line.
fn with_further_args(command: &Command, subcommand: &str, env: &Env) -> Command {
    let names = [
        vars::TF_CLI_ARGS.into(),
        format!("{}_{subcommand}", vars::TF_CLI_ARGS),
    ];
    let further = names
        .map(|name: String| env.text(&name).unwrap_or_default())
        .join(" ");
    let further = further
        .split_whitespace()
        .map(|word| word.replace(['"', '\''], ""));
    Command {
        args: further.chain(command.args.iter().cloned()).collect(),
        ..command.clone()
    }
}

impl Root<'_> {
    fn endings(&self) -> &'static [&'static str] {
        if self.command.name.starts_with("tofu") {
            TOFU_FILES
        } else {
            TERRAFORM_FILES
        }
    }

    /// The root module comes first, and then each module that a call leads to.
    fn modules(&mut self) -> Vec<Loaded> {
        let installed = self.installed_modules();
        let (mut modules, mut seen) = (Vec::new(), BTreeSet::new());
        let mut waiting = vec![(String::new(), self.folder.clone())];
        while let Some((parents, folder)) = waiting.pop() {
            if !folder.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            let module = Loaded::read(&files_in(&folder, self.endings()), self.program);
            for (name, source) in &module.calls {
                let key = format!("{parents}{name}");
                let called = if source.starts_with('.') {
                    Some(folder.join(source))
                } else {
                    installed.get(&key).cloned()
                };
                waiting.extend(called.map(|called| (key + ".", called)));
            }
            modules.push(module);
        }
        modules
    }

    /// The folder of each downloaded module, by a key such as `network.subnet`.
    fn installed_modules(&mut self) -> BTreeMap<String, PathBuf> {
        let path = self.data.join("modules/modules.json");
        let text = self.program.text(&path);
        let Some(list) = text.and_then(|text| self.program.or_unread(&path, json::parse(&text, 1)))
        else {
            return BTreeMap::new();
        };
        let entries = list
            .root()
            .all("Modules")
            .flat_map(|modules| modules.bodies());
        entries
            .filter_map(|entry| {
                Some((
                    entry.literal("Key")?.into(),
                    self.folder.join(entry.literal("Dir")?),
                ))
            })
            .collect()
    }

    /// A saved plan holds the whole program, and `apply` then reads none of the folder's.
    fn saved_plan(&mut self) -> Option<Vec<Loaded>> {
        let path = self.folder.join(self.command.args.last()?);
        let plan = File::open(path.is_file().then_some(&path)?).ok()?;
        let endings = self.endings();
        let is_source =
            |name: &str| name.starts_with("tfconfig/") && is_named(name.as_ref(), endings);
        let mut modules: BTreeMap<PathBuf, Vec<_>> = BTreeMap::new();
        for (name, bytes) in saved_plan::files(plan, LARGEST_FILE, is_source).ok()? {
            let file = path.join(name);
            let text = self.program.or_unread(&file, Text::decode(&bytes).intact());
            let tree = text.and_then(|text| scan(&file, &text.content, self.program));
            let module = modules.entry(file.parent()?.into()).or_default();
            module.extend(tree.map(|tree| (file, tree)));
        }
        let load = |trees| Loaded::of(trees, self.program);
        Some(modules.into_values().map(load).collect())
    }

    /// Each test file has providers of its own.
    fn tests(&mut self) -> Vec<Loaded> {
        let named = self.command.values(&["test-directory"]).last();
        let folders = [
            self.folder.clone(),
            self.folder.join(named.unwrap_or("tests")),
        ];
        let files = folders
            .iter()
            .flat_map(|folder| files_in(folder, TEST_FILES));
        files
            .map(|file| Loaded::read(&[file], self.program))
            .collect()
    }

    /// Adds the settings that `init` is being given, or else those that it was given before.
    fn configure_backend(&mut self, top: &mut Loaded) {
        let Some(backend) = top.blocks.get_mut(BACKEND) else {
            return;
        };
        let given = Vec::from_iter(self.command.values(&["backend-config"]).map(String::from));
        if given.is_empty() && !self.command.has(&["-reconfigure"]) {
            self.take_from(
                &self.data.join("terraform.tfstate"),
                Some("backend/config"),
                backend,
            );
        }
        for setting in given {
            match setting.split_once('=') {
                Some((key, value)) => {
                    let (key, value) = (key.into(), Value::Clear(value.into()));
                    let setting = StoredSetting {
                        key,
                        value,
                        line: 0,
                    };
                    take(Place::new("-backend-config", 0), vec![setting], backend);
                }
                None => self.take_from(&self.folder.join(setting), None, backend),
            }
        }
    }

    /// `in_json` says where the settings lie in a JSON file whose name does not show its syntax.
    fn take_from(&mut self, path: &Path, in_json: Option<&str>, backend: &mut SignIn) {
        let Some(text) = self.program.text(path) else {
            return;
        };
        let tree = if in_json.is_some() {
            json::parse(&text, 1)
        } else {
            parse(path, &text)
        };
        if let Some(tree) = self.program.or_unread(path, tree)
            && let Some(body) = in_json.map_or(Some(tree.root()), |at| tree.root().get(at))
        {
            take(Place::new(path, 0), terraform::settings(body), backend);
        }
    }
}

/// The backend's place becomes that of the last settings that changed it.
fn take(place: Place, settings: Vec<StoredSetting>, backend: &mut SignIn) {
    let before = backend.clone();
    backend.take(Provider::TerraformBackend, settings);
    if *backend != before {
        backend.place = place;
    }
}
