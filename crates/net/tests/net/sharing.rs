//! Several openers of one directory. Tests with real processes are in the Python package.

use sessiondb::{Error, Event, Store};
use sessiondb_net::{Connect, open};

use crate::key;

#[test]
fn calls_carry_on_as_holders_leave_a_directory_with_a_long_path() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("long".repeat(60));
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
fn a_reader_that_holds_the_directory_takes_a_guests_writes() {
    let dir = tempfile::tempdir().unwrap();
    assert!(matches!(Connect::new().reader().open(dir.path()), Err(Error::NotFound(_))));
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    drop(open(dir.path()).unwrap());
    let reader = Connect::new().reader().open(dir.path()).unwrap();
    let created = open(dir.path()).unwrap().create(&key("s")).wait().unwrap();
    assert_eq!(reader.get(&key("s")).wait().unwrap(), Some(created));
}

#[test]
fn a_holder_that_does_not_share_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let _plain = Store::open(dir.path()).unwrap();
    assert!(matches!(open(dir.path()), Err(Error::Locked { pid: Some(_), .. })));
}

#[test]
fn a_backup_begins_again_when_the_holder_leaves() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), sessiondb::disk::MemoryDisk::default());
    let [holder, guest] = [(); 2].map(|()| open(dir.path()).unwrap());
    holder.create(&key("s")).wait().unwrap();
    guest.backup_on(copy.clone(), |_, _| holder.close().wait().unwrap()).unwrap();
    assert!(
        sessiondb::Options::new().open_on(copy).unwrap().get(&key("s")).wait().unwrap().is_some()
    );
}
