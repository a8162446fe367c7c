//! `/metrics`. Every label comes from a fixed list, and none names a principal or a resource.

use hyper::StatusCode;
use prometheus_client::encoding::prometheus_text::{CONTENT_TYPE, encode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::reply::{self, Reply};
use crate::broker::{Broker, ByOutcome};
use crate::model::Code;

const SERVED: &str = "served";

pub(crate) struct Counters {
    requests: ByOutcome,
    pub cache_hits: Counter,
    pub audit_lines_lost: Counter,
}

impl Counters {
    pub(crate) fn new() -> Self {
        let refusals = Code::VARIANTS.iter().map(Into::into);
        Self {
            requests: ByOutcome::new(refusals.chain([SERVED])),
            cache_hits: Counter::default(),
            audit_lines_lost: Counter::default(),
        }
    }

    pub(crate) fn count_request(&self, refusal: Option<Code>) {
        self.requests.count(refusal.map_or(SERVED, Into::into));
    }

    pub(crate) fn page(&self, broker: &Broker, open_connections: usize) -> Reply {
        let (stats, mut all) = (broker.stats(), Registry::with_prefix("azbroker"));
        let help = "Requests for a token, by outcome";
        all.register("requests", help, self.requests.family.clone());
        let help = "Tokens served with no wait";
        all.register("cache_hits", help, self.cache_hits.clone());
        let help = "Calls to the source, by outcome";
        all.register("upstream_calls", help, stats.calls.family.clone());
        let help = "Time of each call to the source";
        all.register("upstream_duration_seconds", help, stats.durations.clone());
        let help = "Audit lines that could not be written";
        all.register("audit_lines_lost", help, self.audit_lines_lost.clone());
        let seconds_left = broker.time_to_expiry().unwrap_or_default().as_secs();
        for (name, help, value) in [
            (
                "token_expiry_seconds",
                "Life left in the token that readiness goes by, or 0 with none",
                seconds_left as usize,
            ),
            (
                "cached_tokens",
                "Tokens in the cache",
                broker.cached_tokens(),
            ),
            (
                "open_connections",
                "Open connections from callers",
                open_connections,
            ),
        ] {
            all.register(name, help, ConstGauge::new(value as i64));
        }
        let mut page = String::new();
        encode(&mut page, &all).expect("a string takes any text");
        reply::text(StatusCode::OK, CONTENT_TYPE, page)
    }
}
