//! Writes that have to read a long history or a large state. Each test holds that read up for as long
//! as it likes, so none depends on how fast anything runs.

use std::{
    sync::{Arc, Condvar, Mutex},
    task::{Context, Waker},
    thread,
    time::Duration,
};

use pollster::block_on;
use sessiondb::{
    Call, Error, Event, Options, Point, SessionKey, State, Store,
    disk::FaultyDisk,
    op::{Operation, Pending},
};

use crate::{at, ids, key, open, read};

const EVENT_COUNT: usize = 1500;

#[derive(Default)]
struct Gate {
    is_open: bool,
    is_holding: bool,
}

/// A store that has just been opened, with a long session and a large state in packs that cannot be
/// read yet.
struct Rig {
    store: Store,
    disk: FaultyDisk,
    gate: Arc<(Mutex<Gate>, Condvar)>,
}

fn numbered(number: usize) -> Event {
    Event::user("").with_id(&number.to_string()).with_timestamp(at(1.0)).with_state("last", number)
}

fn large_text() -> String {
    "a note. ".repeat(10_000)
}

/// Hands a write to the store, and does not wait for it.
fn begin<O: Operation>(call: Call<O>) -> Pending<O::Output> {
    let mut pending = call.into_future();
    let early = pending.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(early.is_pending(), "the write did not wait for the read");
    pending
}

impl Rig {
    fn new() -> Self {
        let disk = FaultyDisk::new(1);
        let store = open(&disk);
        store
            .append_all(&key("long"), (0..EVENT_COUNT).map(numbered))
            .create_if_missing()
            .wait()
            .unwrap();
        let with_large_state = Event::user("").with_state("notes", large_text());
        store.append(&key("large"), with_large_state).create_if_missing().wait().unwrap();
        store.compact().wait().unwrap();
        drop(store);
        let store = Options::new().keep_expired().open_on(disk.clone()).unwrap();
        let gate = Arc::<(Mutex<Gate>, Condvar)>::default();
        let own_gate = gate.clone();
        disk.fail_reads(move |name| {
            if name.starts_with("pack") {
                let (state, changed) = &*own_gate;
                let mut state = state.lock().unwrap();
                // Only the first read is held, so that a compaction can go on.
                if !std::mem::replace(&mut state.is_holding, true) {
                    changed.notify_all();
                    drop(changed.wait_while(state, |state| !state.is_open));
                }
            }
            false
        });
        Self { store, disk, gate }
    }

    fn wait_until_holding(&self) {
        let (state, changed) = &*self.gate;
        drop(changed.wait_while(state.lock().unwrap(), |state| !state.is_holding));
    }

    fn let_go(&self) {
        self.gate.0.lock().unwrap().is_open = true;
        self.gate.1.notify_all();
    }

    /// Returns only if the committer is free.
    fn write_as_another_user(&self) {
        let other = SessionKey::new("app", "another user", "s");
        self.store.append(&other, Event::user("")).create_if_missing().wait().unwrap();
    }

    /// Begins a write that reads the long history, and checks that others go on while it does.
    fn hold<O: Operation>(&self, call: Call<O>) -> Pending<O::Output> {
        let pending = begin(call);
        self.wait_until_holding();
        self.write_as_another_user();
        pending
    }

    fn finish<O: Operation>(&self, call: Call<O>) -> sessiondb::Result<O::Output> {
        let pending = self.hold(call);
        self.let_go();
        block_on(pending)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.let_go();
    }
}

#[test]
fn other_users_write_while_each_kind_of_write_reads_a_long_history() {
    let (long, tenth) = (&key("long"), || Point::AfterEvent("9".into()));
    let rig = Rig::new();
    let rewound = rig.finish(rig.store.rewind(long, tenth())).unwrap();
    assert_eq!((rewound.event_count(), rewound.state.get("last")), (10, Some(&9.into())));

    let rig = Rig::new();
    assert_eq!(rig.finish(rig.store.fork(long, "fork").at(tenth())).unwrap().event_count(), 10);

    let rig = Rig::new();
    assert_eq!(rig.finish(rig.store.pop(long)).unwrap(), Some(numbered(EVENT_COUNT - 1)));

    let rig = Rig::new();
    assert_eq!(rig.finish(rig.store.append(long, numbered(7))).unwrap().revision, 8);

    let rig = Rig::new();
    let reused = rig.finish(rig.store.append(long, Event::user("other").with_id("7")));
    assert!(matches!(reused, Err(Error::EventIdReused { .. })));

    let rig = Rig::new();
    let missing = rig.finish(rig.store.rewind(long, Point::AfterEvent("none".into())));
    assert!(matches!(missing, Err(Error::NotFound(_))));
}

#[test]
fn other_users_write_while_a_large_state_is_read() {
    let rig = Rig::new();
    let patched = rig.store.patch(&key("large")).set("more", 1);
    let state = rig.finish(patched).unwrap().state;
    assert_eq!(state, State::new().with("notes", large_text()).with("more", 1));
}

#[test]
fn a_write_that_waited_for_its_state_sees_what_a_compaction_saved_meanwhile() {
    let rig = Rig::new();
    let pending = rig.hold(rig.store.patch(&key("large")).set("more", 1));
    let other = SessionKey::new("app", "another user", "s");
    rig.store.patch(&other).set("app:news", 2).wait().unwrap();
    rig.store.compact().wait().unwrap();
    rig.let_go();
    assert_eq!(block_on(pending).unwrap().state.get("app:news"), Some(&2.into()));
    rig.store.verify().wait().unwrap();
}

#[test]
fn a_users_later_writes_keep_their_order_even_if_their_callers_leave() {
    let rig = Rig::new();
    let (store, long) = (&rig.store, &key("long"));
    drop(rig.hold(store.rewind(long, Point::AfterEvent("1".into()))));
    drop(begin(store.append(long, numbered(7000))));
    drop(begin(store.fork(long, "fork")));
    let last = begin(store.append(long, numbered(7001)));
    rig.write_as_another_user();
    rig.let_go();
    block_on(last).unwrap();
    assert_eq!(ids(&read(store, "long")), ["0", "1", "7000", "7001"]);
    assert_eq!(ids(&read(store, "fork")), ["0", "1", "7000"]);
}

#[test]
fn a_retry_that_arrives_during_the_read_is_applied_once() {
    let rig = Rig::new();
    let pop = || rig.store.pop(&key("long")).request_id(7);
    let first = rig.hold(pop());
    let retry = begin(pop().first_sent_ago(Duration::from_millis(10)));
    rig.let_go();
    assert_eq!(block_on(retry).unwrap(), block_on(first).unwrap());
    assert_eq!(read(&rig.store, "long").events.len(), EVENT_COUNT - 1);
}

#[test]
fn a_flush_does_not_wait_for_the_write_and_a_close_does() {
    let rig = Rig::new();
    drop(rig.hold(rig.store.rewind(&key("long"), Point::Start)));
    rig.store.flush().wait().unwrap();
    let closing = begin(rig.store.close());
    rig.let_go();
    block_on(closing).unwrap();
    assert!(read(&open(&rig.disk.after_power_loss()), "long").events.is_empty());
}

#[test]
fn a_blocking_caller_does_not_keep_the_committer_while_it_waits() {
    let rig = Rig::new();
    thread::scope(|scope| {
        let popping = scope.spawn(|| rig.store.pop(&key("long")).wait());
        rig.wait_until_holding();
        rig.write_as_another_user();
        rig.let_go();
        assert!(popping.join().unwrap().unwrap().is_some());
    });
}
