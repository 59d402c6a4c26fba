//! An `Idempotency-Key` stands for one write, however its JSON is spelled.

use serde_json::{Value, json};
use sessiondb::{Event, Store};
use sessiondb_net::server::{Server, Token};

use crate::{Running, TOKEN, bearer, key};

const APPEND: &str = r#"{"key":{"app":"app","user":"user","id":"s"},"create_if_missing":true,"events":[{"author":"é","actions":{"state_delta":{"a":1,"b":2}}}]}"#;
const RESPELLED: &str = r#"{ "events": [ {"actions": {"state_delta": {"b": 2, "a": 1}}, "author": "\u00e9"} ],
    "create_if_missing": true, "key": {"id": "s", "user": "user", "\u0061pp": "app"} }"#;
const KEY: &str = "0123456789abcdef0123456789abcdef";

fn headers(token: &str, key: &str) -> String {
    format!("{}idempotency-key: {key}\r\n", bearer(token))
}

fn event_count(store: &Store) -> u64 {
    store.stats().wait().unwrap().events
}

#[test]
fn a_respelled_retry_applies_once_even_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let mut answers = Vec::new();
    for bodies in [[APPEND, RESPELLED], [RESPELLED, APPEND]] {
        let store = Store::open(dir.path()).unwrap();
        let server = Running::plain(&store);
        answers.extend(bodies.map(|body| server.ask("/v1/append", &headers(TOKEN, KEY), body)));
        assert_eq!(event_count(&store), 1);
        store.close().wait().unwrap();
    }
    assert!(answers.iter().all(|answer| answer.0 == 200 && *answer == answers[0]), "{answers:?}");
}

#[test]
fn a_key_that_is_used_for_another_request_is_refused() {
    let store = Store::in_memory().unwrap();
    let server = Running::plain(&store);
    let ask = |path, body| server.ask(path, &headers(TOKEN, KEY), body);
    let (other, session) = (APPEND.replace(":2", ":3"), json!({"key": key("s")}).to_string());
    assert_eq!(ask("/v1/append", APPEND).0, 200);
    let (status, text) = ask("/v1/append", &other);
    assert!(status == 422 && text.contains("Idempotency-Key"), "{status} {text}");
    assert_eq!(ask("/v1/delete", &session).0, 422);
    assert_eq!(ask("/v1/get", &session).0, 200);

    let call = |body| format!(r#"{{"op":"append","idempotency_key":"{KEY}","body":{body}}}"#);
    let batch = format!("[{},{}]", call(RESPELLED), call(&other));
    let answers: Value = serde_json::from_str(&ask("/v1/batch", &batch).1).unwrap();
    assert!(answers[0]["result"].is_string(), "{answers}");
    assert_eq!(answers[1]["error"]["kind"], "invalid_input");
    assert_eq!(event_count(&store), 1);
}

#[test]
fn each_token_and_each_app_has_keys_of_its_own() {
    let (store, second) = (Store::in_memory().unwrap(), "a-second-token-for-everything");
    let tokens = [TOKEN, second].map(Token::new).into();
    let server = Running::start(Server::new(store.clone(), tokens).unwrap());
    for (token, body) in [
        (TOKEN, APPEND.into()),
        (second, APPEND.replace(":2", ":3")),
        (TOKEN, APPEND.replace(r#":"app""#, r#":"other""#)),
    ] {
        assert_eq!(server.ask("/v1/append", &headers(token, "1"), &body).0, 200);
    }
    assert_eq!(event_count(&store), 3);
}

#[test]
fn our_clients_writes_have_the_request_ids_that_the_first_release_gave_them() {
    let store = Store::in_memory().unwrap();
    store.append_all(&key("s"), ["a", "b"].map(Event::user)).create_if_missing().wait().unwrap();
    let (body, own_key) =
        (json!({"key": key("s")}).to_string(), "5e5510db000000000000000000000001");
    let parts = [b"pop", body.as_bytes(), own_key.as_bytes()].join(&0xff);
    store.pop(&key("s")).request_id(xxhash_rust::xxh3::xxh3_128(&parts)).wait().unwrap();
    assert_eq!(Running::plain(&store).ask("/v1/pop", &headers(TOKEN, own_key), &body).0, 200);
    assert_eq!(event_count(&store), 1);
}
