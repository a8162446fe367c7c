//! The binary that is measured, and what the kernel knows of a process. The soak uses this too.

use std::process::Command;
use std::time::Duration;

use crate::Sandbox;

/// The release build, which `tests/bench/launch.sh` names. The binary beside the harness is not optimised.
pub fn binary() -> Option<String> {
    std::env::var("BENCH_BINARY").ok()
}

/// `azbroker ARGS`, not yet started.
pub fn azbroker(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.program(binary().unwrap());
    command.args(args);
    command
}

/// A number in `/proc/PID/status`. Sizes are in KiB.
pub fn status(pid: u32, field: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("a live process");
    let number = |line: &str| {
        let value = line.strip_prefix(field)?.strip_prefix(':')?;
        value.split_whitespace().next()?.parse().ok()
    };
    text.lines().find_map(number).expect(field)
}

/// User and system time, of all threads.
pub fn cpu_time(pid: u32) -> Duration {
    const TICK_MILLIS: u64 = 10;
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).expect("a live process");
    let fields = text.rsplit_once(") ").unwrap().1.split(' ');
    let ticks = fields.skip(11).take(2).map(|n| n.parse::<u64>().unwrap());
    Duration::from_millis(ticks.sum::<u64>() * TICK_MILLIS)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
