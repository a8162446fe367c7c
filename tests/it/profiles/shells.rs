//! `env -p` and `env --unset`.

use kit::*;

/// A request as the SDKs send it.
fn ask_as_sdk(shell: &Puppet) -> Claims {
    let call = Call::get(shell.var("IDENTITY_ENDPOINT").unwrap()).query("resource", VAULT);
    call.header("X-IDENTITY-HEADER", shell.var("IDENTITY_HEADER").unwrap())
        .send()
        .claims()
}

#[test]
fn every_route_in_a_shell_gives_that_shells_profile() {
    for callers in ["same-user", "loopback"] {
        let (mut sandbox, _az, _entra) = with_profiles();
        let (_, standard) = fix_port(sandbox.set("AZBROKER_CALLERS", callers));
        let _daemon = sandbox.serve();
        let shells = [
            (&["-p", "admin"][..], Identity::other_person()),
            (&["-p", "deploy"], Identity::app()),
            (&["--stand-in"], Identity::person()),
        ];
        let shells = shells.map(|(flags, identity)| (sandbox.eval_env(flags).puppet(), identity));
        for ((shell, _), identity) in &shells {
            assert_eq!(
                shell.var("ARM_MSI_ENDPOINT").unwrap(),
                standard.url.clone() + TOKEN_PATH
            );
            shell.ask_as_provider().claims().assert_is(identity);
            ask_as_sdk(shell).assert_is(identity);
            shell
                .run([azbroker(), "token"])
                .claims()
                .assert_is(identity);
            shell
                .run([azbroker(), "exec", "--", azbroker(), "token"])
                .claims()
                .assert_is(identity);
            shell
                .run([
                    "az",
                    "account",
                    "get-access-token",
                    "--query",
                    "accessToken",
                    "-o",
                    "tsv",
                ])
                .claims()
                .assert_is(identity);
        }
    }
}

#[test]
fn with_no_daemon_a_profiles_shell_is_never_the_users_own_identity() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let file = sandbox.path("elsewhere.toml");
    std::fs::rename(sandbox.path(SETTINGS_FILE), &file).unwrap();
    let flags = ["-p", "admin", "--config", file.to_str().unwrap()];
    sandbox
        .run([&["env"][..], &flags].concat())
        .success()
        .says(&["no daemon is running"]);
    let holder = sandbox.exec([]);

    let (shell, _process) = sandbox.eval_env(&flags).puppet();
    get_token(&sandbox)
        .claims()
        .assert_is(&Identity::other_person());
    assert_mentions(&shell.ask_as_provider().text(), &["no daemon is running"]);
    assert!(
        shell
            .var("AZURE_CONFIG_DIR")
            .unwrap()
            .ends_with("signed-out-admin")
    );
    holder.finish(0).success();
}

#[test]
fn env_refuses_a_daemon_that_lacks_the_profile_or_has_another_of_that_name() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    sandbox.write("other.toml", "[profiles.admin]\nsource = 'emulator'\n");
    let _daemon = Serve::start(&mut sandbox.command(["serve", "--config", "other.toml"]));
    for (name, words) in [
        ("admin", "not the account, tenant or client"),
        ("deploy", "has no profile deploy"),
    ] {
        sandbox.run(["env", "-p", name]).exits(1).says(&[words]);
    }
}

#[test]
fn a_signed_out_profile_still_takes_the_shell_away_from_its_last_identity() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    std::fs::remove_dir_all(profile_folder(&sandbox, "admin")).unwrap();
    let _daemon = sandbox.serve();
    sandbox
        .run(["env", "-p", "admin"])
        .success()
        .says(&["azbroker login admin"]);
    let (shell, _process) = sandbox
        .eval_env(&["-p", "deploy"])
        .eval_env(&["-p", "admin"])
        .puppet();
    assert_mentions(
        &shell.ask_as_provider().refusal("no_credential"),
        &["azbroker login admin"],
    );
}

#[test]
fn a_stray_application_is_taken_out_of_the_shell_with_a_notice() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(sandbox.use_secret(&Identity::other_app()));
    let _daemon = sandbox.serve();
    let script = sandbox
        .run(["env", "-p", "admin"])
        .success()
        .says(&["in place of ARM_CLIENT_SECRET"])
        .stdout;
    assert_no_secrets(&script);
    let (shell, _process) = sandbox.eval_env(&["-p", "admin"]).puppet();
    assert_eq!(
        [shell.var("ARM_CLIENT_SECRET"), shell.var("ARM_CLIENT_ID")],
        [None; 2]
    );
    shell
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::other_person());
}

#[test]
fn account_set_stays_in_the_shell_that_ran_it() {
    let (mut sandbox, az) = laptop_in_two_tenants();
    fix_port(&mut sandbox);
    sandbox.write(
        SETTINGS_FILE,
        format!("[profiles.mine]\nsubscription_id = {SUBSCRIPTION:?}\n"),
    );
    let _daemon = sandbox.serve();
    let [first, second] = [(); 2].map(|()| {
        sandbox
            .eval_env(&["--unset"])
            .eval_env(&["-p", "mine"])
            .puppet()
    });
    first
        .0
        .run(["az", "account", "set", "-s", SECOND_SUBSCRIPTION])
        .success();
    for ((shell, _), id) in [(&first, SECOND_SUBSCRIPTION), (&second, SUBSCRIPTION)] {
        assert_eq!(shell.run(["az", "account", "show"]).json()["id"], id);
    }
    assert_eq!(az.other_calls().len(), 0);
    let again = first
        .0
        .run([azbroker(), "env", "-p", "mine", "--format", "json"])
        .json();
    assert_ne!(
        again["set"]["AZBROKER_RUN"],
        first.0.var("AZBROKER_RUN").unwrap()
    );
}

#[test]
fn unset_leaves_the_variables_as_they_were() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let before = sandbox.puppet().0.env.clone();
    assert_eq!(sandbox.run(["env", "--unset"]).success().stdout, "");
    sandbox
        .eval_env(&["-p", "admin"])
        .eval_env(&["-p", "deploy"])
        .eval_env(&["--unset"]);
    assert_eq!(sandbox.puppet().0.env, before);
}

#[cfg(unix)]
#[test]
fn after_unset_a_shell_is_not_taken_for_the_run_or_the_profile_that_started_it() {
    let (mut sandbox, _az, _entra) = with_profiles();
    let (_, standard) = fix_port(&mut sandbox);
    let _daemon = sandbox.serve();
    let assert_is_outside = |command: &mut std::process::Command| {
        let stage = Stage::open();
        let script = r#"eval "$("$0" env --unset)"; "$@"; exit"#;
        let _shell = Process::spawn(
            command
                .args(["-c", script, azbroker()])
                .args(stage.command()),
        );
        let reply = stage
            .wait()
            .try_ask(&(standard.url.clone() + TOKEN_PATH))
            .unwrap();
        // Beside profiles, even the daemon's own identity needs variables that name it.
        reply.refusal("not_admitted");
    };
    assert_is_outside(&mut sandbox.command(["exec", "-p", "admin", "--", "/bin/sh"]));
    assert_is_outside(&mut sandbox.eval_env(&["-p", "admin"]).program("/bin/sh"));
}

#[test]
fn a_shell_is_refused_once_its_profile_is_someone_else_or_gone() {
    for callers in ["same-user", "loopback"] {
        let (mut sandbox, _az, _entra) = with_profiles();
        fix_port(sandbox.set("AZBROKER_CALLERS", callers));
        let (_daemon, original) = (
            sandbox.serve(),
            std::fs::read_to_string(sandbox.path(SETTINGS_FILE)).unwrap(),
        );
        let (shell, _process) = sandbox.eval_env(&["-p", "deploy"]).puppet();
        for changed in [
            &*original.replace(TENANT, OTHER_TENANT),
            "log_format = 'text'",
        ] {
            sandbox.write(SETTINGS_FILE, changed);
            wait_until("a refusal", || {
                let reply = shell.ask_as_provider();
                assert!(reply.status == 403 || reply.claims().is(&Identity::app()));
                reply.status == 403
            });
            assert_eq!(shell.ask_as_provider().status, 403);
            get_token(&sandbox).exits(2);
            sandbox.write(SETTINGS_FILE, &original);
            wait_until("the profile", || shell.ask_as_provider().status == 200);
            shell.ask_as_provider().claims().assert_is(&Identity::app());
        }
    }
}

#[cfg(unix)]
#[test]
fn a_start_up_files_plain_env_does_not_take_a_shell_out_of_its_profile() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = sandbox.serve();
    let shell = [
        "/bin/sh",
        "-c",
        r#"eval "$("$0" env)"; "$0" token"#,
        azbroker(),
    ];
    let under_exec = sandbox.run([&["exec", "-p", "admin", "--"][..], &shell].concat());
    let in_shell = finish(
        sandbox
            .eval_env(&["-p", "admin"])
            .program(shell[0])
            .args(&shell[1..]),
    );
    for output in [under_exec, in_shell] {
        output
            .says(&["stays with the profile admin"])
            .claims()
            .assert_is(&Identity::other_person());
    }
}

#[cfg(unix)]
#[test]
fn after_env_fails_for_a_profile_the_shell_is_nobody_until_unset() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = sandbox.serve();
    for flags in [
        "-p typo",
        "-p ../x",
        "-p admin --tenant-id other.example",
        "-p admin --config missing",
        "-p admin --url http://127.0.0.1:1",
        "-p admin --tenantid x",
        "--format bash --profile=admin",
        "--profle admin",
        "admin",
        "-p",
    ] {
        assert_shuts_out(&sandbox, flags);
    }
    sandbox.eval_env(&["-p", "admin"]);
    let file = sandbox.write("file", "");
    assert_shuts_out(sandbox.set("XDG_DATA_HOME", file), "-p deploy");
}

#[cfg(unix)]
#[track_caller]
fn assert_shuts_out(sandbox: &Sandbox, flags: &str) {
    let script =
        format!(r#"eval "$("$0" env {flags})"; "$@"; eval "$("$0" env --unset)"; "$0" token"#);
    let (mut shell, stage) = (sandbox.program("/bin/sh"), Stage::open());
    let shell = Process::spawn(
        shell
            .args(["-c", &script, azbroker()])
            .args(stage.command()),
    );
    let tool = stage.wait();
    assert_eq!(tool.ask_as_provider().status, 403, "{flags}");
    for words in [
        &[azbroker(), "token"][..],
        &["az", "account", "get-access-token"],
    ] {
        assert_ne!(tool.run(words).code, Some(0), "{flags}");
    }
    tool.exit(0);
    shell.wait().claims().assert_is(&Identity::person());
}

#[cfg(unix)]
#[test]
fn after_unset_fails_the_shell_is_as_before_and_knows_it() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    sandbox.eval_env(&["-p", "admin"]);
    let script = r#"eval "$("$0" env --unset --typo)" || "$0" token"#;
    finish(sandbox.program("/bin/sh").args(["-c", script, azbroker()]))
        .claims()
        .assert_is(&Identity::other_person());
}

#[test]
fn doctor_objects_to_a_variable_that_names_another_sign_in_than_the_shells() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    let admins_folder = profile_folder(&sandbox, "admin");
    for flags in [&[][..], &["-p", "admin"]] {
        for (name, value) in [
            ("AZBROKER_PROFILE", "deploy".into()),
            ("AZURE_CONFIG_DIR", admins_folder.with_file_name("other")),
        ] {
            let objection = format!("{name} names another sign-in");
            let says = |sandbox: &Sandbox| sandbox.run(["doctor", "--json"]).stdout;
            assert!(!says(sandbox.eval_env(flags)).contains(&objection));
            assert_mentions(&says(sandbox.set(name, value)), &[&objection]);
            sandbox.unset(name).eval_env(&["--unset"]);
        }
    }
}

#[test]
fn only_sdk_gives_an_ide_its_profile_and_nothing_else() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    let only = ["env", "--only", "sdk"];
    sandbox
        .run([&only[..], &["--format", "sh"]].concat())
        .exits(2)
        .says(&["somebody else"]);
    let file = sandbox
        .run([&only[..], &["-p", "admin"]].concat())
        .success()
        .stdout;
    let mut set = Vec::from_iter(file.lines().map(|line| line.split_once('=').unwrap()));
    set.retain(|(name, _)| !name.eq_ignore_ascii_case("no_proxy"));
    let [
        ("AZURE_TOKEN_CREDENTIALS", "prod"),
        ("IDENTITY_ENDPOINT", url),
        ("IDENTITY_HEADER", key),
    ] = set[..]
    else {
        panic!("{file}");
    };
    let call = Call::get(url)
        .query("resource", VAULT)
        .header("X-IDENTITY-HEADER", key);
    call.send().claims().assert_is(&Identity::other_person());

    sandbox.eval_env(&["-p", "admin"]);
    assert_eq!(sandbox.run(only).exits(1).says(&["-p admin"]).stdout, "");
}
