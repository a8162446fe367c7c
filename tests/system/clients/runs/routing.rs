//! azurerm sends no key to the standard URL, so its process decides which run it belongs to.

use kit::rig::*;
use kit::*;

use super::sharing_the_port;

/// A provider that can use only the standard URL, whatever its environment says.
fn pinned_to_the_standard_url() -> Project {
    let settings = format!("use_msi = true\nuse_cli = false\nmsi_endpoint = {STANDARD_URL:?}");
    Project::reading_a_group(&settings)
}

/// Starts a daemon as another application than the machine's runs use.
fn another_applications_daemon(machine: &mut Machine) -> Serve {
    let daemon = ready(machine.sandbox.use_secret(&Identity::other_app()));
    machine.sandbox.use_secret(&machine.identity);
    daemon
}

/// The flags for each way in which a provider reaches the broker: the stand-in `az`, and the URL.
const ROUTES: [[&str; 2]; 2] = [["--via", "cli"], ["--via", "endpoint"]];

#[track_caller]
fn assert_refused(output: Output) {
    output.exits(1).says(&["azbroker: ", "Fix: "]);
}

#[test]
fn a_shell_with_no_daemon_cannot_lock_state_as_an_admins_run() {
    for route in ROUTES {
        let (cloud, mut machine) = sharing_the_port(Machine::pipeline);
        let project = Project::empty();
        project.use_blob_backend();
        let admins_run = machine.sandbox.use_secret(&Identity::other_app()).exec([]);
        machine
            .sandbox
            .use_secret(&machine.identity)
            .eval_env(&route);

        assert_refused(machine.run_without_broker(project.terraform(["init"])));

        assert_eq!(cloud.blob.server.count(), 0);
        admins_run.finish(0).success();
    }
}

#[test]
fn a_child_that_outlives_its_run_does_not_get_a_later_runs_token() {
    for route in ROUTES {
        let (cloud, mut machine) = sharing_the_port(Machine::pipeline);
        let mut first = machine.sandbox.exec(route);
        first.cmd.leave_child();
        let orphan = first.stage.wait();
        first.cmd.exit(0);
        wait_until("the first run to end", || !first.process.is_running());
        let later = machine.sandbox.use_secret(&Identity::other_app()).exec([]);
        let project = Project::reading_a_group("");

        assert_refused(orphan.run(project.terraform(["plan"])));

        assert!(cloud.calls_in(SUBSCRIPTION).is_empty());
        later.finish(0).success();
    }
}

#[test]
fn a_command_that_clears_its_environment_keeps_its_run_beside_a_daemon() {
    let (cloud, mut machine) = sharing_the_port(Machine::pipeline);
    let _daemon = another_applications_daemon(&mut machine);
    let project = pinned_to_the_standard_url();
    let mut command = words(["/usr/bin/env", "-i"]);
    // These only point Terraform at the providers and the mocks.
    for name in [
        "ARM_METADATA_HOSTNAME",
        "ARM_SUBSCRIPTION_ID",
        "CHECKPOINT_DISABLE",
        "SSL_CERT_FILE",
        "TF_CLI_CONFIG_FILE",
    ] {
        command.push(format!("{name}={}", machine.sandbox.var(name)));
    }
    command.extend(project.terraform(["plan"]));

    machine.exec(&[], command).success();

    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);
}

#[test]
fn a_grandchild_through_sh_and_make_keeps_its_run_beside_a_daemon() {
    let (cloud, mut machine) = sharing_the_port(Machine::pipeline);
    let _daemon = another_applications_daemon(&mut machine);
    let project = pinned_to_the_standard_url();
    let recipe = project.terraform(["plan"]).join(" ");
    let makefile = format!("plan:\n\t{recipe} && echo planned\n");
    machine.sandbox.write("Makefile", makefile);

    let shell = words(["/bin/sh", "-c", "/usr/bin/make plan; exit $?"]);
    machine.exec(&[], shell).success();

    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);
}

#[test]
fn a_daemon_that_starts_during_a_run_serves_and_the_run_goes_on() {
    let (cloud, mut machine) = sharing_the_port(Machine::pipeline);
    let project = Project::reading_a_group("");
    let plan = || project.terraform(["plan"]);
    let run = machine.sandbox.exec([]);
    let _daemon = another_applications_daemon(&mut machine);

    run.cmd.run(plan()).success();
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);

    cloud.arm.take_requests();
    machine.sandbox.unset("ARM_CLIENT_ID").eval_env(&[]);
    machine.run_without_broker(plan()).success();
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &Identity::other_app());
    run.finish(0).success();
}

#[test]
fn a_run_on_the_daemon_is_refused_after_az_login_as_someone_else() {
    let (cloud, mut machine) = sharing_the_port(|cloud| Machine::bare(cloud, Identity::person()));
    let az = RealAz::install(&machine.sandbox, &cloud);
    az.log_in(&machine.sandbox, &machine.identity);
    let daemon = ready(&machine.sandbox);
    let run = machine.sandbox.eval_env(&[]).exec(["--via", "endpoint"]);
    let project = Project::reading_a_group("");
    run.cmd.run(project.terraform(["plan"])).success();
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);

    az.log_in(&machine.sandbox, &Identity::app());
    wait_to_be(&daemon, &Identity::app());

    // The run has not cached a token for storage, so this one must come from the daemon.
    let backend = Project::empty();
    backend.use_blob_backend();
    assert_refused(run.cmd.run(backend.terraform(["init"])));
    assert_eq!(cloud.blob.server.count(), 0);
    run.finish(0).success();
}

/// The person has two tenants, and the tenant is an expression, so only `use_cli` keeps `exec` from `az`.
#[test]
fn a_program_that_turns_the_cli_off_still_works() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let settings = format!("use_cli = false\ntenant_id = lower({TENANT:?})");
    let project = Project::reading_a_group(&settings);

    laptop.exec(&[], project.terraform(["plan"])).success();

    cloud.assert_arm_called_only_by(&laptop.identity);
}

#[test]
fn a_program_that_names_the_standard_url_still_works_on_either_route() {
    let (cloud, laptop) = sharing_the_port(Machine::laptop);
    let project = pinned_to_the_standard_url();
    for flags in [&[][..], &["--via", "cli"]] {
        laptop.exec(flags, project.terraform(["plan"])).success();
        cloud.assert_arm_called_only_by(&laptop.identity);
    }
}
