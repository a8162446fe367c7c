//! A burst of cached replies touches no file, as strace sees it.

use std::time::Instant;

use kit::*;

const BURST: usize = 2000;

/// Returns the traced calls that name a file, and the seconds that the burst took.
fn file_calls_in_a_burst(sandbox: &Sandbox) -> (Vec<String>, f64) {
    let serve = ready(sandbox);
    let mut connection = serve.call(VAULT).start();
    connection.reply().unwrap().token();
    let (log, pid) = (sandbox.path("calls"), serve.process.pid().to_string());
    let mut strace = sandbox.program(on_path("strace"));
    let start = Instant::now();
    let tracer = Process::spawn(
        strace
            .args(["-f", "-e", "trace=%file", "-p", &pid, "-o"])
            .arg(&log),
    );
    tracer.wait_for_line("attached");
    for _ in 0..BURST {
        connection
            .send(serve.call(VAULT).text())
            .reply()
            .unwrap()
            .token();
    }
    tracer.signal(libc::SIGINT);
    tracer.wait();
    let calls = std::fs::read_to_string(log).unwrap();
    let calls = calls
        .lines()
        .filter(|call| call.contains("\"/"))
        .map(String::from);
    (calls.collect(), start.elapsed().as_secs_f64())
}

#[test]
fn with_a_secret_there_is_none() {
    let (sandbox, _entra) = runner();
    assert_eq!(file_calls_in_a_burst(&sandbox).0, [""; 0]);
}

#[test]
fn with_az_its_two_files_are_checked_every_50_ms_at_most() {
    let (sandbox, _az) = laptop();
    let (calls, seconds) = file_calls_in_a_burst(&sandbox);
    assert!(
        calls
            .iter()
            .all(|call| call.contains("stat") && call.contains(".azure")),
        "{calls:?}"
    );
    assert!(
        (1..=2 * (seconds / 0.05) as usize + 2).contains(&calls.len()),
        "{} calls in {seconds} s",
        calls.len()
    );
}
