//! Ends a program and its children without interrupting the write of a file.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The longest that a busy file delays the kill. The file may be stale, or belong to another process.
pub(super) const BUSY_LIMIT: Duration = Duration::from_millis(400);
/// How long killed processes get to disappear.
const EXIT_LIMIT: Duration = Duration::from_millis(300);
/// This is ample time for a freeze to take effect, on a system that does not show when it has.
pub(super) const FREEZE_DELAY: Duration = Duration::from_millis(20);
pub(super) const PAUSE: Duration = Duration::from_millis(2);

/// A program and all that it has started.
pub(super) trait Members {
    /// Returns false when no member is left.
    fn freeze(&mut self) -> bool;
    /// A freeze takes effect some time after it is ordered, and for each thread separately.
    fn is_frozen(&self) -> bool;
    fn thaw(&mut self);
    /// Kills the members, and returns whether one is still there.
    fn kill(&mut self) -> bool;
}

/// Leaves the members frozen at a moment when no busy file exists, if one comes soon. The files are
/// checked after the freeze, so that none can appear before the kill.
pub(super) fn freeze_while_idle(members: &mut impl Members, busy_files: &[PathBuf]) {
    let deadline = Instant::now() + BUSY_LIMIT;
    let has_time = || Instant::now() < deadline;
    let is_busy = || busy_files.iter().any(|file| file.exists());
    while !busy_files.is_empty() && members.freeze() && has_time() {
        if !members.is_frozen() {
            sleep(PAUSE);
        } else if is_busy() {
            members.thaw();
            while is_busy() && has_time() {
                sleep(PAUSE);
            }
        } else {
            return;
        }
    }
}

/// Kills every member, and waits for them to go.
pub(super) fn kill_all(members: &mut impl Members) {
    let deadline = Instant::now() + EXIT_LIMIT;
    while members.kill() && Instant::now() < deadline {
        sleep(PAUSE);
    }
}
