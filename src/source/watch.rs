//! Notices that the user has signed in or out, without touching a file on the event loop.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Source;
use crate::os::blocking;
use crate::os::stamp::{self, Stamp};

/// A CLI takes longer than this to exit after it has written its files, so a request that follows
/// `az account set` always gets a check that sees it.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct SignInWatch {
    files: Vec<PathBuf>,
    /// The files as they were before the sign-in was read. Any check differs from `None`.
    /// Its lock also keeps checks apart.
    stamps: tokio::sync::Mutex<Option<Vec<Stamp>>>,
    next_check: Mutex<Instant>,
    successor: OnceLock<Arc<dyn Source>>,
    has_gone: AtomicBool,
}

impl SignInWatch {
    /// Call it before reading the files, so that no change is missed.
    pub(crate) async fn start(files: Vec<PathBuf>) -> Self {
        Self {
            next_check: Mutex::new(Instant::now() + CHECK_INTERVAL),
            stamps: stamps_of(&files).await.into(),
            files,
            successor: OnceLock::new(),
            has_gone: false.into(),
        }
    }

    /// Makes the next check read the sign-in again, whether or not the files have changed.
    pub(super) fn forget_stamps(&mut self) {
        *self.stamps.get_mut() = None;
    }

    pub(crate) fn is_due(&self) -> bool {
        Instant::now() >= *self.next_check.lock()
    }

    /// Looks at the files of `source` if that is due. While they are stalled, the sign-in counts as unchanged.
    pub(crate) async fn check(&self, source: &dyn Source) {
        let before = self.stamps.lock().await;
        if !self.is_due() || self.successor.get().is_some() {
            return;
        }
        let next_check = Instant::now() + CHECK_INTERVAL;
        let stamps = stamps_of(&self.files).await;
        if stamps.is_some()
            && stamps != *before
            && let Some(successor) = source.reopen().await
        {
            self.successor.get_or_init(|| successor);
        }
        *self.next_check.lock() = next_check;
    }

    /// The check for a run, which never follows another account. It returns true once for each time
    /// that the run's own account has signed in anew.
    pub(crate) async fn has_signed_in_again(&self, source: &dyn Source) -> bool {
        let mut before = self.stamps.lock().await;
        if !self.is_due() {
            return false;
        }
        let next_check = Instant::now() + CHECK_INTERVAL;
        let stamps = stamps_of(&self.files).await;
        let has_changed = stamps.is_some() && stamps != *before;
        let is_same_account = has_changed && source.is_signed_in_as_before().await;
        if has_changed {
            *before = stamps;
            self.has_gone.store(!is_same_account, Relaxed);
        }
        *self.next_check.lock() = next_check;
        is_same_account
    }

    /// Whether that check has found another account, or none, since this was last asked.
    pub(crate) fn has_gone(&self) -> bool {
        self.has_gone.swap(false, Relaxed)
    }

    pub(super) fn successor(&self) -> Option<Arc<dyn Source>> {
        self.successor.get().cloned()
    }
}

async fn stamps_of(files: &[PathBuf]) -> Option<Vec<Stamp>> {
    let all = files.to_vec();
    let read = move |_: &Path| all.iter().map(|file| Stamp::of(file)).collect();
    blocking::run_within(stamp::PATIENCE, files.first()?.parent()?, read)
        .await
        .ok()
}
