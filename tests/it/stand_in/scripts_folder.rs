//! An `az` folder that a script, an `.envrc` or a kubeconfig names in `AZURE_CONFIG_DIR`.

use kit::*;

use super::support::*;

/// A folder in which the real `az` is signed in as another person, in the second subscription.
fn signed_in_folder(sandbox: &Sandbox, real: &FakeAz) -> String {
    let folder = sandbox.path("own");
    real.log_in_at(
        &folder,
        Account::new(SECOND_SUBSCRIPTION, Identity::other_person()),
    );
    folder.display().to_string()
}

fn login_as(identity: &Identity) -> String {
    format!(
        "login --service-principal -u {} -p x --tenant {TENANT}",
        identity.client_id
    )
}

#[test]
fn every_call_goes_to_the_real_az_there_and_leaves_a_profile_alone() {
    let (sandbox, real, _entra) = with_profiles();
    make_real(&real);
    let folder = signed_in_folder(&sandbox, &real);
    real.log_in_at(
        &profile_folder(&sandbox, "admin"),
        Account::new(SUBSCRIPTION, Identity::other_person()),
    );
    let of_profile =
        || std::fs::read(profile_folder(&sandbox, "admin").join("azureProfile.json")).unwrap();
    let (before, exec) = (of_profile(), sandbox.exec(["-p", "admin"]));
    let there = |line: &str| az_with(&exec, &[("AZURE_CONFIG_DIR", &folder)], line);

    assert_eq!(there(&as_sdk()).json()["subscription"], SECOND_SUBSCRIPTION);
    for line in [
        &*login_as(&Identity::app()),
        "account show",
        "group list",
        "config get",
        "logout",
    ] {
        there(line).success();
        let call = real.other_calls().pop().unwrap();
        assert_eq!(
            (call.args.join(" "), call.var("AZURE_CONFIG_DIR")),
            (line.into(), Some(&*folder))
        );
    }
    assert_eq!(of_profile(), before);
    there(&as_sdk()).exits(1).says(&["az login"]);
}

#[test]
fn our_subscription_does_not_outrank_its_default() {
    let (sandbox, real) = own_profile();
    let (folder, exec) = (signed_in_folder(&sandbox, &real), sandbox.exec([]));
    let ask = |subscription: &str| {
        let variables = [
            ("AZURE_CONFIG_DIR", &*folder),
            ("ARM_SUBSCRIPTION_ID", subscription),
        ];
        az_with(
            &exec,
            &variables,
            &as_provider(&format!("--subscription {subscription}")),
        )
    };
    assert_fails(
        ask(SUBSCRIPTION),
        &[&format!("ARM_SUBSCRIPTION_ID={SECOND_SUBSCRIPTION}")],
    );
    claims_in(ask(SECOND_SUBSCRIPTION)).assert_is(&Identity::other_person());
}

#[test]
fn a_login_as_the_runs_application_is_answered_and_lasts_until_the_logout() {
    let (sandbox, _real, _cloud) = private_profile(SUBSCRIPTION);
    let folder = sandbox.path("own").display().to_string();
    for exec in [sandbox.exec([]), sandbox.exec(["--allow-tenants", TENANT])] {
        let there = |line: &str| az_with(&exec, &[("AZURE_CONFIG_DIR", &folder)], line);
        there(&as_sdk()).exits(1);
        there(&login_as(&Identity::app())).success();
        claims_in(there(&as_sdk())).assert_is(&Identity::app());

        there(&format!("account set -s {SECOND_SUBSCRIPTION}")).success();
        let account = there("group list").json()["account"].take();
        assert_eq!(
            [&account["id"], &account["objectId"]],
            [SECOND_SUBSCRIPTION, &Identity::app().object_id]
        );
        assert_eq!(az(&exec, "account show").json()["id"], SUBSCRIPTION);

        there("logout").success();
        there(&as_sdk()).exits(1);
    }
}

#[test]
fn a_tool_that_had_the_runs_credential_is_not_moved_by_the_folder() {
    let (sandbox, real, _cloud) = private_profile(SUBSCRIPTION);
    let (folder, exec) = (signed_in_folder(&sandbox, &real), sandbox.exec([]));
    let variables = [
        ("AZURE_CONFIG_DIR", &*folder),
        ("AZURE_CLIENT_ID", &Identity::app().client_id),
    ];
    claims_in(az_with(&exec, &variables, &as_provider(""))).assert_is(&Identity::app());
    assert_fails(
        az_with(&exec, &variables, &as_sdk()),
        &["AZURE_CLIENT_ID", "AZURE_CONFIG_DIR"],
    );
}

#[test]
fn the_users_own_folder_is_no_way_out_of_a_run() {
    let (mut sandbox, real, _cloud) = private_profile(SUBSCRIPTION);
    let (default, named) = (
        real.config_folder.display().to_string(),
        signed_in_folder(&sandbox, &real),
    );
    for (at_start, folder) in [("", &default), (&named, &named)] {
        let exec = sandbox.set("AZURE_CONFIG_DIR", at_start).exec([]);
        claims_in(az_with(&exec, &[("AZURE_CONFIG_DIR", folder)], &as_sdk()))
            .assert_is(&Identity::app());
    }
}

#[test]
fn under_limits_it_is_refused() {
    let (sandbox, real) = own_profile();
    let (folder, exec) = (
        signed_in_folder(&sandbox, &real),
        sandbox.exec(["--allow-tenants", TENANT]),
    );
    for line in [&*as_sdk(), "group list", &login_as(&Identity::app())] {
        assert_fails(
            az_with(&exec, &[("AZURE_CONFIG_DIR", &folder)], line),
            &["AZURE_CONFIG_DIR", "limits"],
        );
    }
    assert_eq!(real.other_calls().len(), 0);
}

#[test]
fn in_a_daemons_shell_it_is_followed() {
    let (mut sandbox, real) = own_profile();
    fix_port(&mut sandbox);
    let (_daemon, folder) = (ready(&sandbox), signed_in_folder(&sandbox, &real));
    sandbox
        .eval_env(&["--stand-in"])
        .set("AZURE_CONFIG_DIR", folder);
    claims_in(az_in_shell(&sandbox, &as_provider(""))).assert_is(&Identity::other_person());
    sandbox.set("AZURE_CONFIG_DIR", &real.config_folder);
    claims_in(az_in_shell(&sandbox, &as_provider(""))).assert_is(&Identity::person());
}
