//! Replies that the server reads and sends in parts.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::json;
use sessiondb::{Error, Event, Options, Point, Session, State, Store, Update, disk::FaultyDisk};
use sessiondb_net::server::{Limits, Server, Token};

use crate::{Running, TOKEN, bearer, key};

/// Events of many sizes, some larger than a part, with patches between them. Half are in packs.
fn fill(store: &Store, count: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    store.create(&key("s")).state(State::new().with("first", 1)).wait().unwrap();
    for number in 0..count {
        let mut payload = vec![0; *rng.choice(&[10, 2_000, 40_000, 400_000]).unwrap()];
        rng.fill(&mut payload);
        let event = Event::binary(&payload).with_id(&number.to_string());
        let event = event.with_invocation_id(["i", "j"][number % 2]).with_state("last", number);
        store.append(&key("s"), event).wait().unwrap();
        store.patch(&key("s")).set("patched", number).wait().unwrap();
        if number == count / 2 {
            store.compact().wait().unwrap();
        }
    }
}

fn positions(session: &Session) -> Vec<u64> {
    session.events.iter().map(Event::position).collect()
}

/// Asks for the whole session over HTTP/1.0, whose body has no chunk headers, and reads until the
/// body has begun.
fn begin_get(server: &Running) -> TcpStream {
    let body = json!({"key": key("s")}).to_string();
    let mut stream = server.send("POST /v1/get HTTP/1.0\r\n");
    write!(stream, "{}content-length: {}\r\n\r\n{body}", bearer(TOKEN), body.len()).unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    stream
}

#[test]
fn a_long_get_gives_what_the_engine_gives() {
    let store = Store::in_memory().unwrap();
    fill(&store, 60);
    let server = Running::plain(&store);
    let ids: Vec<String> = (0..60).step_by(3).map(|number: u32| number.to_string()).collect();
    let read = |store: &Store| {
        let get = || store.get(&key("s"));
        [
            get(),
            get().last(31),
            get().after(7).first(40),
            get().before(100).last(40),
            get().invocation("j"),
            get().invocation("i").last(20),
            get().ids(ids.iter().map(String::as_str)),
            get().at(Point::AfterEvent("45".into())),
        ]
        .map(|get| get.wait().unwrap().unwrap())
    };
    for (served, own) in read(&server.client()).iter().zip(&read(&store)) {
        assert!(own.events.iter().map(Event::size_bytes).sum::<usize>() > 1 << 20);
        assert_eq!((served, positions(served)), (own, positions(own)));
    }
}

#[test]
fn a_long_list_gives_what_the_engine_gives() {
    let store = Store::in_memory().unwrap();
    store.patch_shared("app", "user").set("app:large", "x".repeat(20_000)).wait().unwrap();
    for number in 0..300 {
        store
            .create(&key(&number.to_string()))
            .state(State::new().with("n", number))
            .wait()
            .unwrap();
    }
    let server = Running::plain(&store);
    for limit in [2, 100, 299, 300] {
        let list = |store: &Store| store.list("app").limit(limit).wait().unwrap();
        assert_eq!(list(&server.client()), list(&store));
    }
}

#[test]
fn a_slow_reader_gets_the_session_as_it_was_when_it_asked() {
    let store = Store::in_memory().unwrap();
    fill(&store, 200);
    let before = store.get(&key("s")).wait().unwrap().unwrap();
    let server = Running::plain(&store);
    let mut stream = begin_get(&server);
    store.rewind(&key("s"), Point::Start).wait().unwrap();
    store.delete(&key("s")).wait().unwrap();
    let mut body = String::new();
    stream.read_to_string(&mut body).unwrap();
    assert_eq!(serde_json::from_str::<Session>(&body).unwrap(), before);
}

#[test]
fn a_purge_cuts_off_a_slow_reader_of_what_it_removes() {
    let store = Store::in_memory().unwrap();
    fill(&store, 400);
    let server = Running::plain(&store);
    let mut stream = begin_get(&server);
    store.erase_user("app", "user").wait().unwrap();
    store.purge().wait().unwrap();
    let mut body = String::new();
    // The server may reset the connection.
    let _ = stream.read_to_string(&mut body);
    assert!(!body.contains(r#""id":"399""#));
    assert!(serde_json::from_str::<serde_json::Value>(&body).is_err());
}

#[test]
fn stalled_readers_of_a_huge_event_hold_up_no_ordinary_reply() {
    let store = Store::in_memory().unwrap();
    let huge = Event::binary(&vec![0; 30 << 20]);
    store.append(&key("s"), huge).create_if_missing().wait().unwrap();
    let events = (0..10).map(|_| Event::binary(&vec![0; 200_000]));
    store.append_all(&key("ordinary"), events).create_if_missing().wait().unwrap();
    let limits = Limits { reply_bytes: 16 << 20, ..Limits::default() };
    let server =
        Running::start(Server::new(store.clone(), vec![Token::new(TOKEN)]).unwrap().limits(limits));
    let _stalled = begin_get(&server);
    let get = |store: &Store| store.get(&key("ordinary")).wait().unwrap();
    assert_eq!(get(&server.client()), get(&store));
}

#[test]
fn stalled_readers_hold_so_little_that_others_are_served() {
    let store = Store::in_memory().unwrap();
    fill(&store, 200);
    // The session alone is larger than the budget.
    let limits = Limits { reply_bytes: 20 << 20, ..Limits::default() };
    let server =
        Running::start(Server::new(store.clone(), vec![Token::new(TOKEN)]).unwrap().limits(limits));
    let _stalled: Vec<_> = (0..8).map(|_| begin_get(&server)).collect();
    let get = |store: &Store| store.get(&key("s")).wait().unwrap();
    assert_eq!(get(&server.client()), get(&store));
}

#[test]
fn damage_in_a_later_part_is_reported_and_never_passes_for_a_short_reply() {
    let disk = FaultyDisk::new(1);
    let store = Options::new().memory_bytes(0).open_on(disk.clone()).unwrap();
    fill(&store, 60);
    store.compact().wait().unwrap();
    let packs = disk.files().into_iter().filter(|(name, _)| name.starts_with("pack"));
    let (name, bytes) = packs.max_by_key(|(_, bytes)| bytes.len()).unwrap();
    disk.flip_bit(&name, bytes.len() / 2, 0);
    let server = Running::plain(&store);
    assert!(matches!(server.client().get(&key("s")).wait(), Err(Error::Corrupt { .. })));

    let mut body = String::new();
    begin_get(&server).read_to_string(&mut body).unwrap();
    assert!(serde_json::from_str::<serde_json::Value>(&body).is_err());
    assert!(body.lines().next_back().unwrap().starts_with(r#"{"error":{"kind":"corrupt""#));
}

#[test]
fn a_follower_gets_every_event_when_each_fills_a_part() {
    let store = Store::in_memory().unwrap();
    let events: Vec<_> = (0..5).map(|number| Event::binary(&vec![number; 600_000])).collect();
    store.append_all(&key("s"), events.clone()).create_if_missing().wait().unwrap();
    let mut follow = store.follow(&key("s"), 0);
    for event in events {
        assert_eq!(follow.wait().unwrap(), Some(Update::Event(event)));
    }
}
