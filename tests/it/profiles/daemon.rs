//! One daemon that serves every profile.

use kit::*;

fn settings(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap()
}

#[test]
fn each_profile_has_its_own_identity_and_cache_whatever_the_daemons_own_flags_say() {
    let (mut sandbox, az, _entra) = with_profiles();
    sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let daemon =
        Serve::start(&mut sandbox.command(["serve", "--account", Identity::person().name()]));
    let (admin, deploy) = (
        ServedProfile::at(&daemon, &sandbox, "admin"),
        ServedProfile::at(&daemon, &sandbox, "deploy"),
    );
    for _ in 0..2 {
        with_key(&daemon, "azbroker")
            .send()
            .claims()
            .assert_is(&Identity::person());
        admin
            .ask(VAULT)
            .claims()
            .assert_is(&Identity::other_person());
        deploy.ask(VAULT).claims().assert_is(&Identity::app());
    }
    assert_eq!(az.count_for(VAULT), 2);

    let before = [&admin, &deploy].map(|broker| broker.ask(VAULT).token());
    tell(&sandbox, &daemon, &["flush", "-p", "admin"]).success();
    assert_ne!(admin.ask(VAULT).token(), before[0]);
    assert_eq!(deploy.ask(VAULT).token(), before[1]);
    tell(&sandbox, &daemon, &["flush"]).success();
    assert_ne!(deploy.ask(VAULT).token(), before[1]);
}

#[test]
fn a_change_to_the_file_needs_no_restart_and_a_broken_profile_stops_no_other() {
    let (sandbox, _az, _entra) = with_profiles();
    let (daemon, original) = (sandbox.serve(), settings(&sandbox));
    let (deploy, new) = (
        ServedProfile::at(&daemon, &sandbox, "deploy"),
        ServedProfile::at(&daemon, &sandbox, "new"),
    );
    let token = deploy.ask(VAULT).token();
    assert_mentions(
        &new.ask(VAULT).refusal("invalid_request"),
        &["no profile new", "azbroker env -p NAME"],
    );

    sandbox.write(SETTINGS_FILE, format!("{original}[profiles.new]\nsource = 'emulator'\nclient_id = 'first'\n[profiles.bad]\ntenant = 1\n"));
    assert_eq!(new.ask(VAULT).claims()["appid"], "first");
    assert_mentions(
        &ServedProfile::at(&daemon, &sandbox, "bad")
            .ask(VAULT)
            .refusal("invalid_request"),
        &["tenant_id"],
    );
    assert_eq!(deploy.ask(VAULT).token(), token);

    sandbox.write(SETTINGS_FILE, settings(&sandbox).replace("first", "second"));
    wait_until("the change", || {
        new.ask(VAULT).claims()["appid"] == "second"
    });
    sandbox.write(SETTINGS_FILE, original);
    wait_until("the removal", || new.ask(VAULT).status == 403);
}

#[test]
fn a_half_written_file_keeps_the_last_good_one_in_force_with_a_log_line() {
    let (sandbox, _az, _entra) = with_profiles();
    let (daemon, whole) = (sandbox.serve(), settings(&sandbox));
    let deploy = ServedProfile::at(&daemon, &sandbox, "deploy");
    let cuts = [whole.find(TENANT).unwrap() + 5, 0];
    for (before, cut) in cuts.into_iter().enumerate() {
        sandbox.write(SETTINGS_FILE, &whole[..cut]);
        wait_until("the log line", || {
            deploy.ask(VAULT).claims().assert_is(&Identity::app());
            daemon
                .log()
                .matches("the profiles stay as they were")
                .count()
                > before
        });
        sandbox.run(["token", "-p", "deploy"]).exits(2);
    }
}

#[test]
fn someone_else_in_a_profiles_folder_is_refused_with_login_as_the_fix() {
    let (sandbox, az, _entra) = with_profiles();
    let daemon = sandbox.serve();
    let admin = ServedProfile::at(&daemon, &sandbox, "admin");
    admin.ask(VAULT).token();
    az.log_in_at(
        &profile_folder(&sandbox, "admin"),
        Account::new(SUBSCRIPTION, Identity::person()),
    );
    let refusal = wait_for("a refusal", || {
        let reply = admin.ask(VAULT);
        assert!(reply.status != 200 || reply.claims().is(&Identity::other_person()));
        (reply.status != 200).then(|| reply.text())
    });
    assert_mentions(&refusal, &["azbroker login admin"]);
}

#[test]
fn a_profile_that_is_commented_out_is_refused_and_holds_up_no_other_edit() {
    let (sandbox, _az, _entra) = with_profiles();
    let (daemon, original) = (sandbox.serve(), settings(&sandbox));
    let [admin, deploy] =
        ["admin", "deploy"].map(|name| ServedProfile::at(&daemon, &sandbox, name));
    deploy.ask(VAULT).token();
    let edited = original.replace("account =", "# account =");
    sandbox.write(
        SETTINGS_FILE,
        format!("{edited}allow_resources = [{STORAGE:?}]\n"),
    );
    wait_until("the new limit", || deploy.ask(VAULT).status == 403);
    deploy.ask(STORAGE).token();
    assert_mentions(&admin.ask(VAULT).refusal("invalid_request"), &["empty"]);
}

#[test]
fn a_profile_opens_only_to_its_own_key() {
    for callers in ["same-user", "loopback", "key"] {
        let (mut sandbox, _az, _entra) = with_profiles();
        set_key(sandbox.set("AZBROKER_CALLERS", callers), KEY);
        let daemon = sandbox.set("RUST_LOG", "trace").serve();
        let [admin, deploy] =
            ["admin", "deploy"].map(|name| ServedProfile::at(&daemon, &sandbox, name));
        admin
            .ask(VAULT)
            .claims()
            .assert_is(&Identity::other_person());
        with_key(&daemon, KEY)
            .send()
            .claims()
            .assert_is(&Identity::person());
        admin.endpoint.ask(VAULT).refusal("not_admitted");
        for key in [KEY, "azbroker", "", &deploy.key] {
            with_key(&admin, key).send().refusal("not_admitted");
        }
        with_key(&daemon, &admin.key).send().refusal("not_admitted");
        let whoami = Call::get(&format!("{}/azbroker/v1/whoami", admin.url));
        whoami
            .header("X-IDENTITY-HEADER", KEY)
            .send()
            .refusal("not_admitted");
        assert!(!stop(&sandbox, daemon).stderr.contains(&admin.key));
    }
}

#[test]
fn a_provider_needs_the_key_among_its_variables_and_a_new_secret_ends_the_old_keys() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let daemon = sandbox.serve();
    let (shell, _process) = in_shell(&sandbox, &["-p", "deploy"], &[]);
    shell.ask_as_provider().claims().assert_is(&Identity::app());

    let secret = sandbox.path("home/.local/share/azbroker/profile-secret");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&secret.metadata().unwrap()) & 0o077,
        0
    );
    std::fs::remove_file(secret).unwrap();
    wait_until("the old key to end", || {
        shell.ask_as_provider().status == 403
    });
    let (renewed, _process) = in_shell(&sandbox, &["-p", "deploy"], &[]);
    renewed
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::app());

    sandbox.set("AZBROKER_URL", format!("{}/profiles/deploy", daemon.url));
    let reply = sandbox
        .puppet()
        .0
        .try_ask(&(daemon.url.clone() + TOKEN_PATH));
    assert_mentions(&reply.unwrap().refusal("not_admitted"), &["env -p deploy"]);
}

#[test]
fn a_shell_is_refused_once_a_profile_implies_another_account_or_tenant() {
    let (mut sandbox, az) = laptop_in_two_tenants();
    fix_port(&mut sandbox);
    for (folder, person) in [
        ("one", Identity::person()),
        ("two", Identity::other_person()),
    ] {
        let folder = sandbox.path(&format!("home/.config/azbroker/{folder}"));
        az.log_in_at(&folder, Account::new(SUBSCRIPTION, person));
    }
    let _daemon = sandbox.serve();
    for (setting, before, after) in [
        ("az_config_dir", "one", "two"),
        ("subscription_id", SUBSCRIPTION, OTHER_TENANT_SUBSCRIPTION),
    ] {
        let set = |value| {
            sandbox.write(
                SETTINGS_FILE,
                format!("[profiles.mine]\n{setting} = {value:?}\n"),
            )
        };
        set(before);
        let (shell, _process) = in_shell(&sandbox, &["-p", "mine"], &[]);
        shell
            .ask_as_provider()
            .claims()
            .assert_is(&Identity::person());
        set(after);
        let refusal = wait_for("a refusal", || {
            let reply = shell.ask_as_provider();
            assert!(reply.status == 403 || reply.claims().is(&Identity::person()));
            (reply.status == 403).then_some(reply)
        });
        refusal.refusal("wrong_identity");
    }
}

#[test]
fn a_thousand_profiles_are_listed_and_served() {
    let sandbox = Sandbox::new();
    let table =
        |number| format!("[profiles.p{number}]\nsource = 'emulator'\nclient_id = 'p{number}'\n");
    sandbox.write(SETTINGS_FILE, String::from_iter((0..1000).map(table)));
    assert_eq!(
        sandbox
            .run(["profiles", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        1000
    );
    let daemon = sandbox.serve();
    let last = ServedProfile::at(&daemon, &sandbox, "p999");
    assert_eq!(last.ask(VAULT).claims()["appid"], "p999");
}

#[test]
fn a_file_at_its_limit_gets_no_new_profile_and_a_flood_of_mistakes_is_cut_short() {
    let sandbox = emulated();
    let full = format!("#{}\n", "x".repeat(256 * 1024 - 10));
    sandbox.write(SETTINGS_FILE, &full);
    let login = ["login", "new", "--source", "emulator", "--client-id", "new"];
    sandbox.run(login).exits(1).says(&["limit"]);
    assert_eq!(settings(&sandbox), full);

    let unknown = |number| format!("k{number:05} = 1\n");
    sandbox.write(SETTINGS_FILE, String::from_iter((0..12_000).map(unknown)));
    get_token(&sandbox).exits(2).says(&["k00000", "11950 more"]);
}

#[test]
fn a_name_never_becomes_a_path_and_a_run_serves_no_profile() {
    let (sandbox, _az, _entra) = with_profiles();
    let daemon = sandbox.serve();
    for name in ["..", "%2e%2e", "Admin", "admin%2f"] {
        ServedProfile::at(&daemon, &sandbox, name)
            .ask(VAULT)
            .refusal("invalid_request");
    }
    assert_eq!(
        ServedProfile::at(&sandbox.exec([]), &sandbox, "admin")
            .ask(VAULT)
            .status,
        403
    );
}
