//! The way out of a full disk.

use std::io::ErrorKind;

use sessiondb::{
    Error, Event, Options, Result, SessionKey, Store,
    disk::{Disk, Fault, FaultyDisk, StepKind},
    op,
    testing::Driver,
};

use crate::{key, open, read, say};

const DISK_BYTES: u64 = 24 << 20;
const EVENT_BYTES: usize = 10_000;
const USERS: u64 = 10;

fn of_user(user: u64) -> SessionKey {
    SessionKey::new("app", &user.to_string(), "s")
}

/// Appends an event that does not compress.
fn append(store: &Store, user: u64, rng: &mut fastrand::Rng) -> Result<()> {
    let mut bytes = vec![0; EVENT_BYTES];
    rng.fill(&mut bytes);
    store.append(&of_user(user), Event::binary(&bytes)).create_if_missing().wait().map(drop)
}

fn assert_full<T: std::fmt::Debug>(result: Result<T>) {
    let is_full =
        matches!(&result, Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::StorageFull);
    assert!(is_full, "{result:?}");
}

/// Appends until that is refused even after a compaction. Returns how many events were taken.
fn fill(store: &Store, driver: &Driver) -> u64 {
    let (mut rng, mut count) = (fastrand::Rng::with_seed(1), 0);
    loop {
        let appended = append(store, count % USERS, &mut rng);
        count += u64::from(appended.is_ok());
        if !driver.compact_if_due().unwrap() && appended.is_err() {
            assert_full(appended);
            return count;
        }
    }
}

fn small_disk() -> FaultyDisk {
    let disk = FaultyDisk::new(1);
    disk.set_free_bytes(Some(DISK_BYTES));
    disk
}

#[test]
fn a_store_that_has_filled_its_disk_can_erase_a_tenth_and_use_the_space_again() {
    let disk = small_disk();
    let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
    let count = fill(&store, &driver);
    assert!(count * EVENT_BYTES as u64 > DISK_BYTES * 8 / 10, "{count}");
    assert_full(store.call(op::Ready::default()).wait());
    drop(store);

    // Another program takes what is left.
    disk.set_free_bytes(Some(0));
    let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
    assert_eq!(store.stats().wait().unwrap().events, count);
    assert_full(store.create(&key("new")).wait());
    let erased = store.get(&of_user(3)).wait().unwrap().unwrap().events.len() as u64;
    store.erase_user("app", "3").wait().unwrap();
    store.purge().wait().unwrap();
    store.call(op::Ready::default()).wait().unwrap();
    let added = fill(&store, &driver);
    assert!(added > erased / 2, "{added} of {erased}");

    let verified = open(&disk.after_power_loss()).verify().wait().unwrap();
    assert_eq!((verified.events, verified.problems), (count - erased + added, vec![]));
}

#[test]
fn a_writer_that_outruns_compaction_leaves_it_room() {
    let (store, _driver) = Options::new().open_driven(small_disk()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let count = (0..).take_while(|count| append(&store, count % USERS, &mut rng).is_ok()).count();
    store.compact().wait().unwrap();
    append(&store, 0, &mut rng).unwrap();
    assert_eq!(store.stats().wait().unwrap().events, count as u64 + 1);
}

#[test]
fn writers_wait_for_compaction_and_are_refused_only_when_the_disk_is_really_full() {
    let store = open(&small_disk());
    let write = |user: u64| {
        let mut rng = fastrand::Rng::with_seed(user);
        (0..).take_while(|_| append(&store, user, &mut rng).is_ok()).count() as u64
    };
    let count: u64 = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..USERS).map(|user| scope.spawn(move || write(user))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    assert!(count * EVENT_BYTES as u64 > DISK_BYTES * 8 / 10, "{count}");
    assert_eq!(store.stats().wait().unwrap().events, count);
}

#[test]
fn purges_that_fail_do_not_use_up_the_room_for_removals() {
    let disk = FaultyDisk::new(1);
    disk.set_free_bytes(Some(1 << 40));
    let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    (0..500).for_each(|count| append(&store, count % USERS, &mut rng).unwrap());
    disk.set_free_bytes(Some(0));
    for user in 0..USERS {
        (0..10).for_each(|_| drop(store.purge().wait()));
        store.delete(&of_user(user)).wait().unwrap();
    }
    store.purge().wait().unwrap();
    assert!(fill(&store, &driver) > 300);
}

#[test]
fn deleting_on_a_full_disk_gives_space_back_with_no_call_to_purge() {
    let (store, driver) = Options::new().open_driven(small_disk()).unwrap();
    fill(&store, &driver);
    store.delete(&of_user(0)).wait().unwrap();
    assert!(driver.compact_if_due().unwrap());
    assert!(fill(&store, &driver) > 100);
}

#[test]
fn a_disk_that_is_full_with_no_reserve_can_be_read_verified_and_backed_up() {
    let disk = FaultyDisk::new(1);
    say(&open(&disk), "s", "kept");
    disk.before_each_step(|_, step| (step.kind == StepKind::Create).then_some(Fault::NoSpace));
    let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
    assert_full(store.create(&key("new")).wait());
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
    let copy = FaultyDisk::new(2);
    store.backup_on(copy.clone(), |_, _| ()).unwrap();
    assert_eq!(read(&open(&copy), "s"), read(&store, "s"));
    disk.before_each_step(|_, _| None);
    driver.resume().unwrap();
    say(&store, "s", "more");
}

#[test]
fn an_append_that_is_too_large_for_the_disk_does_not_stop_small_ones() {
    let store = open(&small_disk());
    let large = Event::binary(&vec![0; DISK_BYTES as usize]);
    assert_full(store.append(&key("s"), large).create_if_missing().wait());
    say(&store, "s", "small");
    assert_eq!(read(&store, "s").events.len(), 1);
}

#[test]
fn a_backup_or_a_repair_that_fails_leaves_no_file() {
    let (disk, copy) = (FaultyDisk::new(1), FaultyDisk::new(2));
    let (store, mut rng) = (open(&disk), fastrand::Rng::with_seed(1));
    (0..100).for_each(|_| append(&store, 0, &mut rng).unwrap());
    copy.set_free_bytes(Some(500_000));
    assert_full(store.backup_on(copy.clone(), |_, _| ()));
    assert_eq!(copy.list().unwrap(), [""; 0]);
    drop(store);
    assert_full(sessiondb::repair_on(disk, copy.clone()));
    assert_eq!(copy.list().unwrap(), [""; 0]);
}

#[test]
fn a_store_whose_disk_is_full_of_state_can_erase_one_user() {
    let (store, mut rng) = (open(&small_disk()), fastrand::Rng::with_seed(1));
    let mut create = |count: u64| {
        let text = String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(20_000));
        let key = SessionKey::new("app", &(count % 50).to_string(), &count.to_string());
        store.create(&key).state(sessiondb::State::new().with("text", text)).wait()
    };
    assert_full((0..).try_for_each(|count| create(count).map(drop)));
    store.erase_user("app", "7").wait().unwrap();
    store.purge().wait().unwrap();
}

#[test]
fn a_program_that_takes_all_free_space_again_and_again_never_stops_removals() {
    let disk = small_disk();
    let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
    fill(&store, &driver);
    for user in 0..USERS {
        disk.set_free_bytes(Some(0));
        store.delete(&of_user(user)).wait().unwrap();
        disk.before_each_step(|disk, step| {
            if step.kind == StepKind::Sync && step.name.starts_with("pack") {
                disk.set_free_bytes(Some(0));
            }
            None
        });
        drop(store.purge().wait());
    }
    store.purge().wait().unwrap();
}
