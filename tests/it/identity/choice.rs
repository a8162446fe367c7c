//! Which source is chosen, and what happens when there is none.

use kit::*;

/// A laptop whose user set `ARM_USE_MSI`, and on which `imds` plays the metadata service.
fn laptop_told_to_use(imds: &ManagedIdentity) -> (Sandbox, FakeAz) {
    let (mut sandbox, az) = laptop();
    sandbox.attach(imds).set("ARM_USE_MSI", "true");
    (sandbox, az)
}

#[test]
fn a_signed_in_laptop_never_asks_imds() {
    let (mut sandbox, _az) = laptop();
    let imds = ManagedIdentity::imds([Identity::system()]);
    sandbox.attach(&imds);
    let exec = sandbox.exec([]);
    exec.ask(VAULT).claims().assert_is(&Identity::person());
    exec.finish(0).success();
    assert_eq!(imds.count(), 0);
}

#[test]
fn a_secret_outranks_imds_and_az() {
    let (mut sandbox, _entra) = runner();
    let (az, imds) = (
        sandbox.signed_in_az(),
        ManagedIdentity::imds([Identity::system()]),
    );
    sandbox.attach(&imds).set("ARM_USE_MSI", "true");
    get_token(&sandbox).claims().assert_is(&Identity::app());
    assert_eq!((imds.count(), az.count()), (0, 0));
}

#[test]
fn a_managed_identity_that_was_asked_for_outranks_az() {
    let imds = ManagedIdentity::imds([Identity::system()]);
    let (mut sandbox, az) = laptop_told_to_use(&imds);
    sandbox.set("AZBROKER_PROBE_TIMEOUT", "30s");
    get_token(&sandbox).claims().assert_is(&Identity::system());
    assert_eq!(az.count(), 0);
}

#[test]
fn an_imds_that_never_finishes_is_probed_once() {
    for fault in [Fault::Silent, Fault::SlowBody(seconds(100))] {
        let imds = ManagedIdentity::imds([Identity::system()]);
        imds.fail(fault);
        let (sandbox, _az) = laptop_told_to_use(&imds);
        let serve = sandbox.serve();
        for resource in [VAULT, STORAGE] {
            serve.ask(resource).claims().assert_is(&Identity::person());
        }
        assert!(imds.count() <= 1, "{:?}", imds.requests());
    }
}

#[test]
fn whatever_else_answers_at_imdss_address_is_absent() {
    for fault in [
        Fault::body(403, "connecting to the address: network is unreachable"),
        Fault::body(404, "<html><title>404 - Not Found</title></html>"),
        Fault::body(401, "No MMDS token provided."),
        Fault::body(200, "<html>Sign in to the guest network</html>"),
        Fault::body(200, "{}"),
        Fault::status(503),
        Fault::Refused,
        Fault::Malformed,
        Fault::Oversized,
        Fault::BadStatusLine,
    ] {
        let imds = ManagedIdentity::imds([Identity::system()]);
        imds.fail(fault.clone());
        let (mut sandbox, _az) = laptop_told_to_use(&imds);
        // Waiting out a probe this long would run into the request's deadline.
        sandbox.set("AZBROKER_PROBE_TIMEOUT", "5m");
        assert!(
            get_token(&sandbox).claims().is(&Identity::person()),
            "{fault:?}"
        );
        assert_eq!(imds.count(), 1, "{fault:?}");
    }
}

#[test]
fn a_refused_connection_is_not_waited_on() {
    let (mut sandbox, _az) = laptop();
    sandbox
        .set("ARM_USE_MSI", "true")
        .set("AZBROKER_PROBE_TIMEOUT", "5m");
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn an_azure_host_with_no_identity_moves_on_unless_one_was_named() {
    let imds = ManagedIdentity::imds([]);
    let (mut sandbox, az) = laptop_told_to_use(&imds);
    sandbox.set("AZBROKER_PLATFORM", "azure");
    get_token(&sandbox).claims().assert_is(&Identity::person());

    let named = Identity::assigned(1).client_id;
    sandbox.set("ARM_CLIENT_ID", &named);
    get_token(&sandbox).exits(1).says(&[&named]);
    assert_eq!(az.count(), 1);
}

#[test]
fn imds_is_found_last_but_not_in_kubernetes() {
    let (mut sandbox, imds) = virtual_machine();
    let az = sandbox.az();
    get_token(&sandbox).claims().assert_is(&Identity::system());
    assert_eq!(az.count(), 0, "the disk shows that az is not signed in");

    imds.take_requests();
    sandbox.set("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    get_token(&sandbox).exits(1).says(&["Kubernetes"]);
    assert_eq!(imds.count(), 0);
}

#[test]
fn a_list_of_sources_is_tried_in_its_order_and_no_further() {
    let (mut sandbox, _imds) = virtual_machine();
    let az = sandbox.signed_in_az();
    sandbox.set("AZBROKER_SOURCE", "managed-identity,azure-cli");
    get_token(&sandbox).claims().assert_is(&Identity::system());
    sandbox.set("AZBROKER_SOURCE", "client-secret,azure-cli");
    get_token(&sandbox).claims().assert_is(&Identity::person());
    az.log_out();
    get_token(&sandbox)
        .exits(1)
        .says(&["client-secret", "azure-cli"]);
}

#[test]
fn with_no_source_exec_fails_before_cmd_with_each_verdict() {
    let mut sandbox = Sandbox::new();
    let imds = ManagedIdentity::imds([]);
    imds.fail(Fault::Silent);
    sandbox.attach(&imds).set("AZBROKER_PROBE_TIMEOUT", "50ms");
    sandbox.set("AZBROKER_REQUEST_TIMEOUT", "5m");
    let verdicts = ["client-secret", "managed-identity", "azure-cli", "az login"];
    failed_exec(&sandbox, []).says(&verdicts);
}

#[test]
fn az_login_heals_a_running_daemon() {
    let mut sandbox = Sandbox::new();
    let az = sandbox.az();
    let serve = sandbox.serve();
    assert_mentions(&serve.ask(VAULT).refusal("no_credential"), &["az login"]);
    assert_eq!(serve.get("/healthz").status, 200);
    assert_eq!(serve.get("/readyz").status, 503);
    az.log_in(Identity::person());
    wait_to_be(&serve, &Identity::person());
    serve.wait_until_ready();
}

#[test]
fn a_missed_probe_is_not_remembered_for_good() {
    let (mut sandbox, imds) = virtual_machine();
    sandbox
        .set("AZBROKER_PLATFORM", "other")
        .set("AZBROKER_PROBE_TIMEOUT", "100ms");
    imds.fail(Fault::Silent);
    let serve = sandbox.serve();
    serve.ask(VAULT).refusal("no_credential");
    imds.heal();
    wait_to_be(&serve, &Identity::system());
}

#[test]
fn the_choice_holds_when_a_better_source_appears() {
    let (mut sandbox, imds) = virtual_machine();
    let az = sandbox.az();
    let serve = ready(&sandbox);
    az.log_in(Identity::person());
    imds.fail_next([Fault::status(400)]);
    serve.ask(STORAGE).refusal("source_failed");
    serve.ask(VAULT).claims().assert_is(&Identity::system());
    assert_eq!(az.count(), 0);
}
