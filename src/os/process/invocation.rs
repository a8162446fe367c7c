//! How a running process was started. These calls can block.

use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) struct Invocation {
    /// The program and its arguments. They can hold a secret, so this has no `Debug`.
    pub words: Vec<OsString>,
    /// The program's own file, and its working folder, unless the system hides them.
    pub file: Option<PathBuf>,
    pub folder: Option<PathBuf>,
}

impl Invocation {
    #[cfg(target_os = "linux")]
    pub(crate) fn of(pid: u32) -> Option<Self> {
        use std::os::unix::ffi::OsStringExt;

        let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let words = line
            .strip_suffix(b"\0")
            .unwrap_or(&line)
            .split(|byte| *byte == 0);
        Some(Self {
            words: words.map(|word| OsString::from_vec(word.into())).collect(),
            file: std::fs::read_link(format!("/proc/{pid}/exe")).ok(),
            folder: std::fs::read_link(format!("/proc/{pid}/cwd")).ok(),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn of(pid: u32) -> Option<Self> {
        use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

        let (pid, mut system) = (Pid::from_u32(pid), System::new().ok()?);
        let wanted = ProcessRefreshKind::nothing()
            .with_cmd(UpdateKind::Always)
            .with_exe(UpdateKind::Always)
            .with_cwd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let process = system.process(pid)?;
        Some(Self {
            words: process.cmd().to_vec(),
            file: process.exe().map(PathBuf::from),
            folder: process.cwd().map(PathBuf::from),
        })
    }
}
