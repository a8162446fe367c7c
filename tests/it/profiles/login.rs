//! `login` and `logout`.

use std::path::Path;

use kit::*;

use super::profile;

/// Makes `az login` sign in as `name`, in whichever folder it is given.
fn signs_in_as(az: &FakeAz, name: &'static str) {
    az.on_other_call(move |call| {
        let entry = json!({"id": SUBSCRIPTION, "name": "One", "tenantId": TENANT, "isDefault": true, "user": {"name": name, "type": "user"}});
        let accounts = Vec::from_iter(call.starts_with(&["login"]).then_some(entry));
        let profile = Path::new(call.var("AZURE_CONFIG_DIR").unwrap()).join("azureProfile.json");
        std::fs::write(profile, json!({"subscriptions": accounts}).to_string()).unwrap();
        Answer::default()
    });
}

fn commands(az: &FakeAz) -> Vec<String> {
    az.other_calls()
        .iter()
        .map(|call| call.args.join(" "))
        .collect()
}

#[test]
fn a_new_profile_is_appended_however_the_file_was_saved() {
    for saved in saved_forms("# für mich\nrequest_timeout   = '20s' # slow") {
        let (sandbox, az, _entra) = with_profiles();
        let (file, users) = (
            sandbox.write(SETTINGS_FILE, &saved),
            std::fs::read(az.profile()).unwrap(),
        );
        signs_in_as(&az, "o'\"brien@mock.example");
        sandbox
            .run([
                "login",
                "prod",
                "--subscription-id",
                "One",
                "--",
                "--use-device-code",
            ])
            .success()
            .says(&["exec -p prod"]);
        assert!(std::fs::read(file).unwrap().starts_with(&saved));
        let expected = json!([{"name": "prod", "principal": "o'\"brien@mock.example", "tenant_id": TENANT, "tenant_name": null, "subscription_id": SUBSCRIPTION, "subscription_name": "One", "signed_in": true, "problem": null}]);
        assert_eq!(sandbox.run(["profiles", "--json"]).json(), expected);
        assert_eq!(commands(&az), ["login --output none --use-device-code"]);
        assert_eq!(std::fs::read(az.profile()).unwrap(), users);
    }
}

#[test]
fn logins_at_once_all_reach_a_file_that_did_not_exist() {
    let (sandbox, az, _entra) = with_profiles();
    std::fs::remove_dir_all(sandbox.path("home/.config/azbroker")).unwrap();
    signs_in_as(&az, "a@mock.example");
    for process in
        ["a", "b", "c", "d"].map(|name| Process::spawn(&mut sandbox.command(["login", name])))
    {
        process.wait().success();
    }
    assert_eq!(
        sandbox
            .run(["profiles", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn a_failed_login_or_a_file_that_cannot_take_the_profile_leaves_nothing() {
    let (sandbox, az, _entra) = with_profiles();
    let nearly_full = format!("#{}\n", "x".repeat(256 * 1024 - 10));
    let file = sandbox.write(SETTINGS_FILE, &nearly_full);
    az.on_other_call(|_| Answer::error(1, "cancelled"));
    sandbox.run(["login", "prod"]).exits(1).says(&["cancelled"]);
    assert!(!profile_folder(&sandbox, "prod").exists());
    signs_in_as(&az, "a@mock.example");
    sandbox
        .run(["login", "prod"])
        .exits(1)
        .says(&["config.toml", "limit"]);
    assert!(!profile_folder(&sandbox, "prod").exists());
    assert!(std::fs::read_to_string(file).unwrap() == nearly_full);
}

#[cfg(unix)]
#[test]
fn a_signal_during_a_first_login_leaves_no_folder() {
    let (sandbox, az, _entra) = with_profiles();
    az.on_other_call(|call| {
        call.wait_until_gone();
        Answer::default()
    });
    let login = Process::spawn(&mut sandbox.command(["login", "prod"]));
    wait_until("az login", || !az.other_calls().is_empty());
    login.signal(libc::SIGINT);
    assert_eq!(login.wait().signal, Some(libc::SIGINT));
    assert!(!profile_folder(&sandbox, "prod").parent().unwrap().exists());
}

#[test]
fn login_checks_who_signed_in_and_mfa_signs_out_first() {
    let (sandbox, az, _entra) = with_profiles();
    signs_in_as(&az, "somebody@mock.example");
    sandbox
        .run(["login", "admin"])
        .exits(1)
        .says(&["somebody@", "should be admin@", "--fresh"]);
    signs_in_as(&az, "admin@mock.example");
    sandbox
        .run(["login", "admin", "--mfa", "--tenant-id", TENANT])
        .success();
    sandbox.run(["logout", "admin"]).success();
    sandbox.run(["logout", "admin"]).success();
    sandbox
        .run(["logout", "deploy"])
        .exits(1)
        .says(&["no sign-in of its own"]);

    let challenge = base64(r#"{"access_token":{"acrs":{"essential":true,"values":["p1"]}}}"#);
    let with_mfa = format!(
        "login --output none --tenant {TENANT} --allow-no-subscriptions --scope {}/.default --claims-challenge {challenge}",
        sandbox.arm_resource()
    );
    assert_eq!(
        commands(&az),
        [
            "login --output none --allow-no-subscriptions",
            "account clear",
            &with_mfa,
            "account clear"
        ]
    );
    let folder = profile_folder(&sandbox, "admin");
    assert!(
        az.other_calls()
            .iter()
            .all(|call| call.var("AZURE_CONFIG_DIR") == folder.to_str())
    );
}

#[test]
fn an_application_is_added_from_its_flags_once_its_credential_works() {
    let (sandbox, az, _entra) = with_profiles();
    let client = Identity::other_app().client_id;
    let login = || {
        sandbox.run([
            "login",
            "ci",
            "--tenant-id",
            TENANT,
            "--client-id",
            &client,
            "--client-secret-file",
            "key",
        ])
    };
    sandbox.write("key", "PLANTED-wrong");
    login().exits(1).says(&["AADSTS7000215"]);
    sandbox.write("key", CLIENT_SECRET);
    login().success();
    assert_no_secrets(&std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap());
    finish(
        sandbox
            .command(["token", "-p", "ci"])
            .current_dir(sandbox.home()),
    )
    .claims()
    .assert_is(&Identity::other_app());
    assert_eq!(commands(&az), [""; 0]);
}

#[test]
fn a_profile_with_no_folder_never_signs_the_users_own_az_in_or_out() {
    let (sandbox, az, _entra) = with_profiles();
    sandbox.write(
        SETTINGS_FILE,
        format!("[profiles.t]\ntenant_id = {TENANT:?}"),
    );
    sandbox
        .run(["login", "t", "--fresh", "--subscription-id", SUBSCRIPTION])
        .success()
        .says(&["stays as it was", "profiles set t"]);
    sandbox
        .run(["login", "fake", "--source", "emulator"])
        .success();
    sandbox.run(["token", "-p", "fake"]).success();
    assert_eq!(commands(&az), [""; 0]);
}

#[test]
fn a_stray_subscription_is_not_saved_in_a_new_profile() {
    let (mut sandbox, az, _entra) = with_profiles();
    signs_in_as(&az, "a@mock.example");
    sandbox
        .set("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)
        .run(["login", "new"])
        .success()
        .says(&["subscription One"]);
    assert_eq!(profile(&sandbox, "new")["subscription_id"], SUBSCRIPTION);
}

#[test]
fn under_a_signed_out_profile_the_stand_in_changes_only_that_profiles_folder() {
    let (mut sandbox, real, _entra) = with_profiles();
    let folder = profile_folder(&sandbox, "admin");
    std::fs::remove_file(folder.join("azureProfile.json")).unwrap();
    let run = sandbox.exec(["--lazy", "-p", "admin"]);
    for line in ["login", "logout", "config set a.b=c"] {
        az(&run, line).success();
        assert_eq!(
            real.other_calls().pop().unwrap().var("AZURE_CONFIG_DIR"),
            folder.to_str()
        );
    }
    run.finish(0);

    fix_port(&mut sandbox);
    let _daemon = Serve::start(&mut sandbox.command(["serve", "-p", "admin"]));
    let stand_in = format!(
        "{}/az",
        sandbox.eval_env(&["--stand-in"]).var("AZBROKER_STAND_IN")
    );
    finish(sandbox.program(stand_in).arg("login"))
        .exits(1)
        .says(&["azbroker login admin"]);
    assert_eq!(real.other_calls().len(), 3);
}

#[test]
fn the_advice_names_the_settings_file_or_the_folder_that_was_used() {
    let (sandbox, _az, _entra) = with_profiles();
    let (file, folder) = (sandbox.path("work.toml"), sandbox.path("empty"));
    std::fs::rename(sandbox.path(SETTINGS_FILE), &file).unwrap();
    let run = sandbox.exec(["--config", "work.toml", "-p", "admin"]);
    run.cmd
        .run([azbroker(), "login", "admin"])
        .exits(2)
        .says(&["--config"]);
    run.finish(0);
    // Windows cannot remove the folder while a process of the run still uses it.
    wait_until("the sign-in to be removed", || {
        std::fs::remove_dir_all(profile_folder(&sandbox, "admin")).is_ok()
    });
    failed_exec(&sandbox, ["--config", "work.toml", "-p", "admin"])
        .says(&["azbroker login admin --config '", "work.toml'"]);
    failed_exec(&sandbox, ["--az-config-dir", folder.to_str().unwrap()]).says(&[&format!(
        "azbroker login --az-config-dir '{}'",
        folder.display()
    )]);
}
