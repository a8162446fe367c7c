//! systemd's socket activation and readiness notice.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixDatagram, UnixListener};

use kit::*;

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
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connected = activate(
        &sandbox,
        TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
        "1",
    );
    connected.wait().exits(2).says(&["listening TCP"]);
    let local = activate(
        &sandbox,
        UnixListener::bind(sandbox.path("socket")).unwrap(),
        "1",
    );
    local.wait().exits(2).says(&["listening TCP"]);
    let two = activate(&sandbox, TcpListener::bind("127.0.0.1:0").unwrap(), "2");
    two.wait().exits(2).says(&["LISTEN_FDS", "ListenStream"]);
}

#[test]
fn a_socket_that_was_meant_for_another_process_is_left_alone() {
    let mut sandbox = emulated();
    sandbox.set("LISTEN_FDS", "1").serve().ask(VAULT).token();
    sandbox.set("LISTEN_PID", std::process::id().to_string());
    sandbox.serve().ask(VAULT).token();
}

#[test]
fn systemd_is_told_when_the_daemon_listens_and_when_it_stops() {
    // Nobody is signed in. The unit must start anyway, because a later `az login` fixes that.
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
