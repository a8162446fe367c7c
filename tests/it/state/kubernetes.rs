//! Static credentials in a Kubernetes provider's kubeconfig.

use serde_json::{Value, json};

use super::support::*;

const YAML: &str = "apiVersion: v1\nusers:\n- name: admin\n  user:\n    token: CANARY\n";
const CLEAR: [&str; 1] = ["kubeconfig clear-credential"];

fn with_user(user: Value) -> Value {
    json!({"apiVersion": "v1", "users": [{"name": "a", "user": {}}, {"name": "b", "user": user}]})
}

fn found(kubeconfig: Value) -> Vec<String> {
    findings_in("kubernetes", json!({"kubeconfig": kubeconfig}))
}

#[test]
fn a_token_is_found_in_every_form_of_kubeconfig() {
    let object = with_user(json!({"token": "CANARY"}));
    let windows = format!("\u{FEFF}{}", YAML.replace('\n', "\r\n"));
    for form in [
        json!(YAML),
        json!(windows),
        shown(YAML),
        json!(object.to_string()),
        object,
    ] {
        assert_eq!(found(form), CLEAR);
    }
    let partly_secret = with_user(json!({"token": encrypted()}));
    assert_eq!(found(partly_secret), ["kubeconfig encrypted-credential"]);

    let config = format!("config:\n  kubernetes:kubeconfig: {}\n", json!(YAML));
    assert_eq!(Folder::with("Pulumi.a.yaml", config).findings("."), CLEAR);
}

#[test]
fn every_kind_of_static_credential_is_found() {
    for user in [
        json!({"client-key-data": "CANARY"}),
        json!({"username": "u", "password": "CANARY"}),
        json!({"auth-provider": {"config": {"refresh-token": "CANARY"}}}),
        json!({"exec": {"args": ["get-token", "--client-secret=CANARY"]}}),
        json!({"exec": {"args": ["--client-certificate-password", "CANARY"]}}),
        json!({"exec": {"env": [{"name": "ARM_CLIENT_SECRET", "value": "CANARY"}]}}),
        json!({"exec": {"env": [{"name": "ARM_CLIENT_CERTIFICATE_PASSWORD", "value": "CANARY"}]}}),
        json!({"exec": {"env": [{"name": "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD", "value": "CANARY"}]}}),
        json!({"exec": {"env": [{"name": "AAD_USER_PRINCIPAL_PASSWORD", "value": "CANARY"}]}}),
        json!({"exec": {"env": [{"name": "AZURE_CLIENT_SECRET", "value": "CANARY"}]}}),
    ] {
        assert_eq!(found(json!(with_user(user).to_string())), CLEAR);
    }
}

#[test]
fn an_exec_user_or_an_encrypted_kubeconfig_is_no_finding() {
    let exec = json!({"token": "", "exec": {"command": "azbroker", "args": ["token"], "env": [{"name": "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE", "value": "/c"}, {"name": "ARM_CLIENT_SECRET", "value": "$(secret)"}]}});
    for form in [json!(with_user(exec).to_string()), encrypted(), json!("")] {
        assert!(found(form).is_empty());
    }
}

#[test]
fn a_kubeconfig_that_cannot_be_parsed_is_not_called_clean() {
    assert_eq!(found(json!("users: [CANARY\n: :")), ["kubeconfig notice"]);
}

#[test]
fn a_kubeconfig_named_by_path_is_looked_at_when_it_is_here() {
    let folder = Folder::with("CANARY/config", YAML);
    folder.put("exec.yaml", "users: []");
    let absolute = folder.path("CANARY/config");
    for (path, count) in [
        ("~/CANARY/config", 1),
        ("CANARY/config", 1),
        (absolute.to_str().unwrap(), 1),
        ("exec.yaml", 0),
        ("missing", 0),
        ("CANARY", 0),
    ] {
        let named = provider("kubernetes", "k", json!({"kubeconfig": path}));
        folder.put("s", export(&[named]));
        assert_eq!(
            folder.findings("s"),
            vec!["kubeconfig pinned-endpoint"; count],
            "{path}"
        );
    }
}

#[test]
fn kubernetes_and_kafka_are_never_rewritten() {
    let text = export(&[
        provider("kubernetes", "k", json!({"kubeconfig": YAML})),
        provider("kafka", "q", json!({"saslPassword": "CANARY"})),
    ]);
    let folder = Folder::with("s", &text);
    let run = folder.run(&["scrub", "--all-providers", "s"]);
    assert_eq!(
        run.ends(0, &["left kubeconfig", "left saslPassword"])
            .text(),
        text
    );
    assert!(
        folder
            .run(&["check", "s"])
            .text()
            .contains("token --format kube")
    );
}

#[test]
fn a_named_kubeconfig_with_a_stray_byte_or_broken_syntax_is_not_called_clean() {
    let named = provider("kubernetes", "k", json!({"kubeconfig": "CANARY"}));
    let folder = Folder::with("s", export(&[named]));
    folder.put("CANARY", [b"# caf\xE9\n", YAML.as_bytes()].concat());
    assert_eq!(folder.findings("s"), ["kubeconfig pinned-endpoint"]);
    folder.put("CANARY", format!("{YAML}a: [\n: :"));
    folder
        .run(&["check", "s"])
        .ends(2, &["the kubeconfig of ", "--accept-unread"]);
    folder
        .run(&["check", "s", "--accept-unread", "s"])
        .ends(0, &[]);
}
