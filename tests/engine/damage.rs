//! Each row of the recovery table, and failures of a running disk.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use sessiondb::{
    Error, Event, Options, Result, Session, Store,
    disk::{Disk, Fault, FaultyDisk, StepKind},
};

use crate::{ids, key, open, read, say};

pub fn reopen(disk: &FaultyDisk) -> Result<Store> {
    Ok(Options::new().open_driven(disk.after_kill())?.0)
}

/// Flips a bit of `text` in the newest file that has it, and returns that file's name.
pub fn damage(disk: &FaultyDisk, text: &str) -> String {
    let find = |(name, bytes): (String, Arc<Vec<u8>>)| {
        Some((name, memchr::memmem::find(&bytes, text.as_bytes())?))
    };
    let (name, offset) = disk.files().into_iter().rev().find_map(find).unwrap();
    disk.flip_bit(&name, offset, 0);
    name
}

fn with_three_events() -> (FaultyDisk, Store, sessiondb::testing::Driver) {
    let disk = FaultyDisk::new(1);
    let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
    ["first", "second", "third"].into_iter().for_each(|text| say(&store, "s", text));
    (disk, store, driver)
}

fn assert_corrupt<T: std::fmt::Debug>(result: Result<T>, name: &str) {
    assert!(
        matches!(&result, Err(Error::Corrupt { file, .. }) if file.ends_with(name)),
        "{result:?}"
    );
}

#[test]
fn damage_to_the_last_unconfirmed_group_is_a_torn_tail_that_never_comes_back() {
    let (disk, _store, _) = with_three_events();
    damage(&disk, "third");
    let disk = disk.after_kill();
    let store = open(&disk);
    assert_eq!(ids(&read(&store, "s")), ["first", "second"]);
    assert!(store.stats().wait().unwrap().recovery_notes[0].contains("torn tail"));
    say(&store, "s", "fourth");
    assert_eq!(ids(&read(&reopen(&disk).unwrap(), "s")), ["first", "second", "fourth"]);
}

#[test]
fn damage_that_a_later_frame_confirms_as_synced_is_corruption() {
    let (disk, _store, _) = with_three_events();
    let name = damage(&disk, "second");
    assert_corrupt(reopen(&disk), &name);
}

#[test]
fn idling_closing_and_reopening_each_confirm_that_the_last_group_was_synced() {
    for way in ["idle", "close", "reopen"] {
        let (mut disk, store, driver) = with_three_events();
        match way {
            "idle" => (0..2).for_each(|_| driver.tick()),
            "close" => store.close().wait().unwrap(),
            _ => {
                disk = {
                    let killed = disk.after_kill();
                    drop(open(&killed));
                    killed
                }
            }
        }
        let name = damage(&disk, "third");
        assert_corrupt(reopen(&disk), &name);
    }
}

#[test]
fn a_missing_segment_is_noticed_wherever_it_was() {
    let (disk, store, _) = with_three_events();
    drop(store);
    (0..2).for_each(|round| say(&open(&disk), "s", &round.to_string()));
    for number in 1..=3 {
        let (disk, name) = (disk.after_kill(), format!("segment-{number:010}.sdb"));
        disk.remove(&name).unwrap();
        assert_corrupt(reopen(&disk), &name);
    }
}

#[test]
fn a_damaged_newest_snapshot_falls_back_with_nothing_lost() {
    let disk = FaultyDisk::new(1);
    let (store, driver) = Options::new()
        .compact_after_bytes(1)
        .compact_after(std::time::Duration::ZERO)
        .open_driven(disk.clone())
        .unwrap();
    for round in 0..5 {
        say(&store, "s", &round.to_string());
        assert!(driver.compact_if_due().unwrap());
    }
    let names = disk.files().into_iter().map(|(name, _)| name);
    let snapshots: Vec<_> = names.filter(|name| name.starts_with("snapshot")).collect();
    let [older, newest] = &snapshots[..] else { panic!("{snapshots:?}") };
    disk.flip_bit(newest, 60, 0);
    let recovered = reopen(&disk).unwrap();
    assert_eq!(read(&recovered, "s"), read(&store, "s"));
    assert!(recovered.verify().wait().unwrap().problems[0].contains(newest));
    disk.flip_bit(older, 60, 0);
    assert_corrupt(reopen(&disk), newest);
}

#[test]
fn a_damaged_block_fails_only_the_sessions_in_it() {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    for id in ["a", "b", "c"] {
        store
            .append(&key(id), Event::binary(&id.repeat(70_000).into_bytes()))
            .create_if_missing()
            .wait()
            .unwrap();
    }
    store.compact().wait().unwrap();
    disk.flip_bit("pack-0000000001.sdb", 100, 0);
    let store = reopen(&disk).unwrap();
    store.delete(&key("b")).wait().unwrap();
    store.compact().wait().unwrap();
    assert_corrupt(store.get(&key("a")).wait(), "pack-0000000001.sdb");
    assert_eq!(
        (read(&store, "c").events.len(), store.list("app").wait().unwrap().sessions.len()),
        (1, 2)
    );
}

#[test]
fn any_flipped_byte_of_a_closed_store_gives_the_same_data_or_names_the_file() {
    let (disk, store, _) = with_three_events();
    store.compact().wait().unwrap();
    store.append(&key("s"), Event::user("").with_state("user:k", 1)).wait().unwrap();
    let expected = read(&store, "s");
    drop(store);
    for (name, bytes) in disk.files() {
        // The zeros after a segment's frames are all alike, so a sample of them will do.
        for offset in (0..bytes.len()).filter(|offset| *offset < 2000 || offset % 997 == 0) {
            let disk = disk.after_kill();
            disk.flip_bit(&name, offset, offset as u8);
            match reopen(&disk).and_then(|store| store.get(&key("s")).wait()) {
                Ok(found) => assert_eq!(found.as_ref(), Some(&expected), "{name} at {offset}"),
                failed => assert_corrupt::<Option<Session>>(failed, &name),
            }
        }
    }
}

#[test]
fn after_a_full_disk_reads_go_on_and_writes_come_back() {
    let (disk, store, driver) = with_three_events();
    let is_full = Arc::new(AtomicBool::new(true));
    let flag = is_full.clone();
    disk.before_each_step(move |_, step| {
        (flag.load(Relaxed) && step.kind == StepKind::Write).then_some(Fault::NoSpace)
    });
    let append = || store.append(&key("s"), Event::user(&"x".repeat(5000))).wait();
    assert!(matches!(append(), Err(Error::OutcomeUnknown(_))));
    assert!(matches!(append(), Err(Error::Io { .. })));
    assert!(driver.resume().is_err());
    assert_eq!(ids(&read(&store, "s")), ["first", "second", "third"]);
    is_full.store(false, Relaxed);
    driver.resume().unwrap();
    say(&store, "s", "fourth");
    assert_eq!(
        ids(&read(&reopen(&disk.after_power_loss()).unwrap(), "s")),
        ["first", "second", "third", "fourth"]
    );
}

/// A store whose one session lies in a pack that has gone.
fn without_its_pack(options: Options) -> (Store, sessiondb::testing::Driver) {
    let (disk, store, _) = with_three_events();
    store.compact().wait().unwrap();
    store.close().wait().unwrap();
    disk.remove("pack-0000000001.sdb").unwrap();
    options.open_driven(disk).unwrap()
}

#[test]
fn a_purge_that_fails_leaves_room_for_compaction() {
    let (store, driver) = without_its_pack(
        Options::new().purge_after(std::time::Duration::ZERO).compact_after_bytes(1),
    );
    say(&store, "other", "a");
    store.delete(&key("other")).wait().unwrap();
    assert_corrupt(driver.compact_if_due(), "pack-0000000001.sdb");
    (0..20).for_each(|count| say(&store, "other", &count.to_string()));
    assert!(driver.compact_if_due().unwrap());
}

#[test]
fn a_replica_stores_nothing_after_a_write_that_it_could_not_decide() {
    let (store, driver) = without_its_pack(Options::new().replica());
    let append = |id: &str, order: u64| {
        let mut append = sessiondb::op::Append::new(key(id), vec![sessiondb::Event::user("")]);
        append.create_if_missing = true;
        store.backend().call_blocking(
            append.into(),
            sessiondb::transport::Stamp { order: Some(order), ..Default::default() },
        )
    };
    assert_corrupt(append("s", 1), "pack-0000000001.sdb");
    driver.resume().unwrap();
    assert!(append("other", 2).is_err());
    assert_eq!(store.stats().wait().unwrap().order, 0);
}

#[test]
fn a_flush_that_fails_stops_the_store_until_it_resumes() {
    let disk = FaultyDisk::new(1);
    let options = Options::new().durability(sessiondb::Durability::Buffered);
    let (store, driver) = options.open_driven(disk.clone()).unwrap();
    say(&store, "s", "first");
    disk.before_each_step(|_, step| (step.kind == StepKind::Sync).then_some(Fault::Io));
    assert!(store.flush().wait().is_err());
    assert!(store.stats().wait().unwrap().write_failure.is_some());
    disk.before_each_step(|_, _| None);
    driver.resume().unwrap();
    say(&store, "s", "second");
}

#[test]
fn an_unreadable_newest_snapshot_falls_back_with_nothing_lost() {
    let (disk, store, _) = with_three_events();
    store.compact().wait().unwrap();
    let disk = disk.after_kill();
    disk.fail_reads(|name| name == "snapshot-0000000002.sdb");
    assert_eq!(ids(&read(&open(&disk), "s")), ["first", "second", "third"]);
}

#[test]
fn an_unreadable_log_is_an_error_and_never_taken_for_its_end() {
    let (disk, _store, _) = with_three_events();
    let disk = disk.after_kill();
    let read_count = std::sync::atomic::AtomicUsize::new(0);
    // The segment's head takes three reads, and its frames come next.
    disk.fail_reads(move |_| read_count.fetch_add(1, Relaxed) >= 3);
    assert!(matches!(Options::new().open_on(disk.clone()), Err(Error::Io { .. })));
    disk.fail_reads(|_| false);
    assert_eq!(read(&open(&disk), "s").events.len(), 3);
}

#[test]
fn repair_goes_on_past_a_file_that_cannot_be_read() {
    let (disk, store, _) = with_three_events();
    store.compact().wait().unwrap();
    say(&store, "other", "kept");
    drop(store);
    disk.fail_reads(|name| name.starts_with("pack"));
    let copy = FaultyDisk::new(2);
    let repaired = sessiondb::repair_on(disk, copy.clone()).unwrap();
    assert!(repaired.losses[0].contains("lost 3 of its 3 entries"), "{repaired:?}");
    assert_eq!(ids(&read(&open(&copy), "other")), ["kept"]);
}
