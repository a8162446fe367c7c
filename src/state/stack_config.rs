//! The `config` of `Pulumi.<stack>.yaml` and `Pulumi.yaml`, which default providers copy into state,
//! and the explicit providers of a YAML program.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::Unreadable;
use super::finding::{FileKind, Findings, Home};
use super::rules::{self, Provider, StoredSetting, Value};
use super::yaml::{self, Content, YamlNode};

/// A stack or project file that has any top-level key has one of these.
const KNOWN_KEYS: &[&str] = &[
    "config",
    "encryptedkey",
    "encryptionsalt",
    "environment",
    "runtime",
    "secretsprovider",
];

pub fn read(name: &Path, text: &str) -> Result<Findings, Unreadable> {
    let mut documents = yaml::parse(text)?;
    documents.retain(|document| !matches!(document.content, Content::Null));
    if documents.is_empty() {
        return Err(Unreadable::Empty);
    }
    let mut settings = Vec::new();
    for document in &documents {
        let entries = document.entries();
        let known = entries.is_empty() || entries.iter().any(|e| KNOWN_KEYS.contains(&e.key));
        if !known || !matches!(document.content, Content::Map(_)) {
            return Err(Unreadable::Unknown);
        }
        for config in entries.iter().filter(|entry| entry.key == "config") {
            // An old project file names the folder of its stack files here.
            let is_project = entries.iter().any(|entry| entry.key == "runtime");
            if !is_project && matches!(config.value.content, Content::List(_) | Content::Scalar(_))
            {
                return Err(Unreadable::Malformed { line: config.line });
            }
            settings.extend(settings_of(config.value, value_of));
        }
    }
    let mut findings = Findings::new(name, FileKind::PulumiConfig);
    judge(settings, Home::StackConfig, &mut findings)?;
    for document in &documents {
        judge_program(document, &mut findings)?;
    }
    Ok(findings)
}

fn judge_program(project: &YamlNode, findings: &mut Findings) -> Result<(), Unreadable> {
    for resource in project
        .get("resources")
        .map(YamlNode::entries)
        .unwrap_or_default()
    {
        let package = match resource.value.get("type").map(|node| &node.content) {
            Some(Content::Scalar(kind)) => kind.strip_prefix("pulumi:providers:"),
            _ => None,
        };
        let provider = package.and_then(Provider::of_pulumi_package);
        let Some((provider, properties)) = provider.zip(resource.value.get("properties")) else {
            continue;
        };
        let settings = settings_of(properties, property_value);
        let name = format!("resource {}", resource.key);
        findings.add(&name, Home::YamlProgram, rules::judge(provider, &settings)?);
    }
    Ok(())
}

pub fn settings_of(map: &YamlNode, value_of: fn(&YamlNode) -> Value) -> Vec<StoredSetting> {
    (map.entries().iter())
        .map(|entry| StoredSetting {
            key: entry.key.to_owned(),
            value: value_of(entry.value),
            line: entry.line,
        })
        .collect()
}

pub fn property_value(node: &YamlNode) -> Value {
    match (&node.content, &node.entries()[..]) {
        (Content::Scalar(text), _) if text.replace("$$", "").contains("${") => Value::Computed,
        // It is encrypted in state, but its argument is in this file all the same.
        (_, [only]) if only.key.eq_ignore_ascii_case("fn::secret") => property_value(only.value),
        (_, [only]) if only.key.to_ascii_lowercase().starts_with("fn::") => Value::Computed,
        _ => value_of(node),
    }
}

/// Judges settings named `package:key`, or `package:config:key` as old versions wrote them.
pub fn judge(
    config: Vec<StoredSetting>,
    home: Home,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    let mut packages: BTreeMap<String, Vec<StoredSetting>> = BTreeMap::new();
    for setting in config {
        if let Some((package, key)) = setting.key.split_once(':') {
            let key = key.strip_prefix("config:").unwrap_or(key).to_owned();
            let settings = packages.entry(package.to_owned()).or_default();
            settings.push(StoredSetting { key, ..setting });
        }
    }
    for (package, settings) in packages {
        if let Some(provider) = Provider::of_pulumi_package(&package) {
            let violations = rules::judge(provider, &settings)?;
            findings.add(&format!("config {package}"), home, violations);
        }
    }
    Ok(())
}

fn value_of(node: &YamlNode) -> Value {
    match (&node.content, &node.entries()[..]) {
        (Content::Null, _) => Value::Unset,
        (Content::Scalar(text), _) => Value::Clear(text.clone()),
        (_, [only]) if only.key == "secure" => Value::Encrypted,
        // This is how a project file gives every stack a value.
        (_, [only]) if only.key == "value" => value_of(only.value),
        _ => Value::Clear(node.to_json().to_string()),
    }
}
