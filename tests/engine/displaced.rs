//! A directory that is removed, moved or replaced while its store is open.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use sessiondb::{Error, Event, Options, Store, disk::MemoryDisk};

use crate::{ids, key, open, read, say};

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn copy_files(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        fs::write(to.join(path.file_name().unwrap()), bytes).unwrap();
    }
}

#[test]
fn it_takes_no_more_writes_and_never_touches_what_is_now_at_its_path() {
    type Replace = fn(&Path, &Path);
    let ways: [Replace; 4] = [
        |dir, other| {
            fs::remove_dir_all(dir).unwrap();
            fs::rename(other, dir).unwrap();
        },
        |dir, other| {
            fs::rename(dir, dir.with_extension("old")).unwrap();
            fs::rename(other, dir).unwrap();
        },
        |dir, other| {
            files(dir).into_keys().for_each(|path| fs::remove_file(path).unwrap());
            copy_files(other, dir);
        },
        |dir, other| copy_files(other, dir),
    ];
    for replace in ways {
        let parent = tempfile::tempdir().unwrap();
        let [dir, other] = ["store", "other"].map(|name| parent.path().join(name));
        say(&Store::open(&other).unwrap(), "s", "new");
        let store = Store::open(&dir).unwrap();
        say(&store, "s", "old");
        replace(&dir, &other);
        let before = files(&dir);

        let refusal = store.append(&key("s"), Event::user("late")).wait().unwrap_err();
        assert!(matches!(refusal, Error::Io { .. }), "{refusal}");
        assert!(refusal.to_string().ends_with("open it again"), "{refusal}");
        assert!(store.compact().wait().is_err() && store.purge().wait().is_err());
        store.close().wait().unwrap();
        assert!(files(&dir) == before);
        assert_eq!(ids(&read(&Store::open(&dir).unwrap(), "s")), ["new"]);
    }
}

#[test]
fn one_that_was_moved_is_whole_where_it_went_and_goes_on_if_it_is_moved_back() {
    let parent = tempfile::tempdir().unwrap();
    let [dir, moved] = ["store", "moved"].map(|name| parent.path().join(name));
    let (store, driver) =
        Options::new().open_driven(sessiondb::disk::OsDisk::new(&dir).unwrap()).unwrap();
    say(&store, "s", "first");
    fs::rename(&dir, &moved).unwrap();
    assert!(store.create(&key("t")).wait().is_err() && driver.resume().is_err());
    assert!(!dir.exists());
    fs::rename(&moved, &dir).unwrap();
    driver.resume().unwrap();
    say(&store, "s", "second");
    fs::rename(&dir, &moved).unwrap();
    drop(store);
    assert_eq!(ids(&read(&Store::open(&moved).unwrap(), "s")), ["first", "second"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_to_a_segment_that_was_removed_is_not_acknowledged() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    fs::remove_file(dir.path().join("segment-0000000001.sdb")).unwrap();
    assert!(store.create(&key("s")).wait().is_err());
}

#[test]
fn a_reader_keeps_no_writer_out_and_answers_nothing_once_one_has_come() {
    for has_lock_file in [true, false] {
        let dir = tempfile::tempdir().unwrap();
        say(&Store::open(dir.path()).unwrap(), "s", "first");
        if !has_lock_file {
            fs::remove_file(dir.path().join("lock.sdb")).unwrap();
        }
        let open_reader = || Options::new().read_only().open(dir.path());
        let readers = [open_reader().unwrap(), open_reader().unwrap()];
        assert_eq!(ids(&read(&readers[0], "s")), ["first"]);
        let writer = Store::open(dir.path()).unwrap();
        assert!(matches!(open_reader(), Err(Error::Locked { .. })));
        drop(writer);
        assert!(matches!(readers[1].get(&key("s")).wait(), Err(Error::Locked { .. })));
    }
}

#[test]
fn a_reader_survives_a_writer_that_cuts_its_files() {
    let dir = tempfile::tempdir().unwrap();
    say(&Store::open(dir.path()).unwrap(), "s", "first");
    let reader = Options::new().read_only().open(dir.path()).unwrap();
    fs::write(dir.path().join("segment-0000000001.sdb"), "").unwrap();
    assert!(reader.get(&key("s")).wait().is_err());
}

#[test]
fn a_readers_backup_is_finished_while_writers_come_and_go() {
    let dir = tempfile::tempdir().unwrap();
    for text in ["first", "second", "third"] {
        say(&Store::open(dir.path()).unwrap(), "s", text);
    }
    let (reader, copy) =
        (Options::new().read_only().open(dir.path()).unwrap(), MemoryDisk::default());
    let write = |done: u64, _| {
        let writer = Store::open(dir.path()).unwrap();
        say(&writer, "s", &done.to_string());
        writer.compact().wait().unwrap();
    };
    reader.backup_on(copy.clone(), write).unwrap();
    assert_eq!(ids(&read(&open(&copy), "s")), ["first", "second", "third"]);
}
