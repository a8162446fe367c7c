//! systemd's socket activation and readiness notice, and the service files in `config`.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use crate::machines::*;
use crate::steps::*;
use crate::support::*;

fn shipped(name: &str) -> String {
    format!("{}/config/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Puts the binary where `cargo install` does, which is where the service files look.
fn install(sandbox: &Sandbox) {
    std::fs::create_dir_all(sandbox.path("home/.cargo/bin")).unwrap();
    std::os::unix::fs::symlink(azbroker(), sandbox.path("home/.cargo/bin/azbroker")).unwrap();
}

/// Starts `serve` as systemd does, with `socket` as descriptor 3.
fn activate(sandbox: &Sandbox, socket: impl Into<OwnedFd>, count: &str) -> Process {
    let script = r#"export LISTEN_PID=$$; exec "$0" serve 3<&0 </dev/null"#;
    let mut shell = sandbox.program("/bin/sh");
    shell
        .args(["-c", script, azbroker()])
        .env("LISTEN_FDS", count);
    Process::spawn_as_is(shell.stdin(socket.into()).stderr(Stdio::piped()))
}

#[test]
fn requests_wait_in_systemds_socket_before_the_start_and_across_a_restart() {
    let (sandbox, az) = laptop();
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let broker = Endpoint {
        url: format!("http://{}", socket.local_addr().unwrap()),
    };
    let ours = std::fs::read_link(format!("/proc/self/fd/{}", socket.as_raw_fd())).unwrap();
    az.before_token(move |run| {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", run.pid)).unwrap();
        let mut targets = descriptors
            .flatten()
            .flat_map(|entry| entry.path().read_link());
        assert!(targets.all(|target| target != ours), "az has the socket");
    });
    for _ in 0..2 {
        let mut early = broker.call(VAULT).start();
        let daemon = activate(&sandbox, socket.try_clone().unwrap(), "1");
        early
            .reply()
            .unwrap()
            .claims()
            .assert_is(&Identity::person());
        tell(&sandbox, &broker, &["stop"]).success();
        daemon.wait().success().says(&[&broker.url]);
    }
}

#[test]
fn a_socket_of_the_wrong_kind_or_number_exits_2() {
    let sandbox = emulated();
    let datagrams = activate(&sandbox, UdpSocket::bind("127.0.0.1:0").unwrap(), "1");
    datagrams.wait().exits(2).says(&["TCP", "ListenStream"]);
    let two = activate(&sandbox, TcpListener::bind("127.0.0.1:0").unwrap(), "2");
    two.wait().exits(2).says(&["LISTEN_FDS", "ListenStream"]);
}

#[test]
#[ignore = "needs a second address on the loopback device: run tests/daemon/run"]
fn a_socket_off_loopback_exits_2_without_a_key() {
    let socket = TcpListener::bind("192.0.2.1:0").unwrap();
    activate(&emulated(), socket, "1")
        .wait()
        .exits(2)
        .says(&["key_file"]);
}

#[test]
fn a_socket_that_was_meant_for_another_process_is_left_alone() {
    let mut sandbox = emulated();
    sandbox
        .set("LISTEN_PID", std::process::id().to_string())
        .set("LISTEN_FDS", "1");
    sandbox.serve().ask(VAULT).token();
}

#[test]
fn systemd_is_told_when_the_daemon_listens_and_when_it_stops() {
    // Nobody is signed in. That must not fail the unit, since `az login` mends it.
    let mut sandbox = Sandbox::new();
    let (_, broker) = fix_port(&mut sandbox);
    let path = sandbox.path("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let notice = || {
        let mut bytes = [0; 256];
        let length = manager.recv(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    };
    let daemon = Process::spawn(sandbox.command(["serve"]).env("NOTIFY_SOCKET", path));
    assert_eq!(notice(), "READY=1");
    assert_eq!(broker.get("/healthz").status, 200);
    daemon.signal(libc::SIGTERM);
    assert_eq!(notice(), "STOPPING=1");
    daemon.wait().success();
}

#[test]
fn a_notice_that_cannot_be_sent_is_no_reason_to_stop() {
    let mut sandbox = emulated();
    let path = sandbox.path("missing");
    let serve = sandbox.set("NOTIFY_SOCKET", path).serve();
    serve.process.wait_for_line("systemd");
    serve.ask(VAULT).token();
}

#[test]
#[ignore = "needs systemd-socket-activate: run tests/daemon/run"]
fn systemds_own_activator_starts_the_daemon_at_the_first_request() {
    let mut sandbox = emulated();
    let (address, broker) = fix_port(&mut sandbox);
    let mut activator = sandbox.program(installed("systemd-socket-activate"));
    // It passes on only the variables that it is told to.
    for (name, _) in sandbox.command(["serve"]).get_envs() {
        activator.arg("--setenv").arg(name);
    }
    let daemon =
        Process::spawn(activator.args(["--listen", &address.to_string(), azbroker(), "serve"]));
    daemon.wait_for_line("Listening on");
    broker.ask(VAULT).token();
    sandbox.run(["stop"]).success();
    daemon.wait().success();
}

#[test]
#[ignore = "needs systemd-analyze: run tests/daemon/run"]
fn systemd_accepts_the_units() {
    let mut sandbox = Sandbox::new();
    let runtime = sandbox.path("tmp");
    sandbox.set("XDG_RUNTIME_DIR", runtime);
    let verify = || {
        let mut analyze = sandbox.program(installed("systemd-analyze"));
        analyze.args(["--user", "verify"]);
        finish(analyze.args(["azbroker.service", "azbroker.socket"].map(shipped)))
    };
    verify().exits(1).says(&[".cargo/bin/azbroker"]);
    install(&sandbox);
    assert_eq!(verify().success().stderr, "");
}

#[test]
#[ignore = "needs python3: run tests/daemon/run"]
fn the_launchd_file_is_a_property_list_whose_command_starts_the_daemon() {
    let mut sandbox = emulated();
    let (_, broker) = fix_port(&mut sandbox);
    install(&sandbox);
    let log = sandbox.write("home/Library/Logs/azbroker.log", "");
    let to_json =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let agent = finish(sandbox.program("/usr/bin/python3").args([
        "-c",
        to_json,
        &shipped("azbroker.plist"),
    ]))
    .json();
    assert_eq!(agent["Label"], "azbroker");
    let words: Vec<String> = serde_json::from_value(agent["ProgramArguments"].clone()).unwrap();
    let daemon = Process::spawn(sandbox.program(&words[0]).args(&words[1..]));
    sandbox.run(["wait"]).success();
    daemon.signal(libc::SIGTERM);
    daemon.wait().success();
    assert_mentions(&std::fs::read_to_string(log).unwrap(), &[&broker.url]);
}
