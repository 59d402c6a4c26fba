//! Format 1 stays readable.

use std::{fs, path::Path, time::Duration};

use sessiondb::{
    Error, Event, Options, Point, Session, SessionKey, State, Store, Timestamp, Ttl, op,
};

use crate::{at, key};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn options() -> Options {
    Options::new().clock(|| at(1_800_000_000.0))
}

/// Writes every kind of record, once for the snapshot and the pack, and once for the log.
fn fill(store: &Store) {
    for round in ["packed", "logged"] {
        let own = |id: &str| key(&format!("{round} {id}"));
        let event = |id: &str| {
            Event::user("你好").with_id(id).with_invocation_id("i").with_timestamp(at(5.25))
        };
        let state = State::parse(r#"{"k":NaN,"gone":1,"user:k":[1],"app:k":null}"#).unwrap();
        store
            .create(&own("s"))
            .state(state)
            .ttl(Duration::from_secs(3600))
            .request_id(round.as_bytes()[0].into())
            .wait()
            .unwrap();
        let binary = event("b")
            .with_binary_payload(&[0, 255])
            .with_timestamp(Timestamp::from_nanos(1_798_908_412_733_037_701));
        store
            .append_all(&own("s"), [event("a").with_state("k", 2), binary, event("c")])
            .wait()
            .unwrap();
        store.pop(&own("s")).request_id(round.as_bytes()[1].into()).wait().unwrap();
        store.patch(&own("s")).remove("gone").set("user:l", 1).wait().unwrap();
        store.fork(&own("s"), own("fork").id()).at(Point::AfterEvent("a".into())).wait().unwrap();
        store.set_ttl(&own("fork"), Ttl::Never).wait().unwrap();
        store
            .put(Session::new(
                own("put"),
                State::new().with("k", 1),
                vec![event("a").with_state("k", 0)],
            ))
            .wait()
            .unwrap();
        store.create(&own("deleted")).wait().unwrap();
        store.delete(&own("deleted")).wait().unwrap();
        store.create(&SessionKey::new("app", "erased", "s")).wait().unwrap();
        store.erase_user("app", "erased").wait().unwrap();
        store.set_default_ttl(Duration::from_secs(u64::from(round.as_bytes()[0]))).wait().unwrap();
        store
            .delete(&own("deleted"))
            .request_id(round.as_bytes()[2].into())
            .first_sent_ago(Duration::from_millis(1500))
            .wait()
            .unwrap();
        let stamp = sessiondb::transport::Stamp { order: Some(7), ..Default::default() };
        store.backend().call_blocking(op::Flush::default().into(), stamp).unwrap();
        (round == "packed").then(|| store.purge().wait().unwrap());
    }
}

fn content(store: &Store) -> String {
    let sessions = store.list("app").wait().unwrap().sessions;
    let line = |session: &Session| {
        serde_json::to_string(&store.get(&session.key).wait().unwrap()).unwrap() + "\n"
    };
    sessions.iter().map(line).collect()
}

fn copy_of_golden() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for file in fs::read_dir(GOLDEN).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    dir
}

#[test]
fn the_golden_store_opens_whole() {
    if let Some(dir) = std::env::var_os("SESSIONDB_WRITE_GOLDEN") {
        fill(&options().open(&dir).unwrap());
        fs::write(Path::new(&dir).with_extension("jsonl"), content(&options().open(&dir).unwrap()))
            .unwrap();
    }
    let (dir, expected) =
        (copy_of_golden(), fs::read_to_string(format!("{GOLDEN}.jsonl")).unwrap());
    let store = options().open(dir.path()).unwrap();
    assert_eq!(content(&store), expected);
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);

    let fresh = options().open_on(sessiondb::disk::MemoryDisk::default()).unwrap();
    fill(&fresh);
    assert_eq!(content(&fresh), expected);
}

#[test]
fn an_unknown_format_is_refused_by_name() {
    let dir = copy_of_golden();
    let path = dir.path().join("snapshot-0000000002.sdb");
    let mut bytes = fs::read(&path).unwrap();
    bytes[12] = 3;
    let crc = crc32fast::hash(&bytes[..16]);
    bytes[16..20].copy_from_slice(&crc.to_le_bytes());
    fs::write(&path, bytes).unwrap();
    assert!(
        matches!(Store::open(dir.path()), Err(Error::UnknownFormat { file, version: 3 }) if file == path)
    );
}
