//! The engine's operations, at sizes that show how their cost grows.

#![allow(missing_docs)]

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use sessiondb::{
    Durability, Event, Options, Point, Result, Session, SessionKey, State, Store, adk,
};
use sessiondb_workload::conversation;

fn scratch(durability: Durability) -> (Store, tempfile::TempDir) {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch folder");
    (must(Options::new().durability(durability).open(dir.path())), dir)
}

fn must<T>(result: Result<T>) -> T {
    result.expect("the operation succeeds")
}

fn filled(store: &Store, id: &str, event_count: usize) -> SessionKey {
    let key = SessionKey::new("app", "user", id);
    must(
        store
            .put(Session::new(key.clone(), State::new(), conversation(1, event_count, 1000)))
            .wait(),
    );
    key
}

fn append(c: &mut Criterion) {
    for (name, durability) in [("synced", Durability::Synced), ("buffered", Durability::Buffered)] {
        let (store, _dir) = scratch(durability);
        let mut events = conversation(1, 200, 1000).into_iter().cycle().enumerate();
        c.bench_function(&format!("append/{name}"), |b| {
            b.iter(|| {
                let (index, event) = events.next().expect("it cycles");
                let key = SessionKey::new("app", "user", &(index / 200).to_string());
                must(store.append(&key, event).create_if_missing().wait())
            });
        });
    }
}

fn get(c: &mut Criterion) {
    let (store, _dir) = scratch(Durability::Buffered);
    let keys = [100, 200, 100_000].map(|count| filled(&store, &count.to_string(), count));
    for place in ["log", "pack"] {
        c.bench_function(&format!("get/200 events/{place}"), |b| {
            b.iter(|| must(store.get(&keys[1]).wait()))
        });
        for key in [&keys[0], &keys[2]] {
            let name = format!("get/last 20 of {}/{place}", key.id());
            c.bench_function(&name, |b| b.iter(|| must(store.get(key).last(20).wait())));
        }
        must(store.compact().wait());
    }
}

fn page(c: &mut Criterion) {
    let ((store, _dir), mut count) = (scratch(Durability::Buffered), 0);
    for sessions in [1_000, 1_000_000] {
        c.bench_with_input(BenchmarkId::new("page of 20", sessions), &sessions, |b, &sessions| {
            for index in std::mem::replace(&mut count, sessions)..sessions {
                must(store.create(&SessionKey::generate("app", &(index % 500).to_string())).wait());
            }
            let cursor = must(store.list("app").newest_first().limit(500).wait()).next;
            b.iter(|| {
                must(store.list("app").newest_first().after(cursor.clone()).limit(20).wait())
            });
        });
    }
}

fn fork(c: &mut Criterion) {
    let (store, _dir) = scratch(Durability::Synced);
    let (key, copy) = (filled(&store, "source", 10_000), SessionKey::new("app", "user", "copy"));
    must(store.compact().wait());
    let mut time = |name: &str, make: &dyn Fn() -> Result<Session>| {
        let clear = || assert!(store.delete(&copy).wait().is_ok());
        c.bench_function(&format!("10000 events/{name}"), |b| {
            b.iter_batched(clear, |()| must(make()), criterion::BatchSize::PerIteration)
        });
    };
    time("fork", &|| store.fork(&key, "copy").wait());
    time("fork in the middle", &|| store.fork(&key, "copy").at(Point::AfterPosition(5_000)).wait());
    time("read and write", &|| {
        let mut session = store.get(&key).wait()?.expect("it exists");
        session.key = copy.clone();
        store.put(session).wait()
    });
}

fn json(c: &mut Criterion) {
    let events = conversation(1, 100, 1000);
    for (name, case) in [("snake", adk::Case::Snake), ("camel", adk::Case::Camel)] {
        let write = || events.iter().map(|event| adk::event_json(event, case)).collect::<Vec<_>>();
        let texts = write();
        c.bench_function(&format!("json/write 100/{name}"), |b| b.iter(write));
        let parse =
            || texts.iter().map(|text| must(adk::parse_event(text))).collect::<Vec<Event>>();
        c.bench_function(&format!("json/parse 100/{name}"), |b| b.iter(parse));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = append, get, page, fork, json
}
criterion_main!(benches);
