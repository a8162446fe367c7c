//! `/metrics`. Every label comes from a fixed list, and none names a principal or a resource.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hyper::StatusCode;
use strum::VariantArray;

use super::Endpoint;
use super::audit::Audit;
use super::reply::{self, Reply};
use crate::broker::UPSTREAM_BUCKETS;
use crate::model::Code;

#[derive(Default)]
pub(crate) struct Counters {
    served: AtomicU64,
    refused: [AtomicU64; Code::VARIANTS.len()],
    cache_hits: AtomicU64,
}

impl Counters {
    pub(crate) fn count_request(&self, refusal: Option<Code>) {
        refusal
            .map_or(&self.served, |code| &self.refused[code as usize])
            .fetch_add(1, Relaxed);
    }

    pub(crate) fn count_cache_hit(&self) {
        self.cache_hits.fetch_add(1, Relaxed);
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        let _ = writeln!(
            self.text,
            "# HELP azbroker_{name} {help}\n# TYPE azbroker_{name} {kind}"
        );
        self
    }

    /// `rest` is what follows the family's name: a suffix, labels, or nothing.
    fn sample(&mut self, rest: &str, value: impl Display) -> &mut Self {
        let _ = writeln!(self.text, "azbroker_{}{rest} {value}", self.family);
        self
    }

    fn outcome(&mut self, outcome: &str, count: &AtomicU64) -> &mut Self {
        self.sample(&format!("{{outcome=\"{outcome}\"}}"), count.load(Relaxed))
    }
}

impl Endpoint {
    pub(super) fn metrics(&self) -> Reply {
        let (counters, stats, mut page) = (&self.counters, self.broker.stats(), Page::default());
        page.family(
            "requests_total",
            "counter",
            "Requests for a token, by outcome.",
        )
        .outcome("served", &counters.served);
        for &code in Code::VARIANTS {
            page.outcome(code.into(), &counters.refused[code as usize]);
        }
        page.family("cache_hits_total", "counter", "Tokens served with no wait.")
            .sample("", counters.cache_hits.load(Relaxed));
        page.family(
            "upstream_calls_total",
            "counter",
            "Calls to the source, by outcome.",
        )
        .outcome("succeeded", &stats.succeeded)
        .outcome("failed", &stats.failed);

        let calls = stats.succeeded.load(Relaxed) + stats.failed.load(Relaxed);
        page.family(
            "upstream_duration_seconds",
            "histogram",
            "Time of each call to the source.",
        );
        for (bound, count) in UPSTREAM_BUCKETS.iter().zip(&stats.within) {
            page.sample(&format!("_bucket{{le=\"{bound}\"}}"), count.load(Relaxed));
        }
        page.sample("_bucket{le=\"+Inf\"}", calls)
            .sample("_sum", stats.total_microseconds.load(Relaxed) as f64 / 1e6)
            .sample("_count", calls);

        page.family(
            "token_expiry_seconds",
            "gauge",
            "Life left in the token that readiness goes by, or 0 with none.",
        )
        .sample(
            "",
            self.broker
                .time_to_expiry()
                .map_or(0, |left| left.as_secs()),
        );
        page.family("cached_tokens", "gauge", "Tokens in the cache.")
            .sample("", self.broker.cached_tokens());
        page.family(
            "open_connections",
            "gauge",
            "Open connections from callers.",
        )
        .sample("", self.connections.count());
        page.family(
            "audit_lines_lost_total",
            "counter",
            "Audit lines that could not be written.",
        )
        .sample("", self.audit.as_ref().map_or(0, Audit::lost));
        reply::text(
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            page.text,
        )
    }
}
