//! The `config` of `Pulumi.<stack>.yaml` and `Pulumi.yaml`, which default providers copy into state,
//! and the explicit providers of a YAML program. Each may be JSON too.

use std::collections::{BTreeMap, HashMap};

use super::error::Unreadable;
use super::finding::Findings;
use super::keys::{self, Provider};
use super::rules::walk;
use super::rules::{self, Violation};
use super::syntax::Name;
use super::terms::{Location, Meaning, Omission, StoredSetting, Value};
use super::tree::{Node, Shape};

/// A file of Pulumi's that has any top-level key has one of these.
const KNOWN_KEYS: &[&str] = &[
    "config",
    "encryptedkey",
    "encryptionsalt",
    "environment",
    "resources",
    "runtime",
    "secretsprovider",
    "settings/operationContext",
];
/// Where an inline environment and the deployment settings give variables to `pulumi`.
const ENVIRONMENTS: &[&str] = &[
    "environment/values/environmentVariables",
    "settings/operationContext/environmentVariables",
];
/// The packages that can sign in to Azure among other things. Any other namespace may be the program's own.
const MIXED_PACKAGES: &[&str] = &["databricks", "mssql", "postgresql", "vault"];

/// `file` is one document, or a list of them.
pub(super) fn read(file: Node, findings: &mut Findings) -> Result<(), Unreadable> {
    let documents = || {
        file.bodies()
            .filter(|document| document.shape() != Shape::Null)
    };
    if documents().next().is_none() && Name::of(&findings.path).is_pulumi_file {
        return Ok(());
    }
    let is_known = |document: &Node| {
        document.shape() == Shape::Map
            && (document.entries().next().is_none()
                || KNOWN_KEYS.iter().any(|key| document.get(key).is_some()))
    };
    // Pulumi ignores a provider's key outside `config`, but a credential there is in the file all the same.
    for document in documents().filter(|document| !is_known(document)) {
        for map in [document]
            .into_iter()
            .chain(document.entries().map(|entry| entry.value))
        {
            judge(
                settings_of(map, value_of),
                Location::StackConfig,
                Meaning::Guessed,
                findings,
            )?;
        }
    }
    let mut known = documents().filter(is_known).peekable();
    if known.peek().is_none() && findings.list.is_empty() {
        return Err(Unreadable::Unknown);
    }
    known.try_for_each(|document| read_document(document, findings))?;
    findings.merge_repeats();
    Ok(())
}

fn read_document(document: Node, findings: &mut Findings) -> Result<(), Unreadable> {
    let runtime = document.get("runtime");
    for config in document
        .entries()
        .filter(|entry| entry.key.eq_ignore_ascii_case("config"))
    {
        // An old project file names the folder of its stack files here.
        if runtime.is_none() && matches!(config.value.shape(), Shape::List | Shape::Text) {
            return Err(Unreadable::Malformed {
                line: config.line as usize,
            });
        }
        judge(
            settings_of(config.value, value_of),
            Location::StackConfig,
            Meaning::Known,
            findings,
        )?;
    }
    for config in document.all("environment/values/pulumiConfig") {
        judge(
            settings_of(config, property_value),
            Location::StackConfig,
            Meaning::Known,
            findings,
        )?;
    }
    for environment in ENVIRONMENTS.iter().flat_map(|path| document.all(path)) {
        walk::settings(
            Provider::Variables {
                are_for_azure: false,
            },
            environment,
            &mut |spot| {
                if let Some(secret) =
                    Violation::of(spot.key, spot.line, spot.fault, &property_value(spot.node))
                        .filter(Violation::is_clear_credential)
                {
                    findings.push("environment", Location::Variable, Meaning::Guessed, secret);
                }
            },
        );
    }
    if runtime.is_some_and(|runtime| runtime.literal("name").unwrap_or(runtime.text()) != "yaml") {
        findings.omissions.push(Omission::ProgramCode);
    }
    let imports = document
        .get("environment")
        .map(|environment| environment.get("imports").unwrap_or(environment));
    if imports.is_some_and(|imports| imports.shape() == Shape::List) {
        findings.omissions.push(Omission::EscEnvironment);
    }
    judge_program(document, findings)
}

/// The name, the package and the properties of each explicit provider of a YAML program.
pub(super) fn providers_of(project: Node<'_>) -> impl Iterator<Item = (&str, &str, Node<'_>)> {
    project.entries_at("resources").filter_map(|resource| {
        let package = resource
            .value
            .literal("type")?
            .strip_prefix("pulumi:providers:")?;
        Some((resource.key, package, resource.value.get("properties")?))
    })
}

fn judge_program(project: Node, findings: &mut Findings) -> Result<(), Unreadable> {
    let mut wanted = HashMap::new();
    for (name, package, properties) in providers_of(project) {
        let provider = Provider::of_pulumi_package(package)
            .beside(properties.entries().map(|entry| entry.key));
        let settings = Vec::from_iter(
            settings_of(properties, property_value)
                .filter(|setting| matters(provider, &setting.key)),
        );
        findings.add(
            &format!("resource {name}"),
            Location::YamlProgram,
            provider.meaning(),
            rules::judge(provider, &settings)?,
        );
        wanted.extend(properties.entries().filter_map(|entry| {
            let fault = provider
                .fault_of(entry.key)
                .filter(|fault| fault.is_credential())?;
            let text = entry.value.get("fn::secret").unwrap_or(entry.value).text();
            Some((text.strip_prefix("${")?.strip_suffix('}')?, fault))
        }));
    }
    for resource in project.entries_at("resources") {
        if let Some(mapping) = resource.value.get("options").and_then(rules::of_options) {
            findings.push(
                &format!("resource {}", resource.key),
                Location::YamlProgram,
                Meaning::Known,
                mapping,
            );
        }
    }
    // A credential that is written as `${name}` may have its value elsewhere in the file.
    for section in ["variables", "config", "configuration"] {
        for entry in project.entries_at(section) {
            let found = wanted.get(entry.key).and_then(|&fault| {
                let value = entry
                    .value
                    .get("default")
                    .or_else(|| entry.value.get("value"));
                if value.is_none() && entry.value.get("type").is_some() {
                    // The entry only declares the setting.
                    return None;
                }
                let value = property_value(value.unwrap_or(entry.value));
                Violation::of(entry.key, entry.line, fault, &value)
            });
            if let Some(secret) = found.filter(Violation::is_clear_credential) {
                findings.push(section, Location::Variable, Meaning::Guessed, secret);
            }
        }
    }
    Ok(())
}

fn matters(provider: Provider, key: &str) -> bool {
    provider.fault_of(key).is_some() || keys::names_azure(key)
}

pub(super) fn settings_of(
    map: Node<'_>,
    value_of: fn(Node) -> Value,
) -> impl Iterator<Item = StoredSetting> {
    let entries = (map.shape() == Shape::Map).then(|| map.entries());
    entries
        .into_iter()
        .flatten()
        .map(move |entry| StoredSetting {
            key: entry.key.to_owned(),
            value: value_of(entry.value),
            line: entry.line,
        })
}

pub(super) fn property_value(node: Node) -> Value {
    match node.only_entry() {
        _ if node.text().replace("$$", "").contains("${") => Value::Computed,
        // `fn::secret` is encrypted in state, but its argument is in this file all the same.
        Some(only) if only.key.eq_ignore_ascii_case("fn::secret") => property_value(only.value),
        Some(only) if only.key.to_ascii_lowercase().starts_with("fn::") => Value::Computed,
        _ => value_of(node),
    }
}

/// Splits `package:key`. The old spelling `package:config:key` counts too, because today's Pulumi still reads it as that key.
pub(super) fn split_package(setting: StoredSetting) -> Option<(String, StoredSetting)> {
    let (package, key) = setting.key.split_once(':')?;
    let (package, key) = (
        package.to_owned(),
        key.strip_prefix("config:").unwrap_or(key).to_owned(),
    );
    Some((package, StoredSetting { key, ..setting }))
}

/// Judges a stack's config.
pub(super) fn judge(
    config: impl IntoIterator<Item = StoredSetting>,
    location: Location,
    meaning: Meaning,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    // The keys of one of these packages bear on each other.
    let mut packages: BTreeMap<String, Vec<StoredSetting>> = BTreeMap::new();
    for (package, setting) in config.into_iter().filter_map(split_package) {
        let provider = Provider::of_pulumi_package(&package);
        if provider.is_exact() {
            packages
                .entry(package)
                .or_default()
                .extend(Some(setting).filter(|setting| matters(provider, &setting.key)));
        } else {
            let is_provider = provider == Provider::Service || MIXED_PACKAGES.contains(&&*package);
            let mut violations = rules::judge(provider, &[setting])?;
            violations.retain(|violation| is_provider || violation.is_clear_credential());
            findings.add(
                &format!("config {package}"),
                location,
                Meaning::Guessed,
                violations,
            );
        }
    }
    for (package, settings) in packages {
        let violations = rules::judge(Provider::of_pulumi_package(&package), &settings)?;
        findings.add(&format!("config {package}"), location, meaning, violations);
    }
    Ok(())
}

fn value_of(node: Node) -> Value {
    match (node.shape(), node.only_entry()) {
        (Shape::Null, _) => Value::Unset,
        (Shape::Text, _) => Value::Clear(node.text().to_owned()),
        (_, Some(only)) if matches!(only.key, "secure" | "ciphertext") => Value::Encrypted,
        // A project file gives every stack a `value`, and the deployment settings wrap a `secret`.
        (_, Some(only)) if matches!(only.key, "value" | "secret") => value_of(only.value),
        _ => Value::Clear(node.to_json()),
    }
}
