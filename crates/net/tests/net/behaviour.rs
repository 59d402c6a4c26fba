//! One suite, against the embedded store, a shared directory and a server.

use std::io::{BufRead, BufReader};

use sessiondb::{Options, Store, disk::MemoryDisk};
use sessiondb_net::Connect;
use sessiondb_sim::{Comparison, Dice};

use crate::{Running, TOKEN, bearer, suite::behaves};

/// `connect` gives the store to test, and whatever must live as long.
fn suite<T>(connect: impl Fn(Options) -> (Store, T)) {
    for seed in 0..6 {
        let comparison = Comparison::new(Dice::seeded(seed));
        let clock = comparison.clock.clone();
        let (store, _keep) = connect(Options::new().replica().clock(move || clock.now()));
        behaves(&store, comparison);
    }
}

#[test]
fn the_embedded_store_behaves() {
    suite(|options| (options.open_on(MemoryDisk::default()).unwrap(), ()));
}

#[test]
fn a_shared_directory_behaves() {
    suite(|options| {
        let dir = tempfile::tempdir().unwrap();
        let holder = Connect::new().options(options).open(dir.path()).unwrap();
        (sessiondb_net::open(dir.path()).unwrap(), (holder, dir))
    });
}

#[test]
fn a_server_behaves() {
    suite(|options| {
        let server = Running::plain(&options.open_on(MemoryDisk::default()).unwrap());
        (server.client(), server)
    });
}

#[test]
fn plain_json_works_and_a_session_is_followed_as_server_sent_events() {
    let server = Running::plain(&Store::in_memory().unwrap());
    let (session, token) = (r#""key": {"app": "a/b", "user": "", "id": ".."}"#, bearer(TOKEN));
    let append = format!(r#"{{{session}, "create_if_missing": true, "events": [{{"id": "e"}}]}}"#);
    assert_eq!(server.ask("/v1/append", &token, &append), (200, r#""1.1""#.into()));
    let (status, body) = server.ask("/v1/create", &token, &format!("{{{session}}}"));
    assert!(status == 409 && body.contains(r#""kind":"already_exists""#), "{body}");

    let stream = server
        .send(&format!("GET /v1/follow?app=a%2Fb&user=&id=.. HTTP/1.1\r\nhost: x\r\n{token}\r\n"));
    let mut names = BufReader::new(stream)
        .lines()
        .map(Result::unwrap)
        .filter(|line| line.starts_with("event:"));
    assert_eq!(names.next().unwrap(), "event: event");
    server.ask("/v1/pop", &token, &format!("{{{session}}}"));
    assert_eq!(names.next().unwrap(), "event: rewound");
    assert!(
        server
            .ask("/metrics", &token, "")
            .1
            .contains(r#"sessiondb_requests_total{operation="pop",outcome="ok"} 1"#)
    );
}
