//! Linux: the table is `/proc`.

use std::path::Path;
use std::time::{Duration, Instant};

use super::ProcessId;
use crate::os::process::stat::{Stat, numbered};

const EXEC_LIMIT: Duration = Duration::from_millis(500);

pub(crate) fn with_parent(pid: u32) -> Option<(ProcessId, u32)> {
    let stat = Stat::read(Path::new(&format!("/proc/{pid}")))?;
    let started = stat.started;
    (!stat.has_exited()).then_some((ProcessId { pid, started }, stat.parent))
}

/// A new pid namespace may keep its parent's `/proc`, where our pids mean other processes.
pub(crate) fn has_our_pids() -> bool {
    std::fs::read_link("/proc/self")
        .is_ok_and(|own| own == Path::new(&std::process::id().to_string()))
}

/// The name under which the process was started.
pub(crate) fn program(pid: u32) -> Option<String> {
    let name = Stat::read(Path::new(&format!("/proc/{pid}")))?.name;
    // The kernel keeps only 15 bytes of it.
    let file = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let file = file.file_name().unwrap_or_default().to_string_lossy();
    Some(if name.len() == 15 && file.starts_with(&name) {
        file.into()
    } else {
        name
    })
}

/// The entries are separated by zero bytes.
pub(crate) fn environment(pid: u32) -> Option<Vec<u8>> {
    let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).ok();
    let deadline = Instant::now() + EXEC_LIMIT;
    match read("environ")? {
        // A process that is starting another program has neither arguments nor variables for a moment.
        empty if empty.is_empty() => {
            let has_program = || std::fs::read_link(format!("/proc/{pid}/exe")).is_ok();
            while read("cmdline")?.is_empty() && has_program() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            read("environ")
        }
        variables => Some(variables),
    }
}

/// The newest process comes first.
pub(crate) fn all_pids() -> Vec<u32> {
    let listed = numbered(Path::new("/proc")).into_iter().flatten();
    let mut pids: Vec<u32> = listed.map(|(pid, _)| pid).collect();
    // Pids wrap around, so age is the distance from the last one that was given out.
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let last = load.split_ascii_whitespace().last().map(str::parse::<u32>);
    let last = last.and_then(Result::ok).unwrap_or(u32::MAX);
    pids.sort_unstable_by_key(|pid| last.wrapping_sub(*pid));
    pids
}
