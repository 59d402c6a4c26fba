//! The sessions that every engine gets, and how touching them is timed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use sessiondb::{Event, SessionKey, State};
use sessiondb_workload::{Timings, conversation, prose};

use crate::{
    steps::Job,
    usage::{memory_megabytes, millis_since},
};

pub const GETS: usize = 10_000;
pub const APPENDS: usize = 1_000;
const SESSIONS_PER_USER: usize = 10;

/// Ids are random, and a user's sessions are created far apart, so no order of keys is a lucky one.
pub fn key(job: &Job, index: usize) -> SessionKey {
    let user = index % (job.size / SESSIONS_PER_USER);
    let id = Rng::with_seed(index as u64).u128(..);
    SessionKey::new("bench", &format!("user-{user}"), &format!("{id:032x}"))
}

/// About 400 bytes as JSON.
pub fn state(index: usize) -> State {
    let rng = &mut Rng::with_seed(index as u64);
    State::new()
        .with("title", prose(rng, 40).as_str())
        .with("summary", prose(rng, 240).as_str())
        .with("last_query", prose(rng, 50).as_str())
        .with("turns", rng.i64(1..100))
}

pub fn time_open<T>(job: &Job, open: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let opened = open()?;
    job.sample("open, ms", millis_since(start));
    job.sample("heap after opening, MB", memory_megabytes()?);
    Ok(opened)
}

/// Gets random sessions, each once. `state_of` is not timed: it is for checking what `get` returned.
pub fn time_gets<T>(
    job: &Job,
    get: impl Fn(&SessionKey) -> Result<T>,
    state_of: impl Fn(T) -> Result<State>,
) -> Result<()> {
    let mut timings = Timings::default();
    for index in random_sessions(job.size, GETS, job.round as u64) {
        let (key, start) = (key(job, index), Instant::now());
        let session = get(&key)?;
        timings.record(start);
        ensure!(state_of(session)? == state(index), "{key} has the wrong state");
    }
    job.sample("heap after 10,000 gets, MB", memory_megabytes()?);
    sample_latency(job, "first get", &timings);
    Ok(())
}

/// Appends one event to each of some sessions that no earlier round has changed. `prepare` is not
/// timed: it puts the event in the form that the engine takes.
pub fn time_appends<T>(
    job: &Job,
    prepare: impl Fn(&Event) -> T,
    mut append: impl FnMut(&SessionKey, T) -> Result<()>,
) -> Result<()> {
    let so_far = random_sessions(job.size, (job.round + 1) * APPENDS, u64::MAX);
    let events = conversation(job.round as u64, APPENDS, 1000);
    let mut timings = Timings::default();
    for (index, event) in so_far[job.round * APPENDS..].iter().zip(&events) {
        let (key, event) = (key(job, *index), prepare(event));
        let start = Instant::now();
        append(&key, event)?;
        timings.record(start);
    }
    sample_latency(job, "first append", &timings);
    Ok(())
}

/// `count` different indexes. With the same seed, a longer result begins with the shorter one.
fn random_sessions(size: usize, count: usize, seed: u64) -> Vec<usize> {
    let (mut rng, mut seen) = (Rng::with_seed(seed), std::collections::HashSet::new());
    let indexes = std::iter::repeat_with(|| rng.usize(..size));
    indexes.filter(|index| seen.insert(*index)).take(count).collect()
}

fn sample_latency(job: &Job, name: &str, timings: &Timings) {
    // The elapsed time only gives the rate, which is not reported.
    let summary = timings.summary(Duration::ZERO);
    job.sample(&format!("{name}, median µs"), summary.p50_micros);
    job.sample(&format!("{name}, p99 µs"), summary.p99_micros);
}
