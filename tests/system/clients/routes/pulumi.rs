//! However Pulumi is started, its state does not come to need the broker, and its tenant is kept.

use super::{behind_a_shell, oidc_job};
use kit::rig::*;
use kit::*;

#[track_caller]
fn assert_needs_no_broker(cloud: &Cloud, colleague: &Machine, stack: &Stack) {
    assert_eq!(stack.stored_inputs("azuread")["useMsi"], "false");
    cloud.graph.take_requests();
    colleague
        .run_without_broker(stack.pulumi(["refresh", "-yf"]))
        .success();
    assert_called_only_by(&cloud.graph, &colleague.identity);
}

#[test]
fn behind_a_script_as_any_identity() {
    let (cloud, issuer) = (Cloud::start(), Issuer::github());
    let (colleague, job, pipeline, runner) = (
        Machine::laptop(&cloud),
        oidc_job(&cloud, &issuer),
        Machine::pipeline(&cloud),
        Machine::runner(&cloud),
    );
    for machine in [&colleague, &pipeline, &job, &runner] {
        // No run has the standard port here, so the URL that is stored beside `useMsi` is a passing one.
        let stack = Stack::with_an_entra_group(machine, "");
        machine
            .exec(&[], behind_a_shell(stack.pulumi(["up", "-yf"])))
            .success();
        assert_called_only_by(&cloud.graph, &machine.identity);
        assert_needs_no_broker(&cloud, &colleague, &stack);
    }
}

#[test]
fn in_a_shell_of_the_daemon() {
    let cloud = Cloud::start();
    let mut pipeline = Machine::pipeline(&cloud);
    let stack = Stack::with_an_entra_group(&pipeline, "");
    fix_port(&mut pipeline.sandbox);
    let daemon = ready(&pipeline.sandbox);
    pipeline.sandbox.eval_env(&[]);
    Process::spawn(&mut pipeline.command(stack.pulumi(["up", "-yf"])))
        .wait_within(CLIENT_PATIENCE)
        .success();
    drop(daemon);
    assert_needs_no_broker(&cloud, &Machine::laptop(&cloud), &stack);
}

#[test]
fn a_tenant_that_only_the_code_names_is_kept() {
    let cloud = Cloud::start();
    let pipeline = Machine::pipeline(&cloud);
    let stack = Stack::with_an_entra_group(&pipeline, &format!("tenant_id={OTHER_TENANT:?}"));
    stack.write("requirements.txt", "-r base.txt\n");
    pipeline.exec(&[], stack.pulumi(["up", "-yf"])).success();
    assert_called_only_by(&cloud.graph, &pipeline.identity.in_tenant(OTHER_TENANT));
}

#[test]
fn a_person_with_two_tenants_does_not_refresh_a_stored_managed_identity_in_the_wrong_one() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let stack = Stack::with_an_entra_group(
        &laptop,
        &format!("tenant_id={OTHER_TENANT:?}, use_msi=True"),
    );
    let refused = laptop
        .exec(&[], stack.pulumi(["up", "-yf"]))
        .exits(tools::pulumis_failure());
    assert_mentions(&refused.stdout, &["--tenant-id"]);
    assert!(cloud.graph.requests().is_empty());
}
