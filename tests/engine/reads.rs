//! Order, windows and pages.

use std::collections::HashMap;

use sessiondb::{Event, State, Store};

use crate::{at, ids, in_every_form, key, read, say};

#[test]
fn events_keep_the_order_of_appending_whatever_their_timestamps() {
    let events = [("a", 5.0), ("b", 5.0), ("c", 1.0), ("d", 9.0), ("e", 2.0)];
    let events =
        events.map(|(id, seconds)| Event::user("").with_id(id).with_timestamp(at(seconds)));
    in_every_form(
        |store| drop(store.append_all(&key("s"), events).create_if_missing().wait()),
        |store| {
            let get = || store.get(&key("s"));
            assert_eq!(
                (ids(&read(store, "s")), read(store, "s").updated),
                (vec!["a", "b", "c", "d", "e"], at(2.0))
            );
            assert_eq!(ids(&get().since(at(5.0)).last(2).wait().unwrap().unwrap()), ["b", "d"]);
            assert_eq!(ids(&get().ids(["d", "a", "z"]).wait().unwrap().unwrap()), ["a", "d"]);
            assert_eq!(get().last(0).wait().unwrap().unwrap().omitted_events, 5);
        },
    );
}

#[test]
fn a_window_of_a_long_session_has_the_complete_state() {
    let event = |index: usize| {
        Event::user("").with_id(&index.to_string()).with_state(&format!("k{}", index / 1000), index)
    };
    in_every_form(
        |store| {
            drop(store.append_all(&key("s"), (0..20_000).map(event)).create_if_missing().wait())
        },
        |store| {
            let session = store.get(&key("s")).last(2).wait().unwrap().unwrap();
            assert_eq!((ids(&session), session.state.len()), (vec!["19998", "19999"], 20));
            assert_eq!(
                ids(&store.get(&key("s")).after(9_000).first(1).wait().unwrap().unwrap()),
                ["9000"]
            );
        },
    );
}

#[test]
fn a_list_is_ordered_by_update_and_has_state() {
    in_every_form(
        |store| {
            ["A", "B", "C"].iter().for_each(|id| {
                drop(store.create(&key(id)).state(State::new().with("k", *id)).wait())
            });
            say(store, "A", "hello");
        },
        |store| {
            let sessions = store.list("app").wait().unwrap().sessions;
            let listed: Vec<String> =
                sessions.iter().map(|s| s.state.get("k").unwrap().to().unwrap()).collect();
            assert_eq!(listed, ["B", "C", "A"]);
        },
    );
}

#[test]
fn paging_shows_each_unchanged_session_once_while_others_are_written() {
    let store = Store::in_memory().unwrap();
    (0..10_000).for_each(|index| drop(store.create(&key(&index.to_string())).wait()));
    let (mut seen, mut cursor) = (HashMap::<String, usize>::new(), None);
    for round in 0.. {
        let page = store.list("app").newest_first().limit(97).after(cursor).wait().unwrap();
        page.sessions
            .iter()
            .for_each(|session| *seen.entry(session.key.id().into()).or_default() += 1);
        say(&store, &(round * 90).to_string(), "changed");
        say(&store, &format!("new {round}"), "hello");
        cursor = page.next.map(|cursor| cursor.to_string().parse().unwrap());
        if cursor.is_none() {
            break;
        }
    }
    assert!((0..10_000).filter(|index| index % 90 != 0).all(|index| seen[&index.to_string()] == 1));
}
