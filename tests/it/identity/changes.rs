//! The identity is visible and never changes silently.

use kit::*;

#[test]
fn a_person_answers_for_cis_client_id_with_one_notice_for_each() {
    let (sandbox, az) = laptop();
    let exec = sandbox.exec([]);
    let ids = [Identity::assigned(1).client_id, Identity::app().client_id];
    for id in &ids {
        for resource in [VAULT, STORAGE, VAULT] {
            exec.ask_as(id, resource)
                .claims()
                .assert_is(&Identity::person());
        }
    }
    assert_eq!(az.count_for(VAULT), 1);
    let log = exec.finish(0).success().stderr;
    for id in &ids {
        assert_eq!(
            log.lines().filter(|line| line.contains(id)).count(),
            1,
            "{log}"
        );
    }
}

#[test]
fn a_laptop_with_cis_variables_and_a_silent_imds_runs_as_the_person() {
    let (mut sandbox, _az) = laptop();
    let imds = ManagedIdentity::imds([]);
    imds.fail(Fault::Silent);
    let ci = Identity::assigned(1);
    sandbox
        .attach(&imds)
        .name_client(&ci)
        .set("ARM_USE_MSI", "true");
    let exec = sandbox.exec([]);
    exec.ask_as(&ci.client_id, VAULT)
        .claims()
        .assert_is(&Identity::person());
    exec.finish(0)
        .success()
        .says(&[&ci.client_id, Identity::person().name()]);
}

#[test]
fn a_service_principal_refuses_another_client_id() {
    let (runner, _entra) = runner();
    let (signed_in, az) = laptop();
    az.log_in(Identity::app());
    let (own, other) = (Identity::app().client_id, Identity::other_app().client_id);
    for sandbox in [runner, signed_in] {
        let serve = sandbox.serve();
        serve.ask_as(&own.to_uppercase(), VAULT).token();
        let text = serve.ask_as(&other, VAULT).refusal("wrong_identity");
        assert_mentions(&text, &[&own, &other, "client_id_aliases"]);
        let by_object = serve
            .call(VAULT)
            .query("object_id", &Identity::other_app().object_id);
        by_object.send().refusal("wrong_identity");
    }
}

#[test]
fn an_alias_is_answered_as_our_own_principal() {
    let (runner, _entra) = runner();
    let (machine, _imds) = virtual_machine();
    let alias = Identity::assigned(1).client_id;
    for (mut sandbox, own) in [(runner, Identity::app()), (machine, Identity::system())] {
        sandbox.set("AZBROKER_CLIENT_ID_ALIASES", format!("unused,{alias}"));
        sandbox
            .serve()
            .ask_as(&alias, VAULT)
            .claims()
            .assert_is(&own);
    }
}

#[test]
fn a_token_from_another_tenant_is_never_served() {
    let (mut sandbox, _imds) = virtual_machine();
    sandbox.set("ARM_TENANT_ID", OTHER_TENANT);
    let text = sandbox.serve().ask(VAULT).refusal("wrong_identity");
    assert_mentions(&text, &[TENANT, OTHER_TENANT]);

    let person = Identity::person().in_tenant(OTHER_TENANT);
    let az = sandbox.az();
    az.log_in(person.clone());
    get_token(&sandbox).claims().assert_is(&person);
}

#[test]
fn expect_principal_serves_no_other() {
    let (mut sandbox, _imds) = virtual_machine();
    let expected = [
        Identity::system().object_id,
        Identity::assigned(1).client_id,
    ];
    let serve = sandbox
        .set("AZBROKER_EXPECT_PRINCIPAL", expected.join(","))
        .serve();
    serve.ask(VAULT).token();
    serve.ask_as(&expected[1], VAULT).token();
    let other = serve.ask_as(&Identity::assigned(2).client_id, VAULT);
    assert_mentions(&other.refusal("wrong_identity"), &["expect_principal"]);

    let _az = sandbox.signed_in_az();
    failed_exec(&sandbox, []).says(&["expect_principal"]);
}

#[test]
fn an_unreadable_token_is_served_as_the_source_reports_unless_a_principal_is_expected() {
    let (mut sandbox, az) = laptop();
    az.issue_opaque_tokens();
    assert_mentions(&get_token(&sandbox).success().stdout, &["opaque"]);
    let whoami = sandbox.run(["whoami", "--json"]).json();
    assert_eq!(whoami["name"], Identity::person().name());
    sandbox.set("AZBROKER_EXPECT_PRINCIPAL", Identity::person().object_id);
    get_token(&sandbox).exits(1).says(&["expect_principal"]);
}

#[test]
fn exec_refuses_the_tokens_of_a_principal_who_signs_in_during_the_run() {
    let (sandbox, az) = laptop();
    let exec = sandbox.exec([]);
    exec.ask(&sandbox.graph_resource()).token();
    az.log_in(Identity::other_person());
    let text = exec.ask(VAULT).refusal("wrong_identity");
    assert_mentions(
        &text,
        &[Identity::person().name(), Identity::other_person().name()],
    );
    az.log_in(Identity::person());
    wait_to_be(&exec, &Identity::person());
}

#[test]
fn exec_stays_with_its_account_through_az_account_set() {
    let (sandbox, az) = laptop();
    az.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(SECOND_SUBSCRIPTION, Identity::other_person()),
    ]);
    let exec = sandbox.exec([]);
    az.set_account(SECOND_SUBSCRIPTION);
    exec.ask(VAULT).claims().assert_is(&Identity::person());
}

#[test]
fn exec_refuses_a_managed_identity_that_was_replaced() {
    let (sandbox, imds) = virtual_machine();
    let exec = sandbox.exec([]);
    imds.set_identities([Identity::assigned(3)]);
    exec.ask(VAULT).refusal("wrong_identity");
}

#[test]
fn allow_resources_matches_exactly() {
    let (mut sandbox, az) = laptop();
    let serve = sandbox.set("AZBROKER_ALLOW_RESOURCES", VAULT).serve();
    serve.ask(VAULT).token();
    for resource in [
        STORAGE,
        &format!("{VAULT}/"),
        &format!("{VAULT}.example"),
        &VAULT[..15],
    ] {
        assert_mentions(
            &serve.ask(resource).refusal("not_allowed"),
            &["allow_resources"],
        );
    }
    assert_eq!(az.count(), 1);
}
