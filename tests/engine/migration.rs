//! A store of format 1 opens whole, and becomes one of format 2 whatever goes wrong on the way.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use sessiondb::{
    Event, Options, SessionKey, Store,
    disk::{Fault, FaultyDisk},
    testing::Sizes,
};

use crate::format::{Golden, content, options};

const GOLDEN: Golden = Golden("format-1");
const RICH: Golden = Golden("format-1-rich");

/// Sizes at which the migration of a small store writes several packs, and a deep catalog.
fn shrunk() -> Options {
    let (pack_bytes, block_bytes, page_bytes) = (8_000, 2_000, 500);
    options().sizes(Sizes { pack_bytes, block_bytes, page_bytes, ..Sizes::default() })
}

fn open(disk: &FaultyDisk) -> Store {
    shrunk().open_driven(disk.clone()).unwrap().0
}

fn files_of_format_1(disk: &FaultyDisk) -> Vec<String> {
    let has_format_1 = |bytes: &[u8]| bytes.starts_with(b"sdb-") && bytes.get(12) == Some(&1);
    let files = disk.files().into_iter().filter(|(_, bytes)| has_format_1(bytes));
    files.map(|(name, _)| name).collect()
}

fn assert_is_whole(golden: Golden, store: &Store, when: &str) {
    assert!(content(store) == golden.content(), "{golden:?} has changed {when}");
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0], "{golden:?} {when}");
}

fn assert_migrates(golden: Golden, disk: &FaultyDisk, when: &str) {
    let store = open(disk);
    assert_eq!(files_of_format_1(disk), [""; 0], "{golden:?} {when}");
    assert_is_whole(golden, &store, when);
}

/// Opens a copy of `disk`, and returns what a kill and a power loss before each step would leave.
fn crashes_while_opening(disk: &FaultyDisk) -> Vec<(String, FaultyDisk)> {
    let (disk, crashes) = (disk.after_kill(), Arc::new(Mutex::new(Vec::new())));
    let seen = crashes.clone();
    disk.before_each_step(move |disk, step| {
        let kill = (format!("after a kill before {step:?}"), disk.after_kill());
        let power_loss = (format!("after a power loss before {step:?}"), disk.after_power_loss());
        seen.lock().unwrap().extend([kill, power_loss]);
        None
    });
    drop(open(&disk));
    std::mem::take(&mut crashes.lock().unwrap())
}

#[test]
fn opening_read_only_changes_no_byte() {
    for golden in [GOLDEN, RICH] {
        let disk = golden.on_disk(0);
        disk.before_each_step(|_, step| panic!("a reader took the step {step:?}"));
        assert_is_whole(golden, &options().read_only().open_on(disk).unwrap(), "for a reader");
    }
}

#[test]
fn opening_leaves_no_file_of_format_1() {
    for golden in [GOLDEN, RICH] {
        let disk = golden.on_disk(0);
        let store = options().open_on(disk.clone()).unwrap();
        assert_eq!(files_of_format_1(&disk), [""; 0]);
        assert_is_whole(golden, &store, "in the migration");
        assert_migrates(golden, &disk.after_power_loss(), "after the migration");
    }
}

#[test]
fn a_crash_at_any_step_loses_nothing() {
    for (golden, seed) in [(GOLDEN, 0), (GOLDEN, 1), (RICH, 2), (RICH, 3)] {
        let crashes = crashes_while_opening(&golden.on_disk(seed));
        assert!(crashes.len() > 50, "{}", crashes.len());
        for (when, disk) in crashes {
            assert_is_whole(golden, &options().read_only().open_on(disk.clone()).unwrap(), &when);
            assert_migrates(golden, &disk, &when);
        }
    }
}

#[test]
fn a_second_crash_during_the_second_attempt_loses_nothing() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for (first, disk) in crashes_while_opening(&RICH.on_disk(0)) {
        for (second, disk) in rng.choose_multiple(crashes_while_opening(&disk), 3) {
            assert_migrates(RICH, &disk, &format!("{first}, and {second}"));
        }
    }
}

#[test]
fn an_io_error_at_any_step_loses_nothing() {
    let step_count = crashes_while_opening(&RICH.on_disk(0)).len() / 2;
    for fault in [Fault::Io, Fault::NoSpace] {
        for failing_step in 0..step_count {
            let (disk, steps) = (RICH.on_disk(failing_step as u64), AtomicUsize::new(0));
            disk.before_each_step(move |_, _| {
                (steps.fetch_add(1, Relaxed) == failing_step).then_some(fault)
            });
            let when = format!("after {fault:?} at step {failing_step}");
            if let Ok((store, _)) = shrunk().open_driven(disk.clone()) {
                assert!(content(&store) == RICH.content(), "it has changed {when}");
            }
            assert_migrates(RICH, &disk.after_power_loss(), &format!("{when} and a power loss"));
            assert_migrates(RICH, &disk.after_kill(), &when);
        }
    }
}

#[test]
fn a_disk_with_too_little_room_is_read_and_is_migrated_once_it_has_room() {
    let mut outcomes = Vec::new();
    for free_bytes in [0, 5_000, 30_000, 70_000, 80_000, 100_000, 200_000, 600_000, 900_000] {
        let (disk, when) = (RICH.on_disk(0), format!("with {free_bytes} bytes free"));
        disk.set_free_bytes(Some(free_bytes));
        assert_is_whole(RICH, &open(&disk), &when);
        outcomes.push(files_of_format_1(&disk).is_empty());
        disk.set_free_bytes(None);
        assert_migrates(RICH, &disk, &when);
    }
    assert!(outcomes.contains(&false) && outcomes.ends_with(&[true]), "{outcomes:?}");
}

#[test]
fn a_backup_of_a_store_that_was_opened_read_only_opens_whole() {
    for golden in [GOLDEN, RICH] {
        let (store, copy) =
            (options().read_only().open_on(golden.on_disk(0)).unwrap(), FaultyDisk::new(0));
        store.backup_on(copy.clone(), |_, _| ()).unwrap();
        assert_migrates(golden, &copy.after_power_loss(), "in a backup");
    }
}

#[test]
fn a_repair_saves_everything_in_format_2() {
    // A repair gives each session a new incarnation, and its parts may be in another order.
    let sessions = |store: &Store| {
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
        let content = content(store).replace("NaN", "null");
        let mut sessions: Vec<_> = content.lines().map(parse).collect();
        for session in &mut sessions {
            session.as_object_mut().unwrap().remove("version").unwrap();
        }
        sessions
    };
    for golden in [GOLDEN, RICH] {
        let (disk, copy) = (golden.on_disk(0), FaultyDisk::new(0));
        let repaired = sessiondb::repair_on(disk.clone(), copy.clone()).unwrap();
        assert_eq!(repaired.losses, [""; 0]);
        assert_eq!(files_of_format_1(&copy), [""; 0]);
        let store = open(&copy);
        assert_eq!(sessions(&store), sessions(&open(&disk)));
        assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
    }
}

#[test]
fn a_retry_of_a_write_from_before_the_migration_is_not_applied_again() {
    let disk = RICH.on_disk(0);
    for _ in 0..2 {
        let store = open(&disk);
        // The receipts of round 1 were in the snapshot, and those of round 4 in the log.
        for round in [1, 4] {
            let key = SessionKey::new("app", "user", &format!("parent {round}"));
            let append = store.append(&key, Event::user("again")).request_id(round * 100 + 2);
            assert_eq!(append.first_sent_ago(Duration::from_secs(5)).wait().unwrap().revision, 4);
            let erase = store.erase_user("app", "erased").request_id(round * 100 + 3);
            assert_eq!(erase.wait().unwrap(), 1);
        }
        assert_is_whole(RICH, &store, "by the retries");
    }
}

#[test]
fn the_state_of_a_user_with_no_session_is_kept() {
    let store = open(&RICH.on_disk(0));
    for round in 1..=4 {
        let state = store.user_state("app", &format!("user {round}")).wait().unwrap();
        assert_eq!(Vec::from_iter(state.iter().map(|(_, value)| value.clone())), [round.into()]);
    }
}

#[test]
fn forks_keep_their_entries_when_their_family_is_purged() {
    let store = open(&RICH.on_disk(0));
    let key = |id: &str| SessionKey::new("app", "user", id);
    let read = || store.get(&key("fork of a fork 1")).wait().unwrap().unwrap();
    let before = read();
    store.delete(&key("parent 1")).wait().unwrap();
    store.delete(&key("fork 1")).wait().unwrap();
    store.purge().wait().unwrap();
    assert_eq!(read(), before);
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}
