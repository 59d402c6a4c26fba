//! A real directory.

use std::{fs, os::unix::fs::PermissionsExt};

use sessiondb::{Error, Event, Options, Store};

use crate::{key, read, say};

#[test]
fn the_data_is_private_to_its_owner() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("a/b");
    let store = Store::open(&dir).unwrap();
    say(&store, "s", "hello");
    store.compact().wait().unwrap();
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(
        fs::read_dir(&dir).unwrap().all(|file| file
            .unwrap()
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777
            == 0o600)
    );
}

#[test]
fn a_second_opener_is_told_who_holds_it() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let error = Store::open(dir.path()).unwrap_err().to_string();
    assert!(error.ends_with(&format!("is in use by process {}", std::process::id())), "{error}");
    drop(store);
    Store::open(dir.path()).unwrap();
}

#[test]
fn other_peoples_files_are_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let names = ["000001.log", "LOCK", "segment-1.sdb", "pack-0000000001.sdb.bak"];
    names.iter().for_each(|name| fs::write(dir.path().join(name), name).unwrap());
    let store = Store::open(dir.path()).unwrap();
    say(&store, "s", "hello");
    store.purge().wait().unwrap();
    assert_eq!(names.map(|name| fs::read_to_string(dir.path().join(name)).unwrap()), names);
}

#[test]
fn reading_creates_nothing_and_changes_nothing() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("store");
    assert!(
        matches!(Options::new().read_only().open(&dir), Err(Error::NotFound(_))) && !dir.exists()
    );
    say(&Store::open(&dir).unwrap(), "s", "hello");
    let files = || {
        Vec::from_iter(
            fs::read_dir(&dir).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()),
        )
    };
    let (before, store) = (files(), Options::new().read_only().open(&dir).unwrap());
    assert_eq!(read(&store, "s").events.len(), 1);
    assert!(matches!(store.append(&key("s"), Event::user("")).wait(), Err(Error::InvalidInput(_))));
    drop(store);
    assert!(before == files());
}
