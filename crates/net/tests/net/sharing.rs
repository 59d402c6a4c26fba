//! Several openers of one directory. Tests with real processes are in the Python package.

use std::{
    fs,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use sessiondb::{Error, Event, Options, Store, Timestamp, Update};
use sessiondb_net::{Connect, open};

use crate::key;

#[test]
fn calls_carry_on_as_holders_leave_a_directory_with_a_long_path() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("long".repeat(60));
    let [holder, guest] = [(); 2].map(|()| open(&dir).unwrap());
    assert!(guest.apps().wait().unwrap().is_empty());
    drop((holder, guest));
    std::thread::scope(|scope| {
        for writer in 1..=6 {
            let store = open(&dir).unwrap();
            let append = move |_| {
                store.append(&key("s"), Event::user("")).create_if_missing().wait().unwrap();
            };
            scope.spawn(move || (0..writer * 50).for_each(append));
        }
    });
    assert_eq!(open(&dir).unwrap().stats().wait().unwrap().events, 21 * 50);
}

#[test]
fn a_reader_never_holds_the_directory_and_sees_every_writers_data() {
    let dir = tempfile::tempdir().unwrap();
    assert!(matches!(Connect::new().reader().open(dir.path()), Err(Error::NotFound(_))));
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    drop(open(dir.path()).unwrap());
    let reader = Connect::new().reader().open(dir.path()).unwrap();
    let created = open(dir.path()).unwrap().create(&key("s")).wait().unwrap();
    assert_eq!(reader.get(&key("s")).wait().unwrap(), Some(created));

    let mut follow = reader.follow(&key("s"), 0);
    for text in ["one", "two"] {
        std::thread::scope(|scope| {
            let update = scope.spawn(|| follow.wait().unwrap());
            // An opener that does not share needs the directory for itself.
            Store::open(dir.path()).unwrap().append(&key("s"), Event::user(text)).wait().unwrap();
            let Some(Update::Event(event)) = update.join().unwrap() else { panic!() };
            assert_eq!(event.text().unwrap(), text);
        });
    }
    reader.create(&key("own")).wait().unwrap();
}

#[test]
fn neither_holder_nor_guest_of_a_replaced_store_reaches_the_new_one() {
    for is_emptied in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let [holder, guest, idle_guest] = [(); 3].map(|()| open(dir.path()).unwrap());
        guest.create(&key("old")).wait().unwrap();
        match is_emptied {
            true => {
                dir.path().read_dir().unwrap().try_for_each(|file| fs::remove_file(file?.path()))
            }
            false => fs::remove_dir_all(dir.path()),
        }
        .unwrap();
        let new = open(dir.path()).unwrap();
        let assert_refused = |old: &Store| {
            let refusal = old.create(&key("late")).wait().unwrap_err().to_string();
            assert!(refusal.contains("removed, moved or replaced"), "{refusal}");
        };
        [&holder, &guest, &idle_guest].into_iter().for_each(assert_refused);
        drop(holder);
        assert_refused(&guest);
        assert_eq!(open(dir.path()).unwrap().stats().wait().unwrap().sessions, 0);
        drop(new);
    }
}

#[test]
fn a_guest_that_wants_an_early_purge_gets_one() {
    let dir = tempfile::tempdir().unwrap();
    let holder = open(dir.path()).unwrap();
    let options = Options::new().purge_after(Duration::from_millis(1));
    let _guest = Connect::new().options(options).open(dir.path()).unwrap();
    holder.create(&key("s")).wait().unwrap();
    holder.delete(&key("s")).wait().unwrap();
    let start = Instant::now();
    while holder.stats().wait().unwrap().unpurged_seconds.is_some() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_holder_that_does_not_share_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let _plain = Store::open(dir.path()).unwrap();
    for connect in [Connect::new(), Connect::new().reader()] {
        assert!(matches!(connect.open(dir.path()), Err(Error::Locked { pid: Some(_), .. })));
    }
}

#[test]
fn a_backup_begins_again_when_the_holder_leaves() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), sessiondb::disk::MemoryDisk::default());
    let [holder, guest] = [(); 2].map(|()| open(dir.path()).unwrap());
    holder.create(&key("s")).wait().unwrap();
    guest.backup_on(copy.clone(), |_, _| holder.close().wait().unwrap()).unwrap();
    assert!(Options::new().open_on(copy).unwrap().get(&key("s")).wait().unwrap().is_some());
}

#[test]
fn a_guest_is_told_that_the_holder_is_still_opening_and_a_patient_one_waits() {
    let dir = tempfile::tempdir().unwrap();
    // Opening reads the clock, so it lasts until the gate is unlocked.
    let gate = Arc::new(Mutex::new(()));
    let closed_gate = gate.lock().unwrap();
    let (reached, at_gate) = mpsc::channel();
    let options = Options::new().clock({
        let gate = gate.clone();
        move || {
            let _ = reached.send(());
            drop(gate.lock());
            Timestamp::now()
        }
    });
    let path = dir.path().to_owned();
    let holder = std::thread::spawn(move || Connect::new().options(options).open(path).unwrap());
    at_gate.recv().unwrap();

    let patient = open(dir.path()).unwrap();
    let waiting = std::thread::spawn(move || patient.create(&key("patient")).wait());
    let hasty = Connect::new().patience(Duration::ZERO).open(dir.path()).unwrap();
    let error = hasty.create(&key("hasty")).wait().unwrap_err();
    assert!(matches!(&error, Error::Unavailable(why) if why.contains("still opening")), "{error}");

    drop(closed_gate);
    let holder = holder.join().unwrap();
    waiting.join().unwrap().unwrap();
    assert_eq!(holder.get(&key("hasty")).wait().unwrap(), None);
}
