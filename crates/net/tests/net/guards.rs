//! What the server refuses.

use std::time::Duration;

use serde_json::json;
use sessiondb::{Error, Store, transport::Request};
use sessiondb_net::{
    Connect,
    server::{Limits, Server, Token},
};

use crate::{Running, TOKEN, bearer, key, response, searchable_store};

const READER: &str = "the-token-that-only-reads";
const OTHER: &str = "the-token-of-another-app";

/// A valid body for each operation, on the app "app", and whether it only reads.
fn valid(name: &str) -> (String, bool) {
    let key = key("s");
    let (body, is_read) = match name {
        "create" | "delete" | "patch" | "pop" | "expire" | "rewrite" => {
            (json!({"key": key}), false)
        }
        "append" => (json!({"key": key, "events": []}), false),
        "put" => (json!({"session": {"key": key, "state": {}, "events": [], "updated": 1}}), false),
        "rewind" => (json!({"key": key, "to": "start"}), false),
        "fork" => (json!({"key": key, "new_id": "t"}), false),
        "set_ttl" => (json!({"key": key, "ttl": 1}), false),
        "set_default_ttl" => (json!({"ttl": 1}), false),
        "patch_shared" | "erase_user" => (json!({"app": "app", "user": "user"}), false),
        "flush" | "compact" | "purge" => (json!({}), false),
        "set_retention" => (json!({"app": "app", "retention": {}}), false),
        "set_indexed_keys" => (json!({"app": "app", "keys": []}), false),
        "save_cursor" => (json!({"app": "app", "consumer": "c"}), false),
        "search" | "changes" => (json!({"app": "app"}), true),
        "watch_changes" => {
            let start = Store::in_memory().unwrap().call(sessiondb::op::Changes::default()).wait();
            (json!({"app": "app", "after": start.unwrap().cursor}), true)
        }
        "get" | "patches" => (json!({"key": key}), true),
        "watch" => (json!({"key": key, "version": "0.0"}), true),
        "list" | "shared_state" | "users" => (json!({"app": "app"}), true),
        "find" => (json!({"id": "s"}), true),
        "read_backup" => (json!({"id": 1, "offset": 0}), true),
        "apps" | "expired" | "verify" | "ready" | "stats" => (json!({}), true),
        _ => panic!("give this test a valid body for the new operation {name:?}"),
    };
    (body.to_string(), is_read)
}

#[test]
fn every_route_checks_the_token() {
    let store = searchable_store();
    let before = store.create(&key("s")).wait().unwrap();
    let reader = Token { read_only: true, ..Token::new(READER) };
    let other = Token { app: Some("other".into()), ..Token::new(OTHER) };
    let server =
        Running::start(Server::new(store.clone(), vec![Token::new(TOKEN), reader, other]).unwrap());
    let statuses = |path: &str, body: &str| {
        [String::new(), bearer("the-token-for-everythinG"), bearer(READER), bearer(OTHER)]
            .map(|token| server.ask(path, &token, body).0)
    };
    for &name in Request::NAMES.iter().filter(|name| **name != "close") {
        let (body, is_read) = valid(name);
        let for_other = if ["apps", "find", "flush"].contains(&name) { 200 } else { 403 };
        assert_eq!(
            statuses(&format!("/v1/{name}"), &body),
            [401, 401, if is_read { 200 } else { 403 }, for_other],
            "{name}"
        );
        for token in [READER, OTHER] {
            let (_, answer) = server.ask(
                "/v1/batch",
                &bearer(token),
                &format!(r#"[{{"op": "{name}", "body": {body}}}]"#),
            );
            assert!(answer.starts_with(r#"[{"error""#), "{name}: {answer}");
        }
    }
    assert_eq!(statuses("/v1/batch", "[]")[..2], [401, 401]);
    assert_eq!(statuses("/v1/changes?app=app&after=none", "")[..2], [401, 401]);
    assert_eq!(server.ask("/v1/changes?app=app", &bearer(OTHER), "").0, 403);
    assert_eq!(statuses("/metrics", ""), [401, 401, 200, 403]);
    assert_eq!(statuses("/v1/follow?app=app&user=user&id=none", ""), [401, 401, 404, 403]);
    assert_eq!(server.ask("/v1/apps", &bearer(OTHER), "{}").1, "[]");
    assert_eq!(server.ask("/v1/close", &bearer(TOKEN), "{}").0, 404);
    assert_eq!(["/healthz", "/readyz"].map(|path| server.ask(path, "", "").0), [200, 200]);
    assert_eq!(store.get(&key("s")).wait().unwrap(), Some(before));
    assert!(Server::new(store.clone(), vec![Token::new(TOKEN); 2]).is_err());
    assert!(Server::new(store, vec![Token::new("short")]).is_err());
}

fn limited(limits: Limits) -> Running {
    Running::start(
        Server::new(Store::in_memory().unwrap(), vec![Token::new(TOKEN)]).unwrap().limits(limits),
    )
}

#[test]
fn oversized_malformed_and_stalled_requests_do_no_harm() {
    let server = limited(Limits {
        body_bytes: 1000,
        stall: Duration::from_millis(300),
        ..Limits::default()
    });
    let head = |rest: &str| {
        format!(
            "POST /v1/create HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{}{rest}",
            bearer(TOKEN)
        )
    };
    for (request, status) in [
        (head("content-length: 99999999999\r\n\r\n"), 413),
        (head(&format!("transfer-encoding: chunked\r\n\r\n7d0\r\n{}\r\n", " ".repeat(2000))), 413),
        (head("content-length: 100\r\n\r\n{"), 408),
        (head("content-length: 3\r\n\r\n{]}"), 400),
        ("not HTTP at all\r\n\r\n".into(), 400),
    ] {
        assert_eq!(response(server.send(&request)).0, status, "{request}");
    }
    assert!(
        server.ask("/v1/create", &bearer(TOKEN), r#"{"kye": 1}"#).1.contains("unknown field `kye`")
    );
    // Headers that never end get their connection closed.
    assert_eq!(std::io::read_to_string(server.send(&head(""))).unwrap(), "");
    server.client().create(&key("s")).wait().unwrap();
}

#[test]
fn overload_is_refused_clearly_and_passes() {
    let server = limited(Limits { connections: 2, ..Limits::default() });
    let idle = [server.send(""), server.send("")];
    let (status, body) = server.ask("/v1/apps", &bearer(TOKEN), "{}");
    assert!(status == 503 && body.contains("too many connections"), "{body}");
    drop(idle);
    server.client().create(&key("s")).wait().unwrap();
}

#[test]
fn tls_serves_only_clients_that_trust_the_certificate() {
    let (dir, made) = (
        tempfile::tempdir().unwrap(),
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
    );
    let (certificate, private) = (dir.path().join("cert.pem"), dir.path().join("key.pem"));
    std::fs::write(&certificate, made.cert.pem()).unwrap();
    std::fs::write(&private, made.signing_key.serialize_pem()).unwrap();
    let server = Server::new(Store::in_memory().unwrap(), vec![Token::new(TOKEN)]).unwrap();
    let server = Running::start(server.tls(&certificate, &private).unwrap());
    let (connect, url) = (Connect::new().token(TOKEN), format!("https://{}", server.address));
    connect.clone().ca_file(&certificate).open(&url).unwrap().create(&key("s")).wait().unwrap();
    assert!(
        matches!(connect.open(&url).unwrap().apps().wait(), Err(Error::Unavailable(why)) if why.contains("certificate"))
    );
}

#[test]
fn appends_that_each_fit_succeed_though_their_batch_does_not() {
    let server = limited(Limits { body_bytes: 1000, ..Limits::default() });
    let client = server.client();
    let append =
        |_| client.append(&key("s"), sessiondb::Event::user("")).create_if_missing().into_future();
    pollster::block_on(futures_util::future::try_join_all((0..100).map(append))).unwrap();
    assert_eq!(client.stats().wait().unwrap().events, 100);
}

#[test]
fn a_client_is_told_that_its_request_is_too_large() {
    let server = limited(Limits { body_bytes: 1000, ..Limits::default() });
    let refused =
        server.client().append(&key("s"), sessiondb::Event::binary(&vec![0; 20 << 20])).wait();
    assert!(
        matches!(&refused, Err(Error::InvalidInput(why)) if why.contains("limit")),
        "{refused:?}"
    );
}
