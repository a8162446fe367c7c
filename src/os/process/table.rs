//! The system's table of processes: their parents, start times and environments.
//!
//! These calls can block, so the event loop must not make them.

/// No real chain of processes is longer. It bounds a loop of reused pids.
const DEEPEST_ANCESTRY: usize = 256;

/// Names one process for good, although the system reuses its pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// The unit differs between systems. A later process has a larger value.
    pub started: u64,
}

impl ProcessId {
    /// `None` if the process has exited or is hidden from us.
    pub fn of(pid: u32) -> Option<Self> {
        system::with_parent(pid).map(|(process, _)| process)
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

/// The process itself, then its parent, and so on up.
pub fn ancestry(pid: u32) -> impl Iterator<Item = ProcessId> {
    std::iter::successors(system::with_parent(pid), |(child, parent)| {
        // Windows keeps the pid of a parent that has exited, and a younger process may have it now.
        system::with_parent(*parent).filter(|(parent, _)| parent.started <= child.started)
    })
    .map(|(process, _)| process)
    .take(DEEPEST_ANCESTRY)
}

/// The values of `names` in the environment that a process started with. All else is discarded.
pub fn variables<const N: usize>(pid: u32, names: [&str; N]) -> [Option<String>; N] {
    let environment = system::environment(pid).unwrap_or_default();
    names.map(|name| {
        let value = environment
            .split(|byte| *byte == 0)
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        (!value.is_empty()).then(|| String::from_utf8_lossy(value).into_owned())
    })
}

pub use system::all_pids;

#[cfg(target_os = "linux")]
mod system {
    use std::path::Path;
    use std::time::{Duration, Instant};

    use super::ProcessId;
    use crate::os::process::stat::{Stat, numbered};

    const EXEC_LIMIT: Duration = Duration::from_millis(500);

    pub fn with_parent(pid: u32) -> Option<(ProcessId, u32)> {
        let stat = Stat::read(Path::new(&format!("/proc/{pid}")))?;
        let started = stat.started;
        (!stat.has_exited()).then_some((ProcessId { pid, started }, stat.parent))
    }

    /// The entries are separated by zero bytes.
    pub fn environment(pid: u32) -> Option<Vec<u8>> {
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
    pub fn all_pids() -> Vec<u32> {
        let listed = numbered(Path::new("/proc")).into_iter().flatten();
        let mut pids: Vec<u32> = listed.map(|(pid, _)| pid).collect();
        // Pids wrap around, so age is the distance from the last one that was given out.
        let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let last = load.split_ascii_whitespace().last().map(str::parse::<u32>);
        let last = last.and_then(Result::ok).unwrap_or(u32::MAX);
        pids.sort_unstable_by_key(|pid| last.wrapping_sub(*pid));
        pids
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    use super::ProcessId;

    pub fn with_parent(pid: u32) -> Option<(ProcessId, u32)> {
        inspect(pid, ProcessRefreshKind::nothing(), |process| {
            let started = process.start_time();
            let parent = process.parent().map_or(0, Pid::as_u32);
            (ProcessId { pid, started }, parent)
        })
    }

    /// The entries are separated by zero bytes.
    pub fn environment(pid: u32) -> Option<Vec<u8>> {
        let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        inspect(pid, wanted, |process| {
            let entries = process.environ().join(std::ffi::OsStr::new("\0"));
            entries.into_encoded_bytes()
        })
    }

    pub fn all_pids() -> Vec<u32> {
        let system = load(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
        let processes = system.iter().flat_map(System::processes);
        processes.map(|(pid, _)| pid.as_u32()).collect()
    }

    fn inspect<T>(pid: u32, wanted: ProcessRefreshKind, read: impl Fn(&Process) -> T) -> Option<T> {
        let pid = Pid::from_u32(pid);
        let system = load(ProcessesToUpdate::Some(&[pid]), wanted)?;
        system.process(pid).map(read)
    }

    fn load(which: ProcessesToUpdate<'_>, wanted: ProcessRefreshKind) -> Option<System> {
        let mut system = System::new().ok()?;
        system.refresh_processes_specifics(which, true, wanted);
        Some(system)
    }
}
