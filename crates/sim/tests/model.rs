//! The embedded store, with its threads running, against the reference model.

use std::time::Duration;

use sessiondb::{
    Options,
    disk::{FaultyDisk, MemoryDisk},
    op,
};
use sessiondb_sim::{Comparison, Dice, Failure, Mirror};

fn run(seed: u64) -> Result<(), Failure> {
    let mut comparison = Comparison::new(Dice::seeded(seed));
    let (clock, disk) = (comparison.clock.clone(), MemoryDisk::default());
    let options = Options::new().replica().compact_after_bytes(20_000).clock(move || clock.now());
    let open = || options.clone().open_on(disk.clone()).map_err(|error| error.to_string());
    let mut store = open()?;
    for _ in 0..400 {
        comparison.step(&store)?;
        let upkeep = match comparison.dice.below(60) {
            0..=1 => store.compact().wait(),
            2 => store.purge().wait(),
            3..=4 => {
                drop(store);
                store = open()?;
                Ok(())
            }
            _ => continue,
        };
        upkeep.map_err(|error| error.to_string())?;
        comparison.survey(&store)?;
    }
    assert_eq!(store.verify().wait().map_err(|error| error.to_string())?.problems, [""; 0]);
    Ok(())
}

#[test]
fn random_operations_compactions_and_reopens_match_the_model() {
    for seed in 0..150 {
        run(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
}

/// The readers stop at any change, and fall behind by any amount that the scheduled purges allow.
fn run_with_mirrors(seed: u64) -> Result<(), Failure> {
    const PURGE_DELAY: Duration = Duration::from_secs(200);
    let text = |error: sessiondb::Error| error.to_string();
    let mut comparison = Comparison::new(Dice::seeded(seed));
    let (clock, mut disk) = (comparison.clock.clone(), FaultyDisk::new(seed));
    let options =
        Options::new().keep_expired().compact_after_bytes(20_000).clock(move || clock.now());
    let mut store = options.clone().open_driven(disk.clone()).map_err(text)?.0;
    let mut mirrors = [Mirror::default(), Mirror::of_app("a")];
    for step in 1..=320 {
        comparison.step(&store)?;
        let dice = &mut comparison.dice;
        for mirror in &mut mirrors {
            if step % 80 == 0 {
                mirror.check(&store)?;
            } else if dice.one_in(3) {
                mirror.read(&store, Some(1 + dice.below(9)), dice.below(12))?;
            }
        }
        match dice.below(40) {
            0..=1 => store.compact().wait().map_err(text)?,
            2 => store.call(op::Purge::scheduled(PURGE_DELAY)).wait().map_err(text)?,
            crash @ 3..=4 => {
                disk = if crash == 3 { disk.after_kill() } else { disk.after_power_loss() };
                store = options.clone().open_driven(disk.clone()).map_err(text)?.0;
            }
            _ => {}
        }
    }
    assert_eq!(mirrors.map(|mirror| mirror.restart_count), [0, 0], "seed {seed}");
    Mirror::default().check(&store)
}

#[test]
fn the_change_feed_rebuilds_the_store_through_crashes_and_compactions() {
    for seed in 0..60 {
        run_with_mirrors(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
}
