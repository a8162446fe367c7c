//! A Pulumi project and the config of the stack in use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::{Command, Place, Program, SignIn, files_in, signs_in, up_from};
use crate::env::Env;
use crate::state::keys::Provider;
use crate::state::stack_config::{property_value, providers_of, settings_of, split_package};
use crate::state::tree::{Node, Shape, Tree, yaml};
use crate::vars;

const PROJECT_FILES: [&str; 3] = ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"];
/// Only these subcommands start providers. The others, such as `config rm`, must work whatever the config holds.
const START_PROVIDERS: &[&str] = &[
    "up", "update", "preview", "pre", "refresh", "destroy", "down", "dn", "import", "watch",
];

pub(super) fn read(command: &Command, env: &Env, program: &mut Program) {
    read_project(command, env, program);
    if !command.has(START_PROVIDERS) {
        program.environment = None;
        program
            .blocks
            .iter_mut()
            .for_each(|block| block.is_configured = false);
    }
}

fn read_project(command: &Command, env: &Env, program: &mut Program) {
    let folders = up_from(&command.folder_after(&["C", "cwd"]));
    let mut candidates = folders
        .iter()
        .flat_map(|folder| PROJECT_FILES.map(|name| folder.join(name)));
    let Some(path) = candidates.find(|file| file.is_file()) else {
        return;
    };
    let Some(project) = parse(&path, program) else {
        return;
    };
    let mut defaults = BTreeMap::new();
    add_file(&path, project.root(), &mut defaults, program);
    let stacks = stack_files(command, env, &path, project.root());
    if stacks.is_empty() {
        program.blocks.extend(defaults.values().cloned());
    }
    for path in stacks {
        let mut providers = defaults.clone();
        if let Some(stack) = parse(&path, program) {
            add_file(&path, stack.root(), &mut providers, program);
        }
        program.blocks.extend(providers.into_values());
    }
}

/// JSON is YAML too.
fn parse(path: &Path, program: &mut Program) -> Option<Tree> {
    let text = program.text(path)?;
    program.or_unread(path, yaml::parse(&text))
}

/// The config of each stack that the command may use. With none selected, Pulumi offers them all.
fn stack_files(command: &Command, env: &Env, path: &Path, project: Node) -> Vec<PathBuf> {
    if let Some(named) = command.values(&["config-file"]).last() {
        return vec![command.folder_after(&["C", "cwd"]).join(named)];
    }
    let named = command.values(&["s", "stack"]).last().map(String::from);
    let stacks = match named.or_else(|| env.text(vars::PULUMI_STACK)) {
        Some(named) => vec![named],
        None => selected_stacks(env, path, project).unwrap_or_default(),
    };
    let is_in_use = |file: &PathBuf| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        stem.strip_prefix("Pulumi.").is_some_and(|name| {
            stacks.is_empty()
                || stacks
                    .iter()
                    .any(|stack| stack.rsplit('/').next() == Some(name))
        })
    };
    let folder = path.with_file_name(project.literal("stackConfigDir").unwrap_or("."));
    let mut files = files_in(&folder, &[".yaml", ".yml", ".json"]);
    files.retain(is_in_use);
    files
}

/// What `pulumi stack select` recorded. Newer releases keep one stack for each backend, which outranks `stack`.
fn selected_stacks(env: &Env, path: &Path, project: Node) -> Option<Vec<String>> {
    let home = env
        .path(vars::PULUMI_HOME)
        .or_else(|| Some(env.home()?.join(".pulumi")))?;
    let recorded_under = |path: &Path| {
        let hash = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, path.to_str()?.as_bytes()));
        let file = format!(
            "workspaces/{}-{hash}-workspace.json",
            project.literal("name")?
        );
        parse(&home.join(file), &mut Program::default())
    };
    // Pulumi tries the path with its links resolved first.
    let resolved = path.canonicalize().ok().and_then(|it| recorded_under(&it));
    let workspace = resolved.or_else(|| recorded_under(path))?;
    let backend = env
        .text(vars::PULUMI_BACKEND_URL)
        .or_else(|| project.literal("backend/url").map(String::from));
    let by_backend = || workspace.root().entries_at("stacks");
    if let Some(entry) = by_backend().find(|entry| Some(entry.key) == backend.as_deref()) {
        return Some(vec![entry.value.text().into()]);
    }
    let all = by_backend()
        .map(|entry| entry.value)
        .chain(workspace.root().get("stack"));
    Some(all.map(|stack| stack.text().into()).collect())
}

/// Adds a project's or a stack's file. `defaults` are the default providers, by their package.
fn add_file(
    path: &Path,
    file: Node,
    defaults: &mut BTreeMap<String, SignIn>,
    program: &mut Program,
) {
    let config = file
        .all("environment/values/pulumiConfig")
        .chain(file.all("config"));
    let settings = config.flat_map(|config| settings_of(config, property_value));
    for (package, setting) in settings.filter_map(split_package) {
        let provider = Provider::of_pulumi_package(&package);
        if provider.is_pulumi_azure() {
            let new = SignIn::new(Place::new(path, setting.line), &package);
            defaults
                .entry(package)
                .or_insert(new)
                .take(provider, [setting]);
        }
    }
    for (_, package, properties) in providers_of(file) {
        let provider = Provider::of_pulumi_package(package);
        if provider.is_pulumi_azure() {
            let mut explicit = SignIn::new(Place::new(path, properties.line()), package);
            explicit.take(provider, settings_of(properties, property_value));
            program.blocks.push(explicit);
        }
    }
    if let Some(environment) = file.get("environment").filter(|node| may_sign_in(*node)) {
        program.environment = Some(Place::new(path, environment.line()));
    }
}

/// Whether an ESC environment imports another, which we cannot read, or sets an identity's variable itself.
fn may_sign_in(environment: Node) -> bool {
    let imports = environment.get("imports").unwrap_or(environment);
    let is_identity = |name| {
        let fault = Provider::Variables {
            are_for_azure: false,
        }
        .fault_of(name);
        fault.is_some_and(signs_in)
            || name == vars::ARM_CLIENT_ID
            || vars::credentials().any(|known| known == name)
    };
    let mut variables = environment.entries_at("values/environmentVariables");
    (imports.shape() == Shape::List && imports.children().next().is_some())
        || variables.any(|entry| is_identity(entry.key))
}
