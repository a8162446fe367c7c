//! The log on stderr, as text and as JSON.

use kit::*;

/// Returns a daemon's log at `level`, after requests and an upstream error that need escaping.
fn log_of_a_bad_day(format: &str, level: &str) -> String {
    let (mut sandbox, az) = laptop();
    let serve = ready(
        sandbox
            .set("AZBROKER_LOG_FORMAT", format)
            .set("RUST_LOG", level),
    );
    send_awkward_texts(&serve);
    let error = format!("ERROR: {}", AWKWARD_TEXTS.concat());
    az.fail_for(STORAGE, Fault::body(400, &error));
    serve.ask(STORAGE).refusal("source_failed");
    stop(&sandbox, serve).stderr
}

#[test]
fn a_text_log_has_a_time_on_every_line_and_callers_text_stays_text() {
    let log = log_of_a_bad_day("text", "trace");
    assert_mentions(&log, &[Identity::person().name(), "azure-cli", "refused"]);
    for line in log.lines() {
        let time = line.split(' ').next().unwrap();
        assert!(time.parse::<jiff::Timestamp>().is_ok(), "{line:?}");
        assert!(
            !line.contains(|c: char| c.is_control() || c == '\u{202e}'),
            "{line:?}"
        );
    }
}

#[test]
fn a_json_log_is_one_object_on_each_line_and_callers_text_stays_text() {
    let log = log_of_a_bad_day("json", "trace");
    assert_mentions(&log, &[Identity::person().name(), "refused"]);
    for line in json_lines(&log) {
        let time = line["timestamp"].as_str().unwrap();
        assert!(time.parse::<jiff::Timestamp>().is_ok(), "{line}");
        assert!(
            line["level"].is_string() && line["message"].is_string(),
            "{line}"
        );
        assert_eq!(line.get("outcome"), None);
    }
}

#[test]
fn by_default_a_refused_caller_cannot_fill_the_log() {
    let log = log_of_a_bad_day("text", "");
    assert!(log.lines().count() < 10, "{log}");
}

#[test]
fn a_json_log_has_the_fatal_error_as_json_too() {
    let mut sandbox = emulated();
    set_key(&mut sandbox, "short");
    let output = sandbox.run(["serve", "--log-format", "json"]).exits(2);
    let last = json_lines(&output.stderr).pop().unwrap();
    assert_eq!(last["level"], "ERROR");
    assert_mentions(&last.to_string(), &["broker.key", "openssl"]);
}

#[test]
fn exec_says_who_it_is_in_any_format_and_at_any_level() {
    let (mut sandbox, _az) = laptop();
    sandbox.set("RUST_LOG", "error");
    for format in ["text", "json"] {
        let output = sandbox.exec(["--log-format", format]).finish(0);
        output.success().says(&[Identity::person().name()]);
    }
}

#[cfg(unix)]
#[test]
fn a_stalled_or_closed_stderr_holds_up_neither_a_request_nor_the_end() {
    use std::io::Write;
    use std::os::{fd::OwnedFd, unix::net::UnixStream};

    for stalled in [true, false] {
        let (reader, mut writer) = UnixStream::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        while writer.write(&[b'.'; 512]).is_ok() {}
        writer.set_nonblocking(false).unwrap();
        let _reader = stalled.then_some(reader);

        let (mut sandbox, _az) = laptop();
        let (_, broker) = fix_port(&mut sandbox);
        let mut command = sandbox.command(["serve"]);
        command
            .env("RUST_LOG", "trace")
            .stderr(OwnedFd::from(writer));
        let daemon = Process::spawn_as_is(&mut command);
        sandbox.run(["wait"]).success();
        send_awkward_texts(&broker);
        broker.ask(VAULT).token();
        daemon.signal(libc::SIGTERM);
        daemon.wait_within(seconds(20)).success();
    }
}
