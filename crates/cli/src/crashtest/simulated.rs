//! Runs random workloads on a simulated disk.

use std::{
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Result, anyhow};
use sessiondb_sim::{Failure, Tally, compare_replicas, simulate, simulate_long_lives};

use super::budget::Budget;
use crate::format::{labelled, number};

pub fn run_seed(seed: u64) -> Result<Tally> {
    let outcome =
        catch_unwind(|| simulate_all(seed)).unwrap_or_else(|_| Err("the engine panicked".into()));
    outcome
        .map_err(|failure| anyhow!("{failure}\n\nTo replay it: sessiondb crashtest --seed {seed}"))
}

fn simulate_all(seed: u64) -> Result<Tally, Failure> {
    let mut tally = simulate(seed)?;
    // These two take long for the few crashes that they have.
    if seed.is_multiple_of(4) {
        tally += simulate_long_lives(seed)?;
        tally += compare_replicas(seed)?;
    }
    Ok(tally)
}

/// Runs one seed after another on every core, until one fails or the budget is spent.
pub fn run_seeds(first_seed: u64, budget: &Budget) -> Result<Tally> {
    let next_seed = AtomicU64::new(first_seed);
    // The sum of the runs so far, or the first failure.
    let total = Mutex::new(Ok(Tally::default()));
    let work = || {
        loop {
            let outcome = run_seed(next_seed.fetch_add(1, Relaxed));
            let mut total = total.lock().expect("no worker panics");
            let Ok(sum) = total.as_mut() else { return };
            match outcome {
                Ok(tally) => *sum += tally,
                Err(failure) => {
                    *total = Err(failure);
                    return;
                }
            }
            if budget.is_spent(sum.power_losses + sum.kills) {
                return;
            }
        }
    };
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(work);
        }
    });
    total.into_inner().expect("no worker panics")
}

pub fn describe(tally: &Tally, first_seed: u64) -> String {
    let table = labelled([
        ("Runs", format!("{}, from seed {first_seed}", number(tally.runs))),
        ("Writes", number(tally.writes)),
        ("Late retries, remembered", number(tally.remembered_retries)),
        ("Late retries, forgotten", number(tally.forgotten_retries)),
        ("Compactions", number(tally.compactions)),
        ("Pack rollovers", number(tally.pack_rollovers)),
        ("Power losses", number(tally.power_losses)),
        ("Process kills", number(tally.kills)),
        ("  during recovery", number(tally.crashes_in_recovery)),
        ("  leaving a torn tail", number(tally.torn_tails)),
        ("I/O errors, full disks", number(tally.failed_steps)),
        ("Failed reads", number(tally.failed_reads)),
        ("Refused for lack of space", number(tally.refused_writes)),
        ("Steps of the clock", number(tally.clock_steps)),
        ("Flipped bits", number(tally.flipped_bits)),
    ]);
    format!("{table}\n\nNothing acknowledged was lost.")
}
