//! A profile is the identity, whatever else the environment holds.

use kit::*;

#[test]
fn runs_beside_a_daemon_each_act_as_their_own_profile() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    sandbox.eval_env(&[]);
    let runs = [
        (sandbox.exec([]), Identity::person(), None),
        (
            sandbox.exec(["-p", "admin"]),
            Identity::other_person(),
            Some("admin"),
        ),
        (
            sandbox.exec(["--profile", "deploy"]),
            Identity::app(),
            Some("deploy"),
        ),
    ];
    for (run, identity, name) in &runs {
        for run in [run, &run.nest(&sandbox, [], &[])] {
            run.cmd.ask_as_provider().claims().assert_is(identity);
            az_token(run, &format!("--resource {VAULT}")).assert_is(identity);
            assert_eq!(run.cmd.var("AZBROKER_PROFILE"), *name);
            assert_eq!(
                run.cmd.run([azbroker(), "whoami", "--json"]).json()["profile"],
                json!(name)
            );
        }
    }
    runs[1]
        .0
        .cmd
        .run([azbroker(), "token", "-p", "deploy"])
        .claims()
        .assert_is(&Identity::app());
}

#[test]
fn stray_variables_and_top_level_settings_do_not_mix_into_a_profile() {
    for (name, identity) in [
        ("admin", Identity::other_person()),
        ("deploy", Identity::app()),
    ] {
        let (mut sandbox, az, _entra) = with_profiles();
        let profiles = std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap();
        sandbox.write(
            SETTINGS_FILE,
            format!("tenant_id = {OTHER_TENANT:?}\naccount = 'dev@mock.example'\n{profiles}"),
        );
        sandbox
            .use_secret(&Identity::other_app())
            .set("AZURE_CLIENT_ID", "stray")
            .set("AZURE_CONFIG_DIR", &az.config_folder);
        let run = sandbox.exec(["-p", name]);
        run.cmd.ask_as_provider().claims().assert_is(&identity);
        run.cmd
            .run([azbroker(), "token"])
            .claims()
            .assert_is(&identity);
        assert_eq!(
            ["ARM_CLIENT_SECRET", "ARM_CLIENT_ID", "AZURE_CLIENT_ID"].map(|name| run.cmd.var(name)),
            [None; 3]
        );
        run.finish(0).says(&[
            "in place of",
            "ARM_CLIENT_SECRET",
            &format!("azbroker: {name}, "),
        ]);
    }
}

#[test]
fn the_real_az_is_the_profiles_through_the_stand_in_and_signed_out_otherwise() {
    let (sandbox, real, _entra) = with_profiles();
    let run = sandbox.exec(["-p", "admin"]);
    az(&run, "group list").success();
    let call = real.other_calls().pop().unwrap();
    assert_eq!(
        call.var("AZURE_CONFIG_DIR"),
        profile_folder(&sandbox, "admin").to_str()
    );
    assert_eq!(
        call.var("AZURE_EXTENSION_DIR"),
        real.config_folder.join("cliextensions").to_str()
    );
    assert!(
        run.cmd
            .var("AZURE_CONFIG_DIR")
            .unwrap()
            .ends_with("signed-out-admin")
    );
}

#[test]
fn another_person_an_expired_sign_in_or_none_is_refused_with_the_profiles_login() {
    let (sandbox, az, _entra) = with_profiles();
    let (folder, fix) = (profile_folder(&sandbox, "admin"), ["azbroker login admin"]);
    az.fail_next([Fault::body(
        400,
        "ERROR: AADSTS700082: Expired.\naz login --tenant \"t\"\n",
    )]);
    failed_exec(&sandbox, ["-p", "admin"]).says(&["`azbroker login admin -- --tenant t`"]);
    az.log_in_at(
        &folder,
        Account::new(OTHER_TENANT_SUBSCRIPTION, Identity::person()),
    );
    failed_exec(&sandbox, ["-p", "admin"])
        .says(&fix)
        .says(&["should be admin@"]);
    std::fs::remove_dir_all(folder).unwrap();
    failed_exec(&sandbox, ["-p", "admin"]).says(&fix);
    assert_eq!(az.other_calls().len(), 0);
}

#[test]
fn an_application_with_no_credential_takes_the_jobs_or_the_hosts_but_never_the_person() {
    let (mut sandbox, _az, _entra) = with_profiles();
    sandbox.write(
        SETTINGS_FILE,
        format!(
            "[profiles.ci]\ntenant_id = {TENANT:?}\nclient_id = {:?}",
            Identity::app().client_id
        ),
    );
    no_token(
        sandbox
            .set("AZBROKER_PROFILE", "ci")
            .set("ARM_CLIENT_SECRET", CLIENT_SECRET),
        &["no credential"],
    );
    let issuer = Issuer::github();
    get_token(sandbox.attach(&issuer))
        .claims()
        .assert_is(&Identity::app());
}

#[test]
fn a_setting_can_name_each_kind_of_credential_file() {
    for (flag, content) in [
        ("--client-secret-file", CLIENT_SECRET.into()),
        ("--client-certificate-file", fixture("client.pem")),
        ("--oidc-token-file", assertion(300).into_bytes()),
    ] {
        let (mut sandbox, _entra) = application();
        sandbox
            .set("ARM_CLIENT_CERTIFICATE", "stray")
            .write("credential", content);
        sandbox
            .run(["token", flag, "credential"])
            .claims()
            .assert_is(&Identity::app());
        sandbox
            .run(["token", flag, "PLANTED"])
            .exits(1)
            .says(&[&flag[2..].replace('-', "_")]);
    }
}

#[test]
fn a_wrong_name_or_a_broken_profile_is_refused_and_stops_no_other() {
    let (sandbox, _az, _entra) = with_profiles();
    let profiles = std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap();
    sandbox.write(
        SETTINGS_FILE,
        format!("{profiles}[profiles.broken]\nlisten = '127.0.0.1:1'\nclient_secret = 'PLANTED'"),
    );
    sandbox
        .run(["token", "-p", "prod"])
        .exits(2)
        .says(&["admin, broken, deploy"]);
    sandbox
        .run(["token", "-p", "broken"])
        .exits(2)
        .says(&["listen in the profile broken", "client_secret_file"]);
    sandbox.run(["token", "-p", "admin"]).success();
    for name in ["../up", "a/b", "Prod", ".", "a b"] {
        sandbox.run(["login", name]).exits(2).says(&["lower-case"]);
    }
    let elsewhere = ["env", "-p", "admin", "--url", "http://127.0.0.1:1"];
    let script = sandbox.run(elsewhere).exits(2).says(&["--url"]).stdout;
    assert!(!script.contains("127.0.0.1:1/"), "{script}");
    sandbox.write(SETTINGS_FILE, format!("profile = 'admin'\n{profiles}"));
    sandbox
        .run(["token"])
        .exits(2)
        .says(&["no profile is the default"]);
}

#[test]
fn profiles_lists_each_with_its_state_and_starts_no_az() {
    let (sandbox, az, _entra) = with_profiles();
    let profiles = std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap();
    for saved in saved_forms(&format!(
        "{profiles}[profiles.out]\naccount = 'a@b'\n[profiles.odd]\ncloud = 'moon'"
    )) {
        sandbox.write(SETTINGS_FILE, saved);
        let listed = sandbox.run(["profiles", "--json"]).json();
        let states = listed
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["name"], row["signed_in"], row["problem"].is_string()]));
        assert_eq!(
            Value::from_iter(states),
            json!([
                ["admin", true, false],
                ["deploy", null, false],
                ["odd", null, true],
                ["out", false, false]
            ])
        );
    }
    assert_mentions(
        &sandbox.run(["profiles"]).success().stdout,
        &["admin@mock.example", "signed out", "unknown cloud"],
    );
    assert_eq!(az.count() + az.other_calls().len(), 0);
}

#[cfg(unix)]
#[test]
fn exec_with_a_profile_and_no_command_is_the_users_shell() {
    let (mut sandbox, _az, _entra) = with_profiles();
    let mut command = sandbox
        .set("SHELL", "/bin/sh")
        .command(["exec", "-p", "admin"]);
    let shell = Process::spawn_with_input(&mut command, "echo $AZBROKER_PROFILE").wait();
    assert_eq!(shell.success().stdout, "admin\n");
}

#[test]
fn a_persons_token_without_mfa_is_warned_of_by_the_published_rule() {
    for (claims, cloud, is_warned) in [
        (json!({"idtyp": "user", "amr": ["pwd"]}), "public", true),
        (
            json!({"idtyp": "user", "amr": ["pwd", "mfa"]}),
            "public",
            false,
        ),
        (
            json!({"idtyp": "user", "amr": ["pwd"], "acrs": ["p1"]}),
            "public",
            false,
        ),
        (json!({"idtyp": "user"}), "public", false),
        (json!({"idtyp": "app", "amr": ["pwd"]}), "public", false),
        (json!({"idtyp": "user", "amr": ["pwd"]}), "china", false),
    ] {
        let (mut sandbox, host) = (Sandbox::new(), ManagedIdentity::cloud_shell());
        host.fail(Fault::body(
            200,
            &json!({"access_token": jwt(&claims), "expires_in": 3600}).to_string(),
        ));
        sandbox.attach(&host).set("AZBROKER_CLOUD", cloud);
        for said in [
            sandbox.exec([]).finish(0).stderr,
            sandbox.run(["doctor"]).stdout,
        ] {
            assert_eq!(
                said.matches("azbroker login --mfa").count(),
                usize::from(is_warned),
                "{claims} {said}"
            );
        }
    }
}

#[test]
fn a_profile_from_the_variable_keeps_inner_commands_within_the_runs_limits() {
    let (mut sandbox, _az, _entra) = with_profiles();
    sandbox
        .set("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)
        .set("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION);
    let run = sandbox
        .set("AZBROKER_PROFILE", "admin")
        .exec(["--allow-resources", STORAGE]);
    assert_eq!(
        run.cmd.var("AZURE_SUBSCRIPTION_ID"),
        Some(SECOND_SUBSCRIPTION)
    );
    run.cmd
        .run([azbroker(), "token", "--resource", VAULT])
        .exits(1)
        .says(&["allow_resources"]);
}

#[test]
fn az_config_dir_counts_inside_a_run_however_it_is_given() {
    let (sandbox, _az, _entra) = with_profiles();
    let folder = profile_folder(&sandbox, "admin");
    let outer = sandbox.exec([]);
    let inner = outer.nest(
        &sandbox,
        [],
        &[("AZBROKER_AZ_CONFIG_DIR", folder.to_str().unwrap())],
    );
    inner
        .ask(VAULT)
        .claims()
        .assert_is(&Identity::other_person());
}
