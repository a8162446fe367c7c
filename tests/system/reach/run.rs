//! `exec --containers` around `docker run` and `podman run`.

use super::desk::*;
use kit::rig::*;
use kit::*;

const LEND: &[&str] = &["--containers"];

#[test]
fn a_locked_down_container_gets_a_token_as_its_first_act() {
    let (desk, _mocks) = desk();
    let locked = [
        "--rm",
        "--read-only",
        "--cap-drop=all",
        "--user=4321:4321",
        "--security-opt=no-new-privileges",
    ];
    let script = format!("{AZ_TOKEN}; {CURL_TOKEN}; echo; env");
    for engine in ENGINES {
        let flags = ["--containers", "-p", "admin"];
        let output =
            complete(&mut desk.exec(&flags, container(engine, &locked, &script))).success();
        let [of_az, of_curl, variables] = Vec::from_iter(output.stdout.splitn(3, '\n'))[..] else {
            panic!("{output:?}");
        };
        Claims::of(of_az).assert_is(&Identity::other_person());
        token_in(of_curl).assert_is(&Identity::other_person());
        assert_mentions(
            variables,
            &[SECOND_SUBSCRIPTION, "IDENTITY_HEADER=azbroker\n"],
        );
        assert!(
            !variables.contains(desk.0.root().to_str().unwrap()),
            "{variables}"
        );
        assert!(!output.stderr.contains("error"), "{output:?}");
    }
}

#[test]
fn the_runs_limits_hold_and_its_audit_log_names_the_container() {
    let (desk, _mocks) = desk();
    let (name, log) = (unique("audited"), desk.0.path("audit.jsonl"));
    let flags = [
        "--containers",
        "--allow-resources",
        VAULT,
        "--audit-log",
        log.to_str().unwrap(),
    ];
    let script = format!("{AZ_TOKEN} >/dev/null; az account get-access-token --resource {STORAGE}");
    let run = container("docker", &["--rm", "--name", &name], &script);
    complete(&mut desk.exec(&flags, run))
        .exits(1)
        .says(&["allow_resources"]);
    let lines = json_lines(&std::fs::read_to_string(log).unwrap());
    let lent = lines.iter().filter(|line| line["lent_to"] == *name);
    let outcomes = Vec::from_iter(lent.map(|line| line["outcome"].as_str().unwrap()));
    assert_eq!(outcomes, ["served", "not_allowed"]);
}

#[test]
fn a_detached_container_is_served_by_attach_also_after_a_restart() {
    let (desk, _mocks) = desk();
    for engine in ENGINES {
        let name = unique("restarting");
        let options = ["-d", "--name", &name];
        complete(&mut desk.exec(LEND, container(engine, &options, SLEEP)))
            .success()
            .says(&["azbroker attach"]);
        let _attach = desk.attach(&["--engine", engine, &name]);
        for _ in 0..2 {
            desk.inside(engine, &name, AZ_TOKEN)
                .claims()
                .assert_is(&Identity::person());
            desk.ok([engine, "restart", &name]);
        }
    }
}

#[test]
fn when_the_run_is_killed_nothing_of_it_is_left() {
    let (desk, _mocks) = desk();
    for engine in ENGINES {
        let name = unique("orphan");
        let script = format!("{AZ_TOKEN} >/dev/null; echo served; {SLEEP}");
        let mut run =
            Process::spawn(&mut desk.exec(LEND, container(engine, &["--name", &name], &script)));
        wait_for_client(&mut run, "a token", |run| run.stdout().contains("served"));
        run.kill();
        desk.assert_is_left_alone(engine, &name);
        desk.ok([engine, "rm", "--force", &name]);
    }
    let home = format!("HOME={}\0", desk.0.var("HOME"));
    let is_ours = |process: std::fs::DirEntry| {
        let read = |file| std::fs::read_to_string(process.path().join(file)).unwrap_or_default();
        read("environ").contains(&home) && !read("cmdline").contains("conmon")
    };
    wait_until("the run's processes to end", || {
        !std::fs::read_dir("/proc").unwrap().flatten().any(is_ours)
    });
}

#[test]
fn a_plain_exec_lends_nothing() {
    let (desk, _mocks) = desk();
    let run = container("docker", &["--rm"], "env; command -v az");
    let output = complete(&mut desk.exec(&[], run)).exits(127);
    assert!(!output.stdout.contains("16925"), "{output:?}");
}

#[test]
fn a_run_that_signs_in_by_oidc_gives_a_container_tokens_and_no_assertion() {
    let ((mut sandbox, _entra), issuer) = (application(), Issuer::github());
    sandbox
        .attach(&issuer)
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let desk = Desk::new(sandbox);
    let passed_on = ["--rm", "-e", "ARM_OIDC_REQUEST_TOKEN", "-e", "ARM_USE_OIDC"];
    let ask = r#"curl -sS -H 'Authorization: Bearer azbroker' "$AZBROKER_URL/oidc/assertion?api-version=1""#;
    let script = format!("{AZ_TOKEN}; {ask}; env");
    let output = complete(&mut desk.exec(LEND, container("docker", &passed_on, &script))).success();
    let (token, rest) = output.stdout.split_once('\n').unwrap();
    Claims::of(token).assert_is(&Identity::app());
    assert!(
        rest.contains("not_allowed") && !rest.contains("OIDC"),
        "{rest}"
    );
    assert_no_secrets(rest);
    let insisting = ["--containers", "--via", "oidc"];
    complete(&mut desk.exec(&insisting, container("docker", &[], "true")))
        .exits(125)
        .says(&["assertion"]);
}

#[test]
fn the_clients_proxy_is_kept_off_the_relay_and_its_exceptions_stay() {
    let (desk, _mocks) = desk();
    let closed = json!({"httpProxy": "http://127.0.0.1:9", "noProxy": "corp.example"});
    desk.0.write(
        "home/.docker/config.json",
        json!({"proxies": {"default": closed}}).to_string(),
    );
    let script = format!("{AZ_TOKEN} >/dev/null; echo $NO_PROXY $no_proxy; {CURL_TOKEN}");
    let output = complete(&mut desk.exec(LEND, container("docker", &["--rm"], &script))).success();
    let (lists, reply) = output.stdout.split_once('\n').unwrap();
    assert_eq!(lists, ["corp.example,127.0.0.1,localhost"; 2].join(" "));
    token_in(reply).assert_is(&Identity::person());
}

#[test]
fn an_env_file_keeps_its_subscription_and_may_hold_no_credential() {
    let (desk, _mocks) = desk();
    let run = |content: String| {
        desk.0.write("app.env", content);
        let options = ["--rm", "--env-file", "app.env", "-e", "IDENTITY_HEADER"];
        let script = "echo $ARM_SUBSCRIPTION_ID ${#IDENTITY_HEADER}";
        complete(&mut desk.exec(LEND, container("docker", &options, script)))
    };
    let output = run(format!(
        "# ours\r\nARM_SUBSCRIPTION_ID={SECOND_SUBSCRIPTION}\r\n"
    ))
    .success();
    let (subscription, key_length) = output.stdout.trim().split_once(' ').unwrap();
    assert_eq!(subscription, SECOND_SUBSCRIPTION);
    assert!(key_length.parse::<usize>().unwrap() <= "azbroker".len());
    for name in ["AZURE_CLIENT_SECRET", "ARM_OIDC_REQUEST_TOKEN"] {
        run(format!("{name}={CLIENT_SECRET}"))
            .exits(125)
            .says(&[name]);
    }
}
