//! What a life does with its store, and the checks of each result.

use std::task::{Context, Poll, Waker};

use sessiondb::{
    Error, Store,
    disk::FaultyDisk,
    testing::Driver,
    transport::{Request, Stamp},
};

use super::{Life, SentWrite};
use crate::{
    Failure,
    compare::{ask, check},
    crash::{check_backup, check_flip, check_removals},
    timeline::{ModelState, Timeline},
    trouble::Trouble,
    workload,
};

impl Life {
    pub(super) fn act(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let choice = self.ledger.lock().dice.below(26);
        match choice {
            0 => self.compact(|| store.compact().wait().map(|()| true)),
            1 => {
                self.compact(|| store.purge().wait().map(|()| true))?;
                if self.ledger.lock().has_faulted { Ok(()) } else { check_removals(&self.disk) }
            }
            2..=6 => self.compact(|| driver.compact_if_due()),
            7..=8 => self.allow_if_faulted(driver.prepare_segment()),
            9..=10 => {
                driver.tick();
                let mut ledger = self.ledger.lock();
                if !ledger.has_faulted {
                    ledger.timeline.mark_durable();
                }
                Ok(())
            }
            11 => self.allow_if_faulted(
                store.flush().wait().inspect(|()| self.ledger.lock().timeline.mark_durable()),
            ),
            12..=13 if !self.is_buffered => {
                let ledger = &mut *self.ledger.lock();
                check_flip(
                    &self.disk.after_kill(),
                    &ledger.unconfirmed,
                    &self.options,
                    &mut ledger.dice,
                    &mut ledger.tally,
                )
            }
            14 => {
                let copy = FaultyDisk::new(self.ledger.lock().dice.seed());
                match self.with_failing_reads(|| store.backup_on(copy.clone(), |_, _| ())) {
                    Ok(_) => {
                        check_backup(&copy, self.ledger.lock().timeline.present(), &self.options)
                    }
                    failed => self.allow_if_faulted(failed.map(drop)),
                }
            }
            15..=16 => self.retry_late(store),
            _ => self.write_group(store, driver),
        }
    }

    /// After a close, a frame confirms the last write too, so no damage may pass for a torn tail.
    pub(super) fn check_flips_after_close(&self) -> Result<(), Failure> {
        let ledger = &mut *self.ledger.lock();
        let confirmed = Timeline::at(ledger.timeline.present());
        (0..4).try_for_each(|_| {
            check_flip(
                &self.disk.after_power_loss(),
                &confirmed,
                &self.options,
                &mut ledger.dice,
                &mut ledger.tally,
            )
        })
    }

    fn compact(&self, compact: impl FnOnce() -> sessiondb::Result<bool>) -> Result<(), Failure> {
        self.ledger.lock().is_compacting = true;
        let compacted = self.with_failing_reads(compact);
        self.ledger.lock().is_compacting = false;
        self.allow_if_faulted(
            compacted.map(|has_run| self.ledger.lock().tally.compactions += u64::from(has_run)),
        )
    }

    /// Queues several writes, commits them together, and checks each reply and then a read.
    pub(super) fn write_group(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let (mut calls, mut ledger) = (Vec::new(), self.ledger.lock());
        if ledger.is_stopped {
            return Ok(());
        }
        let before = ledger.timeline.present();
        let (mut model, first) = (before.model.clone(), ledger.timeline.states.len());
        // The model cannot know which write of a group will be refused, so such a write goes alone.
        let may_be_refused = ledger.has_faulted
            || matches!(self.trouble, Trouble::FailingReads | Trouble::LittleSpace);
        let count = if may_be_refused { 1 } else { ledger.dice.pick(&[1, 2, 4, 8]) };
        ledger.is_committing_several = count > 1;
        for _ in 0..count {
            self.clock.advance(1);
            let retry = ledger.last_write.clone().filter(|_| ledger.dice.one_in(10));
            let (request, id) = match &retry {
                Some(sent) => (sent.request.clone(), sent.request_id),
                None => (workload::write(&mut ledger.dice, &model), ledger.dice.seed().into()),
            };
            let request_id = Some(id).filter(|id| id % 2 == 0);
            let now = self.clock.now();
            let first_sent = retry.as_ref().map_or(now, |sent| sent.first_sent);
            // Half of the retries say that they are one, as a client's do.
            let first_sent_ago = retry.as_ref().filter(|_| id % 4 == 0).map(|sent| sent.age(now));
            let expected = match model.write(&request, request_id, now) {
                Some(reply) => reply,
                None => retry.expect("only a retry has an id that was applied").reply,
            };
            ledger.last_write = request_id.map(|request_id| SentWrite {
                request: request.clone(),
                request_id,
                reply: expected.clone(),
                first_sent,
            });
            let attempt = ledger.last_write.clone();
            ledger.sent.extend(attempt);
            ledger.timeline.states.push(ModelState::new(model.clone()));
            let stamp = Stamp { request_id, first_sent_ago, ..Stamp::default() };
            let mut call = store.backend().call(request.clone(), stamp);
            let early = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            calls.push((request, expected, early, call));
        }
        drop(ledger);
        self.with_failing_reads(|| driver.commit());
        driver.assert_invariants();

        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        ledger.is_committing_several = false;
        for (index, (request, expected, early, call)) in calls.into_iter().enumerate() {
            ledger.tally.writes += 1;
            let found =
                if let Poll::Ready(found) = early { found } else { pollster::block_on(call) };
            if let Err(error @ Error::Io { .. }) = &found
                && count == 1
                && (ledger.has_faulted || self.trouble.explains(error))
            {
                // It has stored nothing, which every later check holds it to.
                ledger.timeline.states.truncate(first);
                ledger.tally.refused_writes += u64::from(self.trouble.explains(error));
                continue;
            }
            ledger.is_stopped |= ledger.has_faulted
                && matches!(found, Err(Error::Io { .. } | Error::OutcomeUnknown(_)));
            if !ledger.is_stopped {
                // A recovery from a snapshot forgets popped events, and a retry is then told so.
                let is_forgotten_pop = ledger.has_resumed
                    && matches!(
                        (&request, &found),
                        (Request::Pop(_), Err(Error::OutcomeUnknown(_)))
                    );
                if !is_forgotten_pop {
                    check(&request, &expected, &found.map(Into::into))?;
                }
                ledger.timeline.acknowledged = first + index;
            }
        }
        if ledger.timeline.present().model != before.model {
            let states = ledger.timeline.states[first - 1..].to_vec();
            ledger.unconfirmed = Timeline { acknowledged: states.len() - 1, states };
        }
        if !self.is_buffered {
            ledger.timeline.mark_durable();
        }
        let present = ledger.timeline.present();
        let read = workload::read(&mut ledger.dice, &present.model);
        drop(guard);
        match self.with_failing_reads(|| ask(store, &read)) {
            Err(error @ Error::Io { .. }) => self.allow_if_faulted(Err(error)),
            found => check(&read, &present.model.read(&read), &found),
        }
    }
}
