//! kubelogin, which signs in with Go's azidentity, and kubectl.

use super::failure::assert_shows_failure;
use kit::rig::*;
use kit::*;

/// The audience of every AKS cluster.
pub const AKS: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";

pub fn kubelogin(mode: &str, flags: &[&str]) -> Words {
    let program = tools::installed("conda/bin/kubelogin");
    let start = [&program, "get-token", "--server-id", AKS, "--login", mode];
    words([&start, flags].concat())
}

/// The claims of the token in the ExecCredential that a run printed.
#[track_caller]
pub fn credential_claims(output: Output) -> Claims {
    let claims = Claims::of(output.json()["status"]["token"].as_str().unwrap());
    assert_eq!(claims["aud"], AKS);
    claims
}

#[test]
fn kubelogin_gets_a_token_in_both_modes() {
    let cloud = Cloud::start();
    let machine = Machine::pipeline(&cloud);
    for mode in ["msi", "azurecli"] {
        credential_claims(machine.exec(&[], kubelogin(mode, &[]))).assert_is(&machine.identity);
    }
}

#[test]
fn kubelogin_shows_a_failure_in_both_modes() {
    for mode in ["msi", "azurecli"] {
        assert_shows_failure(|_, _| kubelogin(mode, &[]));
    }
}

pub fn api_server() -> Server {
    Server::https(|request| match request.claims() {
        Some(claims) if claims["aud"] == AKS => Reply::new(200, "ok"),
        _ => Reply::new(401, "Unauthorized"),
    })
}

/// Writes a kubeconfig whose user runs `plugin` for a credential of this version.
pub fn write_kubeconfig(machine: &Machine, server: &Server, version: &str, plugin: Words) {
    let authority = machine.sandbox.var("SSL_CERT_FILE");
    let cluster = json!({"server": server.url(), "certificate-authority": authority});
    let plugin = json!({
        "apiVersion": format!("client.authentication.k8s.io/{version}"),
        "command": plugin[0],
        "args": plugin[1..],
        "interactiveMode": "Never",
    });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "aks",
        "contexts": [{"name": "aks", "context": {"cluster": "aks", "user": "me"}}],
        "clusters": [{"name": "aks", "cluster": cluster}],
        "users": [{"name": "me", "user": {"exec": plugin}}],
    });
    let sandbox = &machine.sandbox;
    sandbox.write("home/.kube/config", config.to_string());
}

/// kubectl, with a kubeconfig whose user is `azbroker token --format kube`.
fn kubectl(machine: &Machine, server: &Server, version: &str) -> Words {
    let plugin = words([azbroker(), "token", "--format", "kube"]);
    write_kubeconfig(machine, server, version, plugin);
    let program = tools::installed("conda/bin/kubectl");
    words([&program, "get", "--raw", "/healthz"])
}

#[test]
fn kubectl_takes_both_versions_of_the_credential_with_or_without_exec() {
    let (cloud, server) = (Cloud::start(), api_server());
    let machine = Machine::pipeline(&cloud);
    for version in ["v1", "v1beta1"] {
        let command = kubectl(&machine, &server, version);
        assert_eq!(machine.exec(&[], command.clone()).success().stdout, "ok");
        assert_eq!(machine.run_without_broker(command).success().stdout, "ok");
        assert_called_only_by(&server, &machine.identity);
    }
}

#[test]
fn kubectl_shows_a_failure() {
    let server = api_server();
    assert_shows_failure(|_, machine| kubectl(machine, &server, "v1"));
    assert_eq!(server.count(), 0);
}
