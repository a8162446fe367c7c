//! Commands under a broker that is already running, and settings that outrank what tools read.

use kit::*;

#[test]
fn a_client_id_that_a_flag_overrules_does_not_come_back_from_the_providers() {
    let (mut sandbox, _imds) = virtual_machine();
    let (named, overruled) = (Identity::assigned(1), Identity::assigned(2).client_id);
    sandbox
        .set("ARM_CLIENT_ID", &overruled)
        .set("AZURE_CLIENT_ID", &overruled);
    let exec = sandbox.exec(["--client-id", &named.client_id]);
    exec.ask_as(exec.cmd.var("ARM_CLIENT_ID").unwrap(), VAULT)
        .claims()
        .assert_is(&named);
    exec.finish(0)
        .success()
        .says(&["overrules ARM_CLIENT_ID", "AZURE_CLIENT_ID names another"]);
}

#[test]
fn a_cloud_that_a_flag_overrules_is_not_left_for_the_providers() {
    let mut sandbox = emulated();
    let exec = sandbox
        .set("ARM_ENVIRONMENT", "public")
        .exec(["--cloud", "china"]);
    assert_eq!(exec.cmd.var("ARM_ENVIRONMENT"), Some("china"));
}

#[test]
fn an_exec_on_a_daemon_keeps_the_shells_subscription_cloud_and_callers() {
    let mut sandbox = emulated();
    let serve = Serve::start(&mut sandbox.command(["serve", "--cloud", "china"]));
    sandbox.eval_env(&[
        "--url",
        &serve.url,
        "--subscription-id",
        SECOND_SUBSCRIPTION,
        "--callers",
        "loopback",
    ]);
    let exec = sandbox.exec([]);
    assert_eq!(
        exec.cmd.var("ARM_SUBSCRIPTION_ID"),
        Some(SECOND_SUBSCRIPTION)
    );
    assert_eq!(exec.cmd.var("ARM_ENVIRONMENT"), Some("china"));
    assert_eq!(exec.cmd.var("AZBROKER_CALLERS"), Some("loopback"));
    exec.finish(0)
        .success()
        .says(&["follows a change of sign-in"]);
}

#[test]
fn a_guard_that_the_running_broker_would_not_keep_is_refused() {
    let (mut sandbox, _entra) = runner();
    let (app, open) = (Identity::app(), sandbox.serve());
    let guards = [
        ["--expect-principal", &app.client_id],
        ["--allow-resources", VAULT],
        ["--allow-tenants", TENANT],
        ["--audit-log", "audit.jsonl"],
    ];
    let guarded = Serve::start(sandbox.command(["serve"]).args(guards.as_flattened()));
    for guard in guards {
        failed_exec(sandbox.set("AZBROKER_URL", &open.url), guard).says(&["would not keep"]);
        sandbox
            .set("AZBROKER_URL", &guarded.url)
            .exec(guard)
            .finish(0)
            .success();
    }
    sandbox.set("AZBROKER_URL", &open.url);
    sandbox
        .run(["token", "--allow-resources", VAULT])
        .exits(1)
        .says(&["allow_resources"]);
    let other = Identity::other_app().client_id;
    sandbox
        .run(["token", "--client-id", &other])
        .exits(1)
        .says(&["--client-id"]);
}

#[test]
fn a_subscription_in_another_tenant_than_the_running_brokers_is_refused() {
    let (mut sandbox, az) = laptop();
    az.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(
            OTHER_TENANT_SUBSCRIPTION,
            Identity::person().in_tenant(OTHER_TENANT),
        ),
    ]);
    let serve = sandbox.serve();
    sandbox
        .set("AZBROKER_URL", &serve.url)
        .set("ARM_SUBSCRIPTION_ID", OTHER_TENANT_SUBSCRIPTION);
    failed_exec(&sandbox, []).says(&[OTHER_TENANT, "--via cli"]);
    sandbox.exec(["--via", "cli"]).finish(0).success();
}

#[test]
fn a_daemons_shell_does_not_borrow_an_unrelated_execs_identity() {
    let (elsewhere, _entra) = runner();
    let unrelated = elsewhere.exec([]);
    let (mut sandbox, _az) = laptop();
    sandbox.eval_env(&["--url", &unrelated.url]);
    get_token(&sandbox)
        .says(&["another `exec`"])
        .claims()
        .assert_is(&Identity::person());
}

#[test]
fn a_shell_without_the_daemons_key_fails_before_cmd() {
    let mut sandbox = emulated();
    let key = sandbox.write("key", "PLANTED".repeat(5));
    let serve = Serve::start(sandbox.command(["serve", "--key-file"]).arg(key));
    sandbox.eval_env(&["--url", &serve.url]);
    failed_exec(&sandbox, []).says(&["key is wrong"]);
}

#[test]
fn a_lazy_exec_starts_under_a_broker_with_no_source() {
    let mut sandbox = Sandbox::new();
    let serve = sandbox.serve();
    let exec = sandbox.set("AZBROKER_URL", &serve.url).exec(["--lazy"]);
    exec.finish(0).success().says(&["no credential found"]);
}

#[test]
fn a_removed_use_msi_does_not_let_an_inner_broker_move_on_to_az() {
    let (mut sandbox, _az) = laptop();
    sandbox.set("AZBROKER_REMOVED", "ARM_USE_MSI");
    get_token(&sandbox).exits(1).says(&["removed ARM_USE_MSI"]);
}

#[test]
fn an_applications_id_with_no_credential_is_not_blamed_on_imds_alone() {
    let (mut sandbox, _imds) = virtual_machine();
    sandbox
        .name_client(&Identity::app())
        .set("ARM_CLIENT_SECRET", "");
    failed_exec(&sandbox, []).says(&["ARM_CLIENT_SECRET", "id-token: write"]);
}

#[test]
fn an_address_off_loopback_is_the_daemons_and_not_execs() {
    let mut sandbox = emulated();
    sandbox.write("home/key", "PLANTED".repeat(5));
    sandbox
        .set("AZBROKER_KEY_FILE", "~/key")
        .set("AZBROKER_LISTEN", "192.0.2.1:0");
    let exec = sandbox.exec([]);
    assert!(exec.url.starts_with("http://127.0.0.1:"), "{}", exec.url);
    exec.ask(VAULT).token();
    let shell = sandbox.run(["env", "--format", "json"]).json();
    assert_mentions(
        &shell["set"]["ARM_MSI_ENDPOINT"].to_string(),
        &["azbroker:PLANTED", "@192.0.2.1"],
    );
}

#[test]
fn common_slips_get_their_own_advice() {
    let mut sandbox = emulated();
    sandbox
        .run(["--source", "emulator", "exec", "--", "x"])
        .exits(125);
    sandbox
        .run(["whoami", "--source", "az"])
        .exits(2)
        .says(&["azure-cli"]);
    sandbox.run(["whoami", "--config", "/dev/null"]).success();
    failed_exec(&sandbox, ["--audit-log", "/dev/stdout"]).says(&["/dev/stderr"]);
    // The run itself fails if the planted key is printed.
    sandbox
        .set("AZBROKER_KEY_FILE", "PLANTED".repeat(5))
        .run(["serve"])
        .exits(2)
        .says(&["not the key"]);
}
