//! The embedded store, through its public API. The reference model and the crash simulation are in
//! `crates/sim`.

#![allow(clippy::unwrap_used)]

mod adk_json;
mod clocks;
mod damage;
mod directory;
mod displaced;
mod follow;
mod format;
mod full_disk;
mod fuzzed;
mod history;
mod lifecycle;
mod log_bound;
mod long_reads;
mod migration;
mod reads;
mod salvage;
mod short_runs;
mod sizes;
mod values;
mod writers;

use sessiondb::{
    Event, Options, Session, SessionKey, Store, Timestamp,
    disk::{Disk, FaultyDisk, MemoryDisk},
};

fn key(id: &str) -> SessionKey {
    SessionKey::new("app", "user", id)
}

fn at(seconds: f64) -> Timestamp {
    Timestamp::from_seconds(seconds).unwrap()
}

fn open(disk: &(impl Disk + Clone)) -> Store {
    Options::new().open_on(disk.clone()).unwrap()
}

fn read(store: &Store, id: &str) -> Session {
    store.get(&key(id)).wait().unwrap().unwrap()
}

fn say(store: &Store, id: &str, text: &str) {
    store.append(&key(id), Event::user(text).with_id(text)).create_if_missing().wait().unwrap();
}

fn ids(session: &Session) -> Vec<&str> {
    session.events.iter().map(Event::id).collect()
}

/// Whether any file has `text`, uncompressed.
fn has_text(disk: &FaultyDisk, text: &str) -> bool {
    disk.files().iter().any(|(_, bytes)| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

/// Checks a store as it is, reopened from its log, and reopened from a snapshot.
fn in_every_form(fill: impl FnOnce(&Store), check: impl Fn(&Store)) {
    let disk = MemoryDisk::default();
    let mut store = open(&disk);
    fill(&store);
    check(&store);
    for _ in 0..2 {
        drop(store);
        store = open(&disk);
        check(&store);
        store.compact().wait().unwrap();
        check(&store);
    }
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}
