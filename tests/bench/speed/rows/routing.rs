//! What it costs to find a caller's run on a busy machine, and to relay to it.

use std::process::Stdio;
use std::time::Instant;

use super::table::{Line, Target, Unit};
use super::{Effort, alternate, measured_machine, timed};
use kit::measure::azbroker;
use kit::*;

const OTHER_PROCESSES: usize = 300;
const DESCRIPTORS_EACH: usize = 40;

pub fn routed(effort: Effort) -> Vec<Line> {
    let (mut sandbox, _imds) = measured_machine();
    sandbox.unset("AZBROKER_LISTEN");
    let daemon = Serve::start(&mut azbroker(&sandbox, &["serve"]));
    let stage = Stage::open();
    let mut command = azbroker(&sandbox, &["exec", "--"]);
    let run = Exec::meet(Process::spawn(command.args(stage.command())), stage);
    let child = || {
        run.cmd.leave_child();
        run.stage.wait()
    };
    let rounds = effort.of(51);
    // A search from the newest process down would find these last.
    let older_callers = std::cell::RefCell::new(Vec::from_iter((0..rounds).map(|_| child())));
    let script = format!(
        "for n in $(seq {}); do exec {{fd}}</dev/null; done; echo ready >&2; exec sleep 600",
        DESCRIPTORS_EACH - 3
    );
    let _others = Vec::from_iter((0..OTHER_PROCESSES).map(|_| {
        let mut shell = sandbox.program(on_path("bash"));
        let other = Process::spawn_as_is(
            shell
                .env("PATH", "/usr/bin:/bin")
                .args(["-c", &script])
                .stderr(Stdio::piped()),
        );
        other.wait_for_line("ready");
        other
    }));

    let ask = |caller: &Puppet| {
        let start = Instant::now();
        caller.ask_as_provider().token();
        start.elapsed().as_secs_f64()
    };
    ask(&run.cmd);
    let url = format!("{}{TOKEN_PATH}?resource={VAULT}", run.url);
    let curl = || {
        let (elapsed, output) = timed(sandbox.program(on_path("curl")).args([
            "--silent",
            "--fail",
            "--header",
            "Metadata: true",
            &url,
        ]));
        output.success();
        elapsed
    };
    let oldest = || ask(&older_callers.borrow_mut().pop().unwrap());
    let [new, again, old, curl] = alternate(
        rounds,
        [&|| ask(&child()), &|| ask(&run.cmd), &oldest, &curl],
    );
    assert_eq!(metric(&daemon, "requests_total{outcome=\"served\"}"), 0.0);
    let line = |work, times| {
        Line::new(work, Unit::Seconds, times, Target::RatioAtMost(0.5)).beside("curl", &curl)
    };
    vec![
        line("a new process's first request", &new),
        line("a process that has asked before", &again),
        line("the first request of a process older than the 300", &old),
    ]
}
