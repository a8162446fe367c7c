//! Counts of calls to the source.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Upper bounds of the histogram of call times, in seconds.
pub(crate) const UPSTREAM_BUCKETS: [f64; 8] = [0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 15.0, 60.0];

#[derive(Default)]
pub(crate) struct Stats {
    pub succeeded: AtomicU64,
    pub failed: AtomicU64,
    /// Calls that took no longer than each of `UPSTREAM_BUCKETS`.
    pub within: [AtomicU64; UPSTREAM_BUCKETS.len()],
    pub total_microseconds: AtomicU64,
}

impl Stats {
    pub(super) fn count_upstream_call(&self, succeeded: bool, took: Duration) {
        (if succeeded {
            &self.succeeded
        } else {
            &self.failed
        })
        .fetch_add(1, Relaxed);
        self.total_microseconds
            .fetch_add(took.as_micros() as u64, Relaxed);
        for (bound, count) in UPSTREAM_BUCKETS.iter().zip(&self.within) {
            count.fetch_add(u64::from(took.as_secs_f64() <= *bound), Relaxed);
        }
    }
}
