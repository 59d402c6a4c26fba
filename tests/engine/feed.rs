//! The change feed. `crates/sim` rebuilds whole stores from it.

use std::time::Duration;

use sessiondb::{
    Error, Event, FeedAction, FeedCursor, Options, Point, SessionKey, State, Store,
    disk::{FaultyDisk, MemoryDisk},
    limits, op,
};
use sessiondb_sim::Clock;

use crate::{holders, in_every_form, key, open, say};

/// Each change as its type, its session, and the id of its event if it has one.
fn read(store: &Store, after: Option<&FeedCursor>) -> sessiondb::Result<Vec<String>> {
    let describe = |change: sessiondb::FeedChange| {
        let detail = match &change.action {
            FeedAction::Append { event, is_inherited: false } => event.id().into(),
            FeedAction::Append { event, .. } => format!("inherited {}", event.id()),
            FeedAction::Fork { source_id } => format!("from {source_id:?}"),
            FeedAction::Rewind { position } => format!("to {position}"),
            _ => String::new(),
        };
        format!("{} {} {detail}", change.action.name(), change.key.id()).trim().to_owned()
    };
    store.changes().after(after.cloned()).map(|change| change.map(describe)).collect()
}

fn present(store: &Store) -> FeedCursor {
    store.changes().last().unwrap().unwrap().cursor
}

fn is_stale<T>(result: sessiondb::Result<T>) -> bool {
    matches!(result, Err(Error::StaleCursor(_)))
}

#[test]
fn every_kind_of_change_is_there_and_each_cursor_gives_just_what_follows_it() {
    let fill = |store: &Store| {
        ["a", "b", "c"].into_iter().for_each(|text| say(store, "s", text));
        store.fork(&key("s"), "t").at(Point::AfterPosition(1)).wait().unwrap();
        store.rewind(&key("s"), Point::AfterPosition(2)).wait().unwrap();
        say(store, "s", "d");
        store.patch(&key("s")).set("k", 1).set("user:k", 2).set("app:k", 3).wait().unwrap();
        say(store, "u", "e");
        store.delete(&key("u")).wait().unwrap();
        store.create(&SessionKey::new("app", "gone", "v")).wait().unwrap();
        store.erase_user("app", "gone").wait().unwrap();
    };
    in_every_form(fill, |store| {
        let all = read(store, None).unwrap();
        let of_owners = ["app_state", "erase_user", "user_state"];
        let of_s =
            ["create s", "append s a", "append s b", "rewind s to 2", "append s d", "patch s"];
        let of_others = [r#"fork t from Some("s")"#, "append t inherited a", "delete u"];
        assert_eq!(all, [&of_owners[..], &of_s, &of_others].concat());
        for (index, change) in store.changes().enumerate() {
            assert_eq!(read(store, Some(&change.unwrap().cursor)).unwrap(), all[index + 1..]);
        }
    });
}

#[test]
fn an_expiry_is_told_apart_from_a_deletion() {
    let clock = Clock::default();
    let now = clock.clone();
    let (store, driver) =
        Options::new().clock(move || now.now()).open_driven(MemoryDisk::default()).unwrap();
    store.create(&key("s")).ttl(Duration::from_secs(5)).wait().unwrap();
    let cursor = present(&store);
    clock.advance(6);
    driver.expire().unwrap();
    assert_eq!(read(&store, Some(&cursor)).unwrap(), ["expire s"]);
}

#[test]
fn a_purge_makes_only_those_start_again_who_have_missed_a_removal() {
    let store = Store::in_memory().unwrap();
    store.create(&SessionKey::new("other", "user", "o")).wait().unwrap();
    ["s", "t"].into_iter().for_each(|id| say(&store, id, "a"));
    let (before, of_other) =
        (present(&store), store.changes().app("other").last().unwrap().unwrap().cursor);
    store.delete(&key("s")).wait().unwrap();
    let after = store.changes().after(before.clone()).last().unwrap().unwrap().cursor;
    store.purge().wait().unwrap();
    say(&store, "t", "b");

    assert!(is_stale(read(&store, Some(&before))));
    assert_eq!(
        store.changes().after(before).allow_missed_removals().map(Result::unwrap).count(),
        1
    );
    assert_eq!(read(&store, Some(&after)).unwrap(), ["append t b"]);
    assert!(store.changes().app("other").after(of_other.clone()).next().is_none());
    assert!(matches!(read(&store, Some(&of_other)), Err(Error::InvalidInput(_))));
}

#[test]
fn a_scheduled_purge_keeps_a_removal_for_half_its_delay_and_no_id_for_longer_than_all_of_it() {
    let (clock, disk) = (Clock::default(), FaultyDisk::new(1));
    let now = clock.clone();
    let options = Options::new().clock(move || now.now()).purge_after(Duration::from_secs(100));
    let (store, driver) = options.open_driven(disk.clone()).unwrap();
    ["early-id", "late-id"]
        .into_iter()
        .for_each(|id| say(&store, id, &format!("words of {}", &id[..4])));
    store.delete(&key("early-id")).wait().unwrap();
    let cursor = present(&store);
    clock.advance(90);
    store.delete(&key("late-id")).wait().unwrap();

    clock.advance(10);
    assert!(driver.compact_if_due().unwrap());
    assert_eq!([holders(&disk, "early-id"), holders(&disk, "words of")], [[""; 0]; 2]);
    assert_eq!(read(&store, Some(&cursor)).unwrap(), ["delete late-id"]);
    assert!(!driver.compact_if_due().unwrap());

    clock.advance(90);
    assert!(driver.compact_if_due().unwrap());
    assert_eq!(holders(&disk, "late-id"), [""; 0]);
    assert!(is_stale(read(&store, Some(&cursor))));
    assert_eq!(store.stats().wait().unwrap().unpurged_seconds, None);
}

#[test]
fn a_cursor_is_refused_by_another_store_and_by_a_backup_from_before_it() {
    let (store, backup) = (Store::in_memory().unwrap(), MemoryDisk::default());
    say(&store, "s", "a");
    let early = present(&store);
    store.backup_on(backup.clone(), |_, _| ()).unwrap();
    say(&store, "s", "lost");
    let late = present(&store);

    let (restored, other) = (open(&backup), Store::in_memory().unwrap());
    assert!(is_stale(read(&restored, Some(&late))));
    for text in ["b", "c"] {
        say(&restored, "s", text);
        say(&other, "s", text);
    }
    assert!(is_stale(read(&restored, Some(&late))) && is_stale(read(&other, Some(&late))));
    assert_eq!(read(&restored, Some(&early)).unwrap(), ["append s b", "append s c"]);
    assert!(early.to_string()[1..].parse::<FeedCursor>().is_err());
}

#[test]
fn a_named_consumer_keeps_its_place_across_restarts() {
    let disk = MemoryDisk::default();
    let count = |name| open(&disk).changes().consumer(name).map(Result::unwrap).count();
    say(&open(&disk), "s", "a");
    assert_eq!([count("first"), count("first")], [2, 0]);
    say(&open(&disk), "s", "b");
    open(&disk).compact().wait().unwrap();
    assert_eq!([count("first"), count("second")], [1, 3]);

    open(&disk).forget_consumer(None, "first").wait().unwrap();
    let mut feed = open(&disk).changes().consumer("first");
    feed.next().unwrap().unwrap();
    pollster::block_on(feed.save()).unwrap();
    drop(feed);
    assert_eq!(count("first"), 2);
}

#[test]
fn a_purge_leaves_no_erased_id_in_a_consumers_cursor() {
    let disk = FaultyDisk::new(1);
    let store = open(&disk);
    store
        .append(&SessionKey::new("app", "forgotten", "s"), Event::user("hi"))
        .create_if_missing()
        .wait()
        .unwrap();
    let mut feed = store.changes().consumer("slow");
    feed.next().unwrap().unwrap();
    pollster::block_on(feed.save()).unwrap();
    store.erase_user("app", "forgotten").wait().unwrap();
    store.purge().wait().unwrap();
    assert_eq!(holders(&disk, "forgotten"), [""; 0]);
    assert!(is_stale(store.changes().consumer("slow").next().unwrap()));
}

#[test]
fn the_number_of_consumers_is_bounded() {
    let store = Store::in_memory().unwrap();
    say(&store, "s", "a");
    let cursor = present(&store);
    let save = |app: usize, number: usize| {
        let (app, name) = (format!("app{app}"), number.to_string());
        store.call(op::SaveCursor::new(Some(&app), &name, Some(cursor.clone()))).wait()
    };
    let app_count = limits::CONSUMERS / limits::CONSUMERS_OF_AN_APP;
    for app in 0..app_count {
        (0..limits::CONSUMERS_OF_AN_APP).for_each(|number| save(app, number).unwrap());
        assert!(matches!(save(app, limits::CONSUMERS_OF_AN_APP), Err(Error::InvalidInput(_))));
    }
    assert!(matches!(save(app_count, 0), Err(Error::InvalidInput(_))));
    save(0, 0).unwrap();
}

#[test]
fn a_consumer_cannot_be_given_the_cursor_of_another_app() {
    let store = Store::in_memory().unwrap();
    say(&store, "s", "a");
    let cursor = store.changes().app("app").last().unwrap().unwrap().cursor;
    let save = |app| store.call(op::SaveCursor::new(app, "job", Some(cursor.clone()))).wait();
    assert!(matches!(save(Some("other")), Err(Error::InvalidInput(_))));
    assert!(matches!(save(None), Err(Error::InvalidInput(_))));
    save(Some("app")).unwrap();
}

#[test]
fn a_purge_of_other_apps_makes_no_cursor_stale_and_forgets_no_removal() {
    let store = Store::in_memory().unwrap();
    let remove_in = |apps: std::ops::Range<usize>| {
        for app in apps {
            let key = SessionKey::new(&format!("app{app}"), "user", "s");
            store.create(&key).wait().unwrap();
            store.delete(&key).wait().unwrap();
        }
        store.purge().wait().unwrap();
    };
    say(&store, "s", "a");
    let cursor = present(&store);
    let next_of = |app| store.changes().app(app).after(cursor.clone()).next();
    remove_in(0..1000);
    assert!(next_of("app").is_none());
    // Then there are too many apps to note each.
    remove_in(1000..4200);
    assert!(is_stale(next_of("app0").unwrap()) && is_stale(next_of("app4199").unwrap()));
}

#[test]
fn a_follower_gets_every_write_of_busy_writers_once_and_in_order() {
    let store = Options::new().compact_after_bytes(20_000).open_on(MemoryDisk::default()).unwrap();
    std::thread::scope(|scope| {
        for id in ["s", "t", "u"] {
            let store = &store;
            store.create(&key(id)).state(State::new().with("k", 1)).wait().unwrap();
            scope.spawn(move || (0..500).for_each(|number| say(store, id, &number.to_string())));
        }
        let mut counts = std::collections::HashMap::<_, usize>::new();
        let changes = store.changes().follow().map(Result::unwrap);
        for change in changes.filter(|change| change.action.name() == "append").take(1500) {
            let count = counts.entry(change.key).or_default();
            assert!(
                matches!(change.action, FeedAction::Append { event, .. } if event.id() == count.to_string())
            );
            *count += 1;
        }
    });
}
