//! The retry cases that this client shares with the Go client.

use std::{
    collections::HashMap,
    task::{Context, Waker},
    time::Duration,
};

use serde::Deserialize;
use sessiondb::{Event, Result, Store, Version, op::Pending};
use sessiondb_net::Connect;

use super::scripted::{Reply, Scripted, Seen};
use crate::key;

#[derive(Deserialize)]
struct Table {
    key_prefix: String,
    replies: HashMap<String, Reply>,
    cases: Vec<Case>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    meets: Vec<String>,
    #[serde(default)]
    last_repeats: bool,
    read: String,
    write: String,
    age_from_attempt: Option<usize>,
}

/// The client has a path for each of these.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Write,
    LoneAppend,
    BatchedAppends,
}

fn start_append(client: &Store, id: &str) -> Pending<Version> {
    let mut append = client.append(&key(id), Event::user("")).into_future();
    if let std::task::Poll::Ready(result) =
        append.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    {
        return Box::pin(async { result });
    }
    append
}

fn make_calls(kind: Kind, client: &Store, server: &Scripted) -> Vec<Result<()>> {
    match kind {
        Kind::Read => vec![client.apps().wait().map(drop)],
        Kind::Write => vec![client.delete(&key("s")).wait().map(drop)],
        Kind::LoneAppend => vec![client.append(&key("s"), Event::user("")).wait().map(drop)],
        Kind::BatchedAppends => {
            // While two requests are under way, further appends gather for the next.
            let hold = server.hold.lock().unwrap();
            for _ in 0..2 {
                drop(start_append(client, "held"));
                server.arrived.wait();
            }
            let appends = ["a", "b"].map(|id| start_append(client, id));
            drop(hold);
            appends.map(|append| pollster::block_on(append).map(drop)).into()
        }
    }
}

fn check_case(table: &Table, case: &Case, kind: Kind) {
    let script: Vec<_> = case.meets.iter().map(|name| table.replies[name].clone()).collect();
    let arriving = script.iter().filter(|reply| !reply.is_down()).count();
    let server = Scripted::start(script);
    let patience = Duration::from_secs(if case.last_repeats { 1 } else { 20 });
    let client = Connect::new().patience(patience).open(&server.url).unwrap();
    client.users("app").wait().unwrap();

    let results = make_calls(kind, &client, &server);
    let expected = if kind == Kind::Read { &case.read } else { &case.write };
    for result in &results {
        assert_eq!(
            result.as_ref().map_or_else(|error| error.kind(), |()| "ok"),
            expected,
            "{case:?}"
        );
    }
    let seen = server.seen.lock().unwrap();
    assert_eq!(seen.len(), results.len(), "each call keeps one key: {case:?}");
    for attempts in seen.values() {
        // The calls of a batch that is turned away are tried once more, each alone.
        let extra = usize::from(kind == Kind::BatchedAppends && arriving == 1);
        assert!(attempts.len() >= arriving, "{case:?}");
        assert!(case.last_repeats || attempts.len() <= arriving + extra, "{case:?}");
        assert_eq!(attempts[0].is_in_batch, kind == Kind::BatchedAppends, "{case:?}");
        for (Seen { key, has_age, body, .. }, number) in attempts.iter().zip(1..) {
            let has_prefix = key.map(|key| format!("{key:032x}").starts_with(&table.key_prefix));
            assert_eq!(has_prefix, (kind != Kind::Read).then_some(true), "{case:?}");
            let needs_age = case.age_from_attempt.is_some_and(|first| number >= first);
            assert_eq!(*has_age, needs_age && kind != Kind::Read, "attempt {number}: {case:?}");
            assert_eq!(*body, attempts[0].body, "{case:?}");
        }
    }
}

fn check_table(kind: Kind) {
    let text = include_str!("../../../../../tests/fixtures/retry-cases.json");
    let table: &Table = &serde_json::from_str(text).unwrap();
    // Most of the time is spent waiting. Some cases at a time stay within the limit on open files.
    for cases in table.cases.chunks(16) {
        std::thread::scope(|scope| {
            for case in cases {
                scope.spawn(move || check_case(table, case, kind));
            }
        });
    }
}

#[test]
fn reads_follow_the_table() {
    check_table(Kind::Read);
}

#[test]
fn writes_follow_the_table() {
    check_table(Kind::Write);
}

#[test]
fn lone_appends_follow_the_table() {
    check_table(Kind::LoneAppend);
}

#[test]
fn batched_appends_follow_the_table() {
    check_table(Kind::BatchedAppends);
}
