//! Nothing hangs, and nothing is left behind.

use std::io::{BufRead, BufReader};
use std::time::Instant;

use kit::*;

/// Checks the 403 of a broker whose `source` stops answering, and that it recovers.
fn assert_deadline_holds(mut sandbox: Sandbox, source: &Script, name: &str) {
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "1s"));
    source.fail(Fault::Held);
    let start = Instant::now();
    let text = serve.ask(VAULT).refusal("timeout");
    // The bound is below the default timeout of 15 s, and leaves room for a busy machine.
    assert!(
        (millis(800)..seconds(12)).contains(&start.elapsed()),
        "{:?}",
        start.elapsed()
    );
    assert_mentions(&text, &[name]);
    source.heal();
    wait_until("recovery", || serve.ask(VAULT).status == 200);
}

#[test]
fn a_hanging_az_gives_a_403_at_the_deadline() {
    let (sandbox, az) = laptop();
    assert_deadline_holds(sandbox, &az, "az did not");
    assert_eq!(az.count_for(VAULT), 1, "az outlives its caller's deadline");
}

#[test]
fn a_hanging_entra_gives_a_403_at_the_deadline() {
    let (sandbox, entra) = runner();
    assert_deadline_holds(sandbox, &entra, "Entra");
}

#[test]
fn a_hanging_imds_gives_a_403_at_the_deadline() {
    let (sandbox, imds) = virtual_machine();
    assert_deadline_holds(sandbox, &imds, "IMDS");
}

#[test]
fn commands_end_when_the_source_hangs_from_the_start() {
    let (mut sandbox, entra) = runner();
    entra.fail(Fault::Silent);
    sandbox.set("AZBROKER_REQUEST_TIMEOUT", "300ms");
    get_token(&sandbox).exits(1).says(&["did not answer"]);
    failed_exec(&sandbox, []).says(&["did not answer"]);
}

#[test]
fn token_ends_when_the_broker_at_the_url_is_silent() {
    let silent = Server::http(|_| Reply::new(404, ""));
    silent.fail(Fault::Silent);
    let mut sandbox = Sandbox::new();
    sandbox
        .set("AZBROKER_URL", silent.url())
        .set("AZBROKER_REQUEST_TIMEOUT", "300ms");
    get_token(&sandbox).exits(1).says(&[&silent.url()]);
}

#[test]
fn az_and_its_children_die_with_a_daemon_that_is_killed() {
    let (sandbox, az) = laptop();
    az.before_token(Puppet::leave_child);
    az.fail(Fault::Silent);
    let mut serve = sandbox.serve();
    let (run, child) = (az.wait_for_run(), az.wait_for_left_child());
    let start = Instant::now();
    serve.process.kill();
    run.wait_until_gone();
    child.wait_until_gone();
    assert!(start.elapsed() < seconds(30), "only its own limit ended az");
}

#[test]
fn az_dies_when_cmd_ends() {
    let (sandbox, az) = laptop();
    az.fail(Fault::Silent);
    let exec = sandbox.exec(["--lazy"]);
    let _waiting = exec.call(VAULT).start();
    let run = az.wait_for_run();
    let start = Instant::now();
    exec.finish(0).success();
    run.wait_until_gone();
    assert!(start.elapsed() < seconds(30), "only its own limit ended az");
}

#[cfg(unix)]
#[test]
fn a_stale_cache_lock_does_not_keep_az_alive() {
    let (sandbox, az) = laptop();
    az.fail(Fault::Silent);
    let serve = sandbox.serve();
    let run = az.wait_for_run();
    std::fs::write(az.cache_lock_file(), run.pid.to_string()).unwrap();
    serve.process.signal(libc::SIGKILL);
    assert!(
        run.is_alive(),
        "az was ended while it wrote its token cache"
    );
    run.wait_until_gone();
}

#[test]
fn a_log_that_nobody_reads_does_not_stop_the_daemon() {
    let sandbox = emulated();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = sandbox.command(["serve"]);
    let _process = Process::spawn_as_is(command.stderr(writer));
    drop(command);
    let (sender, first_line) = std::sync::mpsc::channel();
    let mut log = BufReader::new(reader.try_clone().unwrap()).lines();
    std::thread::spawn(move || sender.send(log.next()).ok());
    let line = first_line.recv_timeout(PATIENCE).unwrap().unwrap().unwrap();
    let url = line[line.find("http://").unwrap()..].into();
    let endpoint = Endpoint { url };
    let mut connection = Connection::open(&endpoint.url);
    // Each new client id is logged, and together they fill the pipe several times.
    for number in 0..1000 {
        let call = endpoint
            .call(VAULT)
            .query("client_id", &format!("{number:0100}"));
        connection.send(call.text()).reply().unwrap().token();
    }
}
