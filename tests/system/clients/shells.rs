//! Terraform in a shell that held an application's secret when it evaluated `env`.

use kit::rig::*;
use kit::*;

#[test]
fn terraform_is_that_application_or_fails_whoever_the_daemon_is() {
    let cloud = Cloud::start();
    let (mut machine, person) = (Machine::pipeline(&cloud), Machine::laptop(&cloud));
    let _az = machine.sandbox.signed_in_az();
    let (address, _) = fix_port(&mut machine.sandbox);
    let (listen, project) = (
        address.to_string(),
        Project::reading_a_group("use_msi = false"),
    );
    machine
        .run_without_broker(project.terraform(["init"]))
        .success();
    let of_application = ready(&machine.sandbox);
    machine.sandbox.eval_env(&[]);
    let plan = || {
        let mut plan = machine.command(project.terraform(["plan", "-no-color"]));
        Process::spawn(&mut plan).wait_within(CLIENT_PATIENCE)
    };
    plan().success();
    assert_called_only_by(&cloud.arm, &machine.identity);

    stop(&machine.sandbox, of_application);
    let _of_person = Serve::start(&mut person.sandbox.command(["serve", "--listen", &listen]));
    plan().exits(1).says(&["credential"]);
}
