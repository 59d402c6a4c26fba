//! The embedded store, through its public API. The reference model and the crash simulation are in
//! `crates/sim`.

#![allow(clippy::unwrap_used)]

mod adk_json;
mod clocks;
mod damage;
mod directory;
mod displaced;
mod feed;
mod filtered_lists;
mod follow;
mod format;
mod full_disk;
mod fuzzed;
mod history;
mod idle;
mod large_puts;
mod large_values;
mod lifecycle;
mod log_bound;
mod long_reads;
mod migration;
mod purging;
mod reads;
mod retention;
mod retries;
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

/// Text that does not compress.
fn noise(seed: u64, length: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| if rng.u8(..8) == 0 { ' ' } else { rng.alphanumeric() }).collect()
}

/// The size of the files that compactions have written.
fn compacted_bytes(store: &Store) -> u64 {
    let stats = store.stats().wait().unwrap();
    stats.pack_bytes + stats.snapshot_bytes
}

/// The size of the files that `work` adds.
fn new_file_bytes(disk: &FaultyDisk, work: impl FnOnce()) -> usize {
    let before: Vec<_> = disk.files().into_iter().map(|(name, _)| name).collect();
    work();
    let is_new = |name: &String| !before.contains(name) && !name.starts_with("segment");
    disk.files().iter().filter(|(name, _)| is_new(name)).map(|(_, bytes)| bytes.len()).sum()
}

/// The files that have `text`, raw or in any zstd frame.
fn holders(disk: &FaultyDisk, text: &str) -> Vec<String> {
    let has_text = |bytes: &Vec<u8>| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let files = disk.files().into_iter();
    files
        .filter(|(name, bytes)| sessiondb_sim::file_contents(name, bytes).iter().any(has_text))
        .map(|(name, _)| name)
        .collect()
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
