//! Counts of calls to the source.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

/// Upper bounds of the histogram of call times, in seconds.
const BUCKETS: [f64; 8] = [0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 15.0, 60.0];

pub(crate) struct Stats {
    pub calls: ByOutcome,
    pub durations: Histogram,
}

/// A counter for each value of the label `outcome`.
pub(crate) struct ByOutcome {
    pub family: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            calls: ByOutcome::new(["succeeded", "failed"]),
            durations: Histogram::new(BUCKETS),
        }
    }
}

impl Stats {
    pub(super) fn count_upstream_call(&self, succeeded: bool, took: Duration) {
        self.calls
            .count(if succeeded { "succeeded" } else { "failed" });
        self.durations.observe(took.as_secs_f64());
    }
}

impl ByOutcome {
    /// Each series is there from the start, so that its first step shows in a rate.
    pub(crate) fn new(outcomes: impl IntoIterator<Item = &'static str>) -> Self {
        let family = Family::default();
        for outcome in outcomes {
            drop(family.get_or_create(&[("outcome", outcome)]));
        }
        Self { family }
    }

    pub(crate) fn count(&self, outcome: &'static str) {
        self.family.get_or_create(&[("outcome", outcome)]).inc();
    }
}
