//! Runs a compaction or a purge, and has the live state take up its result.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{Engine, Live};
use crate::{
    Error, Result,
    command::{Action, Command},
    compaction::{Budget, Compacted, Compactor, Depth, Pace},
    projection::Image,
};

/// How many sessions are changed in one hold of a lock.
const SESSIONS_AT_ONCE: usize = 256;

impl Engine {
    pub(super) fn compact(&self, depth: Depth) -> Result<()> {
        self.check_writable()?;
        let mut compactor = self.compactor.lock();
        let is_tight = self.room.check_growth().is_err() || self.room.is_tight();
        let mut compacted = self.compact_in_passes(&mut compactor, depth, is_tight);
        // A quota does not show in the free space, and other programs write too.
        if !is_tight && compacted.as_ref().is_err_and(Error::is_lack_of_space) {
            self.room.declare_full();
            compacted = self.compact_in_passes(&mut compactor, depth, true);
        }
        compactor.has_failed = compacted.is_err();
        if depth == Depth::Purge {
            compactor.purge_failed = compacted.is_err().then(|| self.now());
        }
        self.room.refill();
        compacted
            .map_err(|error| if error.is_lack_of_space() { self.room.shortfall() } else { error })
    }

    /// A purge that has no room to rewrite all its packs at once takes several passes, each of which
    /// frees the room for the next.
    fn compact_in_passes(
        &self,
        compactor: &mut Compactor,
        depth: Depth,
        is_tight: bool,
    ) -> Result<()> {
        let depth = if is_tight { depth.max(Depth::Full) } else { depth };
        let mut must_rewrite = false;
        loop {
            if is_tight {
                self.read()?.write_failure.clone().map_or(Ok(()), Err)?;
                compactor.drop_older(&self.spares)?;
            }
            let budget = Budget {
                free_bytes: self.room.bytes_for_packs(),
                pack_bytes: self.room.step_bytes(),
                is_tight,
                must_rewrite,
            };
            let is_complete = self.compact_once(compactor, depth, budget)?;
            let unfolded_bytes = self.read()?.projections.backlog.size_bytes;
            self.room.measure(unfolded_bytes)?;
            // What the pass has freed is needed for the next, before another program takes it.
            self.room.refill();
            if is_complete || depth != Depth::Purge {
                return Ok(());
            }
            must_rewrite = true;
        }
    }

    /// Returns whether the budget had room for every pack that should be rewritten.
    fn compact_once(
        &self,
        compactor: &mut Compactor,
        depth: Depth,
        budget: Budget,
    ) -> Result<bool> {
        if depth > Depth::Routine {
            // The next segment must not be a recycled file, which holds old records.
            self.spares.clear()?;
        }
        let began = self.now();
        let mut committer = self.committer.lock();
        let running = committer.as_mut().ok_or(Error::Closed)?;
        if depth > Depth::Routine {
            self.spares.remove_strays()?;
        }
        let first_segment = running.seal(self)?;
        let backlog = self.change(|live| Ok(live.projections.restart_backlog()))?;
        let (mut image, shelf) =
            self.read().map(|live| (live.projections.image(), live.shelf.clone()))?;
        drop(committer);

        image.sort();
        let is_behind = backlog.size_bytes / 3 >= self.due_bytes(compactor) / 2;
        let pace = Pace::new(&self.compaction_signal, is_behind);
        let compacted = compactor.fold(&image, &shelf, first_segment, depth, budget, pace);
        let compacted =
            compacted.inspect_err(|_| self.live.write().projections.restore_backlog(backlog))?;
        drop(shelf);
        let removals = image.globals.unpurged_since.map(|_| image.globals.removals);
        let twin =
            (depth > Depth::Routine).then(|| compactor.publish_twin(&image, &compacted, budget));
        self.take_up(compactor, image, &compacted, first_segment)?;
        twin.transpose()?;
        compactor.retire(&self.spares, depth)?;
        if depth > Depth::Routine {
            self.spares.clear()?;
        }
        self.counters.compactions.fetch_add(1, Relaxed);
        if let Some(removals) = removals.filter(|_| depth == Depth::Purge && compacted.is_complete)
        {
            self.commit_now(vec![Command::global(self.now(), Action::Purged { removals, began })])?;
        }
        Ok(compacted.is_complete)
    }

    /// Points the projections at the new packs, a few sessions at a time so that writes go on.
    fn take_up(
        &self,
        compactor: &mut Compactor,
        image: Image,
        Compacted { histories, packs, .. }: &Compacted,
        first_segment: u64,
    ) -> Result<()> {
        let by_number = || packs.iter().map(|pack| (pack.reference.number, pack.clone()));
        self.change(|live| {
            Arc::make_mut(&mut live.shelf).packs.extend(by_number());
            Ok(())
        })?;
        // The image goes first: a session that it still held would have to be copied.
        let moved: Vec<_> = (image.sessions.into_iter())
            .filter_map(|s| {
                Some((s.key.clone(), s.incarnation(), histories.get(&s.incarnation())?))
            })
            .collect();
        for some in moved.chunks(SESSIONS_AT_ONCE) {
            self.change(|Live { projections, .. }| {
                for (key, incarnation, history) in some {
                    projections.relocate(key, *incarnation, history, first_segment);
                }
                Ok(())
            })?;
        }
        // Unmapping is slow, so the old files are dropped outside the lock.
        let _old_shelf = self.change(|live| {
            live.projections.relocate_forks(histories, first_segment);
            let old_shelf = live.shelf.clone();
            let shelf = Arc::make_mut(&mut live.shelf);
            shelf.packs = by_number().collect();
            let sealed = old_shelf.segments.range(..first_segment);
            compactor.unshelved.extend(sealed.map(|(number, s)| (*number, Arc::downgrade(s))));
            shelf.segments = shelf.segments.split_off(&first_segment);
            Ok(old_shelf)
        })?;
        Ok(())
    }
}
