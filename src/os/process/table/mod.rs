//! The system's table of processes: their parents, start times and environments.
//!
//! These calls can block, so the event loop must not make them.

#[cfg(not(target_os = "linux"))]
mod portable;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::fmt;
use std::sync::LazyLock;

pub(crate) use system::{all_pids, program};

/// This bounds a loop of reused pids. `has_no_parent` tells a chain that was cut off here.
const DEEPEST_ANCESTRY: usize = 256;

/// Names one process for good, although the system reuses its pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct ProcessId {
    pub pid: u32,
    /// The unit differs between systems. A later process has a larger value.
    pub started: u64,
}

impl ProcessId {
    /// `None` if the process has exited or is hidden from us.
    pub(crate) fn of(pid: u32) -> Option<Self> {
        static HAS_OUR_PIDS: LazyLock<bool> = LazyLock::new(system::has_our_pids);
        let (process, _) = system::with_parent(pid)?;
        HAS_OUR_PIDS.then_some(process)
    }

    /// Stands for a process that `of` cannot find. It is never alive.
    pub(crate) fn unknown(pid: u32) -> Self {
        let started = u64::MAX;
        Self { pid, started }
    }

    /// This process. Reading about it cannot block.
    pub(crate) fn own() -> Self {
        let pid = std::process::id();
        Self::of(pid).unwrap_or(Self::unknown(pid))
    }

    /// Whether it is at the top of the table, as opposed to having a parent that is hidden or gone.
    pub(crate) fn has_no_parent(self) -> bool {
        system::with_parent(self.pid) == Some((self, 0))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (pid, started) = text.split_once('-')?;
        let (pid, started) = (pid.parse().ok()?, started.parse().ok()?);
        Some(Self { pid, started })
    }

    pub(crate) fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.pid, self.started)
    }
}

/// The process itself, then its parent, and so on up.
pub(crate) fn ancestry(pid: u32) -> impl Iterator<Item = ProcessId> {
    std::iter::successors(system::with_parent(pid), |(child, parent)| {
        // Windows keeps the pid of a parent that has exited, and a younger process may have it now.
        system::with_parent(*parent).filter(|(parent, _)| parent.started <= child.started)
    })
    .map(|(process, _)| process)
    .take(DEEPEST_ANCESTRY)
}

/// The values of `names` in the environment that a process started with. All else is discarded.
/// `None` if the system hides that environment from us, as Windows does for an elevated process, or if
/// the process has written its title over it.
pub(crate) fn variables<const N: usize>(pid: u32, names: [&str; N]) -> Option<[Option<String>; N]> {
    let environment = system::environment(pid)?;
    let whole = environment.strip_suffix(b"\0").unwrap_or(&environment);
    let entries = || whole.split(|byte| *byte == 0);
    if !environment.is_empty() && !entries().all(|entry| entry.contains(&b'=')) {
        return None;
    }
    Some(names.map(|name| {
        let value =
            entries().find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        (!value.is_empty()).then(|| String::from_utf8_lossy(value).into_owned())
    }))
}

/// The pids of the processes that are no older than `first`. Only those can have inherited from it.
pub(crate) fn started_since(first: ProcessId) -> impl Iterator<Item = u32> {
    let is_younger = move |pid: &u32| {
        ProcessId::of(*pid).is_some_and(|process| process.started >= first.started)
    };
    all_pids().into_iter().filter(is_younger)
}
