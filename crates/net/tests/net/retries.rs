//! A lost connection never applies a write twice.

mod keys;
mod scripted;
mod table;

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Waker},
    time::Duration,
};

use sessiondb::{Error, Event, Options, Store, Update, Version, disk::MemoryDisk};
use sessiondb_net::Connect;
use sessiondb_sim::{Comparison, Dice};

use crate::{Running, TOKEN, bearer, key};

/// Passes requests on, and cuts the connection in place of each answer that `is_lost`.
fn lossy(server: SocketAddr, is_lost: fn(usize) -> bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answers = Arc::new(AtomicUsize::new(1));
    let pass = move |mut client: TcpStream| {
        let Ok(mut upstream) = TcpStream::connect(server) else { return };
        let (mut from, mut to) = (client.try_clone().unwrap(), upstream.try_clone().unwrap());
        [&client, &upstream].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let (mut buffer, mut is_link) = (vec![0; 1 << 20], false);
        while let Ok(count @ 1..) = upstream.read(&mut buffer) {
            let is_answer = is_link || buffer.starts_with(b"HTTP/1.1 200");
            is_link |= buffer.starts_with(b"HTTP/1.1 101");
            let is_cut = is_answer && is_lost(answers.fetch_add(1, SeqCst));
            if is_cut || client.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = client.shutdown(Shutdown::Both);
    };
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let pass = pass.clone();
            std::thread::spawn(move || pass(client));
        }
    });
    url
}

#[test]
fn every_operation_is_applied_once_though_answers_are_lost() {
    let mut comparison = Comparison::new(Dice::seeded(9));
    let clock = comparison.clock.clone();
    let store =
        Options::new().replica().clock(move || clock.now()).open_on(MemoryDisk::default()).unwrap();
    let server = Running::plain(&store);
    let client =
        Connect::new().token(TOKEN).open(lossy(server.address, |answer| answer % 3 == 0)).unwrap();
    (0..500).for_each(|_| comparison.step(&client).unwrap());
    comparison.survey(&store).unwrap();
}

#[test]
fn appends_that_share_requests_each_get_their_own_answer_though_answers_are_lost() {
    let store = Store::in_memory().unwrap();
    let server = Running::plain(&store);
    let client =
        &Connect::new().token(TOKEN).open(lossy(server.address, |answer| answer % 5 == 0)).unwrap();
    std::thread::scope(|scope| {
        for key in (0..32).map(|writer| key(&writer.to_string())) {
            scope.spawn(move || {
                let first = client.create(&key).wait().unwrap().version;
                for revision in 0..20 {
                    let append =
                        |version| client.append(&key, Event::user("")).if_version(version).wait();
                    let version = Version { revision, ..first };
                    assert_eq!(
                        append(version).unwrap(),
                        Version { revision: revision + 1, ..first }
                    );
                    assert!(matches!(append(version), Err(Error::Conflict { .. })));
                }
            });
        }
    });
    assert_eq!(store.stats().wait().unwrap().events, 32 * 20);
}

fn append_and_leave(client: &Store) {
    let mut append = client.append(&key("s"), Event::user("")).into_future();
    assert!(append.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn appends_that_a_frozen_server_holds_do_not_hold_up_later_ones() {
    let (store, frozen) = (Store::in_memory().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Running::plain(&store);
    let urls = format!("http://{},http://{}", frozen.local_addr().unwrap(), server.address);
    let client = Connect::new().token(TOKEN).open(urls).unwrap();
    let _held = [(); 2].map(|()| {
        append_and_leave(&client);
        frozen.accept().unwrap()
    });
    drop(frozen);
    client.create(&key("s")).wait().unwrap();
    let start = std::time::Instant::now();
    assert_eq!(client.append(&key("s"), Event::user("")).wait().unwrap().revision, 1);
    assert!(start.elapsed() < Duration::from_secs(10), "it waited for the others to time out");
}

#[test]
fn an_append_whose_caller_has_gone_is_still_tried_again() {
    let (store, refusing) =
        (Store::in_memory().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Running::plain(&store);
    let urls = format!("http://{},http://{}", refusing.local_addr().unwrap(), server.address);
    let client = Connect::new().token(TOKEN).open(urls).unwrap();
    store.create(&key("s")).wait().unwrap();
    append_and_leave(&client);
    drop(refusing);
    assert!(matches!(store.follow(&key("s"), 0).wait(), Ok(Some(Update::Event(_)))));
}

#[test]
fn a_write_that_never_gets_an_answer_has_an_unknown_outcome() {
    let store = Store::in_memory().unwrap();
    let server = Running::plain(&store);
    let connect = Connect::new().token(TOKEN).patience(Duration::from_millis(100));
    let client = connect.open(lossy(server.address, |_| true)).unwrap();
    let append = client.append(&key("s"), Event::user("")).create_if_missing().wait();
    assert!(matches!(append, Err(Error::OutcomeUnknown(_))), "{append:?}");
    assert!(matches!(client.get(&key("s")).wait(), Err(Error::Unavailable(_))));
    assert_eq!(store.stats().wait().unwrap().events, 1);
}

#[test]
fn a_client_of_several_urls_fails_over() {
    let store = Store::in_memory().unwrap();
    let (first, second) = (Running::plain(&store), Running::plain(&store));
    let client = Connect::new()
        .token(TOKEN)
        .open(format!("http://{}, http://{}", first.address, second.address))
        .unwrap();
    client.create(&key("a")).wait().unwrap();
    drop(first);
    client.create(&key("b")).wait().unwrap();
}

#[test]
fn a_retried_create_with_no_id_makes_one_session() {
    let server = Running::plain(&Store::in_memory().unwrap());
    let create = || {
        server.ask(
            "/v1/create",
            &(bearer(TOKEN) + "idempotency-key: 1\r\n"),
            r#"{"key": {"app": "a", "user": "u"}}"#,
        )
    };
    assert_eq!((create(), create().0), (create(), 200));
}

#[test]
fn a_retry_is_known_whichever_server_of_a_directory_holds_it() {
    let dir = tempfile::tempdir().unwrap();
    let stores = [(); 2].map(|()| sessiondb_net::open(dir.path()).unwrap());
    let [holder, guest] = stores.each_ref().map(Running::plain);
    stores[0]
        .append_all(&key("s"), ["a", "b"].map(Event::user))
        .create_if_missing()
        .wait()
        .unwrap();
    let pop = |server: &Running| server.client().pop(&key("s")).request_id(1).wait().unwrap();
    let popped = pop(&holder);
    assert_eq!(pop(&guest), popped);
    stores[0].close().wait().unwrap();
    assert_eq!(pop(&guest), popped);
}
