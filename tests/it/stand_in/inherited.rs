//! The ids and the profile that a script names in the variables that the stand-in inherits.

use kit::*;

use super::support::*;

const TOKEN: &str = "account get-access-token";

#[test]
fn an_application_serves_its_own_client_id_and_refuses_any_other() {
    let (sandbox, _entra, _arm) = runner_with_arm();
    let (exec, ours, other) = (
        sandbox.exec([]),
        Identity::app(),
        Identity::other_app().client_id,
    );
    let for_provider = [("ARM_CLIENT_ID", &*other)];
    for line in [&as_provider(""), TOKEN] {
        assert_fails(
            az_with(&exec, &for_provider, line),
            &[&other, "ARM_CLIENT_ID"],
        );
    }
    // Each tool reads its own family of variables.
    let for_sdk = [("AZURE_CLIENT_ID", &*other)];
    assert_fails(az_with(&exec, &for_sdk, &as_sdk()), &[&other]);
    claims_in(az_with(&exec, &for_sdk, &as_provider(""))).assert_is(&ours);
    claims_in(az_with(&exec, &for_sdk, TOKEN)).assert_is(&ours);

    let aliased = sandbox.exec(["--client-id-aliases", &other]);
    claims_in(az_with(&aliased, &for_provider, &as_provider(""))).assert_is(&ours);
}

#[test]
fn of_two_applications_each_tool_gets_its_own_and_a_script_the_runs() {
    let ((mut sandbox, entra), second) = (runner(), Identity::other_app());
    entra.register(Application::new(second.clone()));
    sandbox
        .set("AZURE_CLIENT_ID", &second.client_id)
        .set("AZURE_TENANT_ID", TENANT)
        .set("AZURE_CLIENT_SECRET", CLIENT_SECRET);
    let exec = sandbox.exec([]);
    claims_in(az(&exec, &as_sdk())).assert_is(&second);
    for line in [&as_provider(""), TOKEN, "account get-access-token -o json"] {
        claims_in(az_with(&exec, &[], line)).assert_is(&Identity::app());
    }
}

#[test]
fn a_host_serves_the_managed_identity_that_is_named_and_a_person_answers_for_any() {
    let ((host, _imds), (laptop, _az)) = (virtual_machine(), laptop());
    let (on_host, on_laptop) = (host.exec([]), laptop.exec([]));
    let (wanted, absent) = (Identity::assigned(2), Identity::assigned(3).client_id);
    for (name, line) in [
        ("ARM_CLIENT_ID", as_provider("")),
        ("AZURE_CLIENT_ID", as_sdk()),
    ] {
        let named = [(name, &*wanted.client_id)];
        claims_in(az_with(&on_host, &named, &line)).assert_is(&wanted);
        claims_in(az_with(&on_laptop, &named, &line)).assert_is(&Identity::person());
        assert_fails(az_with(&on_host, &[(name, &absent)], &line), &[name]);
    }
    let both = [
        ("ARM_CLIENT_ID", &*wanted.client_id),
        ("AZURE_CLIENT_ID", &absent),
    ];
    assert_fails(
        az_with(&on_host, &both, TOKEN),
        &["ARM_CLIENT_ID", "AZURE_CLIENT_ID"],
    );
}

#[test]
fn a_scripts_tenant_is_the_tokens_or_the_provider_is_refused() {
    let (mut runner, _entra, _arm) = runner_with_arm();
    let (laptop, _az) = laptop_in_two_tenants();
    runner.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    for (sandbox, identity) in [(&runner, Identity::app()), (&laptop, Identity::person())] {
        let (exec, there) = (sandbox.exec([]), identity.in_tenant(OTHER_TENANT));
        for tenant in [OTHER_TENANT, "other.example"] {
            let ask =
                |flags: &str| az_with(&exec, &[("ARM_TENANT_ID", tenant)], &as_provider(flags));
            claims_in(ask("")).assert_is(&there);
            claims_in(ask(&format!("--subscription {OTHER_TENANT_SUBSCRIPTION}")))
                .assert_is(&there);
            assert_fails(
                ask(&format!("--subscription {SUBSCRIPTION}")),
                &["ARM_TENANT_ID", OTHER_TENANT],
            );
        }
    }
}

#[test]
fn an_sdk_gets_an_applications_token_in_the_tenant_that_its_variable_names() {
    let ((runner, _entra), (laptop, _az)) = (runner(), laptop_in_two_tenants());
    let named = [("AZURE_TENANT_ID", OTHER_TENANT)];
    claims_in(az_with(&runner.exec([]), &named, &as_sdk()))
        .assert_is(&Identity::app().in_tenant(OTHER_TENANT));
    // The real az reads no such variable.
    claims_in(az_with(&laptop.exec([]), &named, &as_sdk())).assert_is(&Identity::person());
}

#[test]
fn a_word_that_names_no_tenant_leaves_az_in_its_own() {
    let (mut sandbox, _az) = laptop();
    for word in ["common", "Organizations", "consumers"] {
        let exec = sandbox.set("AZURE_TENANT_ID", word).exec([]);
        get_token(&sandbox).claims().assert_is(&Identity::person());
        for flags in ["", &format!("--tenant {word}")] {
            claims_in(az_with(
                &exec,
                &[("ARM_TENANT_ID", word)],
                &as_provider(flags),
            ))
            .assert_is(&Identity::person());
        }
    }
}

#[test]
fn in_a_daemons_shell_a_provider_never_changes_tenant_between_two_calls() {
    let (mut sandbox, real) = laptop();
    fix_port(&mut sandbox);
    let daemon = ready(&sandbox);
    sandbox.eval_env(&["--stand-in"]);
    let [by_tenant, by_subscription] = [
        format!("--tenant {TENANT}"),
        format!("--subscription {SUBSCRIPTION}"),
    ]
    .map(|flags| as_provider(&flags));
    claims_in(az_in_shell(&sandbox, &by_subscription)).assert_is(&Identity::person());

    let guest = Identity::person().in_tenant(OTHER_TENANT);
    real.log_in_to([Account::new(OTHER_TENANT_SUBSCRIPTION, guest.clone())]);
    wait_to_be(&daemon, &guest);
    claims_in(az_in_shell(&sandbox, &by_tenant)).assert_is(&Identity::person());
    assert_fails(az_in_shell(&sandbox, &by_subscription), &[SUBSCRIPTION]);
}

#[test]
fn a_profile_that_is_only_exported_in_a_daemons_shell_is_refused() {
    let (mut sandbox, real, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    sandbox
        .eval_env(&["--stand-in"])
        .set("AZBROKER_PROFILE", "admin");
    for line in [&as_provider(""), "account show", "group list", "logout"] {
        assert_fails(
            az_in_shell(&sandbox, line),
            &["AZBROKER_PROFILE", "env -p admin"],
        );
    }
    assert_eq!(real.other_calls().len(), 0);
    sandbox.eval_env(&["-p", "admin"]);
    claims_in(az_in_shell(&sandbox, &as_provider(""))).assert_is(&Identity::other_person());
}
