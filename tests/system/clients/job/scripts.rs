//! `job start` in Azure Pipelines, and under `eval`.

use super::runner::{AZ_TOKEN, bash, quoted};
use kit::rig::*;
use kit::*;

/// The plan repeats this variable's value, so it shows what each format does to text.
const ODD_HOST: &str = "a'b\"%0A`touch ran`;]\n##vso[task.complete]c";

fn machine(cloud: &Cloud) -> Machine {
    let mut machine = Machine::bare(cloud, Identity::app());
    let sandbox = &mut machine.sandbox;
    std::os::unix::fs::symlink(azbroker(), sandbox.bin().join("azbroker")).unwrap();
    let path = sandbox.var("PATH") + ":/usr/bin:/bin";
    fix_port(sandbox.set("PATH", path));
    machine
}

#[test]
fn a_pipeline_signs_in_twice_with_its_key_masked() {
    let (cloud, issuer) = (Cloud::start(), Issuer::pipelines());
    let (mut machine, project) = (machine(&cloud), Project::reading_a_group(""));
    let sandbox = machine.sandbox.set("TF_BUILD", "True");
    sandbox.set("NO_PROXY", ODD_HOST);
    for who in [Identity::app(), Identity::other_app()] {
        // Only the task that names the service connection has these.
        let of_task = [
            ("AZURESUBSCRIPTION_TENANT_ID", TENANT),
            ("AZURESUBSCRIPTION_CLIENT_ID", &who.client_id),
            (
                "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
                Issuer::SERVICE_CONNECTION,
            ),
        ];
        let mut task = sandbox.attach(&issuer).command(["job", "start"]);
        sandbox.unset("SYSTEM_ACCESSTOKEN");
        let secrets = sandbox.obey_pipelines(&finish(task.envs(of_task)).success());
        assert_eq!(secrets, [sandbox.var("IDENTITY_HEADER")]);
        assert!(sandbox.var("NO_PROXY").starts_with(ODD_HOST));

        sandbox.set(
            "NO_PROXY",
            sandbox.var("NO_PROXY").replace(ODD_HOST, "plain"),
        );
        bash(sandbox, AZ_TOKEN).claims().assert_is(&who);
        cloud.arm.take_requests();
        bash(sandbox, &quoted(project.terraform(["plan"]))).success();
        cloud.assert_arm_called_only_by(&who);
        sandbox.set("NO_PROXY", ODD_HOST);
    }
    bash(sandbox, "azbroker job stop").success();
    sandbox.assert_nothing_is_left();
    bash(sandbox, AZ_TOKEN).exits(1);
}

#[test]
fn a_blank_secret_does_not_break_the_python_sdk() {
    let cloud = Cloud::start();
    let mut machine = Machine::sdk_pipeline(&cloud);
    let sandbox = &mut machine.sandbox;
    let started = sandbox.run(["job", "start", "--format=azure-pipelines", "--via=endpoint"]);
    sandbox.obey_pipelines(&started.success());
    assert_eq!(sandbox.var("AZURE_CLIENT_SECRET"), "");
    let (python, script) = (
        tools::installed("python/bin/python"),
        tools::program("get_token.py"),
    );
    let token = bash(
        sandbox,
        &format!("{python} {script} default sync {VAULT}/.default"),
    );
    token.claims().assert_is(&Identity::app());
    sandbox.run(["job", "stop"]).success();
}

#[test]
fn a_shell_signs_in_twice_and_keeps_no_secret_in_its_commands() {
    let cloud = Cloud::start();
    let project = Project::reading_a_group("");
    let (plan, other) = (quoted(project.terraform(["plan"])), Identity::other_app());
    let script = format!(
        r#"secret=$ARM_CLIENT_SECRET
        eval "$(NO_PROXY=$ODD_HOST azbroker job start --format sh)"
        env >variables
        export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
        {AZ_TOKEN} >first
        eval "$(ARM_CLIENT_SECRET=$secret azbroker job start --format sh --client-id {})"
        {plan}
        azbroker job stop
        ! {AZ_TOKEN}"#,
        other.client_id
    );
    for shell in ["/bin/dash", "/bin/bash"] {
        let mut machine = machine(&cloud);
        let sandbox = machine.sandbox.use_secret(&Identity::app());
        sandbox
            .set("ODD_HOST", ODD_HOST)
            .set("GITHUB_ACTIONS", "true");
        let job = Process::spawn(sandbox.program(shell).args(["-ec", &script]));
        let log = job.wait_within(CLIENT_PATIENCE).success().stderr;

        let read = |name| std::fs::read_to_string(sandbox.path(name)).unwrap();
        Claims::of(&read("first")).assert_is(&Identity::app());
        let mut calls = cloud.arm.take_requests();
        calls.retain(|call| call.path.contains(EXISTING_GROUP));
        calls[0].claims().unwrap().assert_is(&other);
        let key = log
            .lines()
            .find_map(|line| line.strip_prefix("::add-mask::"));
        let key = format!("IDENTITY_HEADER={}\n", key.unwrap());
        assert_mentions(
            &read("variables"),
            &[&key, &format!("NO_PROXY={ODD_HOST},")],
        );
        assert_no_secrets(&read("variables"));
        assert!(!sandbox.path("ran").exists());
        sandbox.assert_nothing_is_left();
    }
}
