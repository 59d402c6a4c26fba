//! The embedded store, with its threads running, against the reference model.

use sessiondb::{Options, disk::MemoryDisk};
use sessiondb_sim::{Comparison, Dice, Failure};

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
