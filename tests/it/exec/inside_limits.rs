//! Nothing that we offer takes a command out of its run's limits.

use kit::*;

const LIMITS: [&str; 4] = ["--allow-resources", VAULT, "--audit-log", "audit.jsonl"];

fn refusals(sandbox: &Sandbox) -> usize {
    let log = std::fs::read_to_string(sandbox.path("audit.jsonl")).unwrap();
    log.matches(r#""outcome":"not_allowed""#).count()
}

/// Runs `azbroker WORDS` in the run, with `variables` added, and waits for its refusal to be recorded.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, run: &Exec, words: &[&str], variables: &[(&str, &str)]) {
    let before = refusals(sandbox);
    let mut command = sandbox.command(words);
    command.env_clear().envs(&run.cmd.env);
    command.envs(variables.iter().copied());
    let output =
        Process::spawn_with_input(&mut command, "protocol=https\nhost=dev.azure.com\n\n").wait();
    assert_ne!(output.code, Some(0), "{words:?}");
    assert!(!output.stdout.contains("eyJ"), "{words:?}");
    wait_until(&format!("a line for {words:?}"), || {
        refusals(sandbox) > before
    });
}

#[test]
fn every_way_to_another_sign_in_is_refused_and_recorded() {
    let (mut sandbox, az, entra) = with_profiles();
    fix_port(&mut sandbox);
    // The helper first asks git for its other helpers.
    #[cfg(unix)]
    sandbox.write_program("bin/git", "#!/bin/sh\n");
    let (daemon, app) = (ready(&sandbox), Identity::app());
    let outer = sandbox.exec(LIMITS);
    let inner = outer.nest(&sandbox, [], &[]);
    let (secret, admin) = (
        sandbox.path("home/.config/azbroker/secret"),
        profile_folder(&sandbox, "admin"),
    );
    let (secret, admin) = (secret.to_str().unwrap(), admin.to_str().unwrap());
    let ids = [
        ("ARM_CLIENT_ID", &*app.client_id),
        ("ARM_TENANT_ID", TENANT),
    ];
    let credential = [ids[0], ids[1], ("ARM_CLIENT_SECRET", CLIENT_SECRET)];
    let calls = az.count();
    for run in [&outer, &inner] {
        for words in [
            &["token", "--for", "storage"][..],
            &["token", "-p", "admin"],
            &["token", "--az-config-dir", admin],
            &["exec", "-p", "deploy", "--", azbroker(), "token"],
            // An inner run remembers a refusal for a moment, so each line asks for another resource.
            &["exec", "--", azbroker(), "token", "--for", "sql"],
            &["credential", "git", "get"],
            &["credential", "git", "get", "-p", "admin"],
            &["env", "-p", "admin"],
            &["env", "--format", "dotenv"],
            &["env", "--unset"],
            &["doctor", "-p", "admin"],
            &["login", "admin"],
            &["login", "other", "--from", "admin"],
            &["logout", "admin"],
            &["logout", "--all"],
            &["profiles", "set", "admin", "-s", SUBSCRIPTION],
            &["profiles", "remove", "admin"],
            &["serve", "--listen", "127.0.0.1:0"],
        ] {
            if cfg!(unix) || words[0] != "credential" {
                assert_refused(&sandbox, run, words, &[]);
            }
        }
        assert_refused(
            &sandbox,
            run,
            &["token", "--client-secret-file", secret],
            &ids,
        );
        for variables in [
            &credential[..],
            &[("AZBROKER_PROFILE", "admin")],
            &[("AZURE_CONFIG_DIR", admin)],
            &[("AZBROKER_URL", "")],
            &[("AZBROKER_URL", &daemon.url)],
        ] {
            assert_refused(
                &sandbox,
                run,
                &["exec", "--", azbroker(), "token"],
                variables,
            );
        }
        let allowed = run.cmd.run([azbroker(), "token", "--for", "vault"]);
        allowed.claims().assert_is(&Identity::person());
    }
    assert_eq!((az.count(), entra.count()), (calls, 0));
}

#[test]
fn a_run_with_no_source_yet_keeps_its_limits() {
    let (sandbox, _az, _entra) = with_profiles();
    let run = sandbox.exec(["--lazy", "--source=azd", "--audit-log=audit.jsonl"]);
    assert_refused(&sandbox, &run, &["token", "-p", "deploy"], &[]);
}

#[test]
fn a_refusal_is_recorded_when_the_inner_command_has_the_same_limit() {
    let (mut sandbox, _az) = laptop();
    let run = sandbox.set("AZBROKER_ALLOW_RESOURCES", VAULT).exec(LIMITS);
    assert_refused(&sandbox, &run, &["token", "--for", "storage"], &[]);
}

/// A kubeconfig or a credential helper names the profile whatever run it is in.
#[test]
fn the_runs_own_profile_is_served_within_its_limits() {
    let (sandbox, _az, _entra) = with_profiles();
    for (name, identity) in [
        ("admin", Identity::other_person()),
        ("deploy", Identity::app()),
    ] {
        let [a, b, c, d] = LIMITS;
        let run = sandbox.exec(["-p", name, a, b, c, d]);
        let token = [azbroker(), "token", "-p", name, "--for", "vault"];
        run.cmd.run(token).claims().assert_is(&identity);
        assert_refused(&sandbox, &run, &["token", "-p", name], &[]);
        let orphan = run.cmd.env.clone();
        run.finish(0);
        let mut later = sandbox.command(["token", "-p", name]);
        finish(later.envs(orphan)).claims().assert_is(&identity);
    }
}

#[test]
fn a_failed_env_does_not_take_the_shell_out_of_them() {
    let (sandbox, _az, _entra) = with_profiles();
    let run = sandbox.exec(LIMITS);
    let mut env = sandbox.command(["env", "-p", "admin", "--format", "sh", "--typo"]);
    let script = finish(env.env_clear().envs(&run.cmd.env)).exits(2).stdout;
    assert_mentions(
        &script,
        &["/profiles/admin.0", run.cmd.var("AZBROKER_RUN").unwrap()],
    );
    let shut_out = [("AZBROKER_URL", "http://127.0.0.1:7/profiles/admin.0")];
    for words in [
        &["token", "-p", "admin"][..],
        &["env", "-p", "admin"],
        &["env", "--unset"],
    ] {
        assert_refused(&sandbox, &run, words, &shut_out);
    }
}

#[test]
fn a_token_that_a_command_gets_by_itself_is_recorded_or_not_given() {
    let (sandbox, _az, _entra) = with_profiles();
    let token = |service, log| {
        sandbox.run([
            "token",
            "-p",
            "deploy",
            "--for",
            service,
            LIMITS[0],
            VAULT,
            "--audit-log",
            log,
        ])
    };
    token("vault", "audit.jsonl")
        .claims()
        .assert_is(&Identity::app());
    token("storage", "audit.jsonl").exits(1);
    let log = std::fs::read_to_string(sandbox.path("audit.jsonl")).unwrap();
    assert_mentions(&log, &[r#""outcome":"served""#, r#""profile":"deploy""#]);
    assert_eq!(refusals(&sandbox), 1);
    assert_eq!(token("vault", "missing/audit.jsonl").exits(1).stdout, "");
}
