//! A wall clock that steps.

use std::time::Duration;

use sessiondb::{Event, Options, Store, disk::FaultyDisk, op, testing::Driver, transport::Stamp};
use sessiondb_sim::Clock;

use crate::{at, has_text, key, read, say};

const HOUR: f64 = 3600.0;
const YEAR: f64 = 365.0 * 24.0 * HOUR;
const TTL: Duration = Duration::from_secs(1800);

struct Machine {
    disk: FaultyDisk,
    true_time: Clock,
    store: Store,
    driver: Driver,
}

impl Machine {
    fn start(clock_error_seconds: f64) -> Self {
        let (disk, true_time) = (FaultyDisk::new(1), Clock::default());
        let own = true_time.clone();
        disk.set_true_time(move || own.now());
        disk.set_clock_error(clock_error_seconds);
        Self::open(disk, true_time)
    }

    fn open(disk: FaultyDisk, true_time: Clock) -> Self {
        let (store, driver) = Options::new().open_driven(disk.clone()).unwrap();
        driver.expire().unwrap();
        Self { disk, true_time, store, driver }
    }

    fn restart_process(self) -> Self {
        Self::open(self.disk.after_kill(), self.true_time)
    }

    fn lose_power(self) -> Self {
        Self::open(self.disk.after_power_loss(), self.true_time)
    }

    fn pass(&self, seconds: i64) {
        for _ in 0..seconds / 10 {
            self.true_time.advance(10);
            self.driver.review_clock().unwrap();
            self.driver.expire().unwrap();
        }
    }

    /// One session with a time to live of its own, and one with the store's default.
    fn create_two(&self) {
        self.store.set_default_ttl(TTL).wait().unwrap();
        self.store.create(&key("own")).ttl(TTL).wait().unwrap();
        self.store.create(&key("default")).wait().unwrap();
    }

    fn assert_both_expire_in(&self, seconds: i64) {
        self.pass(seconds - 10);
        assert_eq!(self.store.stats().wait().unwrap().sessions, 2);
        self.pass(20);
        assert_eq!(self.store.stats().wait().unwrap().sessions, 0);
    }
}

#[test]
fn sessions_expire_on_time_however_far_and_long_the_clock_is_wrong() {
    for error_seconds in [30.0, -30.0, HOUR, -HOUR, YEAR, -YEAR] {
        // The longer spell lasts long enough for the store to follow it.
        for spell_seconds in [20, 600] {
            let machine = Machine::start(0.0);
            machine.create_two();
            machine.disk.set_clock_error(error_seconds);
            machine.pass(spell_seconds);
            ["own", "default"].into_iter().for_each(|id| say(&machine.store, id, "meanwhile"));
            machine.disk.set_clock_error(0.0);
            machine.assert_both_expire_in(1800);
        }
    }
}

#[test]
fn a_process_that_starts_while_the_clock_is_wrong_deletes_nothing() {
    let machine = Machine::start(0.0);
    machine.create_two();
    machine.disk.set_clock_error(YEAR);
    let machine = machine.restart_process();
    machine.disk.set_clock_error(0.0);
    machine.restart_process().assert_both_expire_in(1800);
}

#[test]
fn a_store_that_began_under_a_wrong_clock_takes_the_right_time_and_keeps_its_deadlines() {
    for error_seconds in [-50.0 * YEAR, YEAR] {
        let mut machine = Machine::start(error_seconds);
        machine.create_two();
        machine.disk.set_clock_error(0.0);
        for _ in 0..10 {
            machine.pass(40);
            machine = machine.restart_process();
        }
        let expires = read(&machine.store, "own").expires;
        assert_eq!(expires, Some(machine.true_time.now() + Duration::from_secs(1400)));
        machine.lose_power().assert_both_expire_in(1400);
    }
}

#[test]
fn time_that_passes_while_the_machine_is_off_counts() {
    let machine = Machine::start(0.0);
    machine.create_two();
    machine.true_time.advance(1000);
    machine.lose_power().assert_both_expire_in(800);
}

/// Appends an event with a new id, by a clock that shows `seconds`.
fn append_at(store: &Store, seconds: f64, request_id: u128, is_retry: bool) {
    let events = vec![Event::user("")];
    let mut append = op::Append::new(key("s"), events);
    append.create_if_missing = true;
    let first_sent_ago = is_retry.then_some(Duration::from_millis(100));
    let stamp =
        Stamp { request_id: Some(request_id), first_sent_ago, now: Some(at(seconds)), order: None };
    store.backend().call_blocking(append.into(), stamp).unwrap();
}

#[test]
fn no_step_of_the_clock_doubles_a_write_or_refuses_a_fresh_retry() {
    let store = Store::in_memory().unwrap();
    append_at(&store, 0.0, 1, false);
    for (request_id, seconds) in (2..).zip([HOUR, 8.0 * HOUR, YEAR, -YEAR, 0.0]) {
        append_at(&store, seconds, request_id, true);
        append_at(&store, seconds, 1, true);
    }
    assert_eq!(read(&store, "s").events.len(), 6);
}

#[test]
fn writes_are_forgotten_after_the_window_and_not_before() {
    let store = Store::in_memory().unwrap();
    (0..=60).for_each(|count| append_at(&store, count as f64 * 10.0, count, false));
    append_at(&store, 600.0, 0, false);
    assert_eq!(read(&store, "s").events.len(), 61);
    append_at(&store, 610.0, 61, false);
    append_at(&store, 610.0, 0, false);
    assert_eq!(read(&store, "s").events.len(), 63);
}

#[test]
fn a_removal_that_was_stored_with_a_time_in_the_future_stops_no_purge() {
    let machine = Machine::start(YEAR);
    say(&machine.store, "s", "a-secret");
    machine.store.delete(&key("s")).wait().unwrap();
    let machine = machine.lose_power();
    assert!(machine.driver.compact_if_due().unwrap());
    assert!(!has_text(&machine.disk, "a-secret"));
    assert_eq!(machine.store.stats().wait().unwrap().unpurged_seconds, None);
}
