//! sops, with a key in Key Vault.

use super::{ONLY_AZ, ONLY_VARIABLES};
use kit::rig::*;
use kit::*;

fn assert_encrypts_and_decrypts(machine: &Machine, pins: &[&str]) {
    let vault = Vault::in_tenant(TENANT);
    let (sops, key) = (tools::installed("sops/bin/sops"), vault.key_url());
    machine.sandbox.write("plain.yaml", "greeting: hello\n");
    let script =
        r#""$0" encrypt --azure-kv "$1" plain.yaml >secret.yaml && "$0" decrypt secret.yaml"#;
    let command = words(["/bin/sh", "-c", script, &sops, &key]);
    machine.alone_and_under_exec(pins, &[], command, |output| {
        assert_eq!(output.stdout, "greeting: hello\n");
        assert_called_only_by(&vault.server, &machine.identity);
    });
}

#[test]
fn as_a_person() {
    let cloud = Cloud::start();
    assert_encrypts_and_decrypts(&Machine::laptop(&cloud), &[ONLY_AZ]);
}

/// Entra's regional host, which names the global one as the issuer and leaves tokens to the mock Entra.
fn regional_front(cloud: &Cloud) -> Server {
    let entra = format!("{}/{TENANT}", cloud.entra.url());
    let listen = Listen {
        names: vec![format!("westeurope.{MOCK_HOST}")],
        ..Listen::tls()
    };
    Server::start(listen, move |request, _| {
        if request.path != format!("/{TENANT}/v2.0/.well-known/openid-configuration") {
            return Reply::new(404, "");
        }
        let global = request.origin.replace("westeurope.", "");
        let endpoints = json!({
            "issuer": format!("{global}/{TENANT}/v2.0"),
            "authorization_endpoint": format!("{entra}/oauth2/v2.0/authorize"),
            "token_endpoint": format!("{entra}/oauth2/v2.0/token"),
        });
        Reply::json(200, &endpoints)
    })
}

#[test]
fn as_a_service_principal() {
    let cloud = Cloud::start();
    let front = regional_front(&cloud);
    // MSAL asks Microsoft about an authority that it does not know, unless it is given a region.
    let region = "AZURE_REGIONAL_AUTHORITY_NAME=westeurope";
    let authority = format!("AZURE_AUTHORITY_HOST={}", front.url_named(MOCK_HOST));
    let pins = [ONLY_VARIABLES, region, &authority];
    assert_encrypts_and_decrypts(&Machine::sdk_pipeline(&cloud), &pins);
}
