//! A caller that the router cannot place never gets the daemon's own identity.

use kit::*;

use super::routing::assert_refused;
use super::{SharedPort, orphan_of};

const PROFILE: &str = "[profiles.prod]\nsource = 'emulator'\nclient_id = 'prod'\n";

fn with_a_profile() -> (SharedPort, Serve) {
    let machine = SharedPort::new();
    machine.sandbox.write(SETTINGS_FILE, PROFILE);
    let daemon = machine.daemon();
    (machine, daemon)
}

#[test]
fn beside_profiles_the_daemons_own_identity_must_be_named_by_a_variable_or_a_header() {
    let (machine, _daemon) = with_a_profile();
    let (plain, _process) = machine.sandbox.puppet();
    assert_refused(&machine, &plain, "azbroker env");
    let ask_with = |header: &str| {
        let header = format!("X-IDENTITY-HEADER: {header}\r\n");
        plain.try_ask_with(&machine.url, VAULT, &header).unwrap()
    };
    assert_eq!(ask_with("azbroker").claims()["appid"], "daemon");
    ask_with("a-hosts-header").refusal("not_admitted");
    let (shell, _process) = in_shell(&machine.sandbox, &[], &[]);
    assert_eq!(machine.who(&shell).as_deref(), Ok("daemon"));
}

/// The second prefix is a terminal that keeps its first variables, while direnv has unloaded them in its shell.
#[cfg(unix)]
#[test]
fn a_caller_that_has_lost_the_variables_of_a_profiles_shell_is_refused() {
    let (machine, _daemon) = with_a_profile();
    let unloaded = [
        "/bin/sh",
        "-c",
        r#"unset AZBROKER_URL AZBROKER_RUN; "$@"; exit"#,
        "sh",
    ];
    for prefix in [&CLEARED[..], &unloaded] {
        let (caller, _process) = in_shell(&machine.sandbox, &["-p", "prod"], prefix);
        assert_refused(&machine, &caller, "not known which run or profile");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_caller_that_sets_its_title_keeps_its_run_by_ancestry_or_is_refused() {
    let machine = SharedPort::new();
    let (_daemon, run) = (machine.daemon(), machine.run("run"));
    run.cmd.leave_child();
    let child = run.stage.wait();
    child.leave_child();
    let grandchild = run.stage.wait();
    grandchild.set_title();
    assert_eq!(machine.who(&grandchild).as_deref(), Ok("run"));
    child.exit(0);
    child.wait_until_gone();
    assert_refused(&machine, &grandchild, "overwritten");

    machine.sandbox.write(SETTINGS_FILE, PROFILE);
    let (shell, _process) = in_shell(&machine.sandbox, &["-p", "prod"], &[]);
    assert_eq!(machine.who(&shell).as_deref(), Ok("prod"));
    shell.set_title();
    assert_refused(&machine, &shell, "overwritten");
}

#[test]
fn a_profiles_shell_of_another_daemon_does_not_get_this_ones_identity() {
    let mut machine = SharedPort::new();
    let _daemon = machine.daemon();
    let other_file = machine.sandbox.write("other.toml", PROFILE);
    fix_port(machine.sandbox.set("AZBROKER_CONFIG", other_file));
    let _other = machine.sandbox.serve();
    let (shell, _process) = in_shell(&machine.sandbox, &["-p", "prod"], &[]);
    assert_eq!(shell.ask_as_provider().claims()["appid"], "prod");
    assert_refused(&machine, &shell, "another broker");
}

#[test]
fn a_daemon_that_has_met_no_run_still_refuses_what_an_ended_one_left_behind() {
    let machine = SharedPort::new();
    let orphan = orphan_of(&mut machine.run("ended"));
    let _daemon = machine.daemon();
    assert_mentions(&machine.who(&orphan).unwrap_err(), &["has ended"]);
}

#[cfg(unix)]
#[test]
fn a_caller_too_far_below_its_run_to_be_followed_is_refused() {
    let machine = SharedPort::new();
    let (_daemon, stage) = (machine.daemon(), Stage::open());
    let script = r#"f() { n=$1; shift; if [ $n = 0 ]; then "$@"; else (f $((n - 1)) "$@"; :); fi; }; f 300 "$@""#;
    let mut exec = machine
        .sandbox
        .command(["exec", "--client-id", "deep", "--"]);
    exec.args(["/usr/bin/env", "-i", "/bin/sh", "-c", script, "sh"]);
    let _process = Process::spawn(exec.args(stage.command()));
    let caller = stage.wait();
    assert_refused(&machine, &caller, "cannot be seen");
    caller.exit(0);
}

#[test]
fn the_key_of_a_run_that_has_ended_does_not_open_the_daemon() {
    let mut machine = SharedPort::new();
    set_key(machine.sandbox.set("AZBROKER_CALLERS", "key"), KEY);
    let daemon = machine.daemon();
    let run = machine.sandbox.eval_env(&[]).exec([]);
    let (key, url) = (
        run.cmd.var("IDENTITY_HEADER").unwrap().to_owned(),
        run.url.clone(),
    );
    with_key(&daemon, &key).send().token();
    run.finish(0).success();
    wait_until("its broker to end", || Connection::try_open(&url).is_err());
    with_key(&daemon, &key).send().refusal("not_admitted");
}

#[test]
fn a_run_of_another_version_is_told_to_restart_the_daemon_which_then_takes_no_caller_on_trust() {
    let machine = SharedPort::new();
    let (daemon, (plain, _process)) = (machine.daemon(), machine.sandbox.puppet());
    let of_other_version = |method, route| {
        let call = Call::new(method, &format!("{}/azbroker/v1/{route}", daemon.url));
        call.header("Metadata", "true")
            .header("X-Azbroker-Version", "9.9.9")
            .send()
    };
    assert_eq!(machine.who(&plain).as_deref(), Ok("daemon"));
    for (method, route) in [("GET", "whoami"), ("GET", "token"), ("POST", "runs")] {
        let refusal = of_other_version(method, route).refusal("invalid_request");
        assert_mentions(&refusal, &["9.9.9", "restart the daemon"]);
    }
    assert_mentions(&machine.who(&plain).unwrap_err(), &["another version"]);
    assert_eq!(of_other_version("POST", "stop").status, 200);
    daemon.process.wait().success();
}

#[test]
fn a_command_says_to_restart_a_daemon_of_another_version_and_uses_no_source_of_its_own() {
    for header in ["X-Azbroker-Version", "X-Nothing"] {
        let daemon = Server::http(move |_| Reply::new(200, "{}").with_header(header, "9.9.9"));
        let output = tell(&emulated(), &Endpoint { url: daemon.url() }, &["token"]);
        assert_eq!(output.exits(1).says(&["restart the daemon"]).stdout, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_new_daemon_refuses_the_callers_of_a_run_until_that_has_registered() {
    let machine = SharedPort::new();
    let (first, stage) = (machine.daemon(), Stage::open());
    let mut exec = machine
        .sandbox
        .command(["exec", "--client-id", "late", "--"]);
    let process = Process::spawn(exec.args(CLEARED).args(stage.command()));
    let run = Exec {
        endpoint: Endpoint { url: String::new() },
        cmd: stage.wait(),
        process,
        stage,
    };
    let signal_broker = |signal| {
        // SAFETY: the call takes no pointers, and this test's run started that process.
        assert_eq!(unsafe { libc::kill(run.broker_pid(), signal) }, 0);
    };
    signal_broker(libc::SIGSTOP);
    drop(first);
    let _second = machine.daemon();
    let answer = machine.who(&run.cmd);
    signal_broker(libc::SIGCONT);
    assert_mentions(&answer.unwrap_err(), &["has not registered"]);
    assert_eq!(wait_for("a token", || machine.who(&run.cmd).ok()), "late");
}
