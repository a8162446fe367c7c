//! One daemon that serves every profile.

use kit::*;

fn of_profile(daemon: &Endpoint, name: &str) -> Endpoint {
    Endpoint {
        url: format!("{}/profiles/{name}", daemon.url),
    }
}

fn settings(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap()
}

#[test]
fn each_profile_has_its_own_identity_and_cache_whatever_the_daemons_own_flags_say() {
    let (mut sandbox, az, _entra) = with_profiles();
    sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let daemon =
        Serve::start(&mut sandbox.command(["serve", "--account", Identity::person().name()]));
    let (admin, deploy) = (of_profile(&daemon, "admin"), of_profile(&daemon, "deploy"));
    for _ in 0..2 {
        daemon.ask(VAULT).claims().assert_is(&Identity::person());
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
    let (deploy, new) = (of_profile(&daemon, "deploy"), of_profile(&daemon, "new"));
    let token = deploy.ask(VAULT).token();
    assert_mentions(
        &new.ask(VAULT).refusal("invalid_request"),
        &["azbroker login new"],
    );

    sandbox.write(SETTINGS_FILE, format!("{original}[profiles.new]\nsource = 'emulator'\nclient_id = 'first'\n[profiles.bad]\ntenant = 1\n"));
    assert_eq!(new.ask(VAULT).claims()["appid"], "first");
    assert_mentions(
        &of_profile(&daemon, "bad")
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
    let deploy = of_profile(&daemon, "deploy");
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
    let admin = of_profile(&daemon, "admin");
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
fn a_containers_key_opens_the_daemons_own_identity_and_no_profile() {
    let (mut sandbox, _az, _entra) = with_profiles();
    set_key(&mut sandbox, KEY);
    let daemon = sandbox
        .set("AZBROKER_ALLOW_HOSTS", "host.docker.internal")
        .serve();
    let from_container = |broker: &Endpoint| {
        with_key(broker, KEY)
            .without("Host")
            .header("Host", "host.docker.internal")
            .send()
    };
    from_container(&daemon).token();
    from_container(&of_profile(&daemon, "admin")).refusal("not_admitted");
    with_key(&of_profile(&daemon, "admin"), KEY).send().token();
}

#[test]
fn a_name_never_becomes_a_path_and_a_run_serves_no_profile() {
    let (sandbox, _az, _entra) = with_profiles();
    let daemon = sandbox.serve();
    for name in ["..", "%2e%2e", "Admin", "admin%2f"] {
        of_profile(&daemon, name)
            .ask(VAULT)
            .refusal("invalid_request");
    }
    assert_eq!(
        of_profile(&sandbox.exec([]), "admin").ask(VAULT).status,
        403
    );
}
