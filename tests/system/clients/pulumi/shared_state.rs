//! Using the broker never makes a state depend on the broker.

use kit::rig::*;

/// Deploys an Entra group through an explicit azuread provider that has no arguments.
fn deploy(cloud: &Cloud, machine: &Machine, flags: &[&str]) -> Stack {
    let stack = Stack::with_an_entra_group(machine, "");
    machine.exec(flags, stack.pulumi(["up", "-yf"])).success();
    assert_called_only_by(&cloud.graph, &machine.identity);
    stack
}

fn assert_refreshes_under_the_broker(
    cloud: &Cloud,
    machine: &Machine,
    flags: &[&str],
    stack: &Stack,
) {
    machine
        .exec(flags, stack.pulumi(["refresh", "-yf"]))
        .success();
    assert_called_only_by(&cloud.graph, &machine.identity);
}

fn a_state_written_under_exec_refreshes_anywhere(start: fn(&Cloud) -> Machine) {
    let cloud = Cloud::start();
    let stack = deploy(&cloud, &start(&cloud), &[]);

    let colleague = Machine::laptop(&cloud);
    let refresh = stack.pulumi(["refresh", "-yf"]);
    colleague.run_without_broker(refresh).success();
    assert_called_only_by(&cloud.graph, &colleague.identity);

    assert_refreshes_under_the_broker(&cloud, &Machine::runner(&cloud), &[], &stack);
}

#[test]
fn a_state_written_under_exec_on_a_laptop_refreshes_anywhere() {
    a_state_written_under_exec_refreshes_anywhere(Machine::laptop);
}

#[test]
fn a_state_written_under_exec_in_ci_refreshes_anywhere() {
    a_state_written_under_exec_refreshes_anywhere(Machine::pipeline);
}

/// Under `--via endpoint`, Pulumi stores `useMsi` and the broker's URL in the state.
#[test]
fn a_state_with_use_msi_and_the_standard_url_still_refreshes() {
    own_network();
    let cloud = Cloud::start();
    let pipeline = Machine::pipeline(&cloud).on_the_standard_port();
    let stack = deploy(&cloud, &pipeline, &["--via", "endpoint"]);
    let inputs = stack.stored_inputs("azuread");
    assert_eq!(inputs["useMsi"], "true");
    assert_eq!(inputs["msiEndpoint"], STANDARD_URL);

    let runner = Machine::runner(&cloud).on_the_standard_port();
    assert_refreshes_under_the_broker(&cloud, &runner, &[], &stack);

    // The person has two tenants, and a managed identity's request cannot say which it means.
    let laptop = Machine::laptop(&cloud).on_the_standard_port();
    let refusal = laptop.exec(&[], stack.pulumi(["refresh", "-yf"]));
    kit::assert_mentions(
        &refusal.exits(tools::pulumis_failure()).stdout,
        &["--tenant-id"],
    );
    assert_refreshes_under_the_broker(&cloud, &laptop, &["--tenant-id", kit::TENANT], &stack);
}
