//! A burst of cached replies touches no file and looks for no process, as strace sees it.

use std::time::Instant;

use kit::*;

use super::namespaces::in_pid_namespace;

const BURST: usize = 2000;

/// Returns the traced calls that name a file, and the seconds that the burst took.
fn file_calls_in_a_burst(sandbox: &Sandbox) -> (Vec<String>, f64) {
    // In a namespace of its own, the daemon sees no run of another test's.
    let serve = Serve::start(&mut in_pid_namespace(sandbox, &["serve"]));
    serve.wait_until_ready();
    serve.ask(VAULT).token();
    let unshare = serve.process.pid();
    let pid = std::fs::read_to_string(format!("/proc/{unshare}/task/{unshare}/children")).unwrap();
    let log = sandbox.path("calls");
    let mut strace = sandbox.program(on_path("strace"));
    let start = Instant::now();
    let tracer = Process::spawn(
        strace
            .args(["-f", "-e", "trace=%file", "-p", pid.trim(), "-o"])
            .arg(&log),
    );
    tracer.wait_for_line("attached");
    for _ in 0..BURST {
        serve.ask(VAULT).token();
    }
    tracer.signal(libc::SIGINT);
    tracer.wait();
    let calls = std::fs::read_to_string(log).unwrap();
    let calls = calls
        .lines()
        .filter(|call| call.contains("\"/"))
        // The daemon follows its settings file and the profiles' secret whether or not it is asked.
        .filter(|call| !call.contains("/azbroker/"))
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
