//! kubelogin in a pod with a workload identity, which a person cannot have.

use crate::clients::kubernetes::{credential_claims, kubelogin};
use kit::rig::*;
use kit::*;

#[test]
fn with_a_workload_identity() {
    let cloud = Cloud::start();
    let mut pod = Machine::bare(&cloud, Identity::app());
    let token_file = pod.sandbox.write("azure-identity-token", assertion(3600));
    pod.sandbox
        .set("AZURE_AUTHORITY_HOST", cloud.entra.url() + "/")
        .set("AZURE_TENANT_ID", TENANT)
        .set("AZURE_CLIENT_ID", &pod.identity.client_id)
        .set("AZURE_FEDERATED_TOKEN_FILE", token_file);
    let command = kubelogin("workloadidentity", &["--disable-instance-discovery"]);
    pod.alone_and_under_exec(&[], &[], command, |output| {
        credential_claims(output).assert_is(&pod.identity);
    });
}
