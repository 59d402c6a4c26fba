//! Backups and repairs.

use sessiondb::{
    Error, Event, Options, Point,
    disk::{FaultyDisk, MemoryDisk},
    repair_on,
};

use crate::{
    damage::{damage, reopen},
    ids, key, open, read, say,
};

#[test]
fn a_backup_taken_under_writes_and_compactions_is_one_moment() {
    let store = Options::new().compact_after_bytes(1 << 20).open_on(MemoryDisk::default()).unwrap();
    let append = |count: usize| {
        let payload = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(100_000));
        store
            .append(&key("s"), Event::binary(&payload).with_state("count", count))
            .create_if_missing()
            .wait()
            .unwrap();
    };
    (1..=100).for_each(append);
    let (before, copy, mut count) = (read(&store, "s"), MemoryDisk::default(), 100);
    let meddle = |_, _| {
        count += 1;
        append(count);
        store.purge().wait().unwrap();
    };
    store.backup_on(copy.clone(), meddle).unwrap();
    assert_eq!(read(&open(&copy), "s"), before);
    assert_eq!(open(&copy).verify().wait().unwrap().problems, [""; 0]);
    assert!(matches!(store.backup_on(copy, |_, _| ()), Err(Error::InvalidInput(_))));
}

#[test]
fn half_a_backup_never_opens_as_an_older_store() {
    let store = open(&MemoryDisk::default());
    say(&store, "s", "packed");
    store.compact().wait().unwrap();
    say(&store, "s", "logged");
    let (copy, expected) = (FaultyDisk::new(1), read(&store, "s"));
    copy.before_each_step(move |disk, _| {
        let found = Options::new()
            .read_only()
            .open_on(disk.after_power_loss())
            .and_then(|store| store.get(&key("s")).wait());
        assert!(found.is_err() || found.is_ok_and(|found| found.as_ref() == Some(&expected)));
        None
    });
    store.backup_on(copy.clone(), |_, _| ()).unwrap();
    assert_eq!(ids(&read(&open(&copy.after_power_loss()), "s")), ["packed", "logged"]);
}

#[test]
fn repair_saves_what_follows_a_damaged_frame_and_names_the_loss() {
    let (disk, saved) = (FaultyDisk::new(1), MemoryDisk::default());
    let store = open(&disk);
    ["one", "two", "three", "four", "five"].into_iter().for_each(|text| say(&store, "s", text));
    store.rewind(&key("s"), Point::AfterEvent("four".into())).wait().unwrap();
    say(&store, "other", "whole");
    drop(store);
    damage(&disk, "two");
    let before = disk.files();
    let repaired = repair_on(disk.clone(), saved.clone()).unwrap();
    assert!(disk.files() == before && reopen(&disk).is_err());
    assert!(repaired.losses[0].contains("segment-0000000001.sdb\" lost 1 frames"), "{repaired:?}");
    assert_eq!(
        repaired.losses[1..],
        [format!("{} lost what was written at positions 2 to 2", key("s"))]
    );
    let store = open(&saved);
    assert_eq!(
        (ids(&read(&store, "s")), ids(&read(&store, "other"))),
        (vec!["one", "three", "four"], vec!["whole"])
    );
}

#[test]
fn repair_of_any_flipped_byte_gives_a_sound_store_and_admits_every_loss() {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    for round in 0..3 {
        store
            .append(&key("s"), Event::user("").with_state("k", round))
            .create_if_missing()
            .wait()
            .unwrap();
        store.fork(&key("s"), &round.to_string()).at(Point::AfterPosition(1)).wait().unwrap();
        (round == 0).then(|| store.compact().wait().unwrap());
    }
    let content = |store: &sessiondb::Store| {
        let sessions = store.list("app").wait().unwrap().sessions.into_iter();
        Vec::from_iter(sessions.map(|s| (read(store, s.key.id()).events, s.key, s.state)))
    };
    let expected = content(&store);
    drop(store);
    for (name, bytes) in disk.files() {
        for offset in (0..bytes.len().min(1600)).step_by(3) {
            let (disk, saved) = (disk.after_kill(), MemoryDisk::default());
            disk.flip_bit(&name, offset, 0);
            let losses = repair_on(disk, saved.clone()).unwrap().losses;
            let store = Options::new().read_only().open_on(saved).unwrap();
            assert_eq!(store.verify().wait().unwrap().problems, [""; 0], "{name} at {offset}");
            assert!(!losses.is_empty() || content(&store) == expected, "{name} at {offset}");
        }
    }
}
