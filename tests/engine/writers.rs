//! Several writers at once.

use std::task::{Context, Waker};

use sessiondb::{Error, Event, Options, Store, disk::MemoryDisk};

use crate::{ids, key, open, read, say};

fn race<T: Send>(count: usize, run: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|index| {
                let run = &run;
                scope.spawn(move || run(index))
            })
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn the_second_of_two_handles_conflicts_and_stores_nothing() {
    let store = Store::in_memory().unwrap();
    let version = store.create(&key("s")).wait().unwrap().version;
    let first = Event::user("first");
    store.append(&key("s"), first.clone()).if_version(version).wait().unwrap();
    let second = Event::user("second").with_timestamp(first.timestamp()).with_state("app:k", 1);
    assert!(matches!(
        store.append(&key("s"), second).if_version(version).wait(),
        Err(Error::Conflict { .. })
    ));
    assert_eq!(read(&store, "s").events, [first]);
    assert!(store.app_state("app").wait().unwrap().is_empty());
}

#[test]
fn racing_creates_of_one_id_have_one_winner() {
    let store = Store::in_memory().unwrap();
    assert!(
        race(20, |index| store.create(&key(&index.to_string())).wait()).iter().all(Result::is_ok)
    );
    assert_eq!(race(20, |_| store.create(&key("one")).wait()).iter().flatten().count(), 1);
}

#[test]
fn a_retry_is_stored_once_even_after_compaction_and_reopening() {
    let (disk, event) = (MemoryDisk::default(), Event::user("once").with_id("e"));
    let store = open(&disk);
    let old = store.create(&key("s")).wait().unwrap().version;
    let produced = store.append(&key("s"), event.clone()).if_version(old).wait().unwrap();
    say(&store, "s", "later");
    store.compact().wait().unwrap();
    drop(store);
    let store = open(&disk);
    assert_eq!(store.append(&key("s"), event).if_version(old).wait().unwrap(), produced);
    let reused = store.append(&key("s"), Event::user("other").with_id("e")).wait();
    assert!(matches!(reused, Err(Error::EventIdReused { .. })));
    assert_eq!(ids(&read(&store, "s")), ["e", "later"]);
}

#[test]
fn a_request_id_makes_any_write_safe_to_retry_across_a_restart() {
    let disk = MemoryDisk::default();
    let store = open(&disk);
    ["a", "b", "c"].into_iter().for_each(|text| say(&store, "s", text));
    let popped = store.pop(&key("s")).request_id(1).wait().unwrap();
    let created = store.create(&key("t")).request_id(2).wait().unwrap();
    drop(store);
    let store = open(&disk);
    assert_eq!(store.pop(&key("s")).request_id(1).wait().unwrap(), popped);
    store.compact().wait().unwrap();
    drop(store);
    let store = open(&disk);
    assert_eq!(store.create(&key("t")).request_id(2).wait().unwrap(), created);
    assert!(matches!(store.pop(&key("s")).request_id(1).wait(), Err(Error::OutcomeUnknown(_))));
    assert_eq!(ids(&read(&store, "s")), ["a", "b"]);
}

#[test]
fn a_retry_older_than_the_window_has_an_unknown_outcome() {
    use sessiondb::{limits::RETRY_WINDOW, op};
    let (store, age) = (Store::in_memory().unwrap(), RETRY_WINDOW * 2);
    let create = |id: &str, request_id, now, first_sent_ago| {
        let request = op::Create::new(key(id));
        let stamp = sessiondb::transport::Stamp {
            request_id: Some(request_id),
            now: Some(now),
            first_sent_ago,
            order: None,
        };
        store.backend().call_blocking(request.into(), stamp)
    };
    create("old", 1, crate::at(0.0), None).unwrap();
    for count in 1..=100 {
        let now = crate::at(0.0) + age / 100 * count;
        create(&count.to_string(), u128::from(count) + 1, now, None).unwrap();
    }
    assert!(matches!(
        create("old", 1, crate::at(0.0) + age, Some(age)),
        Err(Error::OutcomeUnknown(_))
    ));
}

#[test]
fn a_cancelled_append_is_stored_whole() {
    let (store, driver) = Options::new().open_driven(MemoryDisk::default()).unwrap();
    let events = [Event::user("").with_id("a"), Event::user("").with_id("b").with_state("k", 1)];
    let mut append = store.append_all(&key("s"), events).create_if_missing().into_future();
    assert!(append.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    drop(append);
    assert!(store.get(&key("s")).wait().unwrap().is_none());
    driver.commit();
    assert_eq!((ids(&read(&store, "s")), read(&store, "s").state.len()), (vec!["a", "b"], 1));
}

#[test]
fn state_always_matches_the_events_while_writes_and_compactions_go_on() {
    let store = Options::new().compact_after_bytes(30_000).open_on(MemoryDisk::default()).unwrap();
    store.create(&key("s")).wait().unwrap();
    race(3, |role| {
        for count in 1..=1500_usize {
            if role == 0 {
                let event = Event::user(&"x".repeat(200))
                    .with_state("count", count)
                    .with_state("user:count", count);
                store.append(&key("s"), event).wait().unwrap();
                (count % 300 == 0).then(|| store.compact().wait().unwrap());
            } else if let session = store.get(&key("s")).last(3).wait().unwrap().unwrap()
                && let Some(last) = session.events.last()
            {
                assert_eq!(session.state, last.state_delta());
                assert_eq!(session.state.get("count"), Some(&session.event_count().into()));
            }
        }
    });
    assert_eq!(read(&store, "s").events.len(), 1500);
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_share_syncs_and_close_finishes_their_writes() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let append = |_| {
        tokio::spawn(store.append(&key("s"), Event::user("")).create_if_missing().into_future())
    };
    for task in (0..500).map(append).collect::<Vec<_>>() {
        task.await.unwrap().unwrap();
    }
    assert!(store.stats().await.unwrap().groups < 500);
    store.close().await.unwrap();
    assert!(matches!(store.get(&key("s")).await, Err(Error::Closed)));
    assert_eq!(read(&Store::open(dir.path()).unwrap(), "s").events.len(), 500);
}

#[test]
fn a_handle_from_before_a_delete_fails() {
    let store = Store::in_memory().unwrap();
    say(&store, "s", "old");
    let old = read(&store, "s");
    assert!(store.delete(&key("s")).wait().unwrap());
    say(&store, "s", "new");
    let stale = store.append(&key("s"), Event::user("")).if_version(old.version).wait();
    assert!(matches!(stale, Err(Error::Conflict { .. })));
    assert_eq!(ids(&read(&store, "s")), ["new"]);
}

#[test]
fn a_first_attempt_that_arrives_after_its_retry_was_answered_does_nothing() {
    let delete = |store: &Store| store.delete(&key("s")).request_id(1);
    crate::in_every_form(
        |store| {
            for seconds in [1, 2] {
                assert!(
                    !delete(store)
                        .first_sent_ago(std::time::Duration::from_secs(seconds))
                        .wait()
                        .unwrap()
                );
            }
            store.create(&key("s")).wait().unwrap();
        },
        |store| {
            assert!(delete(store).wait().is_err() && store.get(&key("s")).wait().unwrap().is_some())
        },
    );
}
