//! Search and the change feed, through a server and through a shared directory.

use std::io::{BufRead, BufReader};

use serde_json::Value;
use sessiondb::{Error, Event, FeedAction, Point, SessionKey, State, Store};
use sessiondb_net::{
    Connect,
    server::{Server, Token},
};

use crate::{Running, TOKEN, bearer, key, searchable_store};

fn say(store: &Store, key: &SessionKey, text: &str) {
    store.append(key, Event::user(text)).create_if_missing().wait().unwrap();
}

#[test]
fn a_client_gets_the_changes_and_the_hits_that_the_engine_has() {
    let store = searchable_store();
    store
        .create(&key("s"))
        .state(State::new().with("k", 1).with("user:k", 2).with("app:k", 3))
        .wait()
        .unwrap();
    ["one rose", "two roses", "a rose, a rose"]
        .into_iter()
        .for_each(|text| say(&store, &key("s"), text));
    store.fork(&key("s"), "t").wait().unwrap();
    store.rewind(&key("s"), Point::AfterPosition(1)).wait().unwrap();
    say(&store, &SessionKey::new("app", "gone", "s"), "hello");
    store.erase_user("app", "gone").wait().unwrap();

    let server = Running::plain(&store);
    let changes = |store: &Store| store.changes().collect::<Result<Vec<_>, _>>().unwrap();
    assert_eq!(changes(&server.client()), changes(&store));
    assert_eq!(changes(&store).len(), 12);
    let hits = server.client().search("rose").limit(2).wait().unwrap();
    assert_eq!(hits, store.search("rose").limit(2).wait().unwrap());
    assert_eq!((hits.hits.len(), hits.next), (2, Some(2)));
}

#[test]
fn a_token_for_one_app_sees_only_that_app() {
    let store = searchable_store();
    say(&store, &key("s"), "secret plan");
    say(&store, &SessionKey::new("other", "user", "s"), "own plan");
    let token = Token { app: Some("other".into()), ..Token::new(TOKEN) };
    let server = Running::start(Server::new(store, vec![token]).unwrap());
    let client = server.client();

    let hits = client.search("plan").wait().unwrap().hits;
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.key.app())), ["other"]);
    assert!(matches!(client.search("plan").app("app").wait(), Err(Error::Denied(_))));
    let apps = || {
        Vec::from_iter(
            client.changes().consumer("c").map(|change| change.unwrap().key.app().to_owned()),
        )
    };
    assert_eq!(apps(), ["other", "other"]);
    assert_eq!(apps(), [""; 0]);
    assert!(matches!(client.changes().app("app").next(), Some(Err(Error::Denied(_)))));
}

/// The messages of a stream of changes, each as its id and its JSON.
fn messages(server: &Running, headers: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    let stream =
        server.send(&format!("GET /v1/changes HTTP/1.0\r\n{}{headers}\r\n", bearer(TOKEN)));
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    std::iter::from_fn(move || {
        let id = lines.find_map(|line| Some(line.strip_prefix("id: ")?.to_owned()))?;
        Some((id, serde_json::from_str(lines.next()?.strip_prefix("data: ")?).unwrap()))
    })
}

#[test]
fn server_sent_events_follow_the_feed_and_go_on_after_the_last_id() {
    let store = searchable_store();
    let server = Running::plain(&store);
    say(&store, &key("s"), "one");
    let mut first = messages(&server, "");
    assert_eq!(first.next().unwrap().1["type"], "create");
    let (id, append) = first.next().unwrap();
    assert_eq!(
        (&append["cursor"], &append["event"]["content"]["parts"][0]["text"]),
        (&id.clone().into(), &"one".into())
    );

    store.delete(&key("s")).wait().unwrap();
    assert_eq!(first.next().unwrap().1["type"], "delete");
    let resume = format!("last-event-id: {id}\r\n");
    assert_eq!(messages(&server, &resume).next().unwrap().1["type"], "delete");

    store.purge().wait().unwrap();
    let (status, body) = server.ask("/v1/changes", &(bearer(TOKEN) + &resume), "");
    assert_eq!(status, 410);
    assert!(body.contains("stale_cursor"), "{body}");
}

#[test]
fn a_reader_of_a_directory_follows_and_searches_as_holders_come_and_go() {
    let dir = tempfile::tempdir().unwrap();
    say(&sessiondb_net::open(dir.path()).unwrap(), &key("s"), "first");
    let reader = Connect::new().reader().open(dir.path()).unwrap();
    let mut texts = reader.changes().follow().filter_map(|change| match change.unwrap().action {
        FeedAction::Append { event, .. } => event.text(),
        _ => None,
    });
    assert_eq!(texts.next().unwrap(), "first");

    let holder = sessiondb_net::open(dir.path()).unwrap();
    say(&holder, &key("s"), "second");
    assert_eq!(texts.next().unwrap(), "second");
    assert_eq!(reader.search("second").wait().unwrap().hits.len(), 1);
    say(&holder, &key("s"), "third");
    drop(holder);
    assert_eq!(texts.next().unwrap(), "third");
    assert_eq!(reader.search("third").wait().unwrap().hits.len(), 1);
}
