//! `token --format kube`, as kubectl runs it.

use kit::*;

const AKS: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";
const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";
const COMMAND: [&str; 3] = ["token", "--format", "kube"];

fn exec_info(version: &str) -> String {
    let spec = json!({"interactive": false});
    json!({"kind": "ExecCredential", "apiVersion": version, "spec": spec}).to_string()
}

#[test]
fn the_credential_is_for_aks_and_in_the_version_that_kubectl_asks_for() {
    let (mut sandbox, _az) = laptop_in_two_tenants();
    for (asked, version) in [(None, V1_BETA), (Some(V1), V1), (Some(V1_BETA), V1_BETA)] {
        if let Some(asked) = asked {
            sandbox.set("KUBERNETES_EXEC_INFO", exec_info(asked));
        }
        let credential = sandbox.run(COMMAND).json();
        assert_eq!(credential["kind"], "ExecCredential");
        assert_eq!(credential["apiVersion"], version);
        let status = &credential["status"];
        let claims = Claims::of(status["token"].as_str().unwrap());
        assert_eq!(claims.assert_is(&Identity::person())["aud"], AKS);
        assert_expires_with(epoch(&status["expirationTimestamp"]), &claims);
    }
}

#[test]
fn another_server_id_can_be_named() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let server = "5e44e400-0000-0000-0000-000000000001";
    let output = sandbox.run(COMMAND.into_iter().chain(["--resource", server]));
    let token = output.json()["status"]["token"].take();
    assert_eq!(Claims::of(token.as_str().unwrap())["aud"], server);
}

#[test]
fn a_failure_prints_no_credential() {
    let (mut sandbox, az) = laptop_in_two_tenants();
    az.log_out();
    assert_eq!(sandbox.run(COMMAND).exits(1).says(&["az login"]).stdout, "");
    for info in [exec_info("client.authentication.k8s.io/v9"), "{".into()] {
        let output = sandbox.set("KUBERNETES_EXEC_INFO", info).run(COMMAND);
        assert_eq!(output.exits(2).says(&[V1_BETA]).stdout, "");
    }
}
