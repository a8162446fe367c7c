//! How `exec` starts and ends, and which port it takes.

use kit::*;

#[test]
fn one_line_says_who_and_the_streams_are_cmds_own() {
    let (sandbox, _az) = laptop();
    let stage = Stage::open();
    let args = ["--help", "two words", "", "--", "$HOME;*"];
    let mut command = sandbox.exec_command([], &stage);
    let exec = Exec::meet(
        Process::spawn_with_input(command.args(args), "yes\n"),
        stage,
    );
    assert_eq!(exec.cmd.args, args);
    assert_eq!(exec.cmd.read_line(), "yes\n");
    exec.cmd.print("result").unwrap();
    exec.cmd.eprint("remark\n").unwrap();
    let output = exec.finish(0).success();
    assert_eq!(output.stdout, "result");
    let lines: Vec<_> = output.stderr.lines().collect();
    let who = "azbroker: subscription Mock 1111: running as dev@mock.example, through azure-cli";
    assert_eq!(lines[0], who);
    assert_eq!(lines[1..], ["remark"]);
}

#[test]
fn exec_ends_as_cmd_does_and_leaves_nothing_behind() {
    let sandbox = emulated();
    for code in [0, 2, 7, 255] {
        let exec = sandbox.exec([]);
        let mut connection = exec.call(VAULT).start();
        connection.reply().unwrap().token();
        exec.finish(code).exits(code);
        let error = connection.reply().unwrap_err();
        assert!(!is_timeout(&error), "the broker is still there");
    }
    let files = || std::fs::read_dir(sandbox.path("tmp")).unwrap().count();
    wait_until("an empty temporary folder", || files() == 0);
}

#[test]
fn its_own_failures_are_125_126_and_127() {
    let sandbox = emulated();
    sandbox.run(["exec"]).exits(125);
    failed_exec(&sandbox, ["--lazzy"]).says(&["--lazy"]);
    let missing = sandbox.run(["exec", "--", "no-such-program"]);
    missing.exits(127).says(&["no-such-program"]);
    let data = sandbox.write("data.txt", "not a program");
    let output = sandbox.run(["exec", "--", data.to_str().unwrap()]);
    output.exits(126).says(&["data.txt"]);
}

#[test]
fn arm_is_fetched_before_cmd_starts_and_graph_meanwhile() {
    let (mut sandbox, az) = laptop();
    // The first run of az has its own, longer limit.
    sandbox.set("AZBROKER_REQUEST_TIMEOUT", "1s");
    az.fail_for(&sandbox.arm_resource(), Fault::Slow(millis(1200)));
    az.fail_for(&sandbox.graph_resource(), Fault::Silent);
    let exec = sandbox.exec([]);
    exec.ask(&sandbox.arm_resource()).token();
    assert_eq!(az.count_for(&sandbox.arm_resource()), 1);
    wait_until("Graph's token", || {
        az.count_for(&sandbox.graph_resource()) == 1
    });
    exec.finish(0).success();
}

#[test]
fn lazy_starts_cmd_with_no_sign_in_and_runs_no_az_until_asked() {
    let mut sandbox = Sandbox::new();
    let az = sandbox.az();
    let exec = sandbox.exec(["--lazy"]);
    exec.ask(VAULT).refusal("no_credential");
    az.log_in(Identity::person());
    wait_to_be(&exec, &Identity::person());
    exec.finish(0).success().says(&[Identity::person().name()]);

    let runs = az.count();
    sandbox.exec(["--lazy"]).finish(0).success();
    assert_eq!(az.count(), runs);
}

#[test]
fn a_cmd_that_asks_as_its_first_act_always_gets_a_token() {
    // The inner command has no source of its own.
    let sandbox = Sandbox::new();
    for _ in 0..10 {
        let outer = ["exec", "--lazy", "--source", "emulator", "--"];
        let output = sandbox.run([&outer[..], &[azbroker(), "token"]].concat());
        assert!(!output.claims().expired());
    }
}

#[test]
fn two_runs_keep_their_own_identities() {
    let (first, _az) = laptop();
    let (second, _entra) = runner();
    let (first, second) = (first.exec([]), second.exec([]));
    first.ask(VAULT).claims().assert_is(&Identity::person());
    second.ask(VAULT).claims().assert_is(&Identity::app());
    first.finish(0).success();
    second.ask(STORAGE).claims().assert_is(&Identity::app());
}

#[test]
fn an_inner_exec_uses_the_outer_broker() {
    let (sandbox, entra) = runner();
    let outer = sandbox.exec([]);
    let token = outer.ask(VAULT).token();
    let inner = outer.nest(&sandbox, [], &[]);
    assert_ne!(inner.url, outer.url);
    let key = inner.cmd.var("IDENTITY_HEADER").unwrap();
    assert_eq!(
        inner
            .call(VAULT)
            .header("X-IDENTITY-HEADER", key)
            .send()
            .token(),
        token
    );
    inner.finish(3).exits(3);
    assert_eq!(outer.ask(VAULT).token(), token);
    assert_eq!(entra.count_for(VAULT), 1);
}

#[test]
fn an_inner_exec_that_asks_for_another_identity_does_not_silently_get_the_outers() {
    let (sandbox, _entra) = runner();
    let outer = sandbox.exec([]);
    let other = Identity::other_app();
    let mut command = sandbox.command(["exec", "--expect-principal", &other.object_id]);
    command
        .args(["--", azbroker(), "--version"])
        .env_clear()
        .envs(&outer.cmd.env);
    assert_eq!(Process::spawn(&mut command).wait().exits(125).stdout, "");
}

#[cfg(unix)]
#[test]
fn arguments_and_variables_that_are_not_utf8_reach_cmd_unchanged() {
    use std::os::unix::ffi::OsStrExt;
    let latin1 = std::ffi::OsStr::from_bytes(b"caf\xe9");
    let script = r#"want=$(printf 'caf\351'); [ "$1" = "$want" ] && [ "$NAME" = "$want" ]"#;
    let mut sandbox = emulated();
    sandbox.set("NAME", latin1);
    let mut command = sandbox.command(["exec", "--", "/bin/sh", "-c", script, "sh"]);
    Process::spawn(command.arg(latin1)).wait().success();
}
