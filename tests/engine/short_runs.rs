//! A store that is only ever open for a moment.

use sessiondb::{Options, disk::FaultyDisk};
use sessiondb_sim::Clock;

use crate::{has_text, key, open, read, say};

fn segment_count(disk: &FaultyDisk) -> usize {
    disk.files().iter().filter(|(name, _)| name.starts_with("segment")).count()
}

#[test]
fn runs_that_close_compact() {
    let disk = FaultyDisk::new(1);
    for run in 0..200 {
        say(&open(&disk), "s", &run.to_string());
        assert!(segment_count(&disk) < 80);
    }
    assert_eq!(read(&open(&disk), "s").events.len(), 200);
}

#[test]
fn opening_finishes_what_runs_that_were_killed_have_left() {
    let mut disk = FaultyDisk::new(1);
    for run in 0..100 {
        let (store, _no_threads) = Options::new().open_driven(disk.clone()).unwrap();
        say(&store, "s", &run.to_string());
        disk = disk.after_kill();
    }
    assert_eq!(open(&disk).stats().wait().unwrap().compactions, 1);
}

#[test]
fn a_short_run_purges_what_is_due() {
    let (disk, clock) = (FaultyDisk::new(1), Clock::default());
    let own = clock.clone();
    disk.set_true_time(move || own.now());
    say(&open(&disk), "s", "a-secret");
    open(&disk).delete(&key("s")).wait().unwrap();
    assert!(has_text(&disk, "a-secret"));
    clock.advance(24 * 3600);
    drop(open(&disk));
    assert!(!has_text(&disk, "a-secret"));
}
