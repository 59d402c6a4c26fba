//! A quick share of the crash simulation.

use sessiondb_sim::{Tally, compare_replicas, simulate, simulate_long_lives, simulate_lying_disk};

#[test]
fn nothing_acknowledged_is_lost_at_any_step() {
    let mut tally = Tally::default();
    for seed in 0..36 {
        tally += simulate(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    assert!(tally.power_losses > 10_000 && tally.kills > 2_000, "{tally:?}");
    assert_eq!(tally.untried(), [""; 0], "{tally:?}");
}

#[test]
fn nothing_is_lost_or_left_behind_in_many_compactions() {
    let mut tally = Tally::default();
    for seed in 0..12 {
        tally +=
            simulate_long_lives(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    assert_eq!(tally.untried(), [""; 0], "{tally:?}");
}

#[test]
fn replicas_agree_whenever_each_compacts_or_crashes() {
    let mut tally = Tally::default();
    for seed in 0..40 {
        tally += compare_replicas(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    assert!(tally.compactions > 0 && tally.kills > 0 && tally.power_losses > 0, "{tally:?}");
    assert!(tally.remembered_retries > 0 && tally.forgotten_retries > 0, "{tally:?}");
    assert!(tally.checked_mirrors > 20, "{tally:?}");
}

#[test]
fn the_checks_notice_a_disk_that_lies_about_its_syncs() {
    let failures: Vec<_> = (0..20).filter_map(|seed| simulate_lying_disk(seed).err()).collect();
    assert!(failures.len() >= 18, "{failures:#?}");
    assert!(
        failures.iter().any(|failure| failure.contains("in no allowed state")),
        "{failures:#?}"
    );
}

#[test]
fn a_seed_always_does_the_same() {
    assert_eq!(simulate(3), simulate(3));
}
