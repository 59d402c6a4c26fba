//! A purge writes little more than what shares a block or a page with what was removed.

use sessiondb::{Event, Options, SessionKey, Store, disk::FaultyDisk, testing::Sizes};

use crate::{compacted_bytes, holders, new_file_bytes, noise, open};

const SESSIONS: u64 = 2_000;

fn nth(index: u64) -> SessionKey {
    SessionKey::new(
        "app",
        &format!("{:04}", index / 2),
        "s".repeat(1 + index as usize % 2).as_str(),
    )
}

fn payload(index: u64) -> Vec<u8> {
    let mut bytes = vec![0; 3_000];
    fastrand::Rng::with_seed(index).fill(&mut bytes);
    bytes
}

fn fill(store: &Store) {
    for index in 0..SESSIONS {
        let event = Event::binary(&payload(index)).with_state("k", noise(index, 200));
        store.append(&nth(index), event).create_if_missing().wait().unwrap();
    }
    store.compact().wait().unwrap();
}

fn assert_has_all_but(store: &Store, is_removed: impl Fn(u64) -> bool) {
    for index in 0..SESSIONS {
        let found = store.get(&nth(index)).wait().unwrap();
        let expected = (!is_removed(index)).then(|| payload(index));
        assert_eq!(found.map(|session| session.events[0].payload().to_vec()), expected);
    }
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}

#[test]
fn a_small_purge_writes_little_and_leaves_nothing() {
    let (disk, secret) =
        (FaultyDisk::new(1), SessionKey::new("app", "0500 and a half", &noise(1, 300)));
    let store = open(&disk);
    let unpackable = [&payload(SESSIONS)[..], b"the secret", &payload(SESSIONS + 1)].concat();
    store.append(&secret, Event::binary(&unpackable)).create_if_missing().wait().unwrap();
    fill(&store);
    let whole_bytes = compacted_bytes(&store) as usize;
    assert!(!holders(&disk, "the secret").is_empty() && !holders(&disk, secret.id()).is_empty());

    store.delete(&secret).wait().unwrap();
    store.delete(&nth(1_500)).wait().unwrap();
    let written_bytes = new_file_bytes(&disk, || store.purge().wait().unwrap());
    assert!(written_bytes < whole_bytes / 10, "{written_bytes} of {whole_bytes}");
    for disk in [disk.after_power_loss(), disk] {
        assert_eq!(holders(&disk, "the secret"), [""; 0]);
        assert_eq!(holders(&disk, secret.id()), [""; 0]);
    }
    assert_has_all_but(&store, |index| index == 1_500);
}

#[test]
fn a_purge_works_with_a_tenth_of_the_disk_free_even_if_it_has_one_pack() {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    fill(&store);
    disk.set_free_bytes(Some(compacted_bytes(&store) / 10));
    store.delete(&nth(700)).wait().unwrap();
    store.purge().wait().unwrap();
    assert_eq!(store.stats().wait().unwrap().unpurged_seconds, None);
    assert_has_all_but(&store, |index| index == 700);
}

#[test]
#[cfg(target_os = "linux")]
fn erasing_gives_space_back_on_a_real_disk() {
    let dir = tempfile::tempdir().unwrap();
    let sizes = Sizes { small_file_bytes: 1, ..Sizes::default() };
    let store = Options::new()
        .sizes(sizes)
        .durability(sessiondb::Durability::Buffered)
        .open(dir.path())
        .unwrap();
    fill(&store);
    let before_bytes = compacted_bytes(&store);
    (400..800).for_each(|index| assert!(store.delete(&nth(index)).wait().unwrap()));
    store.purge().wait().unwrap();
    assert!(
        compacted_bytes(&store) < before_bytes * 9 / 10,
        "{} of {before_bytes}",
        compacted_bytes(&store)
    );
    assert_has_all_but(&store, |index| (400..800).contains(&index));
}

#[test]
fn a_backup_of_a_closed_store_fails_if_a_writer_purges_meanwhile() {
    let dir = tempfile::tempdir().unwrap();
    fill(&Options::new().durability(sessiondb::Durability::Buffered).open(dir.path()).unwrap());
    let (closed, mut has_purged) = (Options::new().read_only().open(dir.path()).unwrap(), false);
    let copied = closed.backup_on(FaultyDisk::new(1), |_, _| {
        if !std::mem::replace(&mut has_purged, true) {
            let store = Store::open(dir.path()).unwrap();
            store.delete(&nth(700)).wait().unwrap();
            store.purge().wait().unwrap();
        }
    });
    assert!(matches!(copied, Err(sessiondb::Error::Locked { .. })), "{copied:?}");
}
