//! A run keeps its tokens whoever holds the standard port, and whatever becomes of that holder.

use std::io::{Read, Write};
use std::net::TcpListener;

use kit::*;

use super::SharedPort;

#[test]
fn a_holder_under_callers_key_still_routes_for_runs_that_need_none() {
    let mut machine = SharedPort::new();
    let first = machine.run("first");
    let key_file = set_key(&mut machine.sandbox, KEY);
    let key_file = key_file.to_str().unwrap();
    machine.sandbox.unset("AZBROKER_KEY_FILE");
    let serve = ["serve", "--callers", "key", "--key-file", key_file];
    let mut daemon = Serve::start(&mut machine.sandbox.command(serve));
    let second = machine.run("second");
    let strict = machine
        .sandbox
        .exec(["--callers", "key", "--key-file", key_file]);
    let assert_is_routed = || {
        assert_eq!(machine.who(&first.cmd).as_deref(), Ok("first"));
        assert_eq!(machine.who(&second.cmd).as_deref(), Ok("second"));
        for keyless in [&strict.cmd, &machine.sandbox.puppet().0] {
            assert!(machine.who(keyless).is_err());
        }
    };
    assert_is_routed();
    // The port goes to the newest run.
    tell(&machine.sandbox, &daemon, &["stop", "--key-file", key_file]).success();
    wait_until("the daemon to end", || !daemon.process.is_running());
    assert_is_routed();
}

#[test]
fn a_runs_broker_that_hangs_up_is_asked_again() {
    let mut machine = SharedPort::new();
    let (_holder, crowded) = (
        machine.run("holder"),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let name = format!(
        "exec-7-1800000000000-{}",
        crowded.local_addr().unwrap().port()
    );
    let (caller, _process) = machine.sandbox.set("AZBROKER_RUN", &name).puppet();
    let whole =
        format!("HTTP/1.1 200 OK\r\nX-Azbroker-Run: {name}\r\nContent-Length: 5\r\n\r\ntoken");
    std::thread::spawn(move || {
        for reply in ["", &whole[..whole.len() - 1], &whole] {
            let (mut stream, _) = crowded.accept().unwrap();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    assert_eq!(caller.try_ask(&machine.url).unwrap().text(), "token");
}

#[test]
fn a_holder_that_ends_finishes_a_relayed_request_that_outlasts_its_own_time_limit() {
    let (mut sandbox, az) = laptop();
    let url = fix_port(&mut sandbox).1.url + TOKEN_PATH;
    let holder = sandbox.exec(["--source", "emulator", "--request-timeout", "1s"]);
    let run = sandbox.exec(["--request-timeout", "50s"]);
    az.fail_for(VAULT, Fault::Held);
    std::thread::scope(|scope| {
        let asking = scope.spawn({
            let caller = run.cmd.clone();
            move || caller.try_ask(&url)
        });
        wait_until("az to be run", || az.count_for(VAULT) > 0);
        holder.finish(0).success();
        std::thread::sleep(seconds(4));
        az.heal();
        asking
            .join()
            .unwrap()
            .unwrap()
            .claims()
            .assert_is(&Identity::person());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_names_a_holder_that_has_stopped_answering() {
    let machine = SharedPort::new();
    let (daemon, run) = (machine.daemon(), machine.run("run"));
    daemon.process.signal(libc::SIGSTOP);
    let notice = run.process.wait_for_line("stopped answering");
    assert_mentions(&notice, &[&format!("pid {}", daemon.process.pid())]);
    daemon.process.signal(libc::SIGCONT);
    assert_eq!(machine.who(&run.cmd).as_deref(), Ok("run"));
}
