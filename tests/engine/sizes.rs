//! A store whose sizes have been shrunk, so that a few sessions reach them.

use std::time::Duration;

use sessiondb::{Options, disk::FaultyDisk, testing::Sizes};
use sessiondb_sim::Clock;

use crate::{ids, key, open, read, say};

const SESSIONS: [&str; 5] = ["a", "b", "c", "d", "e"];

#[test]
fn a_compaction_fills_several_packs_which_the_usual_sizes_can_read() {
    let sizes = Sizes {
        pack_bytes: 1,
        block_bytes: 1,
        page_bytes: 1,
        sessions_relocated_at_once: 2,
        ..Sizes::default()
    };
    let disk = FaultyDisk::new(1);
    let (store, driver) = Options::new().sizes(sizes).open_driven(disk.clone()).unwrap();
    SESSIONS.iter().for_each(|id| say(&store, id, id));
    store.compact().wait().unwrap();
    assert_eq!(disk.files().iter().filter(|(name, _)| name.starts_with("pack")).count(), 5);
    assert_eq!(driver.later_relocation_batches(), 2);

    for store in [store, open(&disk.after_power_loss())] {
        SESSIONS.iter().for_each(|id| assert_eq!(ids(&read(&store, id)), [*id]));
        assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
    }
}

#[test]
fn expiry_goes_on_after_its_first_batch() {
    let clock = Clock::default();
    let store_clock = clock.clone();
    let sizes = Sizes { sessions_expired_at_once: 2, ..Sizes::default() };
    let options = Options::new().sizes(sizes).clock(move || store_clock.now());
    let (store, driver) = options.open_driven(FaultyDisk::new(1)).unwrap();
    for id in SESSIONS {
        store.create(&key(id)).ttl(Duration::from_secs(1)).wait().unwrap();
    }
    clock.advance(2);
    driver.expire().unwrap();
    let stats = store.stats().wait().unwrap();
    assert_eq!((stats.sessions, stats.groups), (0, 5 + 3));
}
