//! Disk and memory under a steady churn of creates and deletes.

use anyhow::Result;
use sessiondb::{Session, State, Store};
use sessiondb_workload::conversation;

use crate::{Bench, read::key, sample, usage::memory_megabytes};

const LIVE: usize = 10_000;
const EVENTS: usize = 50;

pub fn run(bench: &Bench) -> Result<()> {
    let folder = bench.scratch()?;
    let (store, rng) = (Store::open(folder.path())?, &mut fastrand::Rng::with_seed(1));
    let scripts: Vec<_> = (0..100).map(|seed| conversation(seed, EVENTS, 1000)).collect();
    let (mut live, mut peaks) = (Vec::new(), [0.0_f64; 2]);
    for count in 1..=10 * LIVE {
        store
            .put(Session::new(key(count), State::new(), scripts[count % scripts.len()].clone()))
            .wait()?;
        live.push(count);
        if live.len() > LIVE {
            store.delete(&key(live.swap_remove(rng.usize(..LIVE)))).wait()?;
        }
        if count.is_multiple_of(100) {
            let now = [store.stats().wait()?.disk_bytes() as f64 / 1e6, memory_megabytes()?];
            peaks = [0, 1].map(|index| peaks[index].max(now[index]));
        }
        if count.is_multiple_of(2 * LIVE) {
            let written = format!("up to {} GB written", count * EVENTS / 1_000_000);
            sample("Churn with 500 MB live: peak disk, MB", &written, peaks[0]);
            sample("Churn with 500 MB live: peak heap, MB", &written, peaks[1]);
            peaks = [0.0; 2];
        }
    }
    Ok(())
}
