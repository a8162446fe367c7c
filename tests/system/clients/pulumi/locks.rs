//! What a signal does to Pulumi's lock, on a local backend and on Azure Storage.

use std::os::unix::process::CommandExt;
use std::process::Command;

use kit::rig::*;
use kit::*;

/// Starts an update as a shell starts a job, and returns while ARM is holding back its reply.
fn in_mid_update(cloud: &Cloud, mut update: Command) -> Process {
    cloud.arm.take_requests();
    cloud.arm.fail(Fault::Held);
    let mut process = Process::spawn(update.process_group(0));
    wait_for_client(&mut process, "a call to ARM", |_| cloud.arm.count() > 0);
    process
}

#[test]
fn an_azblob_backend_signs_in_through_the_broker_and_ctrl_c_frees_its_lock() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let azurite = Azurite::start(&runner);
    runner.exec(&[], azurite.round_trip("state", "")).success();
    let stack = Stack::project("azure-native", &Stack::resource_group_program(""));
    stack.use_backend(&format!(
        "azblob://state?storage_account={}&domain={}&protocol=https",
        Azurite::ACCOUNT,
        azurite.address
    ));
    let run = |command| runner.exec(&[], never_asking_imds(command));
    run(stack.pulumi(["stack", "init"])).success();

    let up = never_asking_imds(stack.pulumi(["up", "-yf"]));
    let mut update = in_mid_update(&cloud, runner.exec_command(&[], up));
    let refused = run(stack.pulumi(["refresh", "-yf"])).exits(tools::pulumis_failure());
    refused.says(&["the stack is currently locked"]);

    update.signal_group(libc::SIGINT);
    // Without a terminal, Pulumi does not say that it has taken the signal.
    std::thread::sleep(seconds(2));
    assert!(update.is_running());
    cloud.arm.heal();
    let cancelled = update
        .wait_within(CLIENT_PATIENCE)
        .exits(tools::pulumis_failure());
    assert!(!cancelled.stdout.contains("; terminating"), "{cancelled:?}");

    // The step that was running has finished and is in the state, and the lock is free.
    assert!(cloud.has_group(Stack::GROUP));
    run(stack.pulumi(["destroy", "-yf"])).success();
    assert!(!cloud.has_group(Stack::GROUP));
    cloud.assert_arm_called_only_by(&runner.identity);
}

#[test]
fn sigterm_does_the_same_to_the_lock_with_or_without_the_broker() {
    let cloud = Cloud::start();
    let pipeline = Machine::pipeline(&cloud);
    let stack = Stack::with_a_resource_group(&pipeline, "");
    let up = || stack.pulumi(["up", "-yf"]);

    for command in [pipeline.command(up()), pipeline.exec_command(&[], up())] {
        let update = in_mid_update(&cloud, command);
        update.signal_group(libc::SIGTERM);
        if tools::is_pulumi_new() {
            wait_until("the signal", || {
                update.stdout().contains("SIGTERM received")
            });
            cloud.arm.heal();
            update.wait_within(CLIENT_PATIENCE).exits(1);
            let destroy = stack.pulumi(["destroy", "-yf"]);
            pipeline.run_without_broker(destroy).success();
        } else {
            assert_eq!(update.wait().signal, Some(libc::SIGTERM));
            assert!(stack.is_locked());
            let cancel = stack.pulumi(["cancel", "-y"]);
            pipeline.run_without_broker(cancel).success();
        }
        assert!(!stack.is_locked());
    }

    cloud.arm.heal();
    let refresh = stack.pulumi(["refresh", "-yf", "--clear-pending-creates"]);
    pipeline.exec(&[], refresh).success();
    let update = pipeline.exec(&[], up()).success();
    assert!(!update.stdout.contains("pending"), "{}", update.stdout);
    assert!(cloud.has_group(Stack::GROUP));
}
