//! Makes a put that the store takes in parts, with crashes and other writes between them.

use sessiondb::{
    Store,
    testing::Driver,
    transport::{Request, Stamp},
};

use super::{Ledger, Life, running::RunningPut, writes::AnsweredWrite};
use crate::{Failure, timeline::ModelState, workload};

/// The engine takes a put of more than this many records in parts.
const RECORDS_IN_ONE_TURN: usize = 4;
/// A put of the usual records is so large that it would slow every later crash.
const LARGEST_RECORD_BYTES: usize = 10_000;

impl Life {
    pub(super) fn put_in_parts(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let mut ledger = self.ledger.lock();
        if ledger.is_stopped || self.sizes.put_record_bytes > LARGEST_RECORD_BYTES {
            drop(ledger);
            return self.write_group(store, driver);
        }
        self.clock.advance(1);
        let least_bytes = RECORDS_IN_ONE_TURN * self.sizes.put_record_bytes;
        let present = ledger.timeline.present();
        let request = workload::large_put(&mut ledger.dice, &present.model, least_bytes);
        self.expect_put(&mut ledger, request.clone(), 0);
        drop(ledger);

        let put = || store.backend().call_blocking(request.clone(), Stamp::default());
        let found = self.with_failing_reads(put);
        let running = self.ledger.lock().put.take().expect("the put was running");
        let answered = AnsweredWrite { request, expected: running.expected, found, is_old: false };
        self.check_answers(store, driver, vec![answered])
    }

    /// Makes the put the timeline's next write.
    fn expect_put(&self, ledger: &mut Ledger, request: Request, record_count: usize) {
        let mut model = ledger.timeline.present().model.clone();
        let expected = model.write(&request, None, self.clock.now()).expect("it is no retry");
        ledger.timeline.states.push(ModelState::new(model));
        ledger.last_write = None;
        ledger.put = Some(RunningPut { request, record_count, expected });
    }

    /// A put takes effect at its end, so a write between its parts comes before it.
    pub(super) fn before_part_of_put(&self) {
        let mut ledger = self.ledger.lock();
        let may_write = !self.trouble.makes_calls_fail() && ledger.dice.one_in(3);
        let Some(put) = &mut ledger.put else { return };
        put.record_count += 1;
        if may_write {
            let (request, record_count) = (put.request.clone(), put.record_count);
            ledger.timeline.states.pop();
            ledger.tally.writes_in_puts += 1;
            drop(ledger);
            self.write_meanwhile();
            self.expect_put(&mut self.ledger.lock(), request, record_count);
        }
    }
}
