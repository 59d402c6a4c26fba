//! A cluster behaves as one store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use sessiondb::{
    Event, Result, Store,
    op::Pending,
    transport::{Backend, Reply, Request, Stamp},
};
use sessiondb_sim::{Comparison, Dice};

use crate::{Nats, key, rig::eventually, suite::behaves};

/// Gives each request to the next node. A backup stays with the one that began it.
struct RoundRobin {
    nodes: [Store; 3],
    turn: AtomicUsize,
}

impl RoundRobin {
    fn pick(&self, request: &Request) -> Arc<dyn Backend> {
        let turn = match request {
            Request::ReadBackup(_) => self.turn.load(Relaxed),
            _ => self.turn.fetch_add(1, Relaxed),
        };
        self.nodes[turn % self.nodes.len()].backend()
    }
}

impl Backend for RoundRobin {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        self.pick(&request).call(request, stamp)
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        self.pick(&request).call_blocking(request, stamp)
    }
}

#[test]
fn three_nodes_behave_as_one_store() {
    let nats = Nats::start();
    for seed in 0..2 {
        let comparison = Comparison::new(Dice::seeded(seed));
        let nodes = [0, 1, 2].map(|node| {
            let clock = comparison.clock.clone();
            let joined = nats.join(&format!("{seed}-{node}"), |settings| {
                settings.name = seed.to_string();
                settings.clock = Some(Arc::new(move || clock.now()));
            });
            joined.unwrap()
        });
        behaves(&Store::from_backend(RoundRobin { nodes, turn: AtomicUsize::new(0) }), comparison);
    }
}

#[test]
fn large_events_retries_and_expiry_reach_every_node() {
    let nats = Nats::start();
    let (first, second) = (nats.member("first"), nats.member("second"));
    let events = [
        Event::user("small"),
        Event::binary(&Vec::from_iter((0..5_000_000).map(|_| fastrand::u8(..)))),
    ];
    first.append_all(&key("s"), events.clone()).create_if_missing().wait().unwrap();
    assert_eq!(second.get(&key("s")).wait().unwrap().unwrap().events, events);

    for node in [&first, &second] {
        assert_eq!(node.pop(&key("s")).request_id(7).wait().unwrap().as_ref(), events.last());
    }
    assert_eq!(first.set_ttl(&key("s"), Duration::from_millis(1)).wait().unwrap().event_count(), 1);
    eventually("the session expires", || second.get(&key("s")).wait().unwrap().is_none());
}

#[test]
fn erasure_reaches_the_stream_the_backups_and_every_node() {
    let nats = Nats::start();
    let (first, second) = (nats.member("first"), nats.member("second"));
    // Random bytes are stored as they are, even in a compressed block.
    let secret = Vec::from_iter((0..4096).map(|_| fastrand::u8(..)));
    let has_secret = |bytes: &[u8]| bytes.windows(32).any(|window| window == &secret[2000..2032]);
    let is_in_files = |dir: &str| {
        nats.path(dir)
            .read_dir()
            .unwrap()
            .any(|file| has_secret(&std::fs::read(file.unwrap().path()).unwrap_or_default()))
    };
    let messages = |stream: &str| {
        nats.runtime.block_on(async {
            let stream = nats.jetstream().await.get_stream(stream).await.unwrap();
            let state = &stream.cached_info().state;
            let mut payloads = Vec::new();
            for sequence in state.first_sequence..=state.last_sequence {
                payloads
                    .extend(stream.get_raw_message(sequence).await.map(|message| message.payload));
            }
            payloads
        })
    };
    let is_in_backups =
        || messages("OBJ_sessiondb-default").iter().any(|payload| has_secret(payload));

    first.append(&key("s"), Event::binary(&secret)).create_if_missing().wait().unwrap();
    first.purge().wait().unwrap();
    assert!(is_in_backups() && is_in_files("first"));
    first.append(&key("s"), Event::user("more")).wait().unwrap();
    first.erase_user("app", "user").wait().unwrap();
    assert_eq!(messages("sessiondb-default").len(), 2);

    second.purge().wait().unwrap();
    assert!(!is_in_backups() && !is_in_files("second") && messages("sessiondb-default").is_empty());
    eventually("the other node has purged", || !is_in_files("first"));
}
