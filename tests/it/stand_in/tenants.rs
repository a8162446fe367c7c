//! Tenants that the stand-in `az` names, outright or through a subscription.

use kit::*;

fn in_other_tenant() -> String {
    format!("--resource {VAULT} --tenant {OTHER_TENANT}")
}

fn in_other_tenants_subscription() -> String {
    format!("--resource {VAULT} --subscription {OTHER_TENANT_SUBSCRIPTION}")
}

#[track_caller]
fn assert_refused(exec: &Exec, flags: &str, words: &[&str]) {
    let output = az(exec, &format!("account get-access-token {flags}"));
    assert_eq!(output.exits(1).says(words).stdout, "");
}

/// What two provider aliases in two tenants do.
#[track_caller]
fn assert_spans_tenants(exec: &Exec, identity: &Identity) {
    let elsewhere = identity.in_tenant(OTHER_TENANT);
    let list = az(exec, "account list").json();
    let mut accounts = list.as_array().unwrap().iter();
    let account = accounts.find(|account| account["id"] == OTHER_TENANT_SUBSCRIPTION);
    assert_eq!(account.expect("a listing")["tenantId"], OTHER_TENANT);

    az_token(exec, &in_other_tenants_subscription()).assert_is(&elsewhere);
    az_token(exec, &in_other_tenant()).assert_is(&elsewhere);
    let at_home = format!("--resource {VAULT} --subscription {SUBSCRIPTION}");
    az_token(exec, &at_home).assert_is(identity);
    exec.ask(VAULT).claims().assert_is(identity);
}

#[test]
fn a_person_reaches_each_tenant_of_their_profile() {
    let (sandbox, az) = laptop_in_two_tenants();
    assert_spans_tenants(&sandbox.exec(["--via", "cli"]), &Identity::person());
    assert_eq!(az.count_for(VAULT), 2);
}

#[test]
fn an_application_reaches_the_subscriptions_of_each_allowed_tenant() {
    let (mut sandbox, entra, _arm) = runner_with_arm();
    sandbox.set("AZBROKER_ALLOW_TENANTS", [TENANT, OTHER_TENANT].join(","));
    assert_spans_tenants(&sandbox.exec(["--via", "cli"]), &Identity::app());
    assert_eq!(entra.count_for(VAULT), 2);
}

#[test]
fn a_certificate_and_azd_reach_a_named_tenant() {
    let (mut sandbox, _entra) = application();
    let path = sandbox.write("client.pem", fixture("client.pem"));
    let exec = sandbox.set("ARM_CLIENT_CERTIFICATE_PATH", path).exec([]);
    az_token(&exec, &in_other_tenant()).assert_is(&Identity::app().in_tenant(OTHER_TENANT));

    let mut sandbox = Sandbox::new();
    let azd = sandbox.azd();
    azd.log_in(Identity::person());
    let claims = az_token(&sandbox.exec([]), &in_other_tenant());
    claims.assert_is(&Identity::person().in_tenant(OTHER_TENANT));
}

#[test]
fn a_tenant_can_be_named_by_its_domain() {
    let (sandbox, _entra, _arm) = runner_with_arm();
    let flags = format!("--resource {VAULT} --tenant other.example");
    let claims = az_token(&sandbox.exec([]), &flags);
    claims.assert_is(&Identity::app().in_tenant(OTHER_TENANT));
}

#[test]
fn allow_tenants_refuses_any_other_before_the_source_is_asked() {
    let (sandbox, real) = laptop_in_two_tenants();
    let exec = sandbox.exec(["--allow-tenants", TENANT]);
    let list = az(&exec, "account list").success().stdout;
    assert!(!list.contains(OTHER_TENANT), "{list}");
    assert_refused(&exec, &in_other_tenant(), &["allow_tenants"]);
    assert_refused(&exec, &in_other_tenants_subscription(), &["allow_tenants"]);
    assert_eq!(real.count_for(VAULT), 0);
}

#[test]
fn a_managed_identity_has_only_its_own_tenant() {
    let (sandbox, _imds, _arm) = virtual_machine_with_arm();
    let words = [OTHER_TENANT, "managed identity"];
    assert_refused(&sandbox.exec([]), &in_other_tenant(), &words);
}

#[test]
fn a_tenant_without_the_application_fails_alone() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    let exec = sandbox.use_secret(&Identity::other_app()).exec([]);
    assert_refused(&exec, &in_other_tenant(), &["AADSTS700016"]);
    exec.ask(VAULT).claims().assert_is(&Identity::other_app());
}

#[test]
fn another_persons_account_in_the_same_profile_is_never_used() {
    let (sandbox, az) = laptop_in_two_tenants();
    let admin = Identity::other_person().in_tenant(OTHER_TENANT);
    az.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(OTHER_TENANT_SUBSCRIPTION, admin),
    ]);
    let claims = az_token(&sandbox.exec([]), &in_other_tenant());
    claims.assert_is(&Identity::person().in_tenant(OTHER_TENANT));
}

#[test]
fn the_managed_identity_dialects_cannot_name_a_tenant() {
    let (sandbox, _entra, _arm) = runner_with_arm();
    let serve = sandbox.serve();
    let reply = serve.call(VAULT).query("tenant", OTHER_TENANT).send();
    reply.claims().assert_is(&Identity::app());
}

/// Runs a call of the stand-in below a process that is named as Terraform is, in a folder with `program`.
#[cfg(unix)]
fn below_terraform(sandbox: &Sandbox, exec: &Exec, program: &str, line: &str) -> Output {
    sandbox.write("main.tf", program);
    sandbox.write("plan", format!("az {line}; exit $?"));
    drop(std::os::unix::fs::symlink(
        "/bin/sh",
        sandbox.bin().join("terraform"),
    ));
    exec.cmd.run(["terraform", "plan"])
}

#[cfg(unix)]
fn azurerm(settings: &[(&str, &str)]) -> String {
    let lines = settings
        .iter()
        .map(|(key, value)| format!("  {key} = {value:?}\n"));
    format!("provider \"azurerm\" {{\n{}}}\n", String::from_iter(lines))
}

#[cfg(unix)]
#[test]
fn an_application_works_in_the_tenant_that_its_block_names_or_is_refused() {
    use super::support::*;

    let (mut sandbox, _entra, arm) = runner_with_arm();
    sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let token_for = |id: &str| as_provider(&format!("--subscription {id}"));
    for tenant in [OTHER_TENANT, "other.example"] {
        let exec = sandbox.exec([]);
        let alone = azurerm(&[("tenant_id", tenant)]);
        let refused = below_terraform(&sandbox, &exec, &alone, &token_for(SUBSCRIPTION));
        assert_fails(refused, &[OTHER_TENANT, "subscription_id"]);

        let whole = azurerm(&[
            ("tenant_id", tenant),
            ("subscription_id", OTHER_TENANT_SUBSCRIPTION),
        ]);
        let ask = |line: &str| below_terraform(&sandbox, &exec, &whole, line);
        assert_mentions(
            &ask("account list -o=json").success().stdout,
            &[OTHER_TENANT_SUBSCRIPTION],
        );
        claims_in(ask(&token_for(OTHER_TENANT_SUBSCRIPTION)))
            .assert_is(&Identity::app().in_tenant(OTHER_TENANT));
        // The second round shows that neither needs ARM's list.
        arm.fail(Fault::status(403));
    }
}

#[cfg(unix)]
#[test]
fn after_account_set_only_a_block_that_names_its_subscription_outright_is_served() {
    use super::support::*;

    let (sandbox, _az) = laptop_in_two_tenants();
    let (exec, line) = (
        sandbox.exec([]),
        as_provider(&format!("--subscription {SUBSCRIPTION}")),
    );
    az(&exec, &format!("account set -s {SECOND_SUBSCRIPTION}")).success();
    let ask = |program: String| below_terraform(&sandbox, &exec, &program, &line);
    claims_in(ask(azurerm(&[("subscription_id", SUBSCRIPTION)])));
    for settings in [&[][..], &[("subscription_id", "${var.maybe_null}")]] {
        assert_fails(ask(azurerm(settings)), &["ARM_SUBSCRIPTION_ID"]);
    }
}
