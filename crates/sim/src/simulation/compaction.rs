//! Compacts and purges, and writes in the middle of each stage.

use sessiondb::{
    Store,
    disk::{Step, StepKind},
    testing::{Driver, Stage},
};

use super::{Life, running::RunningCompaction};
use crate::{
    Failure,
    crash::{check_removals, check_values_are_gone},
    trouble::Trouble,
};

const DEEP_CATALOG_PAGES: u8 = 3;

impl Life {
    /// `compact` returns whether a compaction has run.
    pub(super) fn compact(
        &self,
        driver: &Driver,
        compact: impl FnOnce() -> sessiondb::Result<bool>,
    ) -> Result<(), Failure> {
        let (loaded, piece_count) = (driver.loaded_sessions(), driver.piece_count());
        let mut ledger = self.ledger.lock();
        let receipt_count = ledger.timeline.present().model.applied_request_ids().len();
        let write_odds = ledger.dice.pick(&[None, None, Some(3), Some(8), Some(20)]);
        // Each write takes a second. With many, a wrong clock would last until the store follows it.
        let allows_writes = !matches!(self.trouble, Trouble::FailingReads | Trouble::SteppingClock);
        let write_odds = write_odds.filter(|_| allows_writes);
        ledger.compaction = Some(RunningCompaction {
            stage: None,
            write_odds,
            is_interrupted: false,
            pack_count: 0,
        });
        drop(ledger);
        let compacted = self.with_failing_reads(compact);
        self.ledger.lock().compaction = None;
        self.allow_if_faulted(compacted.and_then(|has_run| {
            if has_run {
                self.ledger.lock().saved_receipt_count = receipt_count;
                let (still_loaded, pieces_left) =
                    (driver.loaded_sessions()?, driver.piece_count()?);
                let unloaded = loaded?.into_iter().filter(|key| !still_loaded.contains(key));
                let (piece_count, depth) = (piece_count?, driver.catalog_depth()?);
                let tally = &mut self.ledger.lock().tally;
                tally.compactions += 1;
                tally.unloaded_sessions += unloaded.count() as u64;
                tally.deep_catalogs += u64::from(depth >= DEEP_CATALOG_PAGES);
                tally.stored_pieces += pieces_left.saturating_sub(piece_count);
                tally.collected_pieces += piece_count.saturating_sub(pieces_left);
            }
            Ok(())
        }))
    }

    pub(super) fn purge(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let write_count = self.ledger.lock().tally.writes;
        self.compact(driver, || store.purge().wait().map(|()| true))?;
        let mut ledger = self.ledger.lock();
        if ledger.has_faulted {
            return Ok(());
        }
        // What a write removes in the middle of a purge is left for the next.
        if ledger.tally.writes == write_count {
            ledger.tally.searched_purges += 1;
            check_values_are_gone(&self.disk, &ledger.timeline.present().model)?;
        }
        check_removals(&self.disk)
    }

    pub(super) fn before_stage_of_compaction(&self, stage: Stage) {
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        let Some(compaction) = &mut ledger.compaction else { return };
        if stage == Stage::Batch {
            let is_sweeping = compaction.stage == Some(Stage::Sweep);
            ledger.tally.batches_moved_by_sweeps += u64::from(is_sweeping);
            return;
        }
        if stage != Stage::Install {
            (compaction.stage, compaction.pack_count) = (Some(stage), 0);
        }
        drop(guard);
        self.maybe_interrupt(stage == Stage::Install);
    }

    pub(super) fn before_step_of_compaction(&self, step: Step<'_>) {
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        let Some(compaction) = &mut ledger.compaction else { return };
        if step.kind == StepKind::Create && step.name.starts_with("pack") {
            compaction.pack_count += 1;
            // A checkpoint has one pack for entries, and one for pieces.
            ledger.tally.pack_rollovers += u64::from(compaction.pack_count > 2);
        }
        drop(guard);
        // At the other steps, the compaction may be holding writes off.
        let is_retiring = matches!(step.kind, StepKind::Rename | StepKind::Remove)
            && step.name.starts_with("segment");
        let is_own_file =
            ["pack", "catalog", "draft"].iter().any(|kind| step.name.starts_with(kind));
        if is_retiring || is_own_file {
            self.maybe_interrupt(false);
        }
    }

    fn maybe_interrupt(&self, is_installing: bool) {
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        let Some(compaction) = &mut ledger.compaction else { return };
        let odds = compaction.write_odds.filter(|_| !compaction.is_interrupted);
        // An install has few chances, and is where a write is most likely to be missed.
        if !odds.is_some_and(|odds| ledger.dice.one_in(if is_installing { 2 } else { odds })) {
            return;
        }
        if let Some(count) = compaction.write_count(is_installing, &mut ledger.tally) {
            *count += 1;
        }
        compaction.is_interrupted = true;
        drop(guard);
        self.write_meanwhile();
        if let Some(compaction) = &mut self.ledger.lock().compaction {
            compaction.is_interrupted = false;
        }
    }
}
