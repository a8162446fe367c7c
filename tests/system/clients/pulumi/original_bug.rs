//! A stack that one kind of machine deployed fails on the other kind, and works under the broker.

use std::os::unix::process::CommandExt;

use kit::rig::*;
use kit::*;

/// The provider's arguments in the reported program, which picks its way to sign in when it runs.
const BRANCHING: &str = r#"use_msi=os.environ.get("ARM_USE_MSI") == "true",
    subscription_id="11111111-0000-0000-0000-000000000001""#;

/// CI deploys with its managed identity and no broker, which stores `useMsi: true`.
fn deployed_by_ci(cloud: &Cloud) -> Stack {
    let mut runner = Machine::runner(cloud);
    runner.sandbox.set("ARM_USE_MSI", "true");
    deployed_by(cloud, &runner, "true")
}

fn deployed_by(cloud: &Cloud, machine: &Machine, use_msi: &str) -> Stack {
    let stack = Stack::with_a_resource_group(machine, BRANCHING);
    let up = stack.pulumi(["up", "-yf"]);
    machine.run_without_broker(up).success();
    cloud.assert_arm_called_only_by(&machine.identity);
    assert_eq!(stack.stored_inputs("azure-native")["useMsi"], use_msi);
    stack
}

/// Kills the command once it waits for the laptop's metadata service, which never answers.
fn hang_and_kill(cloud: &Cloud, laptop: &Machine, command: Words) {
    let earlier = laptop.identity_host.count();
    let mut hung = Process::spawn(laptop.command(command).process_group(0));
    wait_for_client(&mut hung, "a call to the metadata service", |_| {
        laptop.identity_host.count() > earlier
    });
    std::thread::sleep(seconds(3));
    assert!(hung.is_running(), "{}", hung.stdout());
    hung.signal_group(libc::SIGKILL);
    assert_eq!(cloud.arm.count(), 0);
}

/// Refreshes, updates and destroys under the broker. Each of them starts from the stored inputs.
fn assert_cured(cloud: &Cloud, machine: &Machine, stack: &Stack) {
    let deployed = std::fs::read(stack.checkpoint()).unwrap();
    for operation in [
        stack.pulumi(["refresh", "-yf"]),
        stack.pulumi(["up", "-yf", "--refresh"]),
        stack.pulumi(["destroy", "-yf"]),
    ] {
        std::fs::write(stack.checkpoint(), &deployed).unwrap();
        assert!(cloud.has_group(Stack::GROUP));
        machine.exec(&[], operation).success();
        cloud.assert_arm_called_only_by(&machine.identity);
    }
    assert!(!cloud.has_group(Stack::GROUP));
}

#[test]
fn cis_stack_hangs_on_a_laptop_until_the_broker_runs_it() {
    let cloud = Cloud::start();
    let (stack, laptop) = (deployed_by_ci(&cloud), Machine::laptop(&cloud));

    for operation in [
        stack.pulumi(["refresh", "-yf"]),
        stack.pulumi(["up", "-yf", "--refresh"]),
        stack.pulumi(["destroy", "-yf"]),
    ] {
        hang_and_kill(&cloud, &laptop, operation);
        assert!(stack.is_locked());
        let cancel = stack.pulumi(["cancel", "-y"]);
        laptop.run_without_broker(cancel).success();
        assert!(!stack.is_locked());
    }

    let calls_without_broker = laptop.identity_host.count();
    assert_cured(&cloud, &laptop, &stack);
    assert_eq!(laptop.identity_host.count(), calls_without_broker);
}

#[test]
fn a_laptops_stack_fails_in_ci_until_the_broker_runs_it() {
    let cloud = Cloud::start();
    let stack = deployed_by(&cloud, &Machine::laptop(&cloud), "false");
    let mut runner = Machine::runner(&cloud);
    runner.sandbox.set("ARM_USE_MSI", "true");

    for operation in [
        stack.pulumi(["refresh", "-yf"]),
        stack.pulumi(["up", "-yf", "--refresh"]),
        stack.pulumi(["destroy", "-yf"]),
    ] {
        let failed = runner
            .run_without_broker(operation)
            .exits(tools::pulumis_failure());
        assert_mentions(&failed.stdout, &["Azure CLI not found"]);
    }

    assert_cured(&cloud, &runner, &stack);
}

/// A Python program that runs these operations through the Automation API.
fn automation(stack: &Stack, operations: &[&str]) -> Words {
    let python = tools::installed("python/bin/python");
    let (script, folder) = (tools::program("automation.py"), stack.path());
    let start = [&python, &script, folder.to_str().unwrap(), Stack::NAME];
    words(start.into_iter().chain(operations.iter().copied()))
}

fn assert_cured_through_the_automation_api(cloud: &Cloud, machine: &Machine, stack: &Stack) {
    let program = automation(stack, &["refresh", "up", "destroy"]);
    let results = machine.exec(&[], program).success().stdout;
    assert_eq!(results.matches("succeeded").count(), 3, "{results}");
    cloud.assert_arm_called_only_by(&machine.identity);
    assert!(!cloud.has_group(Stack::GROUP));
}

#[test]
fn the_automation_api_hangs_on_a_laptop_until_the_broker_runs_it() {
    let cloud = Cloud::start();
    let (stack, laptop) = (deployed_by_ci(&cloud), Machine::laptop(&cloud));
    hang_and_kill(&cloud, &laptop, automation(&stack, &["refresh"]));
    let cancel = stack.pulumi(["cancel", "-y"]);
    laptop.run_without_broker(cancel).success();

    assert_cured_through_the_automation_api(&cloud, &laptop, &stack);
}

#[test]
fn the_automation_api_fails_in_ci_until_the_broker_runs_it() {
    let cloud = Cloud::start();
    let stack = deployed_by(&cloud, &Machine::laptop(&cloud), "false");
    let runner = Machine::runner(&cloud);
    let failed = runner.run_without_broker(automation(&stack, &["refresh"]));
    failed.exits(1).says(&["Azure CLI not found"]);

    assert_cured_through_the_automation_api(&cloud, &runner, &stack);
}

#[test]
fn the_guides_automation_program_refreshes_a_stack_from_ci() {
    let cloud = Cloud::start();
    let (stack, laptop) = (deployed_by_ci(&cloud), Machine::laptop(&cloud));
    std::os::unix::fs::symlink(stack.path(), laptop.sandbox.path("infra")).unwrap();
    laptop.sandbox.write(
        "deploy.py",
        crate::clients::docs::block("pulumi.md", "python"),
    );
    let python = tools::installed("python/bin/python");
    laptop
        .exec(&["--via", "cli"], words([&*python, "deploy.py"]))
        .success();
    cloud.assert_arm_called_only_by(&laptop.identity);
}
