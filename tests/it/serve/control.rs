//! `wait`, `stop` and `flush`.

use kit::*;

const COMMANDS: [&[&str]; 3] = [&["wait", "--timeout", "1s"], &["stop"], &["flush"]];

#[test]
fn wait_outlasts_a_late_daemon_and_a_slow_source() {
    let (mut sandbox, az) = laptop();
    fix_port(&mut sandbox);
    az.fail(Fault::Held);
    let mut wait = Process::spawn(&mut sandbox.command(["wait", "--timeout", "60s"]));
    std::thread::sleep(millis(200));
    let serve = sandbox.serve();
    az.wait_for_run();
    std::thread::sleep(millis(200));
    assert!(wait.is_running());
    az.heal();
    assert_eq!(wait.wait().success().stdout, "");
    assert_eq!(serve.get("/readyz").status, 200);
}

#[test]
fn wait_ends_when_the_user_signs_in() {
    let mut sandbox = Sandbox::new();
    let az = sandbox.az();
    let serve = sandbox.serve();
    let wait = Process::spawn(&mut aimed(&sandbox, &serve, &["wait"]));
    serve.ask(VAULT).refusal("no_credential");
    az.log_in(Identity::person());
    wait.wait().success();
}

#[test]
fn wait_gives_the_daemons_reason_when_its_time_is_up() {
    let sandbox = Sandbox::new();
    let serve = sandbox.serve();
    serve.ask(VAULT).refusal("no_credential");
    let output = tell(&sandbox, &serve, &["wait", "--timeout", "2s"]);
    assert!(output.elapsed > seconds(1), "{output:?}");
    output.exits(1).says(&["2s", "az login"]);
}

#[test]
fn wait_keeps_the_daemons_reason_when_its_last_try_is_cut_short() {
    let sandbox = Sandbox::new();
    let serve = sandbox.serve();
    let whoami = Call::get(&format!("{}/azbroker/v1/whoami", serve.url));
    let refusal = whoami.header("Metadata", "true").send();
    let (name, body) = ("x-azbroker-version", refusal.body.clone());
    let refusal = Reply::new(403, body).with_header(name, refusal.header(name).unwrap());
    let daemon = Server::http(|_| Reply::new(500, ""));
    daemon.fail_next([Fault::Reply(refusal)]);
    daemon.fail(Fault::Silent);
    let output = tell(
        &sandbox,
        &Endpoint { url: daemon.url() },
        &["wait", "--timeout", "5s"],
    );
    output.exits(1).says(&["az login"]);
    assert_eq!(daemon.count(), 2);
}

#[test]
fn a_wrong_timeout_exits_2() {
    let (sandbox, closed) = (emulated(), ClosedPort::reserve());
    let nobody = Endpoint {
        url: closed.url("http"),
    };
    for value in ["soon", "-1s", "", "99999999999999999999h"] {
        let output = tell(&sandbox, &nobody, &["wait", &format!("--timeout={value}")]);
        output.exits(2).says(&["--timeout"]);
    }
}

#[test]
fn with_no_daemon_each_command_says_so_and_exits_1() {
    let (mut sandbox, az) = laptop();
    let closed = ClosedPort::reserve();
    let address = closed.address.to_string();
    sandbox.set("AZBROKER_LISTEN", &address);
    for args in COMMANDS {
        let output = sandbox.run(args).exits(1);
        assert!(output.elapsed < seconds(15), "{output:?}");
        // Whoever wants the daemon stopped has no use for a new one.
        let fix = if args[0] == "stop" {
            "--listen"
        } else {
            "azbroker serve"
        };
        output.says(&[&address, fix]);
    }
    assert_eq!(az.count(), 0);
}

#[test]
fn a_listener_that_is_silent_or_no_broker_fails_each_command_in_bounded_time() {
    let mut sandbox = emulated();
    sandbox.set("AZBROKER_REQUEST_TIMEOUT", "200ms");
    let silent = Server::http(|_| Reply::new(200, ""));
    silent.fail(Fault::Silent);
    let web_page = Server::http(|_| Reply::new(200, "<html>"));
    let other_api = Server::http(|_| Reply::json(200, &json!({"status": "ok"})));
    let mut runs = Vec::new();
    for url in [&silent, &web_page, &other_api].map(Server::url) {
        let listener = Endpoint { url };
        for args in COMMANDS {
            let run = Process::spawn(&mut aimed(&sandbox, &listener, args));
            runs.push((run, listener.url.clone(), args));
        }
    }
    for (run, url, args) in runs {
        let output = run.wait_within(seconds(25));
        assert_eq!(output.code, Some(1), "{args:?} at {url}: {output:?}");
        output.says(&[&url]);
    }
}

#[test]
fn flush_forgets_every_token_and_the_daemon_is_soon_ready_again() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    let tokens = || [VAULT, STORAGE].map(|resource| serve.ask(resource).token());
    let before = tokens();
    assert_eq!(tokens(), before);
    assert_eq!(tell(&sandbox, &serve, &["flush"]).success().stdout, "");
    assert!(tokens().iter().all(|token| !before.contains(token)));
    assert_eq!([az.count_for(VAULT), az.count_for(STORAGE)], [2, 2]);
    serve.wait_until_ready();
}

#[test]
fn a_request_in_flight_survives_a_flush() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    let mut request = held_request(&serve, &az);
    tell(&sandbox, &serve, &["flush"]).success();
    az.heal();
    request.reply().unwrap().token();
    assert_eq!(az.overlaps(), 0);
}

#[test]
fn the_listen_flag_outranks_the_exported_url() {
    let sandbox = emulated();
    let (exported, named) = (sandbox.serve(), sandbox.serve());
    let address = named.url.trim_start_matches("http://");
    tell(&sandbox, &exported, &["stop", "--listen", address]).success();
    named.process.wait().success();
    exported.ask(VAULT).token();
}

#[test]
fn the_broker_of_an_exec_can_be_flushed_but_not_stopped() {
    let (sandbox, _az) = laptop();
    let exec = sandbox.exec([]);
    let before = exec.ask(VAULT).token();
    exec.cmd.run([azbroker(), "wait"]).success();
    exec.cmd.run([azbroker(), "flush"]).success();
    exec.cmd.run([azbroker(), "stop"]).exits(1).says(&["exec"]);
    assert_ne!(exec.ask(VAULT).token(), before);
}
