//! A quick share of the crash simulation.

use sessiondb_sim::{Tally, simulate};

#[test]
fn nothing_acknowledged_is_lost_at_any_step() {
    let mut tally = Tally::default();
    for seed in 0..60 {
        tally += simulate(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    assert!(tally.power_losses > 10_000 && tally.kills > 2_000, "{tally:?}");
    assert!(tally.torn_tails > 0 && tally.failed_steps > 0 && tally.flipped_bits > 0, "{tally:?}");
}

#[test]
fn a_flush_that_fails_stops_the_store_until_it_resumes() {
    simulate(1190).unwrap();
}

#[test]
fn a_seed_always_does_the_same() {
    assert_eq!(simulate(3), simulate(3));
}
