//! `job start` and `job stop`.

use kit::*;

#[track_caller]
fn start(sandbox: &mut Sandbox, flags: &[&str]) -> Output {
    let args = [&["job", "start", "--format", "github"], flags].concat();
    sandbox.github_step(|step| step.run(args)).0
}

/// The stand-in, which has no source of its own to fall back on.
fn az_token(sandbox: &Sandbox) -> Output {
    let call = "__as az account get-access-token --query accessToken -o tsv";
    sandbox.run(call.split(' '))
}

#[track_caller]
fn stop(sandbox: &Sandbox) -> Output {
    let output = sandbox.run(["job", "stop"]).success();
    sandbox.assert_nothing_is_left();
    output
}

#[test]
fn later_steps_get_tokens_but_no_secret_until_the_job_stops() {
    let (mut sandbox, _entra) = runner();
    let started = start(&mut sandbox, &[]).success();
    let mask = format!("::add-mask::{}\n", sandbox.var("IDENTITY_HEADER"));
    assert_eq!(started.says(&["running as", &mask]).stdout, "");
    assert_eq!(sandbox.var("ARM_CLIENT_SECRET"), "");
    get_token(&sandbox).claims().assert_is(&Identity::app());
    let inner = sandbox.exec([]);
    inner.ask(VAULT).claims().assert_is(&Identity::app());
    inner
        .cmd
        .run([azbroker(), "job", "stop"])
        .says(&["nothing"]);
    inner.finish(0).success();
    get_token(&sandbox).success();

    sandbox.run(["job", "stop"]).success();
    get_token(&sandbox).exits(1).says(&["ended"]);
    az_token(&sandbox).exits(1);
    assert_eq!(sandbox.run(["job", "stop"]).success().stderr, "");
}

#[cfg(unix)]
#[test]
fn what_the_run_logs_between_steps_is_shown_once_at_its_end() {
    let (mut sandbox, _entra) = runner();
    start(&mut sandbox, &["--audit-log", "/dev/stderr"]).success();
    get_token(&sandbox).success();
    let log = stop(&sandbox).says(&[VAULT]).stderr;
    assert!(!log.contains("running as"), "{log}");
}

#[test]
fn a_failed_start_leaves_nothing_and_signs_the_job_out() {
    let (mut sandbox, _entra) = runner();
    start(&mut sandbox, &["--cloud", "mars"])
        .exits(2)
        .says(&["cloud"]);
    start(&mut sandbox, &["--via", "oidc"])
        .exits(1)
        .says(&["--via cli"]);
    let outside = sandbox.run(["job", "start", "--format", "sh", "--via", "oidc"]);
    assert_eq!(outside.exits(1).stdout, "false\n");
    sandbox.unset("GITHUB_ENV");
    let unheard = sandbox.run(["job", "start", "--format", "github"]);
    unheard.exits(1).says(&["GITHUB_ENV"]);

    start(&mut sandbox, &[]).success();
    start(sandbox.set("ARM_CLIENT_SECRET", "wrong"), &[]).exits(1);
    az_token(&sandbox).exits(1);
    wait_until("the refused runs to end", || {
        sandbox.path("tmp").read_dir().unwrap().count() == 0
    });
}

#[test]
fn a_mistyped_second_start_ends_the_first_and_no_other_source_takes_over() {
    let mut sandbox = emulated();
    start(&mut sandbox, &[]).success();
    let mistyped = start(&mut sandbox, &["--clientid", "other"]);
    assert_eq!(mistyped.exits(2).stdout, "false\n");
    az_token(&sandbox).exits(1);
    let exec =
        |flags: &[&str]| sandbox.run([&["exec"], flags, &["--", azbroker(), "whoami"]].concat());
    exec(&[]).exits(125).says(&["job start"]);
    exec(&["--source", "emulator"]).success();
}

#[test]
fn a_second_sign_in_does_not_get_round_the_limits_of_the_first() {
    let (mut sandbox, _entra) = runner();
    let arm = sandbox.arm_resource();
    start(&mut sandbox, &["--allow-resources", &arm]).success();
    get_token(&sandbox).exits(1).says(&["allow_resources"]);
    sandbox.set("ARM_CLIENT_SECRET", CLIENT_SECRET);
    start(&mut sandbox, &[]).exits(1).says(&["job stop"]);

    start(&mut sandbox, &[]).success();
    get_token(&sandbox).claims().assert_is(&Identity::app());
    stop(&sandbox);
}

#[test]
fn a_second_identity_takes_no_id_that_the_first_has_left() {
    let (mut sandbox, _entra) = runner();
    let (client, other) = (Identity::app().client_id, Identity::other_app());
    let first = |sandbox: &mut Sandbox| {
        sandbox.use_secret(&Identity::app());
        start(sandbox, &["-s", SUBSCRIPTION]).success();
        sandbox.set("ARM_CLIENT_SECRET", CLIENT_SECRET);
    };
    first(&mut sandbox);
    start(&mut sandbox, &["--source", "managed-identity"])
        .exits(1)
        .says(&["ARM_CLIENT_ID", "--client-id"]);
    first(&mut sandbox);
    start(sandbox.set("AZURE_CLIENT_ID", &other.client_id), &[])
        .exits(1)
        .says(&["ARM_CLIENT_ID"]);
    first(sandbox.unset("AZURE_CLIENT_ID"));
    start(&mut sandbox, &["--client-id", &client])
        .exits(1)
        .says(&["ARM_SUBSCRIPTION_ID"]);

    first(&mut sandbox);
    let flags = ["--client-id", &other.client_id, "-s", SECOND_SUBSCRIPTION];
    start(&mut sandbox, &flags).success();
    get_token(&sandbox).claims().assert_is(&other);
    assert_eq!(sandbox.var("ARM_SUBSCRIPTION_ID"), SECOND_SUBSCRIPTION);

    // A step's own variable is not in the file that later steps read.
    sandbox
        .set("ARM_SUBSCRIPTION_ID", "")
        .set("ARM_CLIENT_SECRET", CLIENT_SECRET);
    let second = [
        "job",
        "start",
        "--format",
        "azure-pipelines",
        "--client-id",
        &client,
    ];
    let commands = sandbox.run(second).success().stdout;
    assert_mentions(&commands, &["variable=ARM_SUBSCRIPTION_ID]\n"]);
    let job = commands
        .lines()
        .find_map(|it| it.strip_prefix("##vso[task.setvariable variable=AZBROKER_JOB]"));
    stop(sandbox.set("AZBROKER_JOB", job.unwrap()));
}

#[test]
fn a_profile_takes_the_jobs_credential_out_of_the_later_steps() {
    let (mut sandbox, _az, _entra) = with_profiles();
    sandbox.use_secret(&Identity::other_app());
    start(&mut sandbox, &["-p", "admin"]).success();
    assert_eq!(sandbox.var("ARM_CLIENT_SECRET"), "");
    get_token(&sandbox)
        .claims()
        .assert_is(&Identity::other_person());
    start(&mut sandbox, &["-p", "deploy"]).success();
    get_token(&sandbox).claims().assert_is(&Identity::app());
    stop(&sandbox);
}

#[test]
fn a_run_that_nobody_stops_ends_with_its_lifetime() {
    let mut sandbox = emulated();
    start(&mut sandbox, &["--lifetime", "0s"]).exits(2);
    let early = start(&mut sandbox, &["--lifetime", "1ms"]).success().stderr;
    wait_until("the run to end", || get_token(&sandbox).code == Some(1));
    // So short a run may end before `job start` has shown its log.
    assert_mentions(&(early + &stop(&sandbox).stderr), &["--lifetime"]);
}

#[test]
fn a_shell_that_evaluates_another_services_format_fails() {
    let mut sandbox = emulated();
    let (started, _) = sandbox.github_step(|step| step.run(["job", "start"]));
    assert!(started.success().stdout.starts_with("false #"));
    get_token(&sandbox).success();
    stop(&sandbox);
}

#[test]
fn a_value_that_azure_pipelines_would_change_or_miss_is_refused() {
    let mut cases = vec![("NO_PROXY", "$(System.AccessToken)", "$(")];
    cases.extend(cfg!(unix).then_some(("no_proxy", "corp.example", "127.0.0.1")));
    for (name, value, word) in cases {
        let mut sandbox = emulated();
        sandbox
            .set("HTTP_PROXY", "http://127.0.0.1:1")
            .set(name, value);
        let refused = sandbox.run(["job", "start", "--format", "azure-pipelines"]);
        assert_eq!(refused.exits(1).says(&[word]).stdout, "");
        sandbox.assert_nothing_is_left();
    }
}
