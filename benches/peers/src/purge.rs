//! Purging one session in a thousand, spread evenly over a large store.

use anyhow::{Result, ensure};
use sessiondb::{Session, State, Store};
use sessiondb_workload::conversation;

use crate::{
    Bench,
    read::key,
    steps::{Job, Step, compare, with_commas},
    usage::DiskUse,
};

const EVENTS: usize = 50;
const ONE_IN: usize = 1000;
/// Making up the events takes longer than storing them, so several threads do it.
const FILLERS: usize = 2;

pub fn run(bench: &Bench, count: usize) -> Result<()> {
    ensure!(count >= ONE_IN, "this benchmark needs at least {ONE_IN} sessions");
    let table = format!("Purging 0.1% of {} sessions", with_commas(count));
    compare(bench, &table, count, Step::FillForPurge, Step::Purge)
}

/// Every session has a conversation of its own, so that there is nothing to store only once.
pub fn fill(job: &Job) -> Result<()> {
    let put_share = |store: &Store, first: usize| -> Result<()> {
        for index in (first..job.size).step_by(FILLERS) {
            let events = conversation(index as u64, EVENTS, 1000);
            store.put(Session::new(key(index), State::new(), events)).wait()?;
        }
        Ok(())
    };
    job.fill(|store| {
        std::thread::scope(|scope| {
            let spawn = |first| scope.spawn(move || put_share(store, first));
            let fillers: Vec<_> = (0..FILLERS).map(spawn).collect();
            fillers.into_iter().try_for_each(|filler| filler.join().expect("no filler panics"))
        })
    })?;
    Ok(())
}

pub fn delete_and_purge(job: &Job) -> Result<()> {
    let disk_before = DiskUse::of(&job.dir)?;
    let store = Store::open(&job.dir)?;
    // The sessions of each round lie far from those of the rounds before.
    let first = job.round * 337 % ONE_IN;
    for index in (first..job.size).step_by(ONE_IN) {
        ensure!(store.delete(&key(index)).wait()?, "a session is missing");
    }
    job.sample_cost("purge", || Ok(store.purge().wait()?))?;
    store.close().wait()?;
    let freed = disk_before.megabytes_without_log - DiskUse::of(&job.dir)?.megabytes_without_log;
    job.sample("disk given back, MB", freed);
    Ok(())
}
