//! Who may join a cluster, and what they start from.

use sessiondb::{Event, Result, Store};
use sessiondb_replica::{ConnectOptions, Settings};

use crate::{
    Nats, key,
    rig::{ADMIN_PASSWORD, Process, eventually},
};

fn assert_refused<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    assert!(result.as_ref().is_err_and(|error| error.to_string().contains(reason)), "{result:?}");
}

fn append_text(store: &Store, text: &str) {
    store.append(&key("s"), Event::user(text)).create_if_missing().wait().unwrap();
}

fn leave(node: Store) {
    node.close().wait().unwrap();
}

#[test]
fn a_store_seeds_a_cluster_and_nodes_start_from_its_newest_backup() {
    let nats = Nats::start();
    append_text(&Store::open(nats.path("seed")).unwrap(), "alone");
    let seed = nats.join("seed", |settings| settings.trim_after_bytes = 100_000).unwrap();
    let late = nats.member("late");
    append_text(&late, "together");
    leave(late);

    (0..20).for_each(|_| append_text(&seed, &"x".repeat(10_000)));
    let stream = nats
        .runtime
        .block_on(async { nats.jetstream().await.get_stream("sessiondb-default").await })
        .unwrap();
    eventually("the stream is trimmed", || {
        nats.runtime.block_on(stream.get_info()).unwrap().state.bytes < 100_000
    });
    append_text(&seed, "after the backup");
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
    append_text(&first, "");
    leave(first);
    assert_refused(named("a", "b"), "another cluster");
    assert_refused(named("a", "none"), "no stream");
    assert_refused(named("b", "b"), "in use");
    assert_refused(named("c", "a.>"), "name");
    assert_refused(Store::open(nats.path("a")), "belongs to a node");
    append_text(&Store::open(nats.path("own")).unwrap(), "");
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

    append_text(&second, "");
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

#[test]
fn a_stream_that_would_drop_commands_is_refused() {
    let nats = Nats::start();
    leave(nats.member("a"));
    nats.runtime.block_on(async {
        let jetstream = nats.jetstream().await;
        let stream = jetstream.get_stream("sessiondb-default").await.unwrap();
        let mut config = stream.cached_info().config.clone();
        config.retention = async_nats::jetstream::stream::RetentionPolicy::Interest;
        jetstream.update_stream(config).await.unwrap();
    });
    assert_refused(nats.join("a", |_| ()), "retention");
}

#[test]
fn the_shipped_configuration_lets_an_admin_remove_a_dead_server() {
    let mut nats = Nats::start();
    leave(nats.member("a"));
    nats.rig.servers[2].kill();
    let login = ConnectOptions::with_user_and_password("admin".into(), ADMIN_PASSWORD.into());
    let login = login.add_root_certificates(nats.path("cert.pem"));
    let admin = nats.runtime.block_on(login.connect(Vec::from_iter(nats.urls.split(',')))).unwrap();
    eventually("the server is removed", || {
        let request = admin.request("$JS.API.SERVER.REMOVE", r#"{"peer":"nats-2"}"#.into());
        let answer = nats.runtime.block_on(request);
        answer.is_ok_and(|answer| {
            String::from_utf8_lossy(&answer.payload).contains(r#""success":true"#)
        })
    });
}

#[test]
fn readiness_publishes_nothing_and_follows_the_quorum() {
    let mut nats = Nats::start();
    let node = nats.member("a");
    let is_ready = || node.call(sessiondb::op::Ready::default()).wait().is_ok();
    eventually("the node is ready", is_ready);
    let stream = nats
        .runtime
        .block_on(async { nats.jetstream().await.get_stream("sessiondb-default").await });
    let stream = stream.unwrap();
    let end = || nats.runtime.block_on(stream.get_info()).unwrap().state.last_sequence;
    let before = end();
    (0..100).for_each(|_| _ = is_ready());
    // The node's own check of its health may have sent one.
    assert!(end() <= before + 1);
    nats.rig.servers[1..].iter_mut().for_each(Process::kill);
    eventually("the node is not ready", || !is_ready());
    nats.rig.servers[1..].iter_mut().for_each(Process::start);
    eventually("the node is ready again", is_ready);
}
