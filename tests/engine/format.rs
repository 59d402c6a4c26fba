//! The golden stores stay readable.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use sessiondb::{
    Error, Event, Options, Point, Session, SessionKey, State, Store, Timestamp, Ttl,
    disk::{Disk, FaultyDisk, MemoryDisk},
    op,
    testing::Sizes,
};

use crate::{at, key};

const FORMAT_1: Golden = Golden("format-1");
const FORMAT_2: Golden = Golden("format-2");
/// The time at which the golden stores were written.
const NOW_SECONDS: f64 = 1_800_000_000.0;

/// A store in `tests/fixtures`, by its name.
#[derive(Debug, Clone, Copy)]
pub struct Golden(pub &'static str);

impl Golden {
    fn path(self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(self.0)
    }

    /// What [`content`] gave when it was written.
    pub fn content(self) -> String {
        fs::read_to_string(self.path().with_extension("jsonl")).unwrap()
    }

    fn files(self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let files = fs::read_dir(self.path()).unwrap().map(Result::unwrap);
        files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
    }

    fn in_directory(self) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        self.files().for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).unwrap());
        dir
    }

    /// A copy that is durable.
    pub fn on_disk(self, seed: u64) -> FaultyDisk {
        let disk = FaultyDisk::new(seed);
        disk.create_dir().unwrap();
        for (name, bytes) in self.files() {
            let file = disk.create(&name).unwrap();
            file.write_at(0, &bytes).and_then(|()| file.sync()).unwrap();
        }
        disk.sync_dir().unwrap();
        disk
    }

    fn replace_with(self, disk: &FaultyDisk) {
        fs::remove_dir_all(self.path()).ok();
        fs::create_dir(self.path()).unwrap();
        for (name, bytes) in disk.files() {
            fs::write(self.path().join(name), &*bytes).unwrap();
        }
        let store = options().read_only().open_on(disk.clone()).unwrap();
        fs::write(self.path().with_extension("jsonl"), content(&store)).unwrap();
    }
}

pub fn options() -> Options {
    Options::new().clock(|| at(NOW_SECONDS))
}

/// Every session with its events, one a line.
pub fn content(store: &Store) -> String {
    let apps = store.apps().wait().unwrap();
    let sessions = apps.iter().flat_map(|app| store.list(app).wait().unwrap().sessions);
    let line = |session: Session| {
        serde_json::to_string(&store.get(&session.key).wait().unwrap()).unwrap() + "\n"
    };
    sessions.map(line).collect()
}

/// Writes every kind of record that format 1 has, once for the snapshot and the pack, and once for the
/// log. `add` is called at the start of both rounds.
fn fill(store: &Store, add: impl Fn(&str)) {
    for round in ["packed", "logged"] {
        add(round);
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

/// Writes a put in parts, whose values make every kind of piece, in entries and in each scope's state.
fn add_large_values(store: &Store, round: &str) {
    let own = SessionKey::new("large\0values", round, "s");
    let text: String = (0..120).map(|line| format!("line {line}, ")).collect();
    let events = [text.clone(), "QUJD+/+/".repeat(40), "QUJD-_-_".repeat(40)].into_iter().zip(1..);
    let events = events.map(|(text, id)| {
        Event::user(&text).with_id(&id.to_string()).with_timestamp(at(6.0)).with_state("k", text)
    });
    let state: State = (0..40).map(|number| (format!("key {number}"), number)).collect();
    let mut session = Session::new(own.clone(), state.with("text", &*text), events.collect());
    session.updated = at(6.0);
    store.put(session).wait().unwrap();
    store.patch_shared(own.app(), round).set("user:k", &*text).set("app:k", text).wait().unwrap();
    store.fork(&own, "fork").wait().unwrap();
    store.rewind(&own, Point::AfterEvent("2".into())).wait().unwrap();
}

/// A store with every kind of record, row, piece and file, and with a catalog three pages deep.
fn write_format_2() -> FaultyDisk {
    let (disk, passed_seconds) = (FaultyDisk::new(2), Arc::new(AtomicU32::new(0)));
    let passed = passed_seconds.clone();
    disk.set_true_time(move || at(NOW_SECONDS + f64::from(passed.load(Relaxed))));
    let sizes = Sizes {
        put_record_bytes: 500,
        block_bytes: 600,
        page_bytes: 100,
        large_value_bytes: 200,
        ..Sizes::default()
    };
    let (store, driver) = Options::new().sizes(sizes).open_driven(disk.clone()).unwrap();
    fill(&store, |round| add_large_values(&store, round));
    assert!(driver.catalog_depth().unwrap() >= 3);
    // A step of the clock that lasts is a record too.
    disk.set_clock_error(-400.0);
    for _ in 0..2 {
        driver.review_clock().unwrap();
        passed_seconds.fetch_add(400, Relaxed);
    }
    store.close().wait().unwrap();
    disk
}

#[test]
fn the_golden_store_of_format_1_opens_whole() {
    let dir = FORMAT_1.in_directory();
    let store = options().open(dir.path()).unwrap();
    assert_eq!(content(&store), FORMAT_1.content());
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);

    let fresh = options().open_on(MemoryDisk::default()).unwrap();
    fill(&fresh, |_| ());
    assert_eq!(content(&fresh), FORMAT_1.content());
}

#[test]
fn the_golden_store_of_format_2_opens_whole() {
    let fresh = write_format_2();
    if std::env::var_os("SESSIONDB_WRITE_GOLDEN").is_some() {
        FORMAT_2.replace_with(&fresh);
    }
    assert_eq!(content(&options().keep_expired().open_on(fresh).unwrap()), FORMAT_2.content());

    let dir = FORMAT_2.in_directory();
    let store = options().keep_expired().open(dir.path()).unwrap();
    for round in ["packed", "logged"] {
        let retry =
            store.create(&key(&format!("{round} s"))).request_id(round.as_bytes()[0].into());
        retry.wait().expect("its receipt is kept");
    }
    assert_eq!(content(&store), FORMAT_2.content());
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}

#[test]
fn an_unknown_format_is_refused_by_name() {
    let dir = FORMAT_1.in_directory();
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
