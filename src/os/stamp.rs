use std::path::Path;
use std::time::{Duration, SystemTime};

/// How long a cached token may be held up by a check that its files are unchanged.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);

/// Changes whenever a file does, at the cost of one `stat`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(Option<Facts>);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Facts {
    modified: Option<SystemTime>,
    length: u64,
    /// The inode and its change time, which show a `cp -p` and a `chmod` too.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;

        Self(path.metadata().ok().map(|file| Facts {
            modified: file.modified().ok(),
            length: file.len(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }))
    }
}
