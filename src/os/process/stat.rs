//! Reads the state of processes from Linux's `/proc`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// The `stat` file of a process or a thread.
pub(crate) struct Stat {
    pub name: String,
    pub parent: u32,
    pub group: i32,
    /// In clock ticks since boot. It tells apart two processes that had the same pid.
    pub started: u64,
    state: char,
    threads: u32,
}

impl Stat {
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(
            &fs::read(folder.join("stat")).ok()?,
        ))
    }

    pub(super) fn parse(line: &str) -> Option<Self> {
        // The name may itself hold spaces and parentheses.
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
        Some(Self {
            name: name.into(),
            state: fields.first()?.parse().ok()?,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            threads: fields.get(17)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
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
