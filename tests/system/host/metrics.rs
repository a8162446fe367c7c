//! `/metrics`, checked by Prometheus's own tool.

use kit::*;

#[test]
fn promtool_accepts_the_metrics() {
    let (sandbox, _imds) = virtual_machine();
    let serve = ready(&sandbox);
    send_awkward_texts(&serve);
    let reply = serve.get("/metrics");
    assert_mentions(
        reply.header("content-type").unwrap(),
        &["text/plain", "0.0.4"],
    );
    let check = |page: Vec<u8>| {
        let mut promtool = sandbox.program(on_path("promtool"));
        Process::spawn_with_input(promtool.args(["check", "metrics"]), page).wait()
    };
    assert_eq!(check(reply.body).success().stderr, "");
    assert_ne!(check("not{metrics\n".into()).code, Some(0));
}
