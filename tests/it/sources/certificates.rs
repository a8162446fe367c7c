//! The `client-certificate` source, and the rotation of credential files.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use kit::*;

const PATH: &str = "ARM_CLIENT_CERTIFICATE_PATH";
const PASSWORD: &str = "ARM_CLIENT_CERTIFICATE_PASSWORD";

fn joined(names: &[&str]) -> Vec<u8> {
    names.iter().flat_map(|name| fixture(name)).collect()
}

fn give(sandbox: &mut Sandbox, content: &[u8], password: Option<&str>) {
    let path = sandbox.write("credential", content);
    sandbox.set(PATH, path).unset(PASSWORD);
    if let Some(password) = password {
        sandbox.set(PASSWORD, password);
    }
}

#[test]
fn every_form_of_file_signs() {
    let (mut sandbox, _entra) = application();
    let password = Some(PFX_PASSWORD);
    for (parts, password) in [
        (&["client.pem"][..], None),
        (&["client.crt", "pkcs1.key"], None),
        (&["issuers.crt", "client.pem"], None),
        (&["encrypted.key", "client.crt"], password),
        (&["encrypted-3des.key", "client.crt"], password),
        (&["modern.pfx"], password),
        (&["legacy.pfx"], password),
        (&["chain.pfx"], password),
        (&["empty-password.pfx"], None),
        (&["empty-password.pfx"], Some("")),
    ] {
        println!("{parts:?}");
        give(&mut sandbox, &joined(parts), password);
        get_token(&sandbox).claims().assert_is(&Identity::app());
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (mut sandbox, _entra) = application();
    let pem = String::from_utf8(fixture("client.pem")).unwrap();
    let windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let from_key_vault = STANDARD.encode(fixture("empty-password.pfx")) + "\n";
    for content in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        format!("Bag Attributes\n    localKeyID: 01 00\n{pem}").into_bytes(),
        from_key_vault.into_bytes(),
    ] {
        give(&mut sandbox, &content, None);
        get_token(&sandbox).claims().assert_is(&Identity::app());
    }
}

#[test]
fn the_arm_and_azure_names_take_a_path_or_base64() {
    let pfx = fixture("modern.pfx");
    for prefix in ["ARM", "AZURE"] {
        let (mut sandbox, _entra) = application();
        let name = |rest: &str| format!("{prefix}_{rest}");
        let path = sandbox.write("my certificate (1).pfx", &pfx);
        sandbox
            .unset("ARM_CLIENT_ID")
            .unset("ARM_TENANT_ID")
            .set(&name("CLIENT_ID"), Identity::app().client_id)
            .set(&name("TENANT_ID"), TENANT)
            .set(&name("CLIENT_CERTIFICATE_PASSWORD"), PFX_PASSWORD)
            .set(&name("CLIENT_CERTIFICATE_PATH"), path);
        assert_eq!(whoami(&sandbox)["source"], "client-certificate");

        sandbox.unset(&name("CLIENT_CERTIFICATE_PATH"));
        for content in [&pfx, &fixture("client.pem")] {
            sandbox.set(&name("CLIENT_CERTIFICATE"), STANDARD.encode(content));
            get_token(&sandbox).claims().assert_is(&Identity::app());
        }
    }
}

#[test]
fn a_certificate_outranks_a_secret_and_a_secret_outranks_oidc() {
    let (mut sandbox, _entra) = application();
    sandbox.set("ARM_OIDC_TOKEN", assertion(300));
    sandbox.use_secret(&Identity::app());
    assert_eq!(whoami(&sandbox)["source"], "client-secret");
    give(&mut sandbox, &fixture("client.pem"), None);
    assert_eq!(whoami(&sandbox)["source"], "client-certificate");
}

#[test]
fn the_chain_is_sent_only_when_asked_for_and_leaf_first() {
    let (mut sandbox, entra) = application();
    give(&mut sandbox, &fixture("chain.pfx"), Some(PFX_PASSWORD));
    let sent_chain = |sandbox: &Sandbox| {
        get_token(sandbox).success();
        let request = entra.take_requests().pop().unwrap();
        let header = jwt_part(request.form("client_assertion").unwrap(), 0).unwrap();
        serde_json::from_slice::<Value>(&header).unwrap()["x5c"].take()
    };
    assert_eq!(sent_chain(&sandbox), Value::Null);

    sandbox.set("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN", "true");
    let chain = sent_chain(&sandbox);
    assert_eq!(chain.as_array().unwrap().len(), 3);
    let leaf = certificate_der(&fixture("client.crt"));
    assert_eq!(chain[0], STANDARD.encode(leaf));
}

#[test]
fn each_bad_certificate_has_its_own_message_and_no_other_identity_is_tried() {
    let (mut sandbox, entra) = application();
    let az = sandbox.signed_in_az();
    sandbox.use_secret(&Identity::app());
    let cut_short = |name| fixture(name)[..900].to_vec();
    let wrong = Some("PLANTED-wrong-password");
    let old_encryption = joined(&["encrypted-pkcs1.key", "client.crt"]);
    let mut messages = HashSet::new();
    for (content, password, words) in [
        (fixture("modern.pfx"), wrong, "password is wrong"),
        (fixture("modern.pfx"), None, "needs a password"),
        (fixture("mismatched.pem"), None, "matches no certificate"),
        (fixture("expired.pem"), None, "expired at 2021-01-01"),
        (fixture("client.crt"), None, "no private key"),
        (fixture("pkcs1.key"), None, "no certificate"),
        (fixture("ec.pem"), None, "RSA"),
        (fixture("short.pem"), None, "2048"),
        (old_encryption, Some(PFX_PASSWORD), "openssl pkcs8"),
        (cut_short("client.pem"), None, "damaged"),
        (cut_short("modern.pfx"), Some(PFX_PASSWORD), "PFX"),
        (b"PLANTED, not a key".to_vec(), None, "not PEM"),
        (vec![b'A'; 1 << 20], None, "limit"),
    ] {
        give(&mut sandbox, &content, password);
        let message = no_token(&sandbox, &[words, PATH]);
        assert!(messages.insert(message.clone()), "twice: {message}");
    }
    assert_eq!((entra.count(), az.count()), (0, 0));
}

#[test]
fn a_certificate_that_entra_does_not_know_says_to_upload_it() {
    let (mut sandbox, entra) = application();
    entra.change_app(|app| app.certificates.clear());
    give(&mut sandbox, &fixture("client.pem"), None);
    no_token(&sandbox, &["AADSTS700027", "upload"]);
    assert_eq!(entra.count(), 1);
}

#[test]
fn half_a_configuration_names_the_other_half() {
    for (missing, words) in [
        ("ARM_CLIENT_ID", "no client id"),
        ("ARM_TENANT_ID", "no tenant"),
        (PATH, PASSWORD),
    ] {
        let (mut sandbox, _entra) = application();
        let az = sandbox.signed_in_az();
        give(&mut sandbox, &fixture("modern.pfx"), Some(PFX_PASSWORD));
        no_token(sandbox.unset(missing), &[missing, words]);
        assert_eq!(az.count(), 0);
    }
}

#[test]
fn a_key_pasted_where_its_path_belongs_is_not_repeated() {
    let (mut sandbox, _entra) = application();
    sandbox.set(PATH, "-----BEGIN PRIVATE KEY-----PLANTED");
    no_token(&sandbox, &[PATH]);
}

#[test]
fn a_renewed_certificate_is_used_with_no_restart() {
    let (mut sandbox, _entra) = application();
    give(&mut sandbox, &fixture("expired.pem"), None);
    let serve = sandbox.serve();
    assert_mentions(&serve.ask(VAULT).refusal("source_failed"), &["expired"]);

    sandbox.write("credential", fixture("client.pem"));
    serve.ask(STORAGE).claims().assert_is(&Identity::app());

    // The broker must not fall back on the earlier certificate that worked.
    sandbox.write("credential", fixture("expired.pem"));
    assert_mentions(&serve.ask(DATABASE).refusal("source_failed"), &["expired"]);
    serve.ask(STORAGE).token();
}

#[test]
fn a_rotated_secret_file_is_used_with_no_restart() {
    let (mut sandbox, entra) = application();
    let path = sandbox.write("secret", CLIENT_SECRET);
    let serve = ready(sandbox.set("ARM_CLIENT_SECRET_FILE_PATH", path));

    entra.change_app(|app| app.secret = "PLANTED-second".into());
    serve.ask(STORAGE).refusal("source_failed");
    sandbox.write("secret", "PLANTED-second\n");
    serve.ask(VAULT).claims().assert_is(&Identity::app());
}

#[test]
fn the_client_id_can_be_in_a_file_beside_the_secret() {
    let (mut sandbox, _entra) = application();
    let id = sandbox.write("id", Identity::app().client_id + "\n");
    let secret = sandbox.write("secret", CLIENT_SECRET);
    sandbox
        .unset("ARM_CLIENT_ID")
        .set("ARM_CLIENT_ID_FILE_PATH", id)
        .set("ARM_CLIENT_SECRET_FILE_PATH", secret);
    get_token(&sandbox).claims().assert_is(&Identity::app());
}
