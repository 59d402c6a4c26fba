//! Rewinds, forks and restores.

use sessiondb::{Error, Event, Point, Session, State, Store};

use crate::{ids, in_every_form, key, read, say};

#[test]
fn a_rewind_restores_initial_values_and_leaves_shared_state() {
    in_every_form(
        |store| {
            store.create(&key("s")).state(State::new().with("tenant", "first")).wait().unwrap();
            say(store, "s", "one");
            let event = Event::user("")
                .with_invocation_id("two")
                .with_state("tenant", "second")
                .with_state("user:k", 1);
            let version = store.append(&key("s"), event).wait().unwrap();
            store.rewind(&key("s"), Point::BeforeInvocation("two".into())).wait().unwrap();
            assert!(matches!(
                store.append(&key("s"), Event::user("")).if_version(version).wait(),
                Err(Error::Conflict { .. })
            ));
        },
        |store| {
            assert_eq!(
                read(store, "s").state,
                State::new().with("tenant", "first").with("user:k", 1)
            )
        },
    );
}

#[test]
fn a_patch_and_a_running_turn_both_survive() {
    let store = Store::in_memory().unwrap();
    let handle = store.create(&key("s")).state(State::new().with("gone", 1)).wait().unwrap();
    store.patch(&key("s")).set("patched", true).remove("gone").wait().unwrap();
    store
        .append(&key("s"), Event::user("").with_state("turn", 1))
        .if_version(handle.version)
        .wait()
        .unwrap();
    assert_eq!(read(&store, "s").state, State::new().with("patched", true).with("turn", 1));
}

#[test]
fn a_saved_session_can_be_put_back_but_a_window_of_it_cannot() {
    let store = Store::in_memory().unwrap();
    say(&store, "s", "one");
    let early = read(&store, "s");
    say(&store, "s", "two");
    let (late, window) = (read(&store, "s"), store.get(&key("s")).last(1).wait().unwrap().unwrap());
    assert!(matches!(store.put(window).wait(), Err(Error::InvalidInput(_))));
    for saved in [early, late] {
        store.put(saved.clone()).wait().unwrap();
        assert_eq!(read(&store, "s").events, saved.events);
    }
}

#[test]
fn forks_share_their_bytes_through_compaction_and_outlive_their_source() {
    let store = Store::in_memory().unwrap();
    let events = sessiondb_workload::conversation(1, 1000, 1000);
    store.put(Session::new(key("s"), State::new(), events.clone())).wait().unwrap();
    for fork in 0..50 {
        store
            .fork(&key("s"), &fork.to_string())
            .at(Point::AfterEvent(events[500 + fork].id().into()))
            .wait()
            .unwrap();
        say(&store, &fork.to_string(), "own");
    }
    store.compact().wait().unwrap();
    store.delete(&key("s")).wait().unwrap();
    store.purge().wait().unwrap();
    assert!(store.stats().wait().unwrap().pack_bytes < 500_000);
    assert_eq!(
        (&read(&store, "7").events[..508], ids(&read(&store, "7"))[508]),
        (&events[..508], "own")
    );
}

#[test]
fn an_unknown_point_or_a_taken_id_changes_nothing() {
    let store = Store::in_memory().unwrap();
    say(&store, "s", "one");
    let before = read(&store, "s");
    assert!(matches!(
        store.rewind(&key("s"), Point::AfterPosition(9)).wait(),
        Err(Error::NotFound(_))
    ));
    assert!(matches!(store.fork(&key("s"), "s").wait(), Err(Error::AlreadyExists(_))));
    assert!(matches!(
        store.fork(&key("s"), "t").at(Point::AfterEvent("no".into())).wait(),
        Err(Error::NotFound(_))
    ));
    assert_eq!((read(&store, "s"), store.stats().wait().unwrap().sessions), (before, 1));
}
