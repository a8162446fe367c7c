//! Under limits, a call that goes to the real `az` gets its tokens from the broker.

use kit::*;

use super::support::*;

#[test]
fn a_resource_that_is_not_allowed_is_refused_and_recorded() {
    let (sandbox, _real) = own_profile();
    let log = sandbox.path("audit.log");
    let exec = sandbox.exec([
        "--allow-resources",
        VAULT,
        "--audit-log",
        log.to_str().unwrap(),
    ]);
    let allowed = az(&exec, "keyvault secret list").json();
    assert_eq!(allowed["account"]["objectId"], Identity::person().object_id);
    az(&exec, "group delete --name prod")
        .exits(1)
        .says(&["allow_resources"]);
    exec.finish(0).success();
    wait_until("the refusal's line", || {
        std::fs::read_to_string(&log)
            .unwrap()
            .contains("not_allowed")
    });
}

#[test]
fn each_limit_keeps_the_users_sign_in_from_the_real_az_in_inner_runs_too() {
    let (sandbox, real) = own_profile();
    let (log, person) = (sandbox.path("audit.log"), Identity::person());
    for limit in [
        ["--audit-log", log.to_str().unwrap()],
        ["--allow-tenants", TENANT],
        ["--expect-principal", &person.object_id],
    ] {
        let outer = sandbox.exec(limit);
        for exec in [&outer, &outer.nest(&sandbox, [], &[])] {
            assert_eq!(
                az(exec, "group list").json()["account"]["objectId"],
                person.object_id
            );
            let folder = config_folder(&real.other_calls().pop().unwrap());
            assert!(folder.starts_with(exec.cmd.var("AZBROKER_STAND_IN").unwrap()));
            let elsewhere = format!("group list --subscription {OTHER_TENANT_SUBSCRIPTION}");
            assert_fails(az(exec, &elsewhere), &[OTHER_TENANT]);
        }
    }
}

#[test]
fn a_person_can_still_sign_in_again() {
    let (sandbox, real) = own_profile();
    az(&sandbox.exec(["--allow-tenants", TENANT]), "login").success();
    assert_eq!(config_folder(&real.other_calls()[0]), real.config_folder);
}
