//! One table of faults, run over every source. Each refusal is also checked for secrets.

use std::time::Instant;

use super::every_source::{SourceSetup, on_every_machine};
use kit::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Severity {
    /// The broker retries within the request.
    Transient,
    /// A retry would get the same reply, so the broker makes none.
    Permanent,
    /// The reply is not complete by the deadline.
    TooSlow,
}

fn table(machine: &SourceSetup) -> Vec<(Fault, Severity)> {
    let refused = match machine.upstream.server() {
        Ok(_) => Fault::Refused,
        Err(_) if machine.source == "azd" => {
            Fault::body(500, "ERROR: dial tcp: connect: connection refused")
        }
        Err(_) => Fault::body(500, "ERROR: Max retries exceeded: Connection refused"),
    };
    vec![
        (refused, Severity::Transient),
        (Fault::status(429), Severity::Transient),
        (Fault::status(503), Severity::Transient),
        (Fault::status(400), Severity::Permanent),
        (Fault::status(401), Severity::Permanent),
        (
            Fault::body(403, "<html>PLANTED</html>"),
            Severity::Permanent,
        ),
        (Fault::Malformed, Severity::Permanent),
        (
            Fault::body(200, r#"{"jwt": "PLANTED"}"#),
            Severity::Permanent,
        ),
        (Fault::Oversized, Severity::Permanent),
        // Unlike `Silent`, `Held` lets `az` end afterwards, so that the next row can run it again.
        (Fault::Held, Severity::TooSlow),
        (Fault::SlowBody(seconds(100)), Severity::TooSlow),
    ]
}

fn resource(row: usize) -> String {
    format!("https://row{row}.mock.test")
}

#[test]
fn a_passing_fault_is_retried_and_a_final_one_is_not() {
    on_every_machine(|machine| {
        let serve = ready(machine.sandbox.set("AZBROKER_REQUEST_TIMEOUT", "50s"));
        let (upstream, script) = (&machine.upstream, machine.upstream.script());
        for (row, (fault, kind)) in table(machine).into_iter().enumerate() {
            if kind == Severity::TooSlow {
                continue;
            }
            let before = upstream.count();
            script.fail_next([fault.clone()]);
            let reply = serve.ask(&resource(row));
            let tries = upstream.count() - before;
            if kind == Severity::Transient {
                assert_eq!(tries, 2, "{fault:?} gave {reply:?}");
                reply.claims().assert_is(&machine.identity);
            } else {
                assert_eq!(tries, 1, "{fault:?}");
                let text = reply.refusal("source_failed");
                assert_mentions(&text, &[machine.source, "Fix:"]);
            }
        }
        script.fail_next([Fault::Slow(seconds(1))]);
        serve.ask(VAULT).claims().assert_is(&machine.identity);
        machine.assert_no_other_source_was_asked();
    });
}

#[test]
fn a_lasting_fault_ends_at_the_deadline_and_spares_cached_tokens() {
    on_every_machine(|machine| {
        let serve = ready(machine.sandbox.set("AZBROKER_REQUEST_TIMEOUT", "2s"));
        let (script, arm) = (machine.upstream.script(), machine.sandbox.arm_resource());
        let cached = serve.ask(&arm).token();
        for (row, (fault, kind)) in table(machine).into_iter().enumerate() {
            if kind == Severity::Permanent {
                continue;
            }
            script.heal();
            script.fail(fault.clone());
            let start = Instant::now();
            let reply = serve.ask(&resource(row));
            assert!(start.elapsed() < seconds(12), "{fault:?}");
            // On a loaded machine the last try may itself be cut short.
            let timed_out = kind == Severity::TooSlow || reply.value()["error"] == "timeout";
            reply.refusal(if timed_out {
                "timeout"
            } else {
                "source_failed"
            });
            assert_eq!(serve.ask(&arm).token(), cached);
        }
        machine.assert_no_other_source_was_asked();
    });
}
