//! Meeting sessiondb 0.1.0 as a guest, as a client and as a server.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use sessiondb::{Error, Store};
use sessiondb_net::{Connect, open};

use crate::{Running, TOKEN, bearer, key};

const CREATE: &str = r#"{"key":{"app":"app","user":"user","id":"s"}}"#;
/// What 0.1.0 adds to the first attempt at a write, and to a retry.
const FIRST_ATTEMPT: &str = "idempotency-key: 0123456789abcdef0123456789abcdef\r\n";
const RETRY: &str =
    "idempotency-key: 0123456789abcdef0123456789abcdef\r\nsessiondb-retry-age-ms: 5\r\n";

/// With no `headers`, the request is exactly the one that a 0.1.0 guest sends for a read.
fn request(operation: &str, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "POST /v1/{operation} HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {length}\r\n\r\n{body}"
    )
}

fn ask_holder(dir: &Path, request: &str) -> (u16, String) {
    let mut stream = UnixStream::connect(dir.join("socket.sdb")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    response(stream)
}

/// The status and the body of a short response, on a connection that stays open.
fn response(stream: impl Read) -> (u16, String) {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = io::read_to_string(reader.take(length.parse().unwrap())).unwrap();
    (head[0][9..12].parse().unwrap(), body)
}

#[test]
fn a_holder_tells_a_0_1_0_guest_to_upgrade_and_stores_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let holder = open(dir.path()).unwrap();
    // It is far larger than a socket's buffer, so it is only sent whole if the holder reads it.
    let large_create = format!("{CREATE}{}", " ".repeat(8 << 20));
    for request in [
        request("get", "", CREATE),
        request("create", FIRST_ATTEMPT, &large_create),
        request("create", RETRY, CREATE),
        request("batch", "", &format!(r#"[{{"op":"create","body":{CREATE}}}]"#)),
    ] {
        let (status, body) = ask_holder(dir.path(), &request);
        assert_eq!(status, 403, "{body}");
        assert!(body.contains(r#""detail":{"denied":"#) && body.contains("Upgrade"), "{body}");
    }
    assert_eq!(holder.get(&key("s")).wait().unwrap(), None);
}

#[test]
fn a_holder_serves_new_guests_and_other_http_clients() {
    let dir = tempfile::tempdir().unwrap();
    let [_holder, guest] = [(); 2].map(|()| open(dir.path()).unwrap());
    guest.create(&key("s")).wait().unwrap();
    for header in ["content-type: application/json\r\n", "user-agent: Go-http-client/1.1\r\n"] {
        let (status, body) = ask_holder(dir.path(), &request("get", header, CREATE));
        assert!(status == 200 && body.contains(r#""s""#), "{status} {body}");
    }
}

#[test]
fn a_server_serves_a_0_1_0_client() {
    let store = Store::in_memory().unwrap();
    let server = Running::plain(&store);
    let stream = server.send(&request("create", &(bearer(TOKEN) + FIRST_ATTEMPT), CREATE));
    assert_eq!(response(stream).0, 200);
    assert!(store.get(&key("s")).wait().unwrap().is_some());
}

#[test]
fn a_client_is_told_to_upgrade_a_server_that_takes_no_binary_calls() {
    let server = Running::plain(&Store::in_memory().unwrap());
    // Under this prefix the server knows no path, just as 0.1.0 does not know the one for calls.
    let client =
        Connect::new().token(TOKEN).open(format!("http://{}/old", server.address)).unwrap();
    let refused = client.delete(&key("s")).wait();
    assert!(
        matches!(&refused, Err(Error::Unavailable(why)) if why.contains("upgrade")),
        "{refused:?}"
    );
}
