//! Many binary calls at once on one connection.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::Duration,
};

use sessiondb::{Error, Event, Store, Version, op, transport::Request};
use sessiondb_net::server::{Limits, Server, Token};

use crate::{
    Running, TOKEN, bearer,
    binary::{CALLS, CLOSING, OUTCOMES, TOO_LARGE, call, frame, read_frame, request_bytes},
    key,
};

const ASK_FOR_LINK: &str =
    "POST /v1/calls HTTP/1.1\r\nhost: x\r\nconnection: upgrade\r\nupgrade: sessiondb\r\n";

/// The status of a request for a link, and its connection.
fn open_link(server: &Running, token: &str) -> (u16, TcpStream) {
    let mut stream = server.send(&format!("{ASK_FOR_LINK}{}\r\n", bearer(token)));
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    (str::from_utf8(&head[9..12]).unwrap().parse().unwrap(), stream)
}

/// Makes one call, and returns the body of the frame that answers it.
fn ask(link: &mut TcpStream, request: &[u8]) -> String {
    link.write_all(&frame(7, CALLS, &call(request))).unwrap();
    let (exchange, _, body) = read_frame(link).unwrap();
    assert_eq!(exchange, 7);
    String::from_utf8_lossy(&body).into()
}

fn server_with(store: &Store, limits: Limits) -> Running {
    Running::start(Server::new(store.clone(), vec![Token::new(TOKEN)]).unwrap().limits(limits))
}

fn append(event: Event) -> Vec<u8> {
    request_bytes(op::Append::new(key("s"), vec![event]))
}

#[test]
fn a_call_that_waits_holds_up_no_later_one() {
    let store = Store::in_memory().unwrap();
    let version = store.create(&key("s")).wait().unwrap().version;
    let server = Running::plain(&store);
    let (_, mut link) = open_link(&server, TOKEN);
    let watch = serde_json::json!({"key": key("s"), "version": version}).to_string();
    let watch = request_bytes(Request::from_json("watch", &watch).unwrap());
    link.write_all(&frame(1, CALLS, &call(&watch))).unwrap();
    assert!(ask(&mut link, &request_bytes(op::Apps::default())).ends_with(r#"["app"]"#));
    store.append(&key("s"), Event::user("")).wait().unwrap();
    assert!(matches!(read_frame(&mut link), Some((1, OUTCOMES, _))));
}

#[test]
fn a_client_needs_one_connection_however_many_calls_wait() {
    let store = Store::in_memory().unwrap();
    store.create(&key("s")).wait().unwrap();
    let server = server_with(&store, Limits { connections: 2, ..Limits::default() });
    let client = server.client();
    std::thread::scope(|scope| {
        let followers: Vec<_> =
            (0..50).map(|_| scope.spawn(|| client.follow(&key("s"), 0).wait().unwrap())).collect();
        // With a connection for each follower, these would find no room.
        for number in 0..100 {
            client.create(&key(&number.to_string())).wait().unwrap();
        }
        client.append(&key("s"), Event::user("")).wait().unwrap();
        followers.into_iter().for_each(|follower| assert!(follower.join().unwrap().is_some()));
    });
}

#[test]
fn a_link_keeps_to_its_token_and_to_the_limits() {
    let store = Store::in_memory().unwrap();
    let before = store.create(&key("s")).wait().unwrap();
    let reader = Token { read_only: true, ..Token::new("the-token-that-only-reads") };
    let other = Token { app: Some("other".into()), ..Token::new("the-token-of-another-app") };
    let server = Server::new(store.clone(), vec![Token::new(TOKEN), reader.clone(), other.clone()]);
    let limits = Limits { body_bytes: 1000, ..Limits::default() };
    let server = Running::start(server.unwrap().limits(limits));
    assert_eq!(open_link(&server, "the-token-for-everythinG").0, 401);
    let ask_as = |token: &str, request: &[u8]| ask(&mut open_link(&server, token).1, request);
    assert!(ask_as(&reader.secret, &append(Event::user(""))).contains("may only read"));
    assert!(ask_as(&other.secret, &request_bytes(op::Get::new(key("s")))).contains("only the app"));
    assert!(ask_as(TOKEN, &request_bytes(op::Close::default())).contains("denied"));
    assert!(ask_as(TOKEN, &append(Event::binary(&[0; 2000]))).contains("limit of 1000 bytes"));
    assert!(ask_as(TOKEN, b"\x06appendnot an append").contains("invalid_input"));

    let (_, mut link) = open_link(&server, TOKEN);
    link.write_all(&u64::MAX.to_le_bytes()).unwrap();
    assert_eq!(read_frame(&mut link), None);
    assert_eq!(store.get(&key("s")).wait().unwrap(), Some(before));
}

#[test]
fn an_event_that_json_could_not_have_given_is_refused() {
    let store = Store::in_memory().unwrap();
    store.create(&key("s")).wait().unwrap();
    let server = Running::plain(&store);
    let (_, mut link) = open_link(&server, TOKEN);
    let json = r#"{"xd":"a","xartial":true,"n":[10],"actions":{"xtate_delta":{},"state_delta":{"xemp:k":[20]}}}"#;
    let sound = append(sessiondb::adk::parse_event(json).unwrap());
    for (from, to) in [
        ("[10]", "[1 ]"),
        ("[10]", "[1,]"),
        ("[20]", "[2\n]"),
        ("[20]", "2,{}"),
        ("xd\":", "id\":"),
        ("xartial", "partial"),
        ("xtate", "state"),
        ("xemp", "temp"),
        ("actions", "xctions"),
    ] {
        let start = sound.windows(from.len()).position(|bytes| bytes == from.as_bytes()).unwrap();
        let forged = [&sound[..start], to.as_bytes(), &sound[start + to.len()..]].concat();
        assert!(ask(&mut link, &forged).contains("invalid_input"), "{to}");
    }
    assert_eq!(store.stats().wait().unwrap().events, 0);
    ask(&mut link, &sound);
    assert_eq!(store.stats().wait().unwrap().events, 1);
}

#[test]
fn an_idle_link_is_asked_to_close_and_still_serves_a_call_that_was_on_its_way() {
    let store = Store::in_memory().unwrap();
    let server = server_with(&store, Limits { stall: Duration::from_secs(1), ..Limits::default() });
    let (status, mut link) = open_link(&server, TOKEN);
    assert_eq!((status, read_frame(&mut link)), (101, Some((0, CLOSING, Vec::new()))));
    assert!(ask(&mut link, &request_bytes(op::Apps::default())).ends_with("[]"));
    assert_eq!(read_frame(&mut link), None);
}

#[test]
fn a_client_goes_on_after_its_link_has_closed() {
    let store = Store::in_memory().unwrap();
    let stall = Duration::from_millis(200);
    let server = server_with(&store, Limits { stall, ..Limits::default() });
    let client = server.client();
    let first = client.create(&key("s")).wait().unwrap().version;
    for revision in 0..8 {
        let append = client.append(&key("s"), Event::user(""));
        append.if_version(Version { revision, ..first }).wait().unwrap();
        std::thread::sleep(stall);
    }
    assert!(matches!(client.create(&key("s")).wait(), Err(Error::AlreadyExists(_))));
}

#[test]
fn a_huge_event_is_read_apart_from_the_link() {
    let store = Store::in_memory().unwrap();
    store.append(&key("s"), Event::binary(&vec![7; 2 << 20])).create_if_missing().wait().unwrap();
    let server = Running::plain(&store);
    let (_, mut link) = open_link(&server, TOKEN);
    link.write_all(&frame(1, CALLS, &call(&request_bytes(op::Get::new(key("s")))))).unwrap();
    assert_eq!(read_frame(&mut link), Some((1, TOO_LARGE, Vec::new())));
    let (client, stored) = (server.client(), store.get(&key("s")).wait().unwrap());
    (0..10).for_each(|_| assert_eq!(client.get(&key("s")).wait().unwrap(), stored));
}

/// Passes a connection on to `server`, but answers a request for a link itself, and then reads what
/// is sent on that link and passes none of it on. `swallowed` gets those bytes.
fn swallow_links(mut client: TcpStream, server: &str, swallowed: &mpsc::Sender<Vec<u8>>) {
    let mut upstream = TcpStream::connect(server).unwrap();
    let (mut from, mut to) = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    let (mut buffer, mut is_link) = ([0; 4096], false);
    while let Ok(size_bytes @ 1..) = client.read(&mut buffer) {
        let bytes = &buffer[..size_bytes];
        if is_link {
            let _ = swallowed.send(bytes.into());
        } else if String::from_utf8_lossy(bytes).contains("upgrade: sessiondb") {
            is_link = true;
            let grant = "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: sessiondb\r\n\r\n";
            client.write_all(grant.as_bytes()).unwrap();
        } else {
            upstream.write_all(bytes).unwrap();
        }
    }
}

#[test]
fn no_call_is_sent_on_a_link_that_has_never_answered() {
    let server = Running::plain(&Store::in_memory().unwrap());
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", gateway.local_addr().unwrap());
    let (address, (sender, swallowed)) = (server.address.to_string(), mpsc::channel());
    std::thread::spawn(move || {
        for client in gateway.incoming() {
            let (address, sender) = (address.clone(), sender.clone());
            std::thread::spawn(move || swallow_links(client.unwrap(), &address, &sender));
        }
    });
    let client = sessiondb_net::Connect::new().token(TOKEN).open(url).unwrap();
    client.create(&key("s")).wait().unwrap();
    assert_eq!(swallowed.recv_timeout(Duration::from_secs(30)).unwrap(), frame(1, CALLS, b""));
    for _ in 0..5 {
        client.append(&key("s"), Event::user("")).wait().unwrap();
    }
    assert!(swallowed.try_recv().is_err());
}
