//! A large put lets other writes go on, and is still all or nothing.

use std::{
    sync::{Arc, Barrier, Mutex, Once},
    task::{Context, Waker},
    time::Duration,
};

use sessiondb::{
    Error, Event, Options, Session, State, Store, Version,
    disk::{FaultyDisk, StepKind},
    testing::Sizes,
};

use crate::{holders, ids, key, noise, open, read, say};

fn options() -> Options {
    Options::new().sizes(Sizes { put_record_bytes: 1_000, ..Sizes::default() })
}

fn large(label: &str) -> Session {
    let event = |index| Event::user(&label.repeat(100)).with_id(&format!("{label} {index}"));
    Session::new(key("s"), State::new().with("k", label), (0..400).map(event).collect())
}

fn has(store: &Store, session: &Session) -> bool {
    let found = read(store, "s");
    (found.events, found.state) == (session.events.clone(), session.state.clone())
}

#[test]
fn a_crash_between_the_parts_leaves_the_old_session() {
    let (disk, new) = (FaultyDisk::new(1), large("new"));
    let (store, _driver) = options().open_driven(disk.clone()).unwrap();
    say(&store, "s", "old");
    let expected = new.clone();
    disk.before_each_step(move |disk, step| {
        if step.kind == StepKind::Sync {
            let recovered = open(&disk.after_power_loss());
            assert!(ids(&read(&recovered, "s")) == ["old"] || has(&recovered, &expected));
        }
        None
    });
    store.put(new.clone()).wait().unwrap();
    assert!(store.stats().wait().unwrap().groups > 100);
    assert!(has(&open(&disk.after_power_loss()), &new));
}

#[test]
fn writes_and_compactions_between_the_parts_lose_nothing() {
    let disk = FaultyDisk::new(1);
    let store = options().compact_after_bytes(50_000).open_on(disk.clone()).unwrap();
    let (sessions, mut count) = (["a", "b", "c", "d"].map(large), 0);
    std::thread::scope(|scope| {
        let puts = scope.spawn(|| {
            for session in &sessions {
                store.put(session.clone()).wait().unwrap();
                assert_eq!(read(&store, "s").events, session.events);
            }
        });
        while count == 0 || !puts.is_finished() {
            say(&store, "other", &count.to_string());
            count += 1;
            if count % 150 == 0 {
                // This takes a position of the session that is being replaced, if that exists yet.
                drop(store.patch(&key("s")).remove("none").wait());
            }
        }
    });
    for store in [open(&disk.after_power_loss()), store] {
        assert_eq!(
            (read(&store, "s").events, read(&store, "other").events.len()),
            (sessions[3].events.clone(), count)
        );
        assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
    }
}

#[test]
fn a_refused_or_repeated_large_put_changes_nothing() {
    let store = options().open_on(FaultyDisk::new(1)).unwrap();
    let first = large("a");
    let version = store.put(first.clone()).request_id(1).wait().unwrap().version;
    let refused = store.put(large("b")).if_version(Version::default()).wait();
    assert!(matches!(refused, Err(Error::Conflict { .. })));
    assert_eq!(store.put(large("c")).request_id(1).wait().unwrap().version, version);
    assert!(has(&store, &first));
}

#[test]
fn a_cancelled_large_put_does_not_bring_a_deleted_session_back() {
    let disk = FaultyDisk::new(1);
    let store = options().open_on(disk.clone()).unwrap();
    say(&store, "s", "old");
    // The put's first part is held up until the put has been cancelled.
    let (has_begun, is_cancelled) = (Arc::new(Barrier::new(2)), Arc::new(Barrier::new(2)));
    let (barriers, first) = ([has_begun.clone(), is_cancelled.clone()], Once::new());
    disk.before_each_step(move |_, step| {
        if step.kind == StepKind::Sync
            && std::thread::current().name() != Some("sessiondb-commit")
            && step.name.starts_with("segment")
        {
            first.call_once(|| barriers.iter().for_each(|barrier| _ = barrier.wait()));
        }
        None
    });
    let mut put = store.put(large("new")).into_future();
    assert!(put.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    has_begun.wait();
    drop(put);
    is_cancelled.wait();
    store.delete(&key("s")).wait().unwrap();
    // Large puts go one at a time, so this one ends after the other.
    store.put(Session::new(key("other"), State::new(), large("other").events)).wait().unwrap();
    assert!(store.get(&key("s")).wait().unwrap().is_none());
}

#[test]
fn a_large_put_that_does_not_fit_is_refused_and_a_smaller_one_is_taken() {
    let disk = FaultyDisk::new(1);
    disk.set_free_bytes(Some(6 << 20));
    let store = open(&disk);
    let put = |count| {
        let events = (0..count).map(|index| Event::user(&noise(index, 10_000))).collect();
        store.put(Session::new(key("s"), State::new(), events)).wait()
    };
    assert!(matches!(put(400), Err(Error::Io { .. })));
    assert!(store.stats().wait().unwrap().compactions < 10);
    assert_eq!(put(120).unwrap().event_count(), 120);
}

#[test]
fn the_parts_of_a_put_that_a_crash_has_cut_short_make_a_purge_due() {
    let (disk, crashed) = (FaultyDisk::new(1), Arc::new(Mutex::new(Vec::new())));
    let (store, _driver) = options().open_driven(disk.clone()).unwrap();
    let copies = crashed.clone();
    disk.before_each_step(move |disk, _| {
        copies.lock().unwrap().push(disk.after_kill());
        None
    });
    store.put(large("secret")).wait().unwrap();
    let disk = crashed.lock().unwrap().swap_remove(50);
    let (store, driver) =
        Options::new().purge_after(Duration::ZERO).open_driven(disk.clone()).unwrap();
    assert!(store.get(&key("s")).wait().unwrap().is_none() && !holders(&disk, "secret").is_empty());
    assert!(driver.compact_if_due().unwrap());
    assert_eq!(holders(&disk, "secret"), [""; 0]);
}
