//! helm, with the kubeconfigs that `kubelogin convert-kubeconfig` writes.

use crate::clients::kubernetes::{AKS, kubelogin, write_kubeconfig};
use kit::rig::*;
use kit::*;

/// A cluster in the home tenant, with no releases.
fn cluster() -> Server {
    Server::https(|request| {
        let is_valid = |claims: &Claims| claims["aud"] == AKS && claims["tid"] == TENANT;
        if request.claims().filter(is_valid).is_none() {
            return Reply::new(401, "Unauthorized");
        }
        let body = match request.path.as_str() {
            "/version" => json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"}),
            "/api/v1/namespaces/default/secrets" => {
                json!({"apiVersion": "v1", "kind": "SecretList", "items": []})
            }
            _ => return Reply::new(404, ""),
        };
        Reply::json(200, &body)
    })
}

fn assert_lists_releases(machine: &Machine, plugin: Words) {
    let cluster = cluster();
    write_kubeconfig(machine, &cluster, "v1beta1", plugin);
    let helm = tools::installed("helm/bin/helm");
    let command = words([&helm, "list", "--output", "json"]);
    machine.alone_and_under_exec(&[], &[], command, |output| {
        assert_eq!(output.json(), json!([]));
        assert_called_only_by(&cluster, &machine.identity);
    });
}

#[test]
fn as_a_person() {
    let cloud = Cloud::start();
    assert_lists_releases(&Machine::laptop(&cloud), kubelogin("azurecli", &[]));
}

#[test]
fn as_a_service_principal_that_az_is_signed_in_as() {
    let cloud = Cloud::start();
    assert_lists_releases(&Machine::az_pipeline(&cloud), kubelogin("azurecli", &[]));
}

#[test]
fn as_a_service_principal_with_a_secret() {
    let cloud = Cloud::start();
    let authority = format!("--authority-host={}/", cloud.entra.url());
    let flags = [
        "--tenant-id",
        TENANT,
        &authority,
        "--disable-instance-discovery",
    ];
    assert_lists_releases(&Machine::sdk_pipeline(&cloud), kubelogin("spn", &flags));
}
