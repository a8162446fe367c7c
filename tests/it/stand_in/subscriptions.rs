//! Subscriptions that are new, that are another account's, or that a script has chosen.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kit::*;

use super::support::*;

const NEW: &str = "99999999-0000-0000-0000-000000000009";
const IDS: &str = "account list --query [].id";

#[test]
fn one_that_is_newer_than_the_list_is_found_through_every_broker_in_between() {
    let (mut sandbox, _entra) = runner();
    let is_created = Arc::new(AtomicBool::new(false));
    let arm = Server::https({
        let is_created = Arc::clone(&is_created);
        move |_| {
            let all = [(SUBSCRIPTION, "Old"), (NEW, "New")]
                .map(|(id, name)| json!({"subscriptionId": id, "displayName": name}));
            Reply::json(
                200,
                &json!({"value": all[..=usize::from(is_created.load(SeqCst))]}),
            )
        }
    });
    let daemon = ready(sandbox.set("AZBROKER_ARM_URL", arm.url()));
    sandbox
        .set("AZBROKER_URL", &daemon.url)
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    for (line, expected) in [
        (IDS, json!([SUBSCRIPTION, NEW])),
        ("account show -s New --query id", json!(NEW)),
    ] {
        is_created.store(false, SeqCst);
        let exec = sandbox.exec([]);
        assert_eq!(az(&exec, IDS).json(), json!([SUBSCRIPTION]));
        is_created.store(true, SeqCst);
        assert_eq!(az(&exec, line).json(), expected);
    }
}

#[test]
fn arm_is_asked_again_only_for_what_may_be_new_and_its_failure_hides_nothing() {
    let (sandbox, _entra, arm) = runner_with_arm();
    let exec = sandbox.exec([]);
    let all = az(&exec, IDS).json();
    az(&exec, &format!("account show -s {SECOND_SUBSCRIPTION}")).success();
    az_token(&exec, &format!("-s {SECOND_SUBSCRIPTION}"));
    assert_eq!(arm.count(), 1);
    arm.fail(Fault::status(403));
    assert_eq!(az(&exec, IDS).json(), all);
}

#[test]
fn one_that_a_person_signs_in_to_in_mid_run_is_listed() {
    let (sandbox, real) = laptop();
    let exec = sandbox.exec([]);
    real.log_in_to([SUBSCRIPTION, NEW].map(|id| Account::new(id, Identity::person())));
    assert_eq!(az(&exec, IDS).json(), json!([SUBSCRIPTION, NEW]));
}

#[test]
fn an_applications_program_is_shown_an_id_that_arm_does_not_list() {
    let (sandbox, _entra, _arm) = runner_with_arm();
    let exec = sandbox.exec([]);
    let account = az(&exec, &format!("account show -o json --subscription {NEW}")).json();
    assert_eq!([&account["id"], &account["tenantId"]], [NEW, TENANT]);
    assert_fails(
        az(&exec, "account show -o json --subscription Nowhere"),
        &["Nowhere"],
    );
}

#[test]
fn a_provider_finds_no_default_for_an_application_that_was_given_none() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    let exec = sandbox.set("ARM_TENANT_ID", OTHER_TENANT).exec([]);
    assert_eq!(
        az(&exec, "account show").json()["id"],
        OTHER_TENANT_SUBSCRIPTION
    );
    let account = az(&exec, "account show -o=json").json();
    assert_eq!([&account["id"], &account["tenantId"]], ["", OTHER_TENANT]);
}

#[test]
fn another_accounts_is_listed_and_refused_with_that_accounts_name() {
    let (laptop, of_people) = own_profile();
    let (job, of_applications, _cloud) = private_profile("");
    for (sandbox, real, ours, other) in [
        (
            laptop,
            of_people,
            Identity::person(),
            Identity::other_person(),
        ),
        (job, of_applications, Identity::app(), Identity::other_app()),
    ] {
        let other = other.in_tenant(OTHER_TENANT);
        real.log_in_to([
            Account::new(SUBSCRIPTION, ours),
            Account::new(NEW, other.clone()),
        ]);
        let exec = sandbox.exec([]);
        let listed = az(
            &exec,
            &format!("account list --query [?id=='{NEW}'].user.name"),
        )
        .json();
        assert_eq!(listed, json!([other.name()]));
        for line in [
            as_provider(&format!("--subscription {NEW}")),
            format!("account set -s {NEW}"),
            format!("group list --subscription {NEW}"),
        ] {
            assert_fails(az(&exec, &line), &[other.name()]);
        }
        let by_name = exec
            .cmd
            .run(["az", "account", "get-access-token", "-s", "Mock 9999"]);
        assert_fails(
            by_name,
            &[other.name(), &format!("--subscription-id {NEW}")],
        );
    }
}

#[test]
fn after_account_set_a_provider_that_has_only_our_subscription_is_refused() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let exec = sandbox.exec([]);
    let by_subscription = as_provider(&format!("--subscription {SUBSCRIPTION}"));
    let by_tenant = as_provider(&format!("--tenant {TENANT}"));
    az(
        &exec,
        &format!("account set -s {SECOND_SUBSCRIPTION} -o table"),
    )
    .success();

    let for_arm = by_tenant.replace(VAULT, &sandbox.arm_resource());
    for line in [&by_subscription, &for_arm] {
        assert_fails(
            az(&exec, line),
            &[&format!("ARM_SUBSCRIPTION_ID={SECOND_SUBSCRIPTION}")],
        );
    }
    claims_in(az_with(
        &exec,
        &[("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)],
        &for_arm,
    ));
    // azuread has no subscription, and a script means what it says.
    claims_in(az(&exec, &by_tenant));
    az_token(&exec, &format!("--subscription {SUBSCRIPTION}"));

    az(&exec, &format!("account set -s {SUBSCRIPTION}")).success();
    claims_in(az(&exec, &by_subscription));
}

#[cfg(unix)]
#[test]
fn a_provider_that_spells_its_call_as_an_sdk_does_is_known_by_its_name() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let exec = sandbox.exec([]);
    az(&exec, &format!("account set -s {SECOND_SUBSCRIPTION}")).success();
    let script = format!(
        "az account get-access-token -o json --resource {VAULT} --subscription {SUBSCRIPTION}; exit $?"
    );
    let run_by = |name: &str| {
        let program = sandbox.bin().join(name);
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        exec.cmd.run([name, "-c", &script])
    };
    assert_fails(
        run_by("pulumi-resource-azure-native"),
        &["ARM_SUBSCRIPTION_ID"],
    );
    claims_in(run_by("deploy"));
}
