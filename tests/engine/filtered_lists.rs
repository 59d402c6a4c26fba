//! Lists by update time and by values of state. The model in `crates/sim` checks them with any filter.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use sessiondb::{
    Call, Error, Event, Json, Options, SessionKey, State, Store, disk::FaultyDisk, op,
    testing::Sizes,
};

use crate::{at, in_every_form, key};

fn ids(list: Call<op::List>) -> Vec<String> {
    list.wait().unwrap().sessions.iter().map(|session| session.key.id().into()).collect()
}

fn set(store: &Store, key: &SessionKey, seconds: f64, state: &str) {
    let event = Event::user("hi")
        .with_timestamp(at(seconds))
        .with_state_delta(&State::parse(state).unwrap());
    store.append(key, event).create_if_missing().wait().unwrap();
}

#[test]
fn an_index_changes_no_result() {
    for keys in [&[][..], &["status", "tags"]] {
        let fill = |store: &Store| {
            set(store, &key("a"), 1.0, r#"{"status":"open","tags":["vip",7],"user:plan":"pro"}"#);
            set(store, &key("b"), 2.0, r#"{"status":"open"}"#);
            store.compact().wait().unwrap();
            store.set_indexed_keys("app", keys.iter().copied()).wait().unwrap();
            set(store, &key("b"), 3.0, r#"{"status":"closed","tags":"vip"}"#);
            let many_tags = Json::new(&Vec::from_iter(0..500)).unwrap();
            set(
                store,
                &SessionKey::new("app", "other", "c"),
                4.0,
                &format!(r#"{{"status":"\u006fpen","tags":{many_tags}}}"#),
            );
        };
        in_every_form(fill, |store| {
            let with =
                |key, value: &str| store.list("app").with_state(key, Json::parse(value).unwrap());
            assert_eq!(ids(with("status", r#""open""#).newest_first()), ["c", "a"]);
            assert_eq!(ids(with("status", r#""open""#).user("other")), ["c"]);
            assert_eq!(ids(with("tags", r#""vip""#)), ["a", "b"]);
            assert_eq!(ids(with("tags", "7")), ["a", "c"]);
            assert_eq!(ids(with("tags", r#""7""#)), [""; 0]);
            assert_eq!(ids(with("tags", r#"["vip",7]"#)), ["a"]);
            assert_eq!(ids(with("user:plan", r#""pro""#).with_state("status", "closed")), ["b"]);
            assert_eq!(ids(store.list("app").since(at(3.0)).until(at(4.0))), ["b", "c"]);
            let first = with("tags", "7").limit(1).wait().unwrap();
            assert_eq!(ids(with("tags", "7").after(first.next)), ["c"]);
        });
    }
}

#[test]
fn a_list_by_an_indexed_key_and_the_feed_read_only_what_they_give() {
    let disk = FaultyDisk::new(1);
    let options = Options::new().sizes(Sizes {
        sessions_indexed_at_once: 1500,
        small_file_bytes: 1,
        ..Sizes::default()
    });
    let (store, driver) = options.clone().open_driven(disk.clone()).unwrap();
    for number in 0..4000 {
        let state = if number == 0 { r#"{"status":"open"}"# } else { r#"{"status":"closed"}"# };
        set(&store, &key(&number.to_string()), number.into(), state);
    }
    store.compact().wait().unwrap();
    // How often a store that has just been opened reads from the disk for some work.
    let read_count = |work: &dyn Fn(&Store)| {
        let (copy, count) = (disk.after_kill(), Arc::new(AtomicUsize::new(0)));
        let (store, counter) =
            (options.clone().open_driven(copy.clone()).unwrap().0, count.clone());
        copy.fail_reads(move |_| {
            counter.fetch_add(1, Relaxed);
            false
        });
        work(&store);
        count.load(Relaxed)
    };
    let find_open = |store: &Store| {
        assert_eq!(ids(store.list("app").with_state("status", "open").newest_first()), ["0"])
    };
    assert!(read_count(&find_open) > 200);

    store.set_indexed_keys("app", ["status"]).wait().unwrap();
    let mut compaction_count = 0;
    while driver.compact_if_due().unwrap() {
        compaction_count += 1;
        find_open(&store);
    }
    assert_eq!(compaction_count, 3);
    assert!(read_count(&find_open) < 30);

    store.compact().wait().unwrap();
    let cursor = store.changes().last().unwrap().unwrap().cursor;
    set(&store, &key("2000"), 0.0, "{}");
    store.compact().wait().unwrap();
    assert!(read_count(&|store| assert_eq!(store.changes().after(cursor.clone()).count(), 1)) < 30);
}

#[test]
fn only_a_few_of_a_sessions_own_keys_can_be_indexed() {
    let store = Store::in_memory().unwrap();
    let many = Vec::from_iter((0..17).map(|number| number.to_string()));
    for keys in [vec!["user:plan"], many.iter().map(String::as_str).collect()] {
        assert!(matches!(store.set_indexed_keys("app", keys).wait(), Err(Error::InvalidInput(_))));
    }
}
