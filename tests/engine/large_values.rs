//! Large values are stored once for each user, and go when nothing refers to them.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use sessiondb::{Event, Json, SessionKey, State, Store, disk::MemoryDisk};

use crate::{compacted_bytes, in_every_form, key, noise, open, read};

fn random_bytes(size_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn attach(store: &Store, key: &SessionKey, text: &str) {
    store.append(key, Event::user(text)).create_if_missing().wait().unwrap();
}

#[test]
fn forks_store_their_state_once_and_share_it_after_a_restart() {
    let in_one_value = State::new().with("0", noise(0, 500_000));
    let in_many = (0..500).map(|index| (index.to_string(), noise(index, 1_000))).collect();
    for state in [in_one_value, in_many] {
        let disk = MemoryDisk::default();
        let store = open(&disk);
        store.create(&key("s")).state(state.clone()).wait().unwrap();
        for index in 0..40 {
            store.fork(&key("s"), &index.to_string()).wait().unwrap();
            (index % 10 == 0).then(|| store.compact().wait().unwrap());
        }
        store.compact().wait().unwrap();
        // The entry that has the initial state, and the state itself.
        assert!(compacted_bytes(&store) < 1_000_000, "{}", compacted_bytes(&store));
        drop(store);

        let store = open(&disk);
        let (first, last) = (read(&store, "0").state, read(&store, "39").state);
        assert_eq!((&first, &last), (&state, &state));
        assert!(std::ptr::eq(first.get("0").unwrap().as_str(), last.get("0").unwrap().as_str()));
    }
}

#[test]
fn a_growing_list_takes_disk_in_proportion_to_its_length() {
    let items: Vec<_> = (0..600).map(|index| noise(index, 200)).collect();
    let list = |length: usize| Json::new(&items[..length]).unwrap();
    let store = open(&MemoryDisk::default());
    let mut sizes_bytes = Vec::new();
    for length in 1..=items.len() {
        let event = Event::user("more").with_state("list", list(length));
        store.append(&key("s"), event).create_if_missing().wait().unwrap();
        if length % 300 == 0 {
            store.compact().wait().unwrap();
            sizes_bytes.push(compacted_bytes(&store) as usize);
        }
    }
    assert!(sizes_bytes[1] < 15 * list(600).as_str().len(), "{sizes_bytes:?}");
    assert!(sizes_bytes[1] < sizes_bytes[0] * 5 / 2, "{sizes_bytes:?}");
    for (length, event) in (1..).zip(read(&store, "s").events) {
        assert_eq!(event.state_delta(), State::new().with("list", list(length)));
    }
}

#[test]
fn events_that_share_their_values_are_whole_to_every_caller() {
    let event = |index: u64| {
        let text = format!("é{}{index}", noise(1, 40_000));
        Event::user("hi")
            .with_id(&index.to_string())
            .with_state("a", 1)
            .with_state("b", text.as_str())
            .with_state("c", text)
    };
    let events: Vec<_> = (0..3).map(event).collect();
    in_every_form(
        |store| {
            store.append_all(&key("s"), events.clone()).create_if_missing().wait().unwrap();
        },
        |store| {
            let found = read(store, "s").events;
            assert_eq!(found, events);
            assert_eq!(found[1].size_bytes(), events[1].size_bytes());
            assert_eq!(found[1].stored_bytes(), events[1].stored_bytes());
            assert_eq!(found[1].with_id("other"), events[1].with_id("other"));
            store.append_all(&key("copy"), found).create_if_missing().wait().unwrap();
            assert_eq!(read(store, "copy").events, events);
        },
    );
}

#[test]
fn an_attachment_is_stored_once_as_raw_bytes_however_it_is_encoded() {
    let (bytes, store) = (random_bytes(600_001), open(&MemoryDisk::default()));
    let texts = [
        BASE64_STANDARD.encode(&bytes),
        format!("data:image/png;base64,{}", BASE64_URL_SAFE.encode(&bytes)),
    ];
    for index in 0..10 {
        attach(&store, &key(&index.to_string()), &texts[index % 2]);
        (index == 4).then(|| store.compact().wait().unwrap());
    }
    store.append(&key("raw"), Event::binary(&bytes)).create_if_missing().wait().unwrap();
    store.compact().wait().unwrap();
    assert!(compacted_bytes(&store) < 680_000, "{}", compacted_bytes(&store));
    for index in 0..10 {
        assert_eq!(read(&store, &index.to_string()).events[0].text().unwrap(), texts[index % 2]);
    }
    assert_eq!(read(&store, "raw").events[0].payload(), bytes);
}

#[test]
fn users_share_no_pieces_and_a_piece_goes_with_its_last_use() {
    let (text, store) =
        (BASE64_STANDARD.encode(random_bytes(300_000)), open(&MemoryDisk::default()));
    let keys = [
        key("a"),
        key("b"),
        SessionKey::new("app", "other", "a"),
        SessionKey::new("other", "user", "a"),
    ];
    for key in &keys {
        attach(&store, key, &text);
        store.compact().wait().unwrap();
    }
    let copies_after_purge = || {
        store.purge().wait().unwrap();
        assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
        compacted_bytes(&store) / 300_000
    };
    assert_eq!(copies_after_purge(), 3);
    for (key, copies) in keys.iter().zip([3, 2, 1, 0]) {
        store.delete(key).wait().unwrap();
        assert_eq!(copies_after_purge(), copies);
    }
}
