//! What a live index costs the writers.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use sessiondb::{SessionKey, Store};
use sessiondb_workload::conversation;

use crate::{
    corpus::{APP, EVENT_BYTES},
    quantile, sample,
};

const TABLE: &str = "10,000 synced appends a second, ms";
const APPENDS_PER_SECOND: usize = 10_000;
const SECONDS: usize = 10;
const LIVE_SESSIONS: usize = 1000;

pub fn compare(dir: &Path) -> Result<()> {
    for _ in 0..5 {
        for (name, is_searched) in [("with the index live", true), ("with no index", false)] {
            let store = sessiondb_net::open(dir)?;
            if is_searched {
                store.search("anything").wait()?;
            }
            store.compact().wait()?;
            let mut millis = append_steadily(&store, is_searched)?;
            sample(TABLE, name, "median", quantile(&mut millis, 0.5));
            sample(TABLE, name, "p99", quantile(&mut millis, 0.99));
        }
    }
    Ok(())
}

/// Returns how long each append took, counted from when it was due.
fn append_steadily(store: &Store, is_searched: bool) -> Result<Vec<f64>> {
    let count = APPENDS_PER_SECOND * SECONDS;
    let keys: Vec<_> = (0..LIVE_SESSIONS)
        .map(|user| SessionKey::generate(APP, &format!("writer{user}")))
        .collect();
    let events = conversation(fastrand::u64(..), count, EVENT_BYTES);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build()?;
    let (start, mut appends) = (Instant::now(), Vec::with_capacity(count));
    for (index, event) in events.into_iter().enumerate() {
        let due = start + Duration::from_secs_f64(index as f64 / APPENDS_PER_SECOND as f64);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let append = store.append(&keys[index % LIVE_SESSIONS], event).create_if_missing();
        appends.push(
            runtime.spawn(async move { append.await.map(|_| due.elapsed().as_secs_f64() * 1e3) }),
        );
        if is_searched && index.is_multiple_of(APPENDS_PER_SECOND) {
            runtime.spawn(store.search("anything").into_future());
        }
    }
    appends.into_iter().map(|append| Ok(runtime.block_on(append)??)).collect()
}
