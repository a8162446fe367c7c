use std::path::Path;
use std::time::SystemTime;

/// Changes whenever a file does, at the cost of one `stat`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(Option<(SystemTime, u64)>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(
            path.metadata()
                .ok()
                .and_then(|file| Some((file.modified().ok()?, file.len()))),
        )
    }
}
