//! A subscription can be given by name, and every tool in the run gets its id.

use kit::*;

#[test]
fn with_az_a_name_picks_the_subscription_and_its_tenant() {
    let (mut sandbox, _az) = laptop_in_two_tenants();
    let exec = sandbox.exec(["--subscription-id", "mock 3333"]);
    assert_eq!(
        exec.cmd.var("ARM_SUBSCRIPTION_ID"),
        Some(OTHER_TENANT_SUBSCRIPTION)
    );
    exec.ask(VAULT)
        .claims()
        .assert_is(&Identity::person().in_tenant(OTHER_TENANT));
    let inner = exec.nest(&sandbox, [], &[("ARM_SUBSCRIPTION_ID", "Mock 2222")]);
    assert_eq!(
        inner.cmd.var("ARM_SUBSCRIPTION_ID"),
        Some(SECOND_SUBSCRIPTION)
    );
    inner.ask(VAULT).claims().assert_is(&Identity::person());
    exec.finish(0).success().says(&["subscription Mock 3333"]);
    no_token(sandbox.set("ARM_SUBSCRIPTION_ID", "No such"), &["No such"]);
}

#[test]
fn with_an_application_arm_is_asked_for_the_name() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    fix_port(&mut sandbox);
    sandbox.set("ARM_SUBSCRIPTION_ID", "Mock Two");
    assert_eq!(whoami(&sandbox)["subscription_id"], SECOND_SUBSCRIPTION);
    for exec in [sandbox.exec([]), sandbox.exec(["--lazy"])] {
        assert_eq!(
            exec.cmd.var("ARM_SUBSCRIPTION_ID"),
            Some(SECOND_SUBSCRIPTION)
        );
        assert_eq!(az(&exec, "account show").json()["id"], SECOND_SUBSCRIPTION);
        let said = exec.finish(0).success().says(&["Mock Two"]).stderr;
        assert!(!said.contains("overrules"), "{said}");
    }
    let shell = sandbox.run(["env", "--format", "json"]).json();
    assert_eq!(shell["set"]["ARM_SUBSCRIPTION_ID"], SECOND_SUBSCRIPTION);
    failed_exec(&sandbox, ["--subscription-id", "No such"]).says(&["no subscription 'No such'"]);
}

#[test]
fn ansible_gets_the_subscription_together_with_its_mode_or_neither() {
    let exported = |variables: &[(&str, &str)]| {
        let mut sandbox = emulated();
        for (name, value) in variables {
            sandbox.set(name, value);
        }
        let exec = sandbox.exec(["--subscription-id", SECOND_SUBSCRIPTION]);
        ["AZURE_SUBSCRIPTION_ID", "ANSIBLE_AZURE_AUTH_SOURCE"]
            .map(|name| exec.cmd.var(name).unwrap_or("-").to_owned())
    };
    assert_eq!(exported(&[]), [SECOND_SUBSCRIPTION, "msi"]);
    assert_eq!(
        exported(&[("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION)]),
        [SECOND_SUBSCRIPTION, "msi"]
    );
    assert_eq!(
        exported(&[("ANSIBLE_AZURE_AUTH_SOURCE", "cli")]),
        ["-", "cli"]
    );
}

#[test]
fn a_list_that_arm_did_not_give_whole_is_not_taken_for_the_whole_list() {
    let next_elsewhere =
        json!({"value": [], "nextLink": "https://elsewhere.mock.test/"}).to_string();
    for body in ["<html>Sign in</html>", &next_elsewhere] {
        let (sandbox, _entra, arm) = runner_with_arm();
        arm.fail(Fault::body(200, body));
        failed_exec(&sandbox, ["--subscription-id", "Mock Two"]).says(&[
            "incomplete",
            "could not be listed",
            TENANT,
        ]);
        az(&sandbox.exec([]), "account list")
            .success()
            .says(&["could not be listed", TENANT]);
    }
}

#[test]
fn azs_own_flags_are_accepted_and_a_near_miss_gets_the_near_names() {
    let (sandbox, _az) = laptop_in_two_tenants();
    for flag in ["-s", "--subscription", "--subscription-id"] {
        let found = sandbox.run(["whoami", "--json", flag, "Mock 2222"]).json();
        assert_eq!(found["subscription_id"], SECOND_SUBSCRIPTION);
    }
    let abroad = sandbox.run(["token", "--tenant", OTHER_TENANT]);
    abroad
        .claims()
        .assert_is(&Identity::person().in_tenant(OTHER_TENANT));
    let said = sandbox.run(["token", "-s", "Mok 2222"]).exits(1).stderr;
    assert!(said.contains("such as 'Mock 2222'\n"), "{said}");

    let (runner, _entra, _arm) = runner_with_arm();
    failed_exec(&runner, ["-s", "mock tow"]).says(&["such as 'Mock Two'"]);
}
