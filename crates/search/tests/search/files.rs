//! The index's files: when they exist, and what loss, damage, a full disk and a purge do to them.

use std::{collections::BTreeSet, path::Path};

use sessiondb::{
    Event, Options, Point, SessionKey, Store,
    disk::{Disk, Fault, FaultyDisk},
};
use tantivy::{Directory, Index, directory::RamDirectory};

use crate::{add, key, open, say, snippets};

fn index_files(disk: &FaultyDisk) -> Vec<(String, Vec<u8>)> {
    let of_index = disk.files().into_iter().filter(|(name, _)| name.starts_with("search-"));
    of_index.map(|(name, bytes)| (name, bytes.to_vec())).collect()
}

/// Every term and stored value in the index's files, whether its entry is deleted or not.
pub fn all_in_index(disk: &FaultyDisk) -> BTreeSet<String> {
    let (directory, mut names) = (RamDirectory::create(), Vec::new());
    for (name, bytes) in index_files(disk) {
        let name = &name["search-".len()..name.len() - ".sdb".len()];
        if name == "list" {
            let list: serde_json::Value =
                serde_json::from_slice(&bytes[..bytes.len() - 4]).unwrap();
            let meta = list["notes"]["meta.json"].as_str().unwrap();
            directory.atomic_write(Path::new("meta.json"), meta.as_bytes()).unwrap();
        } else {
            directory.atomic_write(Path::new(name), &bytes).unwrap();
            names.push(name.to_owned());
        }
    }
    if names.is_empty() {
        return BTreeSet::new();
    }
    let searcher = Index::open(directory).unwrap().reader().unwrap().searcher();
    let mut found = BTreeSet::new();
    for segment in searcher.segment_readers() {
        names.retain(|name| !name.starts_with(&segment.segment_id().uuid_string()));
        for (field, _) in segment.schema().fields().filter(|(_, field)| field.is_indexed()) {
            let terms = segment.inverted_index(field).unwrap();
            let mut terms = terms.terms().stream().unwrap();
            while terms.advance() {
                found.insert(String::from_utf8_lossy(terms.key()).into());
            }
        }
        for document in segment.get_store_reader(1).unwrap().iter::<tantivy::TantivyDocument>(None)
        {
            let document = document.unwrap();
            let values = document
                .field_values()
                .filter_map(|(_, value)| tantivy::schema::Value::as_str(&value));
            found.extend(values.map(String::from));
        }
    }
    assert_eq!(names, [""; 0], "these belong to no segment");
    found
}

fn searched_once() -> FaultyDisk {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    say(&store, "s", "a needle");
    assert_eq!(snippets(store.search("needle")), ["a «needle»"]);
    disk
}

#[test]
fn a_store_that_never_searches_has_no_index() {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    say(&store, "s", "a needle");
    store.delete(&key("s")).wait().unwrap();
    store.purge().wait().unwrap();
    drop(store);
    assert_eq!(index_files(&disk), []);
}

#[test]
fn the_index_is_kept_and_has_what_was_written_without_it() {
    let disk = searched_once();
    let saved = index_files(&disk);
    assert_eq!(snippets(open(&disk).search("needle")).len(), 1);
    assert_eq!(index_files(&disk), saved);
    say(&Options::new().open_on(disk.clone()).unwrap(), "t", "another needle");
    let store = open(&disk);
    assert_eq!(snippets(store.search("needle")).len(), 2);
    assert!(store.stats().wait().unwrap().search_bytes > 0);
}

#[test]
fn the_loss_or_damage_of_any_file_changes_no_result() {
    let intact = searched_once();
    for (name, bytes) in index_files(&intact) {
        for harm in ["remove", "cut", "flip"] {
            let disk = intact.after_kill();
            let file = disk.open(&name, true).unwrap();
            match harm {
                "remove" => disk.remove(&name).unwrap(),
                "cut" => file.resize(0).unwrap(),
                _ => file.write_at(bytes.len() as u64 / 2, &[!bytes[bytes.len() / 2]]).unwrap(),
            }
            assert_eq!(snippets(open(&disk).search("needle")), ["a «needle»"], "{harm} {name}");
        }
    }
}

#[test]
fn damage_to_an_open_index_changes_no_result() {
    let intact = FaultyDisk::new(1);
    let (store, mut rng) = (open(&intact), fastrand::Rng::with_seed(1));
    // So many words make a file that is too large to stay in memory.
    for _ in 0..250 {
        let words = (0..1000).map(|_| format!("{} ", rng.u8(..200)));
        say(&store, "s", &(String::from_iter(words) + "hay"));
    }
    say(&store, "s", "a needle");
    store.search("").wait().unwrap();
    drop(store);
    for harm in ["cut", "overwrite"] {
        let disk = intact.after_kill();
        let store = open(&disk);
        store.search("").wait().unwrap();
        let harmed = index_files(&disk);
        for (name, bytes) in &harmed {
            let file = disk.open(name, true).unwrap();
            match harm {
                "cut" => file.resize(0).unwrap(),
                _ => file.write_at(0, &vec![0x81; bytes.len()]).unwrap(),
            }
        }
        assert_eq!(snippets(store.search(r#""a needle""#)), ["«a needle»"], "{harm}");
        let names = Vec::from_iter(index_files(&disk).into_iter().map(|(name, _)| name));
        let is_gone = |name: &String| name.contains("list") || !names.contains(name);
        assert!(harmed.iter().all(|(name, _)| is_gone(name)), "it was not built again");
    }
}

#[test]
fn the_index_of_another_store_is_not_used() {
    let disk = FaultyDisk::new(2);
    ["some hay", "more hay"].into_iter().for_each(|text| say(&open(&disk), "s", text));
    for (name, bytes) in index_files(&searched_once()) {
        disk.create(&name).unwrap().write_at(0, &bytes).unwrap();
    }
    let store = open(&disk);
    assert_eq!(
        [snippets(store.search("needle")).len(), snippets(store.search("hay")).len()],
        [0, 2]
    );
}

#[test]
fn a_purge_leaves_no_removed_word_or_id_however_the_store_is_open() {
    let without_search = |disk: &FaultyDisk| Options::new().open_on(disk.clone()).unwrap();
    let searching = |disk: &FaultyDisk| {
        let store = open(disk);
        snippets(store.search("kept"));
        store
    };
    for reopen in [&searching as &dyn Fn(&FaultyDisk) -> Store, &open, &without_search] {
        let disk = FaultyDisk::new(1);
        let store = open(&disk);
        ["kept", "rewound"].into_iter().for_each(|text| say(&store, "s", text));
        say(&store, "deletedid", "deleted");
        add(&store, &SessionKey::new("app", "eraseduser", "s"), Event::user("erased"));
        snippets(store.search("kept"));
        drop(store);
        let removed = BTreeSet::from(
            ["rewound", "deleted", "deletedid", "erased", "eraseduser"].map(String::from),
        );
        assert!(all_in_index(&disk).is_superset(&removed));

        let store = reopen(&disk);
        store.rewind(&key("s"), Point::AfterPosition(1)).wait().unwrap();
        store.delete(&key("deletedid")).wait().unwrap();
        store.erase_user("app", "eraseduser").wait().unwrap();
        store.purge().wait().unwrap();
        assert!(all_in_index(&disk.after_power_loss()).is_disjoint(&removed));
        drop(store);
        assert_eq!(snippets(open(&disk).search("")), ["kept"]);
    }
}

#[test]
fn a_purge_does_not_make_the_index_start_again() {
    let disk = searched_once();
    let store = open(&disk);
    say(&store, "t", "gone");
    store.delete(&key("t")).wait().unwrap();
    store.purge().wait().unwrap();
    let purged = index_files(&disk);
    assert!(all_in_index(&disk).contains("needle"));
    assert_eq!(snippets(store.search("needle")).len(), 1);
    drop(store);
    assert!(purged.iter().all(|(name, _)| disk.open(name, false).is_ok()));
}

#[test]
fn a_disk_with_no_room_for_the_index_fails_no_write_or_purge() {
    let disk = searched_once();
    disk.before_each_step(|_, step| {
        step.name
            .starts_with("search-")
            .then_some(Fault::NoSpace)
            .filter(|_| step.kind == sessiondb::disk::StepKind::Write)
    });
    let store = open(&disk);
    say(&store, "t", "another needle");
    assert_eq!(snippets(store.search("needle")).len(), 2);
    store.delete(&key("s")).wait().unwrap();
    store.purge().wait().unwrap();
    assert_eq!(index_files(&disk), []);
    assert_eq!(snippets(store.search("needle")), ["another «needle»"]);
}

#[test]
fn a_store_that_is_only_read_is_searched_in_memory() {
    let disk = FaultyDisk::new(1);
    say(&open(&disk), "s", "a needle");
    let store =
        sessiondb_search::with_search(Options::new().read_only()).open_on(disk.clone()).unwrap();
    assert_eq!(snippets(store.search("needle")).len(), 1);
    drop(store);
    assert_eq!(index_files(&disk), []);
}
