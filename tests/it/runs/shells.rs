//! `env` refuses a daemon from which the shell's providers would get another identity than it asks for.

use kit::*;

#[test]
fn a_subscription_or_a_domain_of_another_tenant_than_the_daemons_is_refused() {
    let (mut sandbox, _az) = laptop_in_two_tenants();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    for [flag, value] in [
        ["--subscription-id", OTHER_TENANT_SUBSCRIPTION],
        ["--subscription-id", "Mock 3333"],
        ["--tenant-id", "other.example"],
    ] {
        assert_eq!(
            sandbox
                .run(["env", "--via=endpoint", flag, value])
                .exits(1)
                .says(&[OTHER_TENANT, "azbroker exec"])
                .stdout,
            ""
        );
    }
    sandbox
        .run([
            "env",
            "--subscription-id",
            SECOND_SUBSCRIPTION,
            "--tenant-id",
            "mock.example",
        ])
        .success();
    sandbox
        .run(["env", "--subscription-id", OTHER_TENANT_SUBSCRIPTION])
        .success();
}

#[test]
fn a_client_id_that_no_tool_would_send_to_a_hosts_daemon_is_refused() {
    let (mut sandbox, _imds) = virtual_machine();
    fix_port(&mut sandbox);
    let (_daemon, assigned) = (ready(&sandbox), Identity::assigned(1).client_id);
    sandbox
        .run(["env", "--client-id", &assigned])
        .exits(1)
        .says(&[&assigned, "ARM_CLIENT_ID"]);
    sandbox
        .run(["env", "--client-id", &Identity::system().client_id])
        .success();
    sandbox
        .set("ARM_CLIENT_ID", assigned)
        .run(["env"])
        .success();
}

#[test]
fn a_run_whose_daemon_has_stopped_says_so() {
    let (mut sandbox, _az) = laptop();
    fix_port(&mut sandbox);
    let daemon = ready(&sandbox);
    let run = sandbox.eval_env(&[]).exec([]);
    stop(&sandbox, daemon).success();
    assert_mentions(
        &run.ask(VAULT).refusal("no_credential"),
        &["has stopped", "azbroker serve"],
    );
}

#[cfg(unix)]
#[test]
fn with_no_usable_data_folder_a_leftover_process_still_never_reaches_the_persons_az() {
    let (mut sandbox, _entra) = runner();
    let (real, file) = (sandbox.signed_in_az(), sandbox.write("file", ""));
    let mut run = sandbox.set("XDG_DATA_HOME", file).exec([]);
    let stand_in = std::path::PathBuf::from(run.cmd.var("AZBROKER_STAND_IN").unwrap());
    let orphan = super::orphan_of(&mut run);
    wait_until("the stand-in to go", || !stand_in.exists());
    orphan
        .run(["az", "group", "list"])
        .exits(1)
        .says(&["is gone"]);
    assert_eq!(real.other_calls().len(), 0);
}
