//! A quick look at a Terraform or Pulumi program, from which `exec` chooses its route.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use parking_lot::Mutex;

use super::finding::Rank;
use super::limits::MIB;
use super::mentions::{self, Mention};
use super::rules::{self, Fault, Provider, StoredSetting, Value};
use super::stack_config::{property_value, settings_of};
use super::tree::{Node, Shape, Tree, hcl, json};
use super::{terraform, yaml};
use crate::os::text;

const LEVELS_BELOW: usize = 3;
const LEVELS_ABOVE: usize = 8;
const MOST_FOLDERS: usize = 200;
const MOST_ENTRIES: usize = 2000;
const MOST_SCRIPTS: usize = 100;
const LARGEST_FILE: u64 = MIB;
/// Examples and tests are not part of the program, and may be set up for other tenants.
const SKIPPED_FOLDERS: &[&str] = &["node_modules", "venv", "examples", "test", "tests"];
const PROJECT_FILES: [&str; 3] = ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"];
/// How the names of the files end that list a Pulumi program's dependencies.
const MANIFESTS: &[&str] = &[
    "package.json",
    "requirements.txt",
    "pyproject.toml",
    "Pipfile",
    "go.mod",
    "proj",
    "pom.xml",
    ".gradle",
    ".gradle.kts",
];

/// What the command line says about the program.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub tool: Tool,
    /// Without one, the look reads the selected stack's config, or else that of every stack.
    pub stack: Option<String>,
    /// Pulumi records the selected stack here.
    pub pulumi_home: Option<PathBuf>,
    /// The command line, whose words may be scripts or name them.
    pub words: Vec<String>,
    pub kubeconfigs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    Terraform,
    Terragrunt,
    Pulumi,
    /// A script or a shell, which may run any of them.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// A provider or a backend has `use_cli = false`, or may have.
    pub cli_off: bool,
    /// The tenants that providers and backends name with a literal, in lower case.
    pub tenants: BTreeSet<String>,
    /// The same for client ids.
    pub clients: BTreeSet<String>,
    /// A tenant comes from an expression, or is encrypted.
    pub computed_tenant: bool,
    pub computed_client: bool,
    /// A Terraform provider leaves its client id to the environment.
    pub unnamed_client: bool,
    pub auxiliary_tenants: bool,
    pub databricks: bool,
    pub pulumi: bool,
    /// The Pulumi project depends on azuread.
    pub azuread: bool,
    pub credentials: Vec<Bypass>,
    /// What the command's scripts and templates say.
    pub mentions: BTreeSet<Mention>,
    /// The look ended by itself, before its deadline.
    pub is_complete: bool,
    pub terraform: bool,
    /// The look passed over a Terraform file, or reached its limit of folders.
    pub has_gaps: bool,
}

/// A credential that a provider or a backend would use in place of the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bypass {
    pub path: PathBuf,

    pub key: String,
    /// It comes from an expression, which may turn out null.
    pub is_computed: bool,
}

/// Adds to `found` after each file, so a caller that stops waiting has all that was read so far.
/// Files that are huge, broken or not regular are passed over.
pub fn look(folder: &Path, hints: &Hints, deadline: Instant, found: &Mutex<Program>) {
    let look = Reader { deadline, found };
    let absolute = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    if matches!(hints.tool, Tool::Pulumi | Tool::Unknown) {
        look.at_pulumi(&absolute, hints);
    }
    if hints.tool != Tool::Pulumi {
        look.at_backend_config(folder, &hints.words);
        look.at_terraform(folder, &absolute, hints.tool);
    }
    look.at_command(hints);
    if hints.tool == Tool::Unknown {
        look.at_scripts(folder);
    }
    found.lock().is_complete = look.has_time();
}

struct Reader<'a> {
    deadline: Instant,
    found: &'a Mutex<Program>,
}

impl Reader<'_> {
    fn at_terraform(&self, folder: &Path, absolute: &Path, tool: Tool) {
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
    fn at_backend_config(&self, folder: &Path, words: &[String]) {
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

    /// Reads the command's words, the files that they name, and the kubeconfig.
    fn at_command(&self, hints: &Hints) {
        self.note_text(&hints.words.join(" "));
        let named = hints
            .words
            .iter()
            .flat_map(|word| word.split_whitespace())
            .take(MOST_SCRIPTS)
            .map(PathBuf::from);
        for file in named.chain(hints.kubeconfigs.iter().cloned()) {
            self.note_text(&self.text(&file).unwrap_or_default());
        }
    }

    /// Reads the scripts in and just below the folder, any of which the command may load.
    fn at_scripts(&self, folder: &Path) {
        let below = std::iter::once(folder.to_owned())
            .chain(self.list(folder).1)
            .take(MOST_SCRIPTS);
        let files = below.flat_map(|folder| self.list(&folder).0);
        for file in files
            .filter(|file| mentions::is_script(file))
            .take(MOST_SCRIPTS)
        {
            self.note_text(&self.text(&file).unwrap_or_default());
        }
    }

    fn note_text(&self, text: &str) {
        let mentioned = mentions::in_text(text);
        self.found.lock().mentions.extend(mentioned);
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

    fn at_pulumi(&self, folder: &Path, hints: &Hints) {
        let candidates = parents(folder).flat_map(|up| PROJECT_FILES.map(|name| up.join(name)));
        let mut in_time = candidates.take_while(|_| self.has_time());
        let Some(project) = in_time.find(|file| file.is_file()) else {
            return;
        };
        self.found.lock().pulumi = true;
        let root = project.parent().unwrap_or(folder);
        let description = self.text(&project).unwrap_or_default();
        self.note_dependencies(&description);
        self.read_pulumi(&project);

        let fields = yaml::parse(&description)
            .ok()
            .and_then(|documents| Some(documents.first()?.to_json()))
            .unwrap_or_default();
        let field = |name: &str| fields[name].as_str();
        let stack = (hints.stack.clone())
            .or_else(|| self.selected_stack(hints.pulumi_home.as_ref()?, &project, field("name")?));
        let start = match &stack {
            Some(stack) => format!("Pulumi.{}", stack.rsplit('/').next().unwrap_or(stack)),
            None => String::new(),
        };
        for file in self
            .list(&root.join(field("stackConfigDir").unwrap_or("")))
            .0
        {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            if stem == start || (stack.is_none() && stem.starts_with("Pulumi.")) {
                self.read_pulumi(&file);
            }
        }
        // In a monorepo, the nearest manifest can lie above the project.
        for folder in parents(root) {
            let mut manifests = self.list(folder).0;
            manifests.retain(|file| {
                MANIFESTS
                    .iter()
                    .any(|end| file.to_string_lossy().ends_with(end))
            });
            let texts = manifests.iter().filter_map(|file| self.text(file));
            texts.for_each(|text| self.note_dependencies(&text));
            if !manifests.is_empty() || field("runtime") == Some("yaml") {
                break;
            }
        }
    }

    fn selected_stack(&self, home: &Path, project: &Path, name: &str) -> Option<String> {
        let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, project.to_str()?.as_bytes());
        let hash: String = hash.as_ref().iter().map(|b| format!("{b:02x}")).collect();
        let text = self.text(&home.join(format!("workspaces/{name}-{hash}-workspace.json")))?;
        let workspace: serde_json::Value = serde_json::from_str(&text).ok()?;
        Some(workspace["stack"].as_str()?.to_owned())
    }

    fn note_dependencies(&self, manifest: &str) {
        let manifest = manifest.to_lowercase();
        for package in ["azuread", "databricks"] {
            let before = [
                "pulumi-",
                "pulumi_",
                "pulumi/",
                "pulumi.",
                "pulumi:",
                "providers:",
                "type: ",
                "artifactid>",
            ];
            if (before.iter()).any(|start| manifest.contains(&format!("{start}{package}"))) {
                self.found.lock().note_package(package);
            }
        }
    }

    /// Reads a project's or a stack's file. JSON is YAML too.
    fn read_pulumi(&self, path: &Path) {
        let documents = self.text(path).and_then(|text| yaml::parse(&text).ok());
        for document in documents.iter().flatten() {
            let mut found = self.found.lock();
            for setting in document
                .get("config")
                .map(|config| settings_of(config, property_value))
                .unwrap_or_default()
            {
                if let Some((package, key)) = setting.key.split_once(':') {
                    let (package, key) = (
                        package.to_owned(),
                        key.trim_start_matches("config:").to_owned(),
                    );
                    found.note_pulumi(path, &package, &[StoredSetting { key, ..setting }]);
                }
            }
            for resource in document
                .get("resources")
                .map(yaml::YamlNode::entries)
                .unwrap_or_default()
            {
                let kind = resource
                    .value
                    .get("type")
                    .map(yaml::YamlNode::to_json)
                    .unwrap_or_default();
                let package = kind
                    .as_str()
                    .and_then(|kind| kind.strip_prefix("pulumi:providers:"));
                if let Some((package, properties)) = package.zip(resource.value.get("properties")) {
                    found.note_pulumi(path, package, &settings_of(properties, property_value));
                }
            }
        }
    }

    fn text(&self, path: &Path) -> Option<String> {
        // The kernel's own files claim to be empty, and reading one can wait for ever.
        let fits = self.has_time() && (1..=LARGEST_FILE).contains(&path.metadata().ok()?.len());
        fits.then(|| text::read(path, LARGEST_FILE).ok())?
    }

    /// A folder's files and its subfolders, each by name. A link counts as a file.
    fn list(&self, folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        let entries = self.has_time().then(|| fs::read_dir(folder).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten().take(MOST_ENTRIES) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(entry.path());
            } else if !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&&*name) {
                folders.push(entry.path());
            }
        }
        files.sort();
        folders.sort();
        (files, folders)
    }

    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }
}

/// The folder and those above it, up to the top of its repository.
fn parents(folder: &Path) -> impl Iterator<Item = &Path> {
    let above = std::iter::successors(Some(folder), |current| {
        current.parent().filter(|_| !current.join(".git").exists())
    });
    above.take(LEVELS_ABOVE + 1)
}

impl Program {
    fn note_terraform(&mut self, path: &Path, file: Node<'_>) {
        for block in terraform::blocks(file) {
            self.unnamed_client |=
                block.provider == Provider::TerraformAzure && block.body.get("client_id").is_none();
            self.note_settings(path, block.provider, &terraform::settings(block.body));
        }
        let states = file
            .all("remote_state")
            .chain(file.all("data/terraform_remote_state/*"));
        for config in states
            .filter(|state| state.literal("backend") == Some("azurerm"))
            .flat_map(|state| state.all("config"))
        {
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

    fn note_pulumi(&mut self, path: &Path, package: &str, settings: &[StoredSetting]) {
        self.note_package(package);
        if let Some(provider) =
            Provider::of_pulumi_package(package).filter(|provider| provider.is_pulumi_azure())
        {
            self.note_settings(path, provider, settings);
        }
    }

    fn note_package(&mut self, package: &str) {
        self.azuread |= package == "azuread";
        self.databricks |= package == "databricks";
    }

    fn note_settings(&mut self, path: &Path, provider: Provider, settings: &[StoredSetting]) {
        for setting in settings {
            match (setting.key.as_str(), &setting.value) {
                ("use_cli" | "useCli", Value::Clear(flag)) => {
                    self.cli_off |= flag.eq_ignore_ascii_case("false")
                }
                ("use_cli" | "useCli", Value::Computed) => self.cli_off = true,
                ("tenant_id" | "tenantId", Value::Clear(id)) => self
                    .tenants
                    .extend(Some(id.trim().to_lowercase()).filter(|id| !id.is_empty())),
                ("client_id" | "clientId", Value::Clear(id)) => self
                    .clients
                    .extend(Some(id.trim().to_lowercase()).filter(|id| !id.is_empty())),
                ("client_id" | "clientId", Value::Computed | Value::Encrypted) => {
                    self.computed_client = true
                }
                ("tenant_id" | "tenantId", Value::Computed | Value::Encrypted) => {
                    self.computed_tenant = true
                }
                _ => {}
            }
        }
        for violation in rules::judge(provider, settings).unwrap_or_default() {
            self.auxiliary_tenants |= violation.fault == Fault::AuxiliaryTenants;
            let is_computed = matches!(settings[violation.index].value, Value::Computed);
            if violation.rank >= Rank::EncryptedCredential
                || matches!(
                    violation.fault,
                    Fault::ComputedCredential | Fault::CredentialFile
                )
            {
                self.credentials.push(Bypass {
                    path: path.to_owned(),
                    key: violation.key,
                    is_computed,
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let top = tempfile::tempdir().unwrap();
        for (name, text) in [(".git/HEAD", "")].iter().chain(files) {
            let path = top.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        top
    }

    fn look_at(folder: &Path, hints: &Hints) -> Program {
        let (found, deadline) = (Mutex::default(), Instant::now() + Duration::from_secs(120));
        look(folder, hints, deadline, &found);
        found.into_inner()
    }

    fn hint(tool: Tool, stack: Option<&str>) -> Hints {
        let (stack, pulumi_home) = (stack.map(str::to_owned), None);
        Hints {
            tool,
            stack,
            pulumi_home,
            ..Hints::default()
        }
    }

    fn tenants(program: &Program) -> Vec<&str> {
        program.tenants.iter().map(String::as_str).collect()
    }

    #[test]
    fn each_fact_comes_from_its_own_setting() {
        type Expected = fn(&mut Program);
        let cases: [(&str, Expected); 7] = [
            ("provider azurerm { use_cli = false }", |it| {
                it.cli_off = true
            }),
            (
                "provider azurerm { use_cli = var.a ? false : true }",
                |it| it.cli_off = true,
            ),
            ("provider azuread { tenant_id = var.t }", |it| {
                it.computed_tenant = true
            }),
            (
                "provider azurerm { auxiliary_tenant_ids = [\"b\"] }",
                |it| it.auxiliary_tenants = true,
            ),
            ("resource databricks_job a {}", |it| it.databricks = true),
            ("provider openstack { tenant_id = \"b\" }", |_| ()),
            ("resource azurerm_key_vault a { tenant_id = \"b\" }", |_| ()),
        ];
        for (text, expect) in cases {
            let mut expected = Program {
                is_complete: true,
                terraform: true,
                unnamed_client: text.starts_with("provider azure"),
                ..Program::default()
            };
            expect(&mut expected);
            let top = folder_with(&[("main.tf", text)]);
            assert_eq!(look_at(top.path(), &Hints::default()), expected, "{text}");
        }
    }

    #[test]
    fn it_reads_a_few_levels_and_passes_over_what_it_cannot_use() {
        let named = |tenant: &str| format!("provider azuread {{ tenant_id = \"{tenant}\" }}\n");
        let top = folder_with(&[
            (
                "a.tf",
                "provider entra {\n tenant_id = \"A\"\n client_secret = \"CANARY\"\n}",
            ),
            (
                "z.tofu",
                "terraform {\n required_providers {\n entra = { source = \"hashicorp/azuread\" }\n}\n}",
            ),
            (
                "1/2/3/b.tf.json",
                r#"{"terraform":{"backend":{"azurerm":{"tenant_id":"b"}}}}"#,
            ),
            ("1/2/3/4/deep.tf", &named("deep")),
            ("examples/x.tf", &named("example")),
            ("main.tf.bak", &named("old")),
            ("broken.tf", &(named("broken") + "{")),
            ("huge.tf", &(named("huge") + &" ".repeat(2 << 20))),
        ]);
        #[cfg(target_os = "linux")]
        rustix::fs::mkfifoat(rustix::fs::CWD, top.path().join("pipe.tf"), 0o600.into()).unwrap();
        let program = look_at(top.path(), &hint(Tool::Terraform, None));
        assert_eq!(tenants(&program), ["a", "b"]);
        let (path, key) = (top.path().join("a.tf"), "client_secret".into());
        assert_eq!(
            program.credentials,
            [Bypass {
                path,
                key,
                is_computed: false
            }]
        );
        assert!(!format!("{program:?}").contains("CANARY"));
    }

    #[test]
    fn terragrunt_is_read_above_the_folder() {
        let root = "generate p {\n path = \"p.tf\"\n contents = <<E\nprovider azurerm {\n \
                    tenant_id = \"b\"\n}\nE\n}";
        let top = folder_with(&[
            ("root.hcl", root),
            ("prod/app/terragrunt.hcl", "include {}"),
        ]);
        for (tool, count) in [
            (Tool::Terragrunt, 1),
            (Tool::Unknown, 1),
            (Tool::Terraform, 0),
        ] {
            let program = look_at(&top.path().join("prod/app"), &hint(tool, None));
            assert_eq!(program.tenants.len(), count, "{tool:?}");
        }
    }

    #[test]
    fn a_pulumi_project_is_read_with_the_stack_that_is_meant() {
        let top = folder_with(&[
            (
                "package.json",
                r#"{"dependencies":{"@pulumi/azuread":"6"}}"#,
            ),
            ("app/Pulumi.yaml", "name: app\nruntime: nodejs"),
            ("app/Pulumi.dev.yaml", "config: {azure-native:tenantId: a}"),
            (
                "app/Pulumi.prod.yaml",
                "config: {azuread:tenantId: b, azuread:clientSecret: {secure: c}}",
            ),
            ("app/src/index.ts", ""),
        ]);
        let inside = top.path().join("app/src");
        let dev = look_at(&inside, &hint(Tool::Pulumi, Some("org/app/dev")));
        assert!(dev.pulumi && dev.azuread && dev.credentials.is_empty());
        assert_eq!(tenants(&dev), ["a"]);
        let every = look_at(&inside, &Hints::default());
        assert_eq!(
            (tenants(&every), every.credentials.len()),
            (vec!["a", "b"], 1)
        );
        assert!(!look_at(&inside, &hint(Tool::Terraform, None)).pulumi);
    }

    #[test]
    fn past_its_deadline_it_reads_nothing() {
        let top = folder_with(&[("main.tf", "provider azurerm { use_cli = false }")]);
        let found = Mutex::default();
        look(top.path(), &Hints::default(), Instant::now(), &found);
        assert_eq!(found.into_inner(), Program::default());
    }
}
