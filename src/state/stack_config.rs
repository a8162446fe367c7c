//! The `config` of `Pulumi.<stack>.yaml` and `Pulumi.yaml`, which default providers copy into state.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::Unreadable;
use super::finding::{Findings, Format, Home};
use super::rules::{self, Provider, Setting, Value};
use super::yaml::{self, Content, Node};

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
            settings.extend(config.value.entries().iter().map(|entry| Setting {
                key: entry.key.to_owned(),
                value: value_of(entry.value),
                line: entry.line,
            }));
        }
    }
    let mut findings = Findings::new(name, Format::PulumiConfig);
    judge(settings, Home::StackConfig, &mut findings)?;
    Ok(findings)
}

/// Judges settings named `package:key`, or `package:config:key` as old versions wrote them.
pub fn judge(config: Vec<Setting>, home: Home, findings: &mut Findings) -> Result<(), Unreadable> {
    let mut packages: BTreeMap<String, Vec<Setting>> = BTreeMap::new();
    for setting in config {
        if let Some((package, key)) = setting.key.split_once(':') {
            let key = key.strip_prefix("config:").unwrap_or(key).to_owned();
            let settings = packages.entry(package.to_owned()).or_default();
            settings.push(Setting { key, ..setting });
        }
    }
    for (package, settings) in packages {
        if let Some(provider) = Provider::of_pulumi_package(&package) {
            let verdicts = rules::judge(provider, &settings)?;
            findings.add(&format!("config {package}"), home, verdicts);
        }
    }
    Ok(())
}

fn value_of(node: &Node) -> Value {
    match (&node.content, &node.entries()[..]) {
        (Content::Null, _) => Value::Unset,
        (Content::Scalar(text), _) => Value::Clear(text.clone()),
        (_, [only]) if only.key == "secure" => Value::Encrypted,
        // The project file's way to give every stack a value.
        (_, [only]) if only.key == "value" => value_of(only.value),
        _ => Value::Clear(node.to_json().to_string()),
    }
}
