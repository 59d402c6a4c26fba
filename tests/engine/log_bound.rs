//! Writers that outrun compaction. Each test stops the compaction at a step of its choice, so none
//! depends on how fast anything runs.

use std::{
    pin::Pin,
    sync::{Arc, Condvar, Mutex},
    task::{Context, Poll, Waker},
    thread,
};

use sessiondb::{
    Error, Event, Options, Result, Store,
    disk::{Fault, FaultyDisk, StepKind},
    op,
    transport::{Reply, Request, Stamp},
};
use sessiondb_sim::Clock;

use crate::{ids, key, open, read};

const THRESHOLD_BYTES: usize = 200_000;
const EVENT_BYTES: usize = 10_000;
/// An event's record is a little larger than its payload.
const EVENTS_PER_THRESHOLD: usize = THRESHOLD_BYTES / EVENT_BYTES;

/// What happens to a compaction that comes to a file.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// It waits before it creates a file whose name starts so.
    HoldAt(&'static str),
    Fail,
    Pass,
}

struct GateState {
    rule: Rule,
    /// Whether a compaction is waiting under the present rule.
    is_holding: bool,
    fails_log: bool,
}

struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

impl Gate {
    fn set(&self, rule: Rule) {
        let mut state = self.state.lock().unwrap();
        state.rule = rule;
        state.is_holding = false;
        self.changed.notify_all();
    }

    fn wait_until_holding(&self) {
        drop(self.changed.wait_while(self.state.lock().unwrap(), |state| !state.is_holding));
    }

    fn before(&self, kind: StepKind, name: &str) -> Option<Fault> {
        let mut state = self.state.lock().unwrap();
        if kind == StepKind::Write && state.fails_log && !name.starts_with("pack") {
            return Some(Fault::Io);
        }
        if kind != StepKind::Create {
            return None;
        }
        while matches!(state.rule, Rule::HoldAt(prefix) if name.starts_with(prefix)) {
            state.is_holding = true;
            self.changed.notify_all();
            state = self.changed.wait(state).unwrap();
        }
        (state.rule == Rule::Fail && name.starts_with("pack")).then_some(Fault::Io)
    }
}

/// A store with its threads, whose compactions are held before their first pack.
struct Rig {
    store: Store,
    disk: FaultyDisk,
    gate: Arc<Gate>,
    sent_count: usize,
    is_replica: bool,
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.gate.set(Rule::Pass);
    }
}

impl Rig {
    fn new() -> Self {
        Self::open(Options::new())
    }

    fn replica() -> Self {
        let mut rig = Self::open(Options::new().replica());
        rig.is_replica = true;
        rig
    }

    fn open(options: Options) -> Self {
        let state = GateState { rule: Rule::HoldAt("pack"), is_holding: false, fails_log: false };
        let gate = Arc::new(Gate { state: Mutex::new(state), changed: Condvar::new() });
        let (disk, hook_gate) = (FaultyDisk::new(1), gate.clone());
        disk.before_each_step(move |_, step| hook_gate.before(step.kind, step.name));
        let options = options.compact_after_bytes(THRESHOLD_BYTES as u64);
        let store = options.open_on(disk.clone()).unwrap();
        Self { store, disk, gate, sent_count: 0, is_replica: false }
    }

    /// Queues a request, without waiting for its reply.
    fn send(&mut self, request: impl Into<Request>) -> Sent {
        self.sent_count += 1;
        let order = self.is_replica.then_some(self.sent_count as u64);
        let call = self.store.backend().call(request.into(), Stamp { order, ..Stamp::default() });
        let mut sent = Sent { call, reply: None };
        sent.is_answered();
        sent
    }

    fn append(&mut self, id: &str, size_bytes: usize) -> Sent {
        let mut append = op::Append::new(key("s"), vec![event(id, size_bytes)]);
        append.create_if_missing = true;
        self.send(append)
    }

    /// Whether a write has been slowed. If not, it has been answered by the time that a later flush is.
    fn is_slowed(&self, sent: &mut Sent) -> bool {
        self.store.flush().wait().unwrap();
        !sent.is_answered()
    }

    /// Appends until a write is slowed, and returns that one.
    fn fill(&mut self) -> Sent {
        for _ in 0..10 * EVENTS_PER_THRESHOLD {
            let mut sent = self.append(&self.sent_count.to_string(), EVENT_BYTES);
            if self.is_slowed(&mut sent) {
                self.gate.wait_until_holding();
                return sent;
            }
            sent.wait().unwrap();
        }
        panic!("no write was slowed");
    }

    fn event_count(&self) -> usize {
        read(&self.store, "s").events.len()
    }
}

struct Sent {
    call: Pin<Box<dyn Future<Output = Result<Reply>> + Send>>,
    reply: Option<Result<Reply>>,
}

impl Sent {
    fn is_answered(&mut self) -> bool {
        if self.reply.is_none()
            && let Poll::Ready(reply) =
                self.call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            self.reply = Some(reply);
        }
        self.reply.is_some()
    }

    fn wait(self) -> Result<Reply> {
        self.reply.unwrap_or_else(|| pollster::block_on(self.call))
    }
}

fn event(id: &str, size_bytes: usize) -> Event {
    Event::binary(&vec![7; size_bytes]).with_id(id)
}

#[test]
fn writes_are_slowed_at_twice_the_threshold_and_keep_their_order() {
    let mut rig = Rig::new();
    let first = rig.fill();
    assert_eq!(rig.event_count(), 2 * EVENTS_PER_THRESHOLD);

    let names = Vec::from_iter((0..50).map(|number| format!("late {number}")));
    let later = Vec::from_iter(names.iter().map(|name| rig.append(name, EVENT_BYTES)));
    rig.store.flush().wait().unwrap();
    assert_eq!(rig.store.stats().wait().unwrap().slowed_writes, 51);
    assert_eq!(rig.event_count(), 2 * EVENTS_PER_THRESHOLD);

    rig.gate.set(Rule::Pass);
    // The last is answered though nobody polls those before it.
    later.into_iter().rev().chain([first]).for_each(|sent| drop(sent.wait().unwrap()));
    assert_eq!(ids(&read(&rig.store, "s"))[2 * EVENTS_PER_THRESHOLD + 1..], names);
}

#[test]
fn writes_go_on_as_compaction_copies_but_never_past_the_bound() {
    let mut rig = Rig::new();
    let first = rig.fill();
    rig.gate.set(Rule::HoldAt("draft"));
    rig.gate.wait_until_holding();
    first.wait().unwrap();
    let _slowed = rig.fill();
    assert!(rig.event_count() > 2 * EVENTS_PER_THRESHOLD + 1);

    let after_crash = Options::new().read_only().open_on(rig.disk.after_kill()).unwrap();
    let replay_bytes = after_crash.stats().wait().unwrap().replay_bytes as usize;
    assert!(replay_bytes > 2 * THRESHOLD_BYTES, "{replay_bytes}");
    assert!(replay_bytes <= 3 * THRESHOLD_BYTES + EVENT_BYTES, "{replay_bytes}");
}

#[test]
fn reads_and_other_users_removals_do_not_wait() {
    let mut rig = Rig::new();
    let other = sessiondb::SessionKey::new("app", "another user", "s");
    rig.store.create(&other).wait().unwrap();
    let mut slowed = rig.fill();
    assert!(rig.store.delete(&other).wait().unwrap());
    assert_eq!(rig.event_count(), 2 * EVENTS_PER_THRESHOLD);
    assert!(rig.is_slowed(&mut slowed));
}

#[test]
fn a_removal_does_not_overtake_its_own_users_slowed_write() {
    let mut rig = Rig::new();
    let _slowed = rig.fill();
    let _draft = rig.append("draft", 10);
    let mut pop = rig.send(op::Pop::new(key("s")));
    assert!(rig.is_slowed(&mut pop));
    rig.gate.set(Rule::Pass);
    assert!(matches!(pop.wait(), Ok(Reply::Pop(Some(event))) if event.id() == "draft"));
}

#[test]
fn a_session_does_not_expire_under_a_slowed_write_and_its_idle_time_counts_from_that() {
    let clock = sessiondb_sim::Clock::default();
    let own_clock = clock.clone();
    let mut rig = Rig::open(Options::new().clock(move || own_clock.now()));
    let ttl = std::time::Duration::from_secs(100);
    let idle = sessiondb::SessionKey::new("app", "another user", "s");
    for key in [&key("s"), &idle] {
        rig.store.create(key).ttl(ttl).wait().unwrap();
    }
    let slowed = rig.fill();
    let stored_count = rig.event_count();
    clock.advance(1000);
    // The other session's expiry shows that the store has looked at both.
    while rig.store.get(&idle).wait().unwrap().is_some() {
        thread::sleep(std::time::Duration::from_millis(20));
    }
    rig.gate.set(Rule::Pass);
    slowed.wait().unwrap();
    let session = read(&rig.store, "s");
    assert_eq!(
        (session.events.len(), session.expires),
        (stored_count + 1, Some(clock.now() + ttl))
    );
}

#[test]
fn a_write_that_is_larger_than_the_bound_is_taken_and_the_next_waits() {
    let mut rig = Rig::new();
    rig.append("large", 10 * THRESHOLD_BYTES).wait().unwrap();
    let mut next = rig.append("large too", 10 * THRESHOLD_BYTES);
    // However much the compaction has copied, the log is past its bound until that is published.
    rig.gate.set(Rule::HoldAt("draft"));
    rig.gate.wait_until_holding();
    assert!(rig.is_slowed(&mut next));
    rig.gate.set(Rule::Pass);
    next.wait().unwrap();
}

#[test]
fn blocking_writers_do_not_keep_the_committer_from_the_compaction_they_wait_for() {
    let rig = Rig::new();
    rig.gate.set(Rule::Pass);
    // Each write takes the log past its bound, so the next needs a compaction that has yet to start.
    let write = |id: &str| {
        for number in 0..5 {
            let event = event(&number.to_string(), 4 * THRESHOLD_BYTES);
            rig.store.append(&key(id), event).create_if_missing().wait().unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| write("other"));
        write("s");
    });
    assert_eq!(rig.event_count(), 5);
    assert!(rig.store.stats().wait().unwrap().compactions >= 8);
}

#[test]
fn a_write_that_is_cancelled_while_it_waits_stores_nothing() {
    let mut rig = Rig::new();
    let cancelled = rig.fill();
    drop(cancelled);
    // The delete waits only until the store has noticed that the write before it is cancelled.
    rig.store.delete(&key("s")).wait().unwrap();
    let kept = rig.append("kept", EVENT_BYTES);
    rig.gate.set(Rule::Pass);
    kept.wait().unwrap();
    assert_eq!(ids(&read(&rig.store, "s")), ["kept"]);
}

#[test]
fn writes_go_on_while_compaction_fails_and_are_bounded_again_once_it_works() {
    let mut rig = Rig::new();
    let slowed = rig.fill();
    rig.gate.set(Rule::Fail);
    slowed.wait().unwrap();
    for number in 0..4 * EVENTS_PER_THRESHOLD {
        rig.append(&format!("late {number}"), EVENT_BYTES).wait().unwrap();
    }
    assert!(rig.store.compact().wait().is_err());

    rig.gate.set(Rule::Pass);
    rig.store.compact().wait().unwrap();
    rig.gate.set(Rule::HoldAt("pack"));
    let count_before = rig.event_count();
    let _slowed = rig.fill();
    assert_eq!(rig.event_count() - count_before, 2 * EVENTS_PER_THRESHOLD);
}

#[test]
fn waiting_writes_get_the_error_of_a_log_that_stops() {
    let mut rig = Rig::new();
    let slowed = rig.fill();
    rig.gate.state.lock().unwrap().fails_log = true;
    assert!(rig.store.pop(&key("s")).wait().is_err());
    assert!(matches!(slowed.wait(), Err(Error::Io { .. })));
}

#[test]
fn closing_finishes_the_writes_that_wait() {
    let clock = Clock::default();
    let store_clock = clock.clone();
    let mut rig = Rig::open(Options::new().clock(move || store_clock.now()));
    // A store that has only just been opened would finish the compaction before it closed its queue.
    clock.advance(120);
    let mut waiting = vec![rig.fill()];
    waiting.extend((0..100).map(|number| rig.append(&format!("late {number}"), EVENT_BYTES)));
    let store = rig.store.clone();
    thread::scope(|scope| {
        scope.spawn(|| store.close().wait().unwrap());
        // The last flush that gets in is answered only after the compaction, so none is waited for.
        while !matches!(rig.send(op::Flush::default()).reply, Some(Err(Error::Closed))) {
            thread::yield_now();
        }
        assert!(waiting.iter_mut().all(|sent| !sent.is_answered()));
        rig.gate.set(Rule::Pass);
    });
    waiting.into_iter().for_each(|sent| drop(sent.wait().unwrap()));
    assert_eq!(read(&open(&rig.disk), "s").events.len(), 2 * EVENTS_PER_THRESHOLD + 101);
}

#[test]
fn a_replicas_writes_wait_in_order_and_none_is_dropped() {
    let mut rig = Rig::replica();
    rig.append("large", 10 * THRESHOLD_BYTES).wait().unwrap();
    rig.gate.wait_until_holding();
    drop(rig.append("cancelled", EVENT_BYTES));
    let mut append = rig.append("popped", EVENT_BYTES);
    let mut pop = rig.send(op::Pop::new(key("s")));
    assert_eq!(rig.event_count(), 1);
    assert!(!append.is_answered() && !pop.is_answered());

    rig.gate.set(Rule::Pass);
    assert!(matches!(pop.wait(), Ok(Reply::Pop(Some(event))) if event.id() == "popped"));
    append.wait().unwrap();
    assert_eq!(ids(&read(&rig.store, "s")), ["large", "cancelled"]);
    assert_eq!(rig.store.stats().wait().unwrap().order, 4);
}

#[test]
fn a_driven_store_never_waits_for_a_compaction() {
    let options = Options::new().compact_after_bytes(THRESHOLD_BYTES as u64);
    let (store, driver) = options.open_driven(FaultyDisk::new(1)).unwrap();
    assert!(!driver.compact_if_due().unwrap());
    for id in ["a", "b", "c"] {
        let event = event(id, 4 * THRESHOLD_BYTES);
        store.append(&key("s"), event).create_if_missing().wait().unwrap();
    }
    assert!(driver.compact_if_due().unwrap());
}
