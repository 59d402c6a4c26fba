//! Idle sessions stay on the disk, and cost nothing until they are used.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use sessiondb::{Error, Event, Options, SessionKey, State, Store, disk::FaultyDisk};
use sessiondb_sim::Clock;

use crate::{at, new_file_bytes, noise, open};

const SESSIONS: u64 = 6_000;

fn nth(index: u64) -> SessionKey {
    SessionKey::new("app", &format!("user {:03}", index % 300), &format!("{index:05}"))
}

fn fill(store: &Store) {
    for index in 0..SESSIONS {
        store.create(&nth(index)).state(State::new().with("k", noise(index, 400))).wait().unwrap();
    }
    store.compact().wait().unwrap();
}

fn touch(store: &Store, index: u64) {
    let event = Event::user("hello").with_timestamp(at(4e9 + index as f64));
    store.append(&nth(index), event).wait().unwrap();
}

#[test]
fn opening_reads_nothing_of_the_catalog_and_a_get_reads_a_few_pages() {
    let disk = FaultyDisk::new(1);
    fill(&open(&disk));
    let read_count = Arc::new(AtomicUsize::new(0));
    let counted = read_count.clone();
    disk.fail_reads(move |name| {
        counted.fetch_add(name.starts_with("catalog").into(), Relaxed);
        false
    });
    let (store, _driver) = Options::new().open_driven(disk).unwrap();
    assert_eq!(store.stats().wait().unwrap().sessions, SESSIONS);
    assert_eq!(read_count.load(Relaxed), 0);

    let session = store.get(&nth(4321)).wait().unwrap().unwrap();
    assert_eq!(session.state, State::new().with("k", noise(4321, 400)));
    assert!((1..=8).contains(&read_count.load(Relaxed)), "{read_count:?}");
}

#[test]
fn a_compaction_writes_what_has_changed() {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    let whole_bytes = new_file_bytes(&disk, || fill(&store));
    [7, 2_000, 5_999].into_iter().for_each(|index| touch(&store, index));
    let changed_bytes = new_file_bytes(&disk, || store.compact().wait().unwrap());
    assert!(changed_bytes < whole_bytes / 30, "{changed_bytes} of {whole_bytes}");
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}

#[test]
fn the_memory_budget_makes_compactions_due_and_slows_writers() {
    let store = Options::new().memory_bytes(6 << 20).open_on(FaultyDisk::new(1)).unwrap();
    for index in 0..SESSIONS {
        store.create(&nth(index)).state(State::new().with("k", noise(index, 400))).wait().unwrap();
        // Each takes over a kilobyte of the three mebibytes that changed sessions may have.
        if index % 100 == 0 {
            assert!(store.stats().wait().unwrap().replay_bytes < 3_000 * 520);
        }
    }
    assert!(store.stats().wait().unwrap().compactions >= 2);
}

#[test]
fn lists_merge_idle_sessions_with_changed_and_removed_ones() {
    let store = open(&FaultyDisk::new(1));
    fill(&store);
    let touched = [5, 305, 1_234];
    touched.into_iter().for_each(|index| touch(&store, index));
    store.delete(&nth(6)).wait().unwrap();
    assert_eq!(store.erase_user("app", nth(7).user()).wait().unwrap(), 20);
    store.create(&nth(307)).wait().unwrap();

    let idle =
        (0..SESSIONS).filter(|index| !touched.contains(index) && *index != 6 && index % 300 != 7);
    let expected: Vec<_> = idle.chain([307]).chain(touched).map(nth).collect();
    for _ in 0..2 {
        let (mut listed, mut page) = (Vec::new(), store.list("app").limit(700).wait().unwrap());
        while let Some(next) = page.next.take() {
            listed.append(&mut page.sessions);
            page = store.list("app").limit(700).after(next).wait().unwrap();
        }
        assert!(listed.iter().chain(&page.sessions).map(|session| &session.key).eq(&expected));
        assert_eq!(store.stats().wait().unwrap().sessions, expected.len() as u64);
        assert_eq!(store.users("app").wait().unwrap().len(), 300);
        assert!(store.get(&nth(7)).wait().unwrap().is_none());
        store.compact().wait().unwrap();
    }
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}

#[test]
fn idle_sessions_expire_by_their_own_time_to_live_and_by_the_default() {
    let clock = Clock::default();
    let store_clock = clock.clone();
    let options = Options::new().clock(move || store_clock.now());
    let (store, driver) = options.open_driven(FaultyDisk::new(1)).unwrap();
    store.create(&nth(SESSIONS)).ttl(Duration::from_secs(5)).wait().unwrap();
    fill(&store);
    let left_after = |seconds| {
        clock.advance(seconds);
        driver.expire().unwrap();
        store.stats().wait().unwrap().sessions
    };
    assert_eq!((left_after(4), left_after(1)), (SESSIONS + 1, SESSIONS));
    store.set_default_ttl(Duration::from_secs(10)).wait().unwrap();
    assert_eq!(left_after(9), SESSIONS);
    touch(&store, 1);
    assert_eq!((left_after(1), left_after(9)), (1, 0));
}

#[test]
fn a_damaged_page_fails_only_its_own_sessions_and_a_repair_saves_the_rest() {
    let disk = FaultyDisk::new(1);
    fill(&open(&disk));
    let (name, bytes) =
        disk.files().into_iter().find(|(name, _)| name.starts_with("catalog")).unwrap();
    (1..6).for_each(|step| disk.flip_bit(&name, bytes.len() / 2 + step * 50_000, 0));
    let store = open(&disk);
    let gets = (0..SESSIONS).map(|index| store.get(&nth(index)).wait());
    let failed: Vec<_> = gets.filter_map(Result::err).collect();
    assert!((1..200).contains(&failed.len()), "{}", failed.len());
    assert!(
        failed
            .iter()
            .all(|error| matches!(error, Error::Corrupt { file, .. } if file.ends_with(&name)))
    );
    assert!(store.verify().wait().unwrap().problems[0].contains(&name));
    drop(store);

    let copy = FaultyDisk::new(2);
    let repaired = sessiondb::repair_on(disk, copy.clone()).unwrap();
    assert!(
        repaired.sessions >= SESSIONS - failed.len() as u64 && repaired.losses[0].contains(&name)
    );
    assert_eq!(open(&copy).verify().wait().unwrap().problems, [""; 0]);
}

#[test]
fn large_states_count_against_the_budget_but_for_the_largest() {
    let options = Options::new().memory_bytes(6 << 20);
    let (store, driver) = options.open_driven(FaultyDisk::new(1)).unwrap();
    for index in 0..2 {
        store
            .create(&nth(index))
            .state(State::new().with("k", "x".repeat(2 << 20)))
            .wait()
            .unwrap();
    }
    store.compact().wait().unwrap();
    for (index, is_due) in [(0, false), (1, true)] {
        touch(&store, index);
        assert_eq!(driver.compact_if_due().unwrap(), is_due);
    }
}
