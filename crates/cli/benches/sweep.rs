//! Fills a store with sessions of extreme shapes, and times every operation on them from Rust and
//! over HTTP. `benches/sweep.py` runs it, and then does the same through the other interfaces.

#![allow(missing_docs, clippy::unwrap_used)]

use std::time::{Duration, Instant};

use sessiondb::{Durability, Event, Options, Point, Result, Session, SessionKey, State, Store};
use sessiondb_net::{
    Connect,
    server::{Limits, Server, Token},
};
use sessiondb_workload::{conversation, prose};

/// Each is an app: its name, and its session's event size, events and keys, and its other sessions.
const SHAPES: [(&str, usize, usize, usize, usize); 7] = [
    ("200 B events", 200, 10, 10, 1_000),
    ("1 KB events", 1_000, 10, 10, 1_000),
    ("100 KB events", 100_000, 10, 10, 1_000),
    ("5 MB events", 5_000_000, 10, 10, 1_000),
    ("100,000 events", 1_000, 100_000, 10, 1_000),
    ("10,000 keys", 1_000, 10, 10_000, 1_000),
    ("1,000,000 sessions", 1_000, 10, 10, 1_000_000),
];

fn fill(store: &Store) -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(1);
    for (app, event_bytes, event_count, key_count, session_count) in SHAPES {
        let events = match event_count {
            10 => (0..10)
                .map(|count| Event::user(&prose(rng, event_bytes - 100)).with_state("count", count))
                .collect(),
            _ => conversation(1, event_count, event_bytes),
        };
        let state: State =
            (0..key_count).map(|index| (format!("key-{index}"), prose(rng, 20))).collect();
        store.put(Session::new(SessionKey::new(app, "user", "s"), state, events)).wait()?;
        for index in 0..session_count {
            store.create(&SessionKey::generate(app, &(index / 10).to_string())).wait()?;
        }
    }
    store.compact().wait()
}

fn time<T>(table: &str, (app, operation): (&str, &str), call: impl FnOnce() -> Result<T>) -> T {
    let start = Instant::now();
    let (result, value) = (call().unwrap(), start.elapsed().as_secs_f64() * 1e6);
    println!(
        "{}",
        serde_json::json!({"table": table, "name": operation, "column": app, "value": value})
    );
    result
}

/// Leaves the app as it found it.
fn cycle(table: &str, store: &Store, app: &str) {
    let [key, other] = ["s", "other"].map(|id| SessionKey::new(app, "user", id));
    let whole = time(table, (app, "get"), || store.get(&key).wait()).unwrap();
    let middle = Point::AfterEvent(whole.events[whole.events.len() / 2].id().into());
    let event = whole.events[0].with_id(&fastrand::u64(..).to_string()).with_state("count", 0);
    time(table, (app, "get the last 10"), || store.get(&key).last(10).wait());
    time(table, (app, "list a page of 20"), || store.list(app).limit(20).wait());
    time(table, (app, "append"), || store.append(&key, event).wait());
    time(table, (app, "pop"), || store.pop(&key).wait());
    time(table, (app, "fork"), || store.fork(&key, "other").wait());
    time(table, (app, "patch"), || store.patch(&other).set("count", 1).wait());
    time(table, (app, "set a ttl"), || store.set_ttl(&other, Duration::from_secs(3600)).wait());
    time(table, (app, "rewind by half"), || store.rewind(&other, middle).wait());
    let mut copy = whole;
    copy.key = other.clone();
    time(table, (app, "put"), || store.put(copy).wait());
    time(table, (app, "delete"), || store.delete(&other).wait());
    time(table, (app, "create"), || store.create(&other).wait());
    store.delete(&other).wait().unwrap();
}

fn main() -> Result<()> {
    let Some(dir) = std::env::args().nth(1).filter(|dir| dir != "--bench") else { return Ok(()) };
    fill(&Options::new().durability(Durability::Buffered).open(&dir)?)?;

    let (store, runtime, token) =
        (Store::open(&dir)?, tokio::runtime::Runtime::new().unwrap(), Token::generate());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let client = Connect::new()
        .token(&token.secret)
        .open(format!("http://{}", listener.local_addr().unwrap()))?;
    runtime.spawn(
        Server::new(store.clone(), vec![token])?
            .limits(Limits { body_bytes: 256 << 20, ..Limits::default() })
            .serve(listener, std::future::pending()),
    );
    for (app, ..) in SHAPES {
        for (table, store) in [("Rust: µs", &store), ("HTTP: µs", &client)] {
            let start = Instant::now();
            (0..25)
                .take_while(|round| *round < 3 || start.elapsed().as_secs() < 1)
                .for_each(|_| cycle(table, store, app));
            store.compact().wait()?;
        }
    }
    store.close().wait()
}
