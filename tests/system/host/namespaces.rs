//! Runs and daemons that cannot see all of each other's processes.

use std::process::Command;

use kit::rig::own_network;
use kit::*;

const UNSHARE: [&str; 3] = ["--pid", "--mount-proc", "--kill-child"];

/// `azbroker ARGS` in a pid namespace of its own, on our network.
pub(super) fn in_pid_namespace(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.program(on_path("unshare"));
    command.args(UNSHARE).arg(azbroker()).args(args);
    command
}

fn run_of(mut exec: Command) -> Exec {
    let stage = Stage::open();
    Exec::meet(Process::spawn(exec.args(stage.command())), stage)
}

fn with_standard_url() -> (Sandbox, String) {
    let mut sandbox = emulated();
    let url = fix_port(&mut sandbox).1.url + TOKEN_PATH;
    (sandbox, url)
}

#[test]
fn a_daemon_that_cannot_see_a_live_run_serves_no_caller_that_it_cannot_see() {
    let (sandbox, url) = with_standard_url();
    let daemon = Serve::start(&mut in_pid_namespace(&sandbox, &["serve"]));
    let (plain, _process) = sandbox.puppet();
    plain.try_ask(&url).unwrap().token();
    let run = sandbox.exec(["--client-id", "run"]);
    run.cmd.try_ask(&url).unwrap().refusal("not_admitted");
    stop(&sandbox, daemon);
    let _daemon = Serve::start(&mut in_pid_namespace(&sandbox, &["serve"]));
    wait_until("the run to register again", || {
        plain.try_ask(&url).unwrap().status == 403
    });
    run.finish(0).success();
    wait_until("the run to be forgotten", || {
        plain.try_ask(&url).unwrap().status == 200
    });
}

#[test]
fn a_run_in_its_own_namespace_takes_the_port_back_from_a_daemon() {
    let (sandbox, url) = with_standard_url();
    let run = run_of(in_pid_namespace(
        &sandbox,
        &["exec", "--client-id", "run", "--"],
    ));
    for is_killed in [false, true] {
        let daemon = sandbox.serve();
        assert_eq!(run.cmd.try_ask(&url).unwrap().claims()["appid"], "run");
        if is_killed {
            drop(daemon);
        } else {
            stop(&sandbox, daemon);
        }
        let reply = wait_for("the port to open", || run.cmd.try_ask(&url).ok());
        assert_eq!(reply.claims()["appid"], "run");
    }
}

#[test]
fn a_run_whose_proc_is_another_namespaces_says_so_and_starts() {
    let (sandbox, _url) = with_standard_url();
    let mut unshare = sandbox.program(on_path("unshare"));
    unshare.args([
        "--pid",
        "--kill-child",
        azbroker(),
        "exec",
        "--request-timeout",
        "10m",
        "--",
    ]);
    let run = run_of(unshare);
    run.cmd.ask_as_provider().token();
    run.finish(0)
        .success()
        .says(&["does not show this run's command"]);
}

#[test]
fn an_inner_run_in_another_namespace_does_not_keep_the_outer_broker() {
    let sandbox = emulated();
    // The inner broker's pid is small, and so that of a process out here that outlasts the test.
    let script = r#"sleep=$1; shift; for n in 1 2 3 4 5 6 7 8 9; do "$sleep" 600 & done; "$@"; exec "$sleep" 600"#;
    let mut command = sandbox.program(on_path("unshare"));
    command
        .args(UNSHARE)
        .args(["/bin/sh", "-c", script, "sh"])
        .arg(on_path("sleep"));
    command.args([azbroker(), "exec", "--"]);
    let outer = run_of(command);
    let unshare = on_path("unshare").display().to_string();
    let inner = [azbroker(), "exec", "--", azbroker(), "token"];
    outer
        .cmd
        .run([&[&*unshare][..], &UNSHARE, &inner].concat())
        .success();
    outer.cmd.exit(0);
    wait_until("the outer broker to end", || {
        Connection::try_open(&outer.url).is_err()
    });
}

#[test]
fn a_run_works_where_loopback_has_only_an_ipv6_address() {
    own_network();
    let sandbox = emulated();
    let remove = ["address", "del", "127.0.0.1/8", "dev", "lo"];
    finish(Command::new(on_path("ip")).args(remove)).success();
    let script = r#"echo "$ARM_MSI_ENDPOINT" >&2; "$0" token"#;
    let exec = [
        "exec",
        "--listen",
        "[::1]:16925",
        "--",
        "/bin/sh",
        "-c",
        script,
        azbroker(),
    ];
    sandbox.run(exec).says(&["http://[::1]:16925/"]).claims();
}
