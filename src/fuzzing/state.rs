//! State files, and `scrub` beside a plain implementation that changes a parsed tree.

use std::io::{Cursor, Write};
use std::path::Path;

use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::assert_one_line;

use crate::os::text::Text;
use crate::state::{self, Content, Finding, Modules, Origin, Removal, Unreadable};

const AZURE_PROVIDERS: [&str; 5] = ["azure", "azure-native", "azurerm", "azapi", "azuread"];
const AUTH_KEYS: &str = "client_secret client_certificate client_certificate_password oidc_token \
    oidc_request_token msi_endpoint oidc_request_url client_certificate_path \
    client_secret_file_path oidc_token_file_path client_id client_id_file_path \
    ado_pipeline_service_connection_id ado_service_connection_id oidc_azure_service_connection_id \
    use_msi use_oidc use_cli use_aks_workload_identity use_default_azure_credential \
    msi_api_version oidc_audience";

fn content<'a>(name: &'a str, bytes: &'a [u8]) -> Content<'a> {
    Content {
        name: Path::new(name),
        bytes,
        origin: Origin::InUse,
    }
}

fn check(name: &str, bytes: &[u8]) -> Result<Vec<Finding>, Unreadable> {
    state::check_bytes(&content(name, bytes), &mut Modules::default()).map(|found| found.list)
}

/// The first byte picks the syntax. The folder does not exist, so no other file is read.
pub fn state_check(data: &[u8]) {
    let (name, bytes) = match data {
        [b'h', rest @ ..] => ("/nonexistent/a/b/main.tf", rest),
        [b'g', rest @ ..] => ("/nonexistent/a/b/terragrunt.hcl", rest),
        [b'v', rest @ ..] => ("/nonexistent/a/b/main.tfvars", rest),
        [b't', rest @ ..] => ("/nonexistent/a/b/main.tf.json", rest),
        [b'y', rest @ ..] => ("Pulumi.prod.yaml", rest),
        [_, rest @ ..] => ("state.json", rest),
        [] => return,
    };
    assert_harmless(check(name, bytes));
}

fn assert_harmless(report: Result<Vec<Finding>, Unreadable>) {
    match report {
        Ok(findings) => {
            for Finding { line, advice, .. } in findings {
                assert_ne!(line, Some(0));
                assert_one_line(&format!(
                    "{} {} {:?}",
                    advice.breaks, advice.fix, advice.command
                ));
                // The fixtures' secrets are marked with this word. A fix can hold the stack's name.
                assert!(!advice.breaks.contains("CANARY"), "{}", advice.breaks);
            }
        }
        Err(why) => {
            let told = format!("{why} {}", why.fix());
            assert_one_line(&told);
            assert!(!told.contains("CANARY"), "{told}");
        }
    }
}

/// The first byte picks the layer: the archive, the message in it, or a value in that.
pub fn saved_plan(data: &[u8]) {
    let field = |tag: u32, bytes: &[u8]| {
        let mut message = Vec::new();
        prost::encoding::bytes::encode(tag, &bytes.to_vec(), &mut message);
        message
    };
    const VERSION: [u8; 2] = [8, 3];
    let message = match data {
        [b'm', message @ ..] => message.to_vec(),
        [b'v', value @ ..] => {
            let named =
                |name: &str| [field(1, name.as_bytes()), field(2, &field(1, value))].concat();
            [
                VERSION.into(),
                field(13, &named("azurerm")),
                field(2, &named("client_secret")),
            ]
            .concat()
        }
        archive => return assert_harmless(check("plan", archive)),
    };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    zip.start_file("tfplan", stored).unwrap();
    zip.write_all(&message).unwrap();
    assert_harmless(check("plan", zip.finish().unwrap().get_ref()));
}

pub fn state_scrub(data: &[u8]) {
    let name = "state.json";
    let Ok(scrubbed) = state::scrub_bytes(&content(name, data), &mut Modules::default(), true)
    else {
        return assert!(check(name, data).is_err(), "only check can read it");
    };
    assert_eq!(scrubbed.bytes.is_some(), !scrubbed.removed.is_empty());
    let after = scrubbed.bytes.as_deref().unwrap_or(data);
    let left = check(name, after).expect("a scrubbed state is readable");
    assert!(
        left.iter()
            .all(|finding| finding.advice.scrub == Removal::Never),
        "{left:?}"
    );

    if let Some(mut expected) = tree(data) {
        plain_scrub(&mut expected);
        assert_eq!(tree(after), Some(expected));
    }
}

/// `None` for what a tree cannot hold: compression, a huge number, half of a surrogate pair, or a
/// key that comes twice.
fn tree(bytes: &[u8]) -> Option<Value> {
    let text = Text::decode(bytes).intact().ok()?.content;
    let tree: Value = serde_json::from_str(&text).ok()?;
    (count_keys(&text) == count_keys(&tree.to_string())).then_some(tree)
}

/// Each key has one colon outside any string.
fn count_keys(json: &str) -> usize {
    let bare = json.replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = bare.split('"').step_by(2);
    outside_strings.map(|part| part.matches(':').count()).sum()
}

fn plain_scrub(state: &mut Value) {
    let is_checkpoint =
        field(state, &["checkpoint"]).is_some_and(|checkpoint| !checkpoint.is_null());
    let path: &[&str] = if is_checkpoint {
        &["checkpoint", "latest"]
    } else {
        &["deployment"]
    };
    for (list, within) in [
        ("resources", &[][..]),
        ("pending_operations", &["resource"]),
    ] {
        let items = field(state, &[path, &[list]].concat()).and_then(Value::as_array_mut);
        items
            .into_iter()
            .flatten()
            .filter_map(|item| field(item, within))
            .for_each(scrub_provider);
    }
    if field(state, &["backend", "type"]).is_some_and(|kind| kind == "azurerm")
        && let Some(Value::Object(config)) = field(state, &["backend", "config"])
    {
        for (key, value) in config {
            let mut keys = AUTH_KEYS.split(' ').chain(["access_key", "sas_token"]);
            if keys.any(|auth| auth == key) && !revealed(value).is_null() {
                *value = Value::Null;
            }
        }
    }
}

/// Go matches the fields of a struct in any case.
fn is_field(key: &str, name: &str) -> bool {
    key.replace('\u{17F}', "s").to_lowercase() == name
}

fn field<'a>(value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, name| {
        value
            .as_object_mut()?
            .iter_mut()
            .find(|(key, _)| is_field(key, name))
            .map(|(_, inner)| inner)
    })
}

fn scrub_provider(resource: &mut Value) {
    let kind = field(resource, &["type"])
        .and_then(|kind| kind.as_str())
        .unwrap_or_default()
        .to_owned();
    let package = kind.strip_prefix("pulumi:providers:").unwrap_or_default();
    for side in ["inputs", "outputs"] {
        if AZURE_PROVIDERS.contains(&package)
            && let Some(Value::Object(settings)) = field(resource, &[side])
        {
            settings.retain(|key, value| revealed(value).is_null() || !is_pulumi_auth_key(key));
        }
    }
}

fn is_pulumi_auth_key(key: &str) -> bool {
    let mut snake = String::new();
    for letter in key.chars() {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    !key.contains('_') && AUTH_KEYS.split(' ').any(|auth| auth == snake)
}

/// What is inside a Pulumi secret that was exported in the clear, or else the value itself.
fn revealed(value: &Value) -> Value {
    let is_secret = value["4dabf18193072939515e22adb298388d"] == "1b47061264138c4ac30d75fd1eb44270";
    match value["plaintext"].as_str().map(serde_json::from_str) {
        Some(Ok(inner)) if is_secret => inner,
        _ => value.clone(),
    }
}
