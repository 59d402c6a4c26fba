//! 64 writers on three nodes, beside publishing each event straight to a stream like theirs.

#![allow(missing_docs, clippy::unwrap_used)]

#[path = "../tests/cluster/rig.rs"]
mod rig;

use std::time::{Duration, Instant};

use async_nats::jetstream::{
    Context,
    consumer::{DeliverPolicy, push::OrderedConfig},
    stream,
};
use futures_util::StreamExt;
use sessiondb::{Event, Store, adk};
use sessiondb_workload::Load;

const WRITERS: usize = 64;
const TIME: Duration = Duration::from_secs(3);

fn as_json(events: &[Event]) -> String {
    events.iter().map(|event| adk::event_json(event, adk::Case::Snake)).collect()
}

/// The writers share one connection, which is NATS's fastest way, and each message has `packed` events.
async fn straight(jetstream: &Context, packed: usize) -> f64 {
    let load = Load::appends(WRITERS, false, TIME);
    let scripts: Vec<Vec<_>> = (0..WRITERS / packed)
        .map(|writer| {
            load.script(writer).chunks_exact(packed).map(|events| as_json(events).into()).collect()
        })
        .collect();
    let start = Instant::now();
    let writers = scripts.into_iter().map(|script| {
        let jetstream = jetstream.clone();
        tokio::spawn(async move {
            let mut count = 0;
            for message in script.into_iter().cycle().take_while(|_| start.elapsed() < TIME) {
                jetstream.publish("straight", message).await.unwrap().await.unwrap();
                count += packed;
            }
            count
        })
    });
    let counts = futures_util::future::try_join_all(writers).await.unwrap();
    counts.into_iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64()
}

/// As a cluster with no store: 64 events go in a message, and the next waits until the message has been
/// delivered to three readers.
async fn delivered(jetstream: &Context) -> f64 {
    let stream = jetstream.get_stream("straight").await.unwrap();
    let mut readers = Vec::new();
    for number in 0..3 {
        let config = OrderedConfig {
            deliver_subject: format!("reader-{number}-{}", fastrand::u64(..)),
            deliver_policy: DeliverPolicy::New,
            ..Default::default()
        };
        readers.push(stream.create_consumer(config).await.unwrap().messages().await.unwrap());
    }
    let message = as_json(&Load::appends(WRITERS, false, TIME).script(0)[..WRITERS]);
    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < TIME {
        let stored = jetstream.publish("straight", message.clone().into()).await.unwrap();
        for reader in &mut readers {
            reader.next().await.unwrap().unwrap();
        }
        stored.await.unwrap();
        count += WRITERS;
    }
    count as f64 / start.elapsed().as_secs_f64()
}

/// The writers are divided among the clients.
fn through(clients: &[Store]) -> f64 {
    let run = |(index, client): (usize, &Store)| {
        let writers = (WRITERS + index) / clients.len();
        Load::appends(writers, false, TIME).run(client).unwrap().appends.per_second
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            clients.iter().enumerate().map(|client| scope.spawn(move || run(client))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

fn main() {
    let (rig, runtime) = (rig::Rig::start(), tokio::runtime::Runtime::new().unwrap());
    let _nodes = [0, 1].map(|index| rig.node(index, &[]));
    let (clients, jetstream) =
        ([0, 1].map(|first| rig.client(first)), runtime.block_on(rig.jetstream()));
    let config = runtime
        .block_on(jetstream.get_stream("sessiondb-default"))
        .unwrap()
        .cached_info()
        .config
        .clone();
    let twin =
        stream::Config { name: "straight".into(), subjects: vec!["straight".into()], ..config };
    runtime.block_on(jetstream.create_stream(twin)).unwrap();
    let own = sessiondb_replica::Settings::default();
    let own = runtime
        .block_on(sessiondb_replica::join(&rig.path("own"), &rig.urls, rig.login(), own))
        .unwrap();
    for _ in 0..5 {
        for (name, value) in [
            ("sessiondb, in a node's own process", through(std::slice::from_ref(&own))),
            ("sessiondb, through its client to one node", through(&clients[..1])),
            (
                "sessiondb, spread over all three nodes",
                through(&[&clients[..], std::slice::from_ref(&own)].concat()),
            ),
            ("each event straight to JetStream", runtime.block_on(straight(&jetstream, 1))),
            (
                "64 events to a message, which nobody reads",
                runtime.block_on(straight(&jetstream, WRITERS)),
            ),
            ("64 events to a message, with three readers", runtime.block_on(delivered(&jetstream))),
        ] {
            let table = "64 writers on three NATS servers: synced appends a second";
            println!("{}", serde_json::json!({"table": table, "name": name, "value": value}));
        }
    }
}
