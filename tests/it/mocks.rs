//! The mocks refuse what the real services refuse. The other tests rely on it.

use kit::*;

#[test]
fn imds_is_strict() {
    let imds = ManagedIdentity::imds([Identity::assigned(1), Identity::assigned(2)]);
    let endpoint = Endpoint { url: imds.url() };
    let second = Identity::assigned(2);
    let call = endpoint.call(VAULT).query("client_id", &second.client_id);
    call.send().claims().assert_is(&second);
    for refused in [
        endpoint.call(VAULT),
        call.clone().without("Metadata"),
        call.clone().header("X-Forwarded-For", "127.0.0.1"),
        call.clone().query("object_id", &second.object_id),
        call.clone().query("resource", STORAGE),
    ] {
        assert_eq!(refused.send().status, 400, "{refused:?}");
    }
    imds.fail_next([Fault::status(429), Fault::Refused]);
    assert_eq!(call.send().status, 429);
    assert!(call.start().reply().is_err());
    assert_eq!(call.send().status, 200);
}

#[test]
fn az_is_strict_and_notices_overlapping_runs() {
    let mut sandbox = Sandbox::new();
    let az = sandbox.signed_in_az();
    let start = |flags: &[&str]| {
        let name = if cfg!(windows) { "az.cmd" } else { "az" };
        let mut command = sandbox.program(sandbox.bin().join(name));
        command.args(["account", "get-access-token", "--output", "json"]);
        Process::spawn(command.args(flags))
    };
    let both = start(&["--tenant", TENANT, "--subscription", SUBSCRIPTION]);
    both.wait().exits(1).says(&["not both"]);
    start(&["--resource", "--debug"]).wait().exits(2);

    az.fail_next([Fault::Held]);
    let first = start(&["--resource", VAULT]);
    az.wait_for_run();
    start(&[]).wait().exits(1).says(&["MSAL token cache"]);
    az.heal();
    assert_eq!(first.wait().json()["subscription"], SUBSCRIPTION);
    assert_eq!(az.overlaps(), 1);

    az.log_out();
    start(&[]).wait().exits(1).says(&["az login"]);
}
