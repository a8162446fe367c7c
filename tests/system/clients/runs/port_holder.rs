//! A run does not depend on whoever else holds the standard port.

use std::os::unix::process::CommandExt;

use kit::rig::*;
use kit::*;

use super::sharing_the_port;

const STANDARD_PORT: u16 = 16925;

/// Another run takes the port first, and `disturb` acts on it in the middle of this run's apply.
fn assert_an_apply_survives(disturb: impl FnOnce(&mut Exec)) {
    let (cloud, mut machine) = sharing_the_port(Machine::pipeline);
    // Terraform renews a token with under 20 minutes left before every call, so it keeps asking.
    cloud.entra.set_lifetime(seconds(900));
    let (stage, sandbox) = (Stage::open(), &mut machine.sandbox);
    let mut command = (sandbox.use_secret(&Identity::other_app())).exec_command([], &stage);
    let mut holder = Exec::meet(Process::spawn(command.process_group(0)), stage);
    sandbox.use_secret(&machine.identity);
    let project = Project::empty();
    project.manage_a_group();

    let script = r#"echo "$ARM_MSI_ENDPOINT" && exec "$@""#;
    let shell = words(["/bin/sh", "-c", script, "sh"]);
    let apply = [shell, project.terraform(["apply", "-auto-approve"])].concat();
    let mut apply = Process::spawn(&mut machine.exec_command(&[], apply));
    // The provider goes on polling for 20 s after this.
    wait_for_client(&mut apply, "the group", |_| cloud.has_group(Project::GROUP));
    disturb(&mut holder);
    let calls_before = cloud.calls_in(SUBSCRIPTION).len();

    let applied = apply.wait_within(CLIENT_PATIENCE).success();
    assert_mentions(&applied.stdout, &[STANDARD_URL, "1 added"]);
    assert!(cloud.calls_in(SUBSCRIPTION).len() > calls_before);
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);
}

#[test]
fn an_apply_survives_the_holders_exit() {
    assert_an_apply_survives(|holder| {
        holder.cmd.exit(0);
        wait_until("the holder to end", || !holder.process.is_running());
    });
}

#[test]
fn an_apply_survives_sigkill_of_the_holders_broker() {
    assert_an_apply_survives(|holder| {
        // SAFETY: the call takes no pointers, and the process is one that this test's run started.
        assert_eq!(unsafe { libc::kill(holder.broker_pid(), libc::SIGKILL) }, 0);
    });
}

#[test]
fn an_apply_survives_ctrl_z_on_the_holder() {
    assert_an_apply_survives(|holder| {
        holder.process.signal_group(libc::SIGTSTP);
        let status = format!("/proc/{}/status", holder.cmd.pid);
        wait_until("the holder to stop", || {
            std::fs::read_to_string(&status)
                .unwrap()
                .contains("(stopped)")
        });
    });
}

#[test]
fn a_run_moves_to_its_own_url_when_another_user_holds_the_port() {
    let (cloud, machine) = sharing_the_port(Machine::pipeline);
    let _holder = as_another_user(|| ManagedIdentity::imds_on(STANDARD_PORT, [Identity::system()]));
    let (run, project) = (machine.sandbox.exec([]), Project::reading_a_group(""));

    run.cmd.run(project.terraform(["plan"])).success();

    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);
    assert_ne!(run.cmd.var("ARM_MSI_ENDPOINT").unwrap(), STANDARD_URL);
    run.finish(0).success().says(&[&STANDARD_PORT.to_string()]);
}
