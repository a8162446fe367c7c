//! What the `sysinfo` crate reads alike on Windows and macOS.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// The entries are separated by zero bytes.
pub(crate) fn environment(pid: u32) -> Option<Vec<u8>> {
    let (pid, wanted) = (
        Pid::from_u32(pid),
        ProcessRefreshKind::nothing().with_environ(UpdateKind::Always),
    );
    let system = load(ProcessesToUpdate::Some(&[pid]), wanted)?;
    let entries = system.process(pid)?.environ();
    // A hidden environment reads as an empty one.
    (!entries.is_empty()).then(|| {
        entries
            .join(std::ffi::OsStr::new("\0"))
            .into_encoded_bytes()
    })
}

/// These systems have no pid namespaces.
pub(crate) fn has_our_pids() -> bool {
    true
}

pub(crate) fn program(pid: u32) -> Option<String> {
    let pid = Pid::from_u32(pid);
    let system = load(
        ProcessesToUpdate::Some(&[pid]),
        ProcessRefreshKind::nothing(),
    )?;
    Some(system.process(pid)?.name().to_string_lossy().into())
}

pub(crate) fn all_pids() -> Vec<u32> {
    let system = load(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
    let processes = system.iter().flat_map(System::processes);
    processes.map(|(pid, _)| pid.as_u32()).collect()
}

fn load(which: ProcessesToUpdate<'_>, wanted: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, wanted);
    Some(system)
}
