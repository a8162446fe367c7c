//! Who gets which token at the standard URL. These are the rows of the table in docs/mechanisms.md.

use std::io::{Read, Write};
use std::net::TcpListener;

use kit::*;

use super::{SharedPort, orphan_of};

#[track_caller]
pub(super) fn assert_refused(machine: &SharedPort, caller: &Puppet, words: &str) {
    // The broker sees the end of its command a moment after we do.
    let refusal = wait_for("a refusal", || {
        machine
            .who(caller)
            .err()
            .filter(|text| text.contains("azbroker"))
    });
    assert_mentions(&refusal, &[words]);
}

/// Starts the run `cleared`, whose caller can be placed only by the run's registration.
fn run_with_no_variables(machine: &SharedPort) -> (Puppet, Process) {
    let stage = Stage::open();
    // The shell stays as the puppet's parent, so the router must walk up to find the run.
    #[cfg(windows)]
    let shell = [machine.sandbox.write(
        "clear.cmd",
        "@set AZBROKER_RUN=\r\n@set AZBROKER_URL=\r\n@%*\r\n",
    )];
    #[cfg(unix)]
    let shell = CLEARED;
    let mut exec = machine
        .sandbox
        .command(["exec", "--client-id", "cleared", "--"]);
    let process = Process::spawn(exec.args(shell).args(stage.command()));
    let caller = stage.wait();
    assert_eq!(caller.var("AZBROKER_RUN"), None);
    (caller, process)
}

#[test]
fn each_live_run_gets_its_own_identity_with_or_without_a_daemon() {
    let machine = SharedPort::new();
    let runs = ["prod", "dev"].map(|name| (name, machine.run(name)));
    for with_daemon in [false, true] {
        let _daemon = with_daemon.then(|| machine.daemon());
        for (name, run) in &runs {
            run.cmd.leave_child();
            assert_eq!(machine.who(&run.cmd).as_deref(), Ok(*name));
            assert_eq!(machine.who(&run.stage.wait()).as_deref(), Ok(*name));
        }
    }
}

#[test]
fn a_caller_outside_every_run_gets_the_daemon_or_a_refusal() {
    let machine = SharedPort::new();
    let _admin = machine.run("admin");
    let plain = machine.sandbox.puppet();
    let mut shell = emulated();
    shell
        .set("AZBROKER_LISTEN", machine.sandbox.var("AZBROKER_LISTEN"))
        .eval_env(&[]);
    let in_shell = shell.puppet();
    for (caller, _) in [&plain, &in_shell] {
        assert_refused(&machine, caller, "no daemon is running");
    }
    machine
        .sandbox
        .run(["stop"])
        .exits(1)
        .says(&["no daemon is running"]);
    let _daemon = machine.daemon();
    for (caller, _) in [&plain, &in_shell] {
        assert_eq!(machine.who(caller).as_deref(), Ok("daemon"));
    }
    assert!(!machine.sandbox.run(["doctor"]).stdout.contains("is taken"));
}

#[test]
fn a_child_that_outlives_its_run_gets_neither_a_later_runs_token_nor_the_daemons() {
    let machine = SharedPort::new();
    let mut first = machine.run("first");
    let orphan = orphan_of(&mut first);
    let _later = machine.run("later");
    assert_refused(&machine, &orphan, "has ended");
    let _daemon = machine.daemon();
    assert_refused(&machine, &orphan, "has ended");
    orphan
        .run([azbroker(), "token"])
        .exits(1)
        .says(&["has ended"]);
}

#[test]
fn a_child_is_told_that_its_run_has_ended_when_another_program_has_the_runs_port() {
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut sandbox, port) = (emulated(), stranger.local_addr().unwrap().port());
    sandbox
        .set("AZBROKER_RUN", format!("exec-7-1800000000000-{port}"))
        .set("AZBROKER_URL", format!("http://127.0.0.1:{port}"));
    let answering = std::thread::spawn(move || {
        // The first connection gets no reply, as when a broker is just ending.
        for reply in ["", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"] {
            let (mut stream, _) = stranger.accept().unwrap();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    sandbox.run(["token"]).exits(1).says(&["has ended"]);
    wait_until("both connections", || answering.is_finished());
}

#[test]
fn after_a_run_on_the_daemon_its_children_get_the_daemon_unless_it_was_restricted() {
    let mut machine = SharedPort::new();
    let _daemon = machine.daemon();
    machine.sandbox.eval_env(&[]);
    let (mut open, mut restricted) = (
        machine.sandbox.exec([]),
        machine.sandbox.exec(["--allow-resources", VAULT]),
    );
    assert_refused(&machine, &orphan_of(&mut restricted), "has ended");
    let orphan = orphan_of(&mut open);
    wait_until("its broker to end", || {
        Connection::try_open(&open.url).is_err()
    });
    assert_eq!(machine.who(&orphan).as_deref(), Ok("daemon"));
}

#[test]
fn a_request_with_a_runs_key_belongs_to_that_run_whoever_sends_it() {
    let machine = SharedPort::new();
    let (_holder, run) = (machine.run("holder"), machine.run("other"));
    let with = |key: &str| {
        Call::get(&machine.url)
            .query("resource", VAULT)
            .header("X-IDENTITY-HEADER", key)
            .send()
    };
    assert_eq!(
        with(run.cmd.var("IDENTITY_HEADER").unwrap()).claims()["appid"],
        "other"
    );
    with("wrong").refusal("not_admitted");
}

#[test]
fn a_runs_broker_refuses_another_runs_name() {
    let machine = SharedPort::new();
    let (one, other) = (machine.run("one"), machine.run("other"));
    let name = other.cmd.var("AZBROKER_RUN").unwrap();
    one.call(VAULT)
        .header("X-Azbroker-Run", name)
        .send()
        .refusal("not_admitted");
    let url = format!("{}/runs/{name}{TOKEN_PATH}", one.url);
    one.cmd.try_ask(&url).unwrap().refusal("not_admitted");
}

#[test]
fn a_command_that_clears_its_environment_keeps_its_run_as_the_port_changes_hands() {
    let machine = SharedPort::new();
    let holder = machine.run("holder");
    let (caller, _process) = run_with_no_variables(&machine);
    assert_eq!(machine.who(&caller).as_deref(), Ok("cleared"));
    let daemon = machine.daemon();
    assert_eq!(machine.who(&caller).as_deref(), Ok("cleared"));
    holder.finish(0).success();
    stop(&machine.sandbox, daemon);
    assert_eq!(machine.who(&caller).as_deref(), Ok("cleared"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_that_registered_with_an_earlier_holder_outlives_a_later_holders_death() {
    let machine = SharedPort::new();
    let first = machine.run("first");
    let (caller, _process) = run_with_no_variables(&machine);
    let daemon = machine.daemon();
    let last = machine.run("last");

    // While the first broker is stopped, only the last one can win the port.
    let signal_first = |signal| {
        // SAFETY: the call takes no pointers, and this test's run started that process.
        assert_eq!(unsafe { libc::kill(first.broker_pid(), signal) }, 0);
    };
    signal_first(libc::SIGSTOP);
    drop(daemon);
    wait_for("the last run to hold the port", || {
        machine.who(&last.cmd).ok()
    });
    signal_first(libc::SIGCONT);
    assert_eq!(wait_for("a token", || machine.who(&caller).ok()), "cleared");
}

#[test]
fn an_exec_that_is_the_command_of_another_gets_its_own_identity() {
    let (mut sandbox, _imds) = virtual_machine();
    fix_port(&mut sandbox);
    let (stage, inner) = (Stage::open(), Identity::assigned(1));
    let words = [
        "exec",
        "--",
        azbroker(),
        "exec",
        "--client-id",
        &inner.client_id,
        "--",
    ];
    let _process = Process::spawn(sandbox.command(words).args(stage.command()));
    stage.wait().ask_as_provider().claims().assert_is(&inner);
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_z_suspends_a_daemon_only_while_no_run_needs_its_port() {
    let machine = SharedPort::new();
    let (daemon, run) = (machine.daemon(), machine.run("run"));
    daemon.process.signal(libc::SIGTSTP);
    daemon.process.wait_for_line("not suspending");
    assert_eq!(machine.who(&run.cmd).as_deref(), Ok("run"));
    run.finish(0).success();
    daemon.process.signal(libc::SIGTSTP);
    let status = format!("/proc/{}/status", daemon.process.pid());
    wait_until("the daemon to be suspended", || {
        std::fs::read_to_string(&status)
            .unwrap()
            .contains("(stopped)")
    });
}

#[test]
fn beside_a_holder_that_does_not_route_a_run_gets_a_url_that_no_later_run_answers() {
    let (mut sandbox, _entra) = runner();
    let (address, standard) = fix_port(&mut sandbox);
    let _holder = ManagedIdentity::imds_on(address.port(), [Identity::system()]);
    let run = sandbox.exec([]);
    let url = run.cmd.var("ARM_MSI_ENDPOINT").unwrap();
    assert!(
        !url.starts_with(&standard.url) && url.contains(run.cmd.var("AZBROKER_RUN").unwrap()),
        "{url}"
    );
    run.cmd
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::app());
    run.finish(0)
        .success()
        .says(&[&address.to_string(), "a URL of their own"]);
}

#[test]
fn under_callers_key_a_run_in_the_daemons_shell_keeps_its_guards_at_the_standard_url() {
    let mut machine = SharedPort::new();
    set_key(&mut machine.sandbox, KEY);
    machine.sandbox.set("AZBROKER_CALLERS", "key");
    let _daemon = machine.daemon();
    let run = machine
        .sandbox
        .eval_env(&[])
        .exec(["--allow-resources", VAULT]);
    assert_mentions(&machine.who(&run.cmd).unwrap_err(), &["no key"]);
    // azurerm sends a key in its URL as a Basic password.
    let basic = format!(
        "Authorization: Basic {}\r\n",
        base64(format!("azbroker:{KEY}"))
    );
    let ask = |resource| {
        run.cmd
            .try_ask_with(&machine.url, resource, &basic)
            .unwrap()
    };
    ask(VAULT).token();
    ask(STORAGE).refusal("not_allowed");
}

#[test]
fn once_the_stand_in_is_gone_az_fails_and_is_never_the_persons() {
    let (mut sandbox, _entra) = runner();
    let real = sandbox.signed_in_az();
    let mut run = sandbox.exec([]);
    let (folder, orphan) = (
        run.cmd.var("AZBROKER_STAND_IN").unwrap().to_owned(),
        orphan_of(&mut run),
    );
    wait_until("the stand-in to go", || {
        !std::path::Path::new(&folder).exists()
    });
    orphan
        .run(["az", "account", "get-access-token"])
        .exits(1)
        .says(&["stand-in az is gone"]);
    assert_eq!((real.count(), real.other_calls().len()), (0, 0));
}
