//! Metrics for Prometheus. No label holds text from a client, so the number of series is bounded.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use sessiondb::Stats;

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// The buckets of request times double from 0.1 ms to about 13 s.
const FIRST_BUCKET_SECONDS: f64 = 0.000_1;
const BUCKET_COUNT: u16 = 18;

pub(super) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(FIRST_BUCKET_SECONDS, 2.0, BUCKET_COUNT))
        });
        Self { requests: Family::default(), seconds }
    }

    pub fn record(&self, operation: &'static str, outcome: &'static str, elapsed: Duration) {
        self.requests.get_or_create(&[("operation", operation), ("outcome", outcome)]).inc();
        self.seconds.get_or_create(&[("operation", operation)]).observe(elapsed.as_secs_f64());
    }

    pub fn text(&self, stats: &Stats) -> String {
        let mut registry = Registry::with_prefix("sessiondb");
        registry.register(
            "requests",
            "Requests, by operation and kind of error",
            self.requests.clone(),
        );
        registry.register("request_seconds", "How long requests took", self.seconds.clone());
        for (name, help, value) in [
            ("sessions", "Sessions", stats.sessions),
            ("events", "Events", stats.events),
            ("disk_bytes", "The size of all files", stats.disk_bytes()),
            ("replay_bytes", "The log that the next open would replay", stats.replay_bytes),
            ("writable", "Whether the store takes writes", stats.write_failure.is_none().into()),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        for (name, help, value) in [
            ("records", "Records written", stats.records),
            ("groups", "Groups of records that shared a sync", stats.groups),
            ("compactions", "Compactions", stats.compactions),
            ("slowed_writes", "Writes that waited for compaction", stats.slowed_writes),
        ] {
            registry.register(name, help, ConstCounter::new(value));
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        text
    }
}
