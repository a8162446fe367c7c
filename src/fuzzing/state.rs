//! State files, and `scrub` beside a plain implementation that changes a parsed tree.

use std::path::Path;

use serde_json::Value;

use super::assert_one_line;
use crate::config::STANDARD_TOKEN_URL;
use crate::os::text;
use crate::state::{Removal, check_bytes, scrub_bytes};

const AZURE_PROVIDERS: [&str; 4] = ["azure", "azure-native", "azapi", "azuread"];
const AUTH_KEYS: &str = "client_secret client_certificate client_certificate_password oidc_token \
    oidc_request_token msi_endpoint oidc_request_url client_certificate_path \
    client_secret_file_path oidc_token_file_path client_id client_id_file_path \
    ado_pipeline_service_connection_id ado_service_connection_id oidc_azure_service_connection_id \
    use_msi use_oidc use_cli use_aks_workload_identity use_default_azure_credential \
    msi_api_version oidc_audience";

/// The first byte picks the syntax.
pub fn state_check(data: &[u8]) {
    let (name, bytes) = match data {
        [b'h', rest @ ..] => ("main.tf", rest),
        [b'y', rest @ ..] => ("Pulumi.prod.yaml", rest),
        [_, rest @ ..] => ("state.json", rest),
        [] => return,
    };
    match check_bytes(Path::new(name), bytes) {
        Ok(checked) => {
            for finding in checked.findings {
                assert!(
                    finding
                        .key
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                );
                assert_ne!(finding.line, Some(0));
                let told = format!("{} {} {:?}", finding.breaks, finding.fix, finding.command);
                assert_one_line(&told);
                // The fixtures' secrets are marked with this word.
                assert!(!told.contains("CANARY"), "{told}");
            }
        }
        Err(why) => {
            let told = format!("{why} {}", why.fix());
            assert_one_line(&told);
            assert!(!told.contains("CANARY"), "{told}");
        }
    }
}

pub fn state_scrub(data: &[u8]) {
    let name = Path::new("state.json");
    let Ok(scrubbed) = scrub_bytes(name, data, true) else {
        return assert!(check_bytes(name, data).is_err(), "only check can read it");
    };
    assert_eq!(scrubbed.bytes.is_some(), !scrubbed.removed.is_empty());
    let after = scrubbed.bytes.as_deref().unwrap_or(data);
    let left = check_bytes(name, after)
        .expect("a scrubbed state is readable")
        .findings;
    assert!(
        left.iter().all(|finding| finding.scrub == Removal::Never),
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
    let (text, _) = text::decode(bytes.into()).ok()?;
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
    for deployment in ["/deployment", "/checkpoint/latest"] {
        for (list, within) in [("resources", ""), ("pending_operations", "/resource")] {
            let items = state.pointer_mut(&format!("{deployment}/{list}"));
            for item in items.and_then(Value::as_array_mut).into_iter().flatten() {
                item.pointer_mut(within)
                    .into_iter()
                    .for_each(scrub_provider);
            }
        }
    }
    if state["backend"]["type"] == "azurerm"
        && let Some(Value::Object(config)) = state.pointer_mut("/backend/config")
    {
        for (key, value) in config {
            let mut keys = AUTH_KEYS.split(' ').chain(["access_key", "sas_token"]);
            let is_harmless = key == "msi_endpoint" && is_standard(value);
            if keys.any(|auth| auth == key) && !is_harmless && !revealed(value).is_null() {
                *value = Value::Null;
            }
        }
    }
}

fn scrub_provider(resource: &mut Value) {
    let kind = resource["type"].as_str().unwrap_or_default().to_owned();
    let package = kind.strip_prefix("pulumi:providers:").unwrap_or_default();
    for side in ["inputs", "outputs"] {
        if AZURE_PROVIDERS.contains(&package)
            && let Some(Value::Object(settings)) = resource.get_mut(side)
        {
            let under_broker = settings.get("msiEndpoint").is_some_and(is_standard);
            settings.retain(|key, value| match key.as_str() {
                "msiEndpoint" if under_broker => true,
                "useMsi" if under_broker && package == "azuread" => true,
                _ => revealed(value).is_null() || !is_pulumi_auth_key(key),
            });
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

fn is_standard(value: &Value) -> bool {
    revealed(value)
        .as_str()
        .map(|url| url.strip_suffix('/').unwrap_or(url))
        == Some(STANDARD_TOKEN_URL)
}

/// What is inside a Pulumi secret that was exported in the clear, or else the value itself.
fn revealed(value: &Value) -> Value {
    let is_secret = value["4dabf18193072939515e22adb298388d"] == "1b47061264138c4ac30d75fd1eb44270";
    (value["plaintext"].as_str().filter(|_| is_secret))
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_else(|| value.clone())
}
