//! Many forks of a session with 2 MiB of state.

use anyhow::{Context, Result, ensure};
use sessiondb::{Event, SessionKey, State, Store};
use sessiondb_workload::prose;

use crate::{
    Bench,
    steps::{Job, Step, compare, with_commas},
    usage::memory_megabytes,
};

const STATE_BYTES: usize = 2 << 20;
pub const MANY_KEYS: usize = 512;

pub fn run(bench: &Bench, count: usize) -> Result<()> {
    let table = |shape: &str| format!("{} forks of 2 MiB of state, {shape}", with_commas(count));
    compare(bench, &table("in one value"), count, Step::FillForksOfOneValue, Step::ReadForks)?;
    let table = table(&format!("in {MANY_KEYS} keys"));
    compare(bench, &table, count, Step::FillForksOfManyKeys, Step::ReadForks)
}

fn key(id: &str) -> SessionKey {
    SessionKey::new("bench", "user", id)
}

pub fn fill(job: &Job, key_count: usize) -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(1);
    let mut state = State::new();
    for index in 0..key_count {
        state.set(&format!("document-{index}"), prose(rng, STATE_BYTES / key_count).as_str());
    }
    job.fill(|store| {
        let source = key("source");
        store.create(&source).state(state).wait()?;
        store.append(&source, Event::user("Try another way.")).wait()?;
        for index in 0..job.size {
            store.fork(&source, &index.to_string()).wait()?;
        }
        Ok(())
    })?;
    Ok(())
}

pub fn read(job: &Job) -> Result<()> {
    let store = Store::open(&job.dir)?;
    job.sample("heap after opening, MB", memory_megabytes()?);
    for index in 0..job.size {
        let fork = store.get(&key(&index.to_string())).wait()?.context("a fork is missing")?;
        let state_bytes: usize = fork.state.iter().map(|(_, value)| value.as_str().len()).sum();
        ensure!(state_bytes >= STATE_BYTES, "a fork's state came back short");
    }
    job.sample("heap after a get of each, MB", memory_megabytes()?);
    Ok(())
}
