//! What a life does with its store, and the checks of each result.

use sessiondb::{Store, disk::FaultyDisk, testing::Driver};

use super::Life;
use crate::{
    Failure,
    crash::{check_backup, check_flip},
    timeline::Timeline,
    trouble::Trouble,
};

impl Life {
    pub(super) fn act(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let choice = self.ledger.lock().dice.below(30);
        match choice {
            0 => self.compact(driver, || store.compact().wait().map(|()| true)),
            1..=2 => self.purge(store, driver),
            3..=6 => self.compact(driver, || driver.compact_if_due()),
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
            15..=17 => self.retry_late(store),
            18..=19 => self.put_in_parts(store, driver),
            20 => {
                // Two of these pass the shrunk window for retries.
                self.clock.advance(12);
                self.write_group(store, driver)
            }
            _ => self.write_group(store, driver),
        }
    }

    /// Has the mirror read a little of the change feed, or else all of it and compare.
    pub(super) fn read_feed(&self, store: &Store) -> Result<(), Failure> {
        let mut ledger = self.ledger.lock();
        let (mut mirror, count) = (std::mem::take(&mut ledger.mirror), ledger.dice.below(8));
        drop(ledger);
        let result = match count {
            0 => mirror.check(store),
            _ => mirror.read(store, Some(5), count).map(drop),
        };
        let mut ledger = self.ledger.lock();
        ledger.tally.checked_mirrors += u64::from(count == 0);
        ledger.tally.mirror_restarts += std::mem::take(&mut mirror.restart_count);
        ledger.mirror = mirror;
        // A read from within another call can be one of those that are made to fail.
        result.or_else(|failure| {
            match self.trouble == Trouble::FailingReads && failure.starts_with("cannot read") {
                true => Ok(()),
                false => Err(failure),
            }
        })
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
}
