//! The look at a Pulumi project and its stacks' config.

use std::path::Path;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::{Hints, Program, Reader, parents};
use crate::state::keys::Provider;
use crate::state::rules::StoredSetting;
use crate::state::stack_config::{property_value, providers_of, settings_of, split_package};
use crate::state::tree::yaml;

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

impl Reader<'_> {
    pub(super) fn at_pulumi(&self, folder: &Path, hints: &Hints) {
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

        let fields = yaml::parse(&description).ok();
        let field = |name| fields.as_ref()?.root().literal(name);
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
        let Some(file) = self.text(path).and_then(|text| yaml::parse(&text).ok()) else {
            return;
        };
        let mut found = self.found.lock();
        let config = file
            .root()
            .all("config")
            .flat_map(|config| settings_of(config, property_value));
        for (package, setting) in config.filter_map(split_package) {
            found.note_pulumi(path, &package, &[setting]);
        }
        for (_, package, properties) in providers_of(file.root()) {
            found.note_pulumi(
                path,
                package,
                &Vec::from_iter(settings_of(properties, property_value)),
            );
        }
    }
}

impl Program {
    fn note_pulumi(&mut self, path: &Path, package: &str, settings: &[StoredSetting]) {
        self.note_package(package);
        let provider = Provider::of_pulumi_package(package);
        if provider.is_pulumi_azure() {
            self.note_settings(path, provider, settings);
        }
    }

    fn note_package(&mut self, package: &str) {
        self.azuread |= package == "azuread";
        self.databricks |= package == "databricks";
    }
}
