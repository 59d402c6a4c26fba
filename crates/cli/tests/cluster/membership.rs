//! Who may join a cluster, and what they start from.

use sessiondb::{Event, Result, Store};
use sessiondb_replica::{ConnectOptions, Settings};

use crate::{Nats, key, rig::eventually};

fn assert_refused<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    assert!(result.as_ref().is_err_and(|error| error.to_string().contains(reason)), "{result:?}");
}

fn say(store: &Store, text: &str) {
    store.append(&key("s"), Event::user(text)).create_if_missing().wait().unwrap();
}

fn leave(node: Store) {
    node.close().wait().unwrap();
}

#[test]
fn a_store_seeds_a_cluster_and_nodes_start_from_its_newest_backup() {
    let nats = Nats::start();
    say(&Store::open(nats.path("seed")).unwrap(), "alone");
    let seed = nats.join("seed", |settings| settings.trim_after_bytes = 100_000).unwrap();
    let late = nats.member("late");
    say(&late, "together");
    leave(late);

    (0..20).for_each(|_| say(&seed, &"x".repeat(10_000)));
    let stream = nats
        .runtime
        .block_on(async { nats.jetstream().await.get_stream("sessiondb-default").await })
        .unwrap();
    eventually("the stream is trimmed", || {
        nats.runtime.block_on(stream.get_info()).unwrap().state.bytes < 100_000
    });
    say(&seed, "after the backup");
    let expected = seed.get(&key("s")).wait().unwrap();
    assert_eq!(expected.as_ref().unwrap().events.len(), 23);
    for dir in ["late", "empty"] {
        assert_eq!(nats.member(dir).get(&key("s")).wait().unwrap(), expected);
    }
}

#[test]
fn what_belongs_to_another_cluster_or_release_is_refused() {
    let nats = Nats::start();
    let named = |dir: &str, name: &str| nats.join(dir, |settings| settings.name = name.into());
    let (first, second) = (named("a", "a").unwrap(), named("b", "b").unwrap());
    say(&first, "");
    leave(first);
    assert_refused(named("a", "b"), "another cluster");
    assert_refused(named("a", "none"), "no stream");
    assert_refused(named("b", "b"), "in use");
    assert_refused(named("c", "a.>"), "name");
    assert_refused(Store::open(nats.path("a")), "belongs to a node");
    say(&Store::open(nats.path("own")).unwrap(), "");
    assert_refused(named("own", "b"), "a store of its own");

    let stranger = ConnectOptions::new().add_root_certificates(nats.path("cert.pem"));
    let dir = nats.path("c");
    assert_refused(
        nats.runtime.block_on(sessiondb_replica::join(
            &dir,
            &nats.urls,
            stranger,
            Settings::default(),
        )),
        "authorization",
    );

    say(&second, "");
    nats.runtime.block_on(async {
        let (jetstream, mut headers) = (nats.jetstream().await, async_nats::HeaderMap::new());
        jetstream.create_stream("sessiondb-foreign").await.unwrap();
        headers.insert("Sessiondb-Version", "99");
        let subject =
            jetstream.get_stream("sessiondb-b").await.unwrap().cached_info().config.subjects[0]
                .clone();
        jetstream.publish_with_headers(subject, headers, "".into()).await.unwrap().await.unwrap();
    });
    assert_refused(named("c", "foreign"), "not made by sessiondb");
    assert_refused(second.get(&key("s")).wait(), r#"command version "99""#);
}
