//! Callers and listeners that belong to another user. Changing the user takes root.

use kit::rig::as_another_user;
use kit::*;

/// The kernel reports a socket that has been closed as root's.
#[test]
fn cannot_stop_the_daemon_by_hanging_up_before_it_looks() {
    let serve = ready(&emulated());
    let call = Call::new("POST", &format!("{}/azbroker/v1/stop", serve.url));
    serve.process.signal(libc::SIGSTOP);
    as_another_user(|| drop(call.header("Metadata", "true").start()));
    std::thread::sleep(millis(300));
    serve.process.signal(libc::SIGCONT);
    wait_until("the refusal", || {
        metric(&serve, "requests_total{outcome=\"not_admitted\"}") == 1.0
    });
    serve.ask(VAULT).token();
}

#[test]
fn who_holds_the_port_is_not_sent_the_key() {
    let mut sandbox = emulated();
    set_key(&mut sandbox, KEY);
    let holder = as_another_user(|| Server::http(|_| Reply::new(200, "{}")));
    let listener = Endpoint { url: holder.url() };
    for command in ["wait", "whoami", "token", "flush", "stop"] {
        tell(&sandbox, &listener, &[command])
            .exits(1)
            .says(&["another user"]);
    }
    assert_eq!(holder.count(), 0);
}

fn send_as_another_user(call: Call) -> Reply {
    as_another_user(|| call.send())
}

#[test]
fn is_refused_with_the_setting_named() {
    let (sandbox, az) = laptop();
    let serve = sandbox.serve();
    let reply = send_as_another_user(serve.call(VAULT));
    assert_mentions(&reply.refusal("not_admitted"), &["callers"]);
    assert_eq!(az.count_for(VAULT), 0);
}

#[test]
fn is_served_with_the_key_or_under_callers_loopback() {
    let exec = emulated().exec([]);
    let key = exec.cmd.var("IDENTITY_HEADER").unwrap();
    let serve = emulated().set("AZBROKER_CALLERS", "loopback").serve();
    let calls = [
        exec.call(VAULT).header("X-IDENTITY-HEADER", key),
        serve.call(VAULT),
    ];
    for reply in calls.map(send_as_another_user) {
        assert_eq!(reply.status, 200, "{reply:?}");
    }
}

#[test]
fn keeps_a_state_file_that_root_scrubs() {
    use std::os::unix::fs::{MetadataExt, chown};

    let sandbox = Sandbox::new();
    let export = std::fs::read(in_repository("tests/fixtures/state/export.json")).unwrap();
    let path = sandbox.write("export.json", &export);
    chown(&path, Some(1234), Some(5678)).expect("this test needs root");

    let scrub = ["state", "scrub", "--write", "export.json"];
    sandbox.run(scrub).success();

    assert_ne!(std::fs::read(&path).unwrap(), export);
    let file = path.metadata().unwrap();
    assert_eq!((file.uid(), file.gid()), (1234, 5678));
}

#[test]
fn is_served_no_profile_even_with_the_key() {
    let (mut sandbox, _az, _entra) = with_profiles();
    set_key(&mut sandbox, KEY);
    let daemon = sandbox.set("AZBROKER_CALLERS", "loopback").serve();
    let admin = ServedProfile::at(&daemon, &sandbox, "admin");
    for call in [admin.call(VAULT), with_key(&admin, KEY)] {
        assert_mentions(
            &send_as_another_user(call).refusal("not_admitted"),
            &["own user"],
        );
    }
    send_as_another_user(with_key(&daemon, KEY))
        .claims()
        .assert_is(&Identity::person());
}
