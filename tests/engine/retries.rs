//! A write with a request id is applied once for the whole window, however many writes follow it.

use std::time::Duration;

use sessiondb::{Durability, Error, Options, SessionKey, Store, disk::MemoryDisk, limits};
use sessiondb_sim::Clock;

use crate::{ids, key, read, say};

fn options(clock: &Clock) -> Options {
    let clock = clock.clone();
    Options::new().durability(Durability::Buffered).clock(move || clock.now())
}

fn write_elsewhere(store: &Store, request_id: u128) {
    store.patch(&SessionKey::new("other", "user", "s")).request_id(request_id).wait().unwrap();
}

#[test]
fn a_pop_is_applied_once_after_300_000_writes_of_another_app() {
    let (clock, disk) = (Clock::default(), MemoryDisk::default());
    let store = options(&clock).open_on(disk.clone()).unwrap();
    ["a", "b", "c"].into_iter().for_each(|text| say(&store, "s", text));
    store.create(&SessionKey::new("other", "user", "s")).wait().unwrap();
    let popped = store.pop(&key("s")).request_id(0).wait().unwrap();
    (1..=300_000).for_each(|request_id| write_elsewhere(&store, request_id));
    store.compact().wait().unwrap();
    clock.advance(30);
    assert_eq!(store.pop(&key("s")).request_id(0).wait().unwrap(), popped);
    drop(store);

    // No file keeps the event, but the store still knows that it was popped.
    let store = options(&clock).open_on(disk).unwrap();
    assert!(matches!(store.pop(&key("s")).request_id(0).wait(), Err(Error::OutcomeUnknown(_))));
    assert_eq!(ids(&read(&store, "s")), ["a", "b"]);
}

#[test]
fn a_receipt_lasts_for_the_window_and_its_file_goes_after_that() {
    let (clock, disk) = (Clock::default(), MemoryDisk::default());
    let store = options(&clock).open_on(disk.clone()).unwrap();
    store.create(&SessionKey::new("other", "user", "s")).wait().unwrap();
    let created = store.create(&key("s")).request_id(0).wait().unwrap();
    store.delete(&key("s")).wait().unwrap();
    (1_000..3_000).for_each(|request_id| write_elsewhere(&store, request_id));
    store.compact().wait().unwrap();
    let with_receipts_bytes = store.stats().wait().unwrap().snapshot_bytes;

    for seconds in (30..=limits::RETRY_WINDOW.as_secs() + 30).step_by(30) {
        clock.advance(30);
        write_elsewhere(&store, seconds.into());
        store.compact().wait().unwrap();
        let age = Duration::from_secs(seconds);
        let retry = store.create(&key("s")).request_id(0).first_sent_ago(age).wait();
        match age <= limits::RETRY_WINDOW {
            true => assert_eq!(retry.unwrap().version, created.version),
            false => assert!(matches!(retry, Err(Error::OutcomeUnknown(_))), "{retry:?}"),
        }
    }
    assert!(store.get(&key("s")).wait().unwrap().is_none());
    assert!(store.stats().wait().unwrap().snapshot_bytes < with_receipts_bytes - 10_000);
}
