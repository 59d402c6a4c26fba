//! Following a session.

use sessiondb::{Error, Follow, Store, Update};

use crate::{key, read, say};

fn next(follow: &mut Follow) -> String {
    match follow.wait().unwrap() {
        Some(Update::Event(event)) => event.id().into(),
        other => format!("{other:?}"),
    }
}

#[test]
fn a_follower_gets_what_it_missed_and_then_each_event_once() {
    let store = Store::in_memory().unwrap();
    (0..600).for_each(|index| say(&store, "s", &index.to_string()));
    let mut follow = store.follow(&key("s"), read(&store, "s").events[9].position());
    std::thread::scope(|scope| {
        scope.spawn(|| (600..1200).for_each(|index| say(&store, "s", &index.to_string())));
        (10..1200).for_each(|index| assert_eq!(next(&mut follow), index.to_string()));
    });
}

#[test]
fn a_follower_hears_of_rewinds_restores_and_erasure() {
    let store = Store::in_memory().unwrap();
    assert!(matches!(store.follow(&key("s"), 0).wait(), Err(Error::NotFound(_))));
    ["a", "b"].into_iter().for_each(|text| say(&store, "s", text));
    let mut follow = store.follow(&key("s"), 0);
    assert_eq!([next(&mut follow), next(&mut follow)], ["a", "b"]);
    store.pop(&key("s")).wait().unwrap();
    say(&store, "s", "c");
    assert_eq!([next(&mut follow), next(&mut follow)], ["Some(Rewound(1))", "c"]);
    store.put(read(&store, "s")).wait().unwrap();
    assert_eq!([(); 3].map(|()| next(&mut follow)), ["Some(Rewound(0))", "a", "c"]);
    std::thread::scope(|scope| {
        scope.spawn(|| store.erase_user("app", "user").wait());
        assert_eq!([next(&mut follow), next(&mut follow)], ["Some(Deleted)", "None"]);
    });
}

#[test]
fn a_follower_that_stops_reading_holds_nobody_up() {
    let store = Store::in_memory().unwrap();
    say(&store, "s", "first");
    let mut follow = store.follow(&key("s"), 0);
    assert_eq!(next(&mut follow), "first");
    (0..5000).for_each(|index| say(&store, "s", &index.to_string()));
    store.purge().wait().unwrap();
    assert_eq!(next(&mut follow), "0");
}
