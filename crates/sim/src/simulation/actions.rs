//! What a life does with its store, and the checks of each result.

use std::task::{Context, Poll, Waker};

use sessiondb::{Driver, Error, Store, disk::FaultyDisk, op::Stamp};

use super::Life;
use crate::{
    Failure,
    compare::{ask, check},
    crash::{check_backup, check_flip, check_removals},
    timeline::{Moment, Timeline},
    trouble::Trouble,
    workload,
};

impl Life {
    pub(super) fn act(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let choice = self.book.lock().dice.below(24);
        match choice {
            0 => self.compact(|| store.compact().wait().map(|()| true)),
            1 => {
                self.compact(|| store.purge().wait().map(|()| true))?;
                if self.book.lock().has_faulted { Ok(()) } else { check_removals(&self.disk) }
            }
            2..=6 => self.compact(|| driver.compact_if_due()),
            7..=8 => self.excuse(driver.prepare_segment()),
            9..=10 => {
                driver.tick();
                let mut book = self.book.lock();
                if !book.has_faulted {
                    book.timeline.secure();
                }
                Ok(())
            }
            11 => {
                self.excuse(store.flush().wait().inspect(|()| self.book.lock().timeline.secure()))
            }
            12..=13 if !self.is_buffered => {
                let book = &mut *self.book.lock();
                check_flip(
                    &self.disk.after_kill(),
                    &book.unvouched,
                    &self.options,
                    &mut book.dice,
                    &mut book.tally,
                )
            }
            14 => {
                let copy = FaultyDisk::new(self.book.lock().dice.seed());
                match self.with_failing_reads(|| store.backup_on(copy.clone(), |_, _| ())) {
                    Ok(_) => {
                        check_backup(&copy, self.book.lock().timeline.present(), &self.options)
                    }
                    failed => self.excuse(failed.map(drop)),
                }
            }
            _ => self.write_group(store, driver),
        }
    }

    /// After a close, the last write is vouched for too, so no damage may pass for a torn tail.
    pub(super) fn check_flips_when_vouched(&self) -> Result<(), Failure> {
        let book = &mut *self.book.lock();
        let vouched = Timeline::at(book.timeline.present());
        (0..4).try_for_each(|_| {
            check_flip(
                &self.disk.after_power_loss(),
                &vouched,
                &self.options,
                &mut book.dice,
                &mut book.tally,
            )
        })
    }

    fn compact(&self, compact: impl FnOnce() -> sessiondb::Result<bool>) -> Result<(), Failure> {
        self.book.lock().is_compacting = true;
        let compacted = self.with_failing_reads(compact);
        self.book.lock().is_compacting = false;
        self.excuse(
            compacted.map(|has_run| self.book.lock().tally.compactions += u64::from(has_run)),
        )
    }

    /// Queues several writes, commits them together, and checks each reply and then a read.
    pub(super) fn write_group(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let (mut calls, mut book) = (Vec::new(), self.book.lock());
        if book.is_stopped {
            return Ok(());
        }
        let before = book.timeline.present();
        let (mut model, first) = (before.model.clone(), book.timeline.moments.len());
        // The model cannot know which write of a group will be refused, so such a write goes alone.
        let may_be_refused = book.has_faulted
            || matches!(self.trouble, Trouble::FailingReads | Trouble::LittleSpace);
        let count = if may_be_refused { 1 } else { book.dice.pick(&[1, 2, 4, 8]) };
        book.is_committing_several = count > 1;
        for _ in 0..count {
            self.clock.advance(1);
            let retry = book.last_write.clone().filter(|_| book.dice.one_in(10));
            let (request, id) = retry.unwrap_or_else(|| {
                (workload::write(&mut book.dice, &model), book.dice.seed().into())
            });
            let request_id = Some(id).filter(|id| id % 2 == 0);
            book.last_write = request_id.map(|id| (request.clone(), id));
            let expected = model.write(&request, request_id, self.clock.now());
            book.timeline.moments.push(Moment::new(model.clone()));
            let mut call =
                store.backend().call(request.clone(), Stamp { request_id, ..Stamp::default() });
            let early = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            calls.push((request, expected, early, call));
        }
        drop(book);
        self.with_failing_reads(|| driver.commit());

        let mut guard = self.book.lock();
        let book = &mut *guard;
        book.is_committing_several = false;
        for (index, (request, expected, early, call)) in calls.into_iter().enumerate() {
            book.tally.writes += 1;
            let found =
                if let Poll::Ready(found) = early { found } else { pollster::block_on(call) };
            if let Err(error @ Error::Io { .. }) = &found
                && count == 1
                && (book.has_faulted || self.trouble.explains(error))
            {
                // It has stored nothing, which every later check holds it to.
                book.timeline.moments.truncate(first);
                book.tally.refused_writes += u64::from(self.trouble.explains(error));
                continue;
            }
            book.is_stopped |= book.has_faulted
                && matches!(found, Err(Error::Io { .. } | Error::OutcomeUnknown(_)));
            if !book.is_stopped {
                expected
                    .map(|expected| check(&request, &expected, &found.map(Into::into)))
                    .transpose()?;
                book.timeline.acknowledged = first + index;
            }
        }
        if book.timeline.present().model != before.model {
            let moments = book.timeline.moments[first - 1..].to_vec();
            book.unvouched = Timeline { acknowledged: moments.len() - 1, moments };
        }
        if !self.is_buffered {
            book.timeline.secure();
        }
        let present = book.timeline.present();
        let read = workload::read(&mut book.dice, &present.model);
        drop(guard);
        match self.with_failing_reads(|| ask(store, &read)) {
            Err(error @ Error::Io { .. }) => self.excuse(Err(error)),
            found => check(&read, &present.model.read(&read), &found),
        }
    }
}
