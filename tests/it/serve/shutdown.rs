//! How the daemon ends: on `stop` or a signal, with or without `shutdown_delay`.

use std::time::Instant;

use kit::*;

/// `end` asks the daemon to stop, and returns the command that it started for that, if any.
fn assert_drains(end: impl FnOnce(&Sandbox, &Serve) -> Option<Process>) {
    let (mut sandbox, az) = laptop();
    let (address, _) = fix_port(&mut sandbox);
    let mut serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "50s"));
    let mut unused = Connection::open(&serve.url);
    let mut kept_alive = serve.call(VAULT).start();
    kept_alive.reply().unwrap().token();
    let mut in_flight = held_request(&serve, &az);

    let start = Instant::now();
    let mut command = end(&sandbox, &serve);
    assert!(kept_alive.reply().is_err() && unused.reply().is_err());
    // Without the shutdown, the keep-alive connection would stay open for 30 s.
    assert!(start.elapsed() < seconds(20));
    wait_until("the port to be free", || is_free(address));
    assert!(serve.process.is_running());
    assert!(command.as_mut().is_none_or(Process::is_running));

    az.heal();
    let reply = in_flight.reply().unwrap();
    reply.claims().assert_is(&Identity::person());
    assert_eq!(reply.header("connection"), Some("close"));
    serve.process.wait().success();
    command.map(|command| command.wait().success());
}

#[test]
fn stop_finishes_the_requests_in_flight_and_closes_idle_connections() {
    assert_drains(|sandbox, serve| Some(Process::spawn(&mut aimed(sandbox, serve, &["stop"]))));
}

#[test]
fn a_source_that_hangs_holds_up_the_end_only_until_the_deadline() {
    let (mut sandbox, az) = laptop();
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "4s"));
    let mut in_flight = held_request(&serve, &az);
    let run = az.wait_for_run();
    // `stop` waits as long as the daemon needs, whatever its own settings are.
    tell(&sandbox, &serve, &["stop", "--request-timeout", "1s"]).success();
    in_flight.reply().unwrap().refusal("timeout");
    serve.process.wait_within(seconds(20)).success();
    run.wait_until_gone();
}

#[test]
fn half_a_request_does_not_hold_up_the_end() {
    let mut sandbox = emulated();
    let serve = sandbox.set("AZBROKER_REQUEST_TIMEOUT", "2s").serve();
    let mut half_a_head = Connection::open(&serve.url);
    half_a_head.send("GET /healthz HTT");
    let url = format!("{}{TOKEN_PATH}", serve.url);
    let post = Call::post(&url, "application/x-www-form-urlencoded", "resource=");
    let post = post.header("Metadata", "true");
    let _half_a_body = post.header("Content-Length", "100").start();
    serve.ask(VAULT).token();
    assert!(stop(&sandbox, serve).elapsed < seconds(25));
}

#[test]
fn a_new_daemon_can_take_the_port_as_soon_as_stop_returns() {
    let mut sandbox = emulated();
    fix_port(&mut sandbox);
    let mut daemons = Vec::new();
    for _ in 0..5 {
        let serve = sandbox.serve();
        serve.ask(VAULT).token();
        sandbox.run(["stop"]).success();
        daemons.push(serve);
    }
    for serve in daemons {
        serve.process.wait().success();
    }
}

#[test]
fn shutdown_delay_puts_off_the_end_and_no_longer() {
    let mut sandbox = emulated();
    let serve = sandbox.set("AZBROKER_SHUTDOWN_DELAY", "1s").serve();
    let start = Instant::now();
    let output = tell(&sandbox, &serve, &["stop"]);
    output.success().says(&["shutdown_delay"]);
    serve.process.wait_within(seconds(20)).success();
    assert!(start.elapsed() >= seconds(1));
}

#[cfg(unix)]
mod signals {
    use super::*;

    #[test]
    fn sigterm_finishes_the_requests_in_flight_and_closes_idle_connections() {
        assert_drains(|_, serve| {
            serve.process.signal(libc::SIGTERM);
            None
        });
    }

    #[test]
    fn during_the_delay_new_callers_are_served_until_a_second_signal() {
        let (mut sandbox, _az) = laptop();
        let serve = ready(sandbox.set("AZBROKER_SHUTDOWN_DELAY", "10m"));
        serve.process.signal(libc::SIGTERM);
        serve.process.wait_for_line("stopping in");
        serve.ask(VAULT).claims().assert_is(&Identity::person());
        assert_eq!(serve.get("/readyz").status, 200);
        serve.process.signal(libc::SIGTERM);
        serve.process.wait_within(seconds(20)).success();
    }

    #[test]
    fn a_second_signal_ends_a_drain() {
        let (mut sandbox, az) = laptop();
        let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "10m"));
        let _in_flight = held_request(&serve, &az);
        let run = az.wait_for_run();
        serve.process.signal(libc::SIGINT);
        serve.process.wait_for_line("stopping");
        serve.process.signal(libc::SIGINT);
        serve.process.wait_within(seconds(20)).success();
        run.wait_until_gone();
    }

    /// A sidecar's job may have sent its last request just before the signal.
    #[test]
    fn a_request_that_was_sent_before_the_signal_is_answered() {
        for _ in 0..10 {
            let serve = ready(&emulated());
            serve.process.signal(libc::SIGSTOP);
            let mut requests = [(); 3].map(|()| serve.call(VAULT).start());
            serve.process.signal(libc::SIGTERM);
            serve.process.signal(libc::SIGCONT);
            for request in &mut requests {
                request.reply().unwrap().token();
            }
            serve.process.wait().success();
        }
    }

    #[test]
    fn under_nohup_a_hangup_is_ignored() {
        let sandbox = emulated();
        let mut shell = sandbox.program("/bin/sh");
        let script = r#"trap '' HUP; exec "$0" serve"#;
        let serve = Serve::start(shell.args(["-c", script, azbroker()]));
        serve.process.signal(libc::SIGHUP);
        std::thread::sleep(millis(200));
        serve.ask(VAULT).token();
    }
}
