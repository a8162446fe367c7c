//! Reads the state of processes from Linux's `/proc`.

use std::io;
use std::path::{Path, PathBuf};

use procfs::FromRead;

/// The `stat` file of a process or a thread.
pub(crate) struct Stat {
    pub name: String,
    pub parent: u32,
    pub group: i32,
    /// In clock ticks since boot. It tells apart two processes that had the same pid.
    pub started: u64,
    state: char,
    threads: i64,
}

impl Stat {
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        let stat = procfs::process::Stat::from_file(folder.join("stat")).ok()?;
        Some(Self {
            name: stat.comm,
            parent: stat.ppid.try_into().ok()?,
            group: stat.pgrp,
            started: stat.starttime,
            state: stat.state,
            threads: stat.num_threads,
        })
    }

    /// A process whose first thread has ended reads as a zombie while the others go on.
    pub(crate) fn has_exited(&self) -> bool {
        matches!(self.state, 'Z' | 'X') && self.threads <= 1
    }

    /// Whether it is stopped or dead, so that it cannot touch a file.
    pub(crate) fn is_halted(&self) -> bool {
        matches!(self.state, 'T' | 't' | 'Z' | 'X')
    }
}

/// The numbered folders in `/proc`, or in a process's `task` folder.
pub(crate) fn numbered(folder: &Path) -> io::Result<impl Iterator<Item = (u32, PathBuf)> + use<>> {
    Ok(folder.read_dir()?.flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Some((id, entry.path()))
    }))
}
