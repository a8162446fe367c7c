//! `/healthz`, `/readyz` and `/metrics`.

use kit::*;

fn statuses(serve: &Serve) -> [u16; 2] {
    ["/healthz", "/readyz"].map(|path| serve.get(path).status)
}

fn series(serve: &Serve) -> Vec<String> {
    let page = serve.get("/metrics").text();
    let name = |line: &str| line.rsplit_once(' ').unwrap().0.to_owned();
    page.lines().map(name).collect()
}

#[test]
fn a_daemon_is_alive_at_once_and_ready_only_with_a_token() {
    let (sandbox, az) = laptop();
    az.fail(Fault::Held);
    let serve = sandbox.serve();
    az.wait_for_run();
    assert_eq!(statuses(&serve), [200, 503]);
    assert_eq!(metric(&serve, "token_expiry_seconds"), 0.0);
    az.heal();
    serve.wait_until_ready();
    az.log_out();
    assert_eq!(statuses(&serve), [200, 503]);
    az.log_in(Identity::other_person());
    serve.wait_until_ready();
}

#[test]
fn readiness_ends_with_the_last_valid_token_and_returns_with_the_source() {
    let (sandbox, imds) = virtual_machine();
    imds.set_lifetime(seconds(4));
    let serve = ready(&sandbox);
    imds.fail(Fault::status(400));
    wait_until("/readyz to fail", || statuses(&serve) == [200, 503]);
    assert_eq!(serve.ask(&sandbox.arm_resource()).status, 403);
    imds.set_lifetime(seconds(3600));
    imds.heal();
    serve.wait_until_ready();
}

#[test]
fn a_wrong_secret_is_not_ready_and_probes_do_not_reach_entra() {
    let (mut sandbox, entra) = runner();
    let serve = sandbox.set("ARM_CLIENT_SECRET", "PLANTED-wrong").serve();
    serve.process.wait_for_line("AADSTS7000215");
    for _ in 0..100 {
        assert_eq!(statuses(&serve), [200, 503]);
    }
    assert!(entra.count() < 10, "{}", entra.count());
    assert!(metric(&serve, "upstream_calls_total{outcome=\"failed\"}") >= 1.0);
    assert!(!serve.get("/readyz").text().contains(TENANT));
}

#[test]
fn health_needs_no_key_and_takes_any_host() {
    let mut sandbox = emulated();
    set_key(&mut sandbox, KEY);
    let serve = ready(sandbox.set("AZBROKER_CALLERS", "key"));
    for path in ["/healthz", "/readyz", "/metrics"] {
        let probe = Call::get(&format!("{}{path}", serve.url)).header("Host", "pod.mock.test");
        assert_eq!(probe.send().status, 200, "{path}");
    }
}

#[test]
fn metrics_count_requests_hits_upstream_calls_and_time_left() {
    let (sandbox, imds) = virtual_machine();
    let serve = ready(&sandbox);
    imds.fail_for(VAULT, Fault::Slow(millis(300)));
    for _ in 0..3 {
        serve.ask(VAULT).token();
    }
    serve.ask("").refusal("invalid_request");
    let unguarded = serve.call(VAULT).without("Metadata");
    unguarded.send().refusal("not_admitted");
    serve.ask(UNKNOWN_RESOURCE).refusal("source_failed");
    for (name, value) in [
        ("requests_total{outcome=\"served\"}", 3),
        ("requests_total{outcome=\"invalid_request\"}", 1),
        ("requests_total{outcome=\"not_admitted\"}", 1),
        ("requests_total{outcome=\"source_failed\"}", 1),
        ("requests_total{outcome=\"timeout\"}", 0),
        ("cache_hits_total", 2),
        ("cached_tokens", 2),
        ("upstream_calls_total{outcome=\"succeeded\"}", 2),
        ("upstream_calls_total{outcome=\"failed\"}", 1),
        ("upstream_duration_seconds_count", imds.count()),
    ] {
        assert_eq!(metric(&serve, name), value as f64, "{name}");
    }
    assert!(metric(&serve, "upstream_duration_seconds_sum") >= 0.3);
    assert!((3400.0..=3600.0).contains(&metric(&serve, "token_expiry_seconds")));
}

#[test]
fn no_request_adds_a_series_or_a_label() {
    let (sandbox, _imds) = virtual_machine();
    let serve = ready(&sandbox);
    let before = series(&serve);
    send_awkward_texts(&serve);
    serve
        .ask_as(&Identity::assigned(1).client_id, STORAGE)
        .token();
    serve.get("/no/such/path").refusal("not_admitted");
    assert_eq!(series(&serve), before);
}
