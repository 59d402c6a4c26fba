//! Compaction, purging and expiry, and when each is due.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{Engine, Live};
use crate::{
    Error, Result, SessionKey,
    command::{Action, Command},
    compaction::{Compacted, Compactor, Depth, Pace},
    projection::Image,
};

/// Each open starts a segment, so this many make a compaction due whatever their size.
const MOST_SEGMENTS: usize = 32;
/// The log may grow to this many times the snapshot, so that snapshots cost a fixed share.
const LOG_PER_SNAPSHOT: u64 = 4;
/// A trickle of writes waits longer for a larger snapshot, so that it rewrites this much at most in each wait.
const SNAPSHOT_BYTES_A_WAIT: u64 = 4 << 20;
/// How many sessions are changed, or expired, in one hold of a lock.
const SESSIONS_AT_ONCE: usize = 256;

impl Engine {
    /// How much log makes a compaction due.
    fn due_bytes(&self, compactor: &Compactor) -> u64 {
        self.options.compact_after_bytes.max(compactor.snapshot_bytes * LOG_PER_SNAPSHOT)
    }

    pub(super) fn due_compaction(&self) -> Result<Option<Depth>> {
        let compactor = self.compactor.lock();
        let (snapshot_bytes, purge_failed) = (compactor.snapshot_bytes, compactor.purge_failed);
        let due_bytes = self.due_bytes(&compactor);
        drop(compactor);
        let (now, options, live) = (self.now(), &self.options, self.read()?);
        let (backlog, globals) = (live.projections.backlog, live.projections.globals);
        let is_crowded = live.shelf.segments.len() as u64
            > MOST_SEGMENTS as u64 + due_bytes / u64::from(self.spares.full_bytes);
        // A purge that keeps failing must leave turns for the compactions that can work.
        let may_purge = purge_failed.is_none_or(|failed| failed + options.compact_after <= now);
        Ok(
            if may_purge
                && globals.unpurged_since.is_some_and(|since| since + options.purge_after <= now)
            {
                Some(Depth::Purge)
            } else {
                let wait = options
                    .compact_after
                    .saturating_mul((snapshot_bytes / SNAPSHOT_BYTES_A_WAIT).max(1) as u32);
                let is_old = backlog.since.is_some_and(|since| since + wait <= now);
                (backlog.size_bytes >= due_bytes || is_old || is_crowded).then_some(Depth::Routine)
            },
        )
    }

    pub(super) fn compact(&self, depth: Depth) -> Result<()> {
        self.check_writable()?;
        let mut compactor = self.compactor.lock();
        let compacted = self.compact_with(&mut compactor, depth);
        if depth == Depth::Purge {
            compactor.purge_failed = compacted.is_err().then(|| self.now());
        }
        compacted
    }

    fn compact_with(&self, compactor: &mut Compactor, depth: Depth) -> Result<()> {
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
        let compacted = compactor.fold(&image, &shelf, first_segment, depth, pace);
        let compacted =
            compacted.inspect_err(|_| self.live.write().projections.restore_backlog(backlog))?;
        drop(shelf);
        let removals = image.globals.unpurged_since.map(|_| image.globals.removals);
        self.take_up(compactor, image, &compacted, first_segment)?;
        compactor.retire(&self.spares, depth)?;
        if depth > Depth::Routine {
            self.spares.clear()?;
        }
        self.counters.compactions.fetch_add(1, Relaxed);
        if let Some(removals) = removals.filter(|_| depth == Depth::Purge) {
            self.commit_now(vec![Command::global(self.now(), Action::Purged { removals, began })])?;
        }
        Ok(())
    }

    /// Points the projections at the new packs, a few sessions at a time so that writes go on.
    fn take_up(
        &self,
        compactor: &mut Compactor,
        image: Image,
        Compacted { histories, packs }: &Compacted,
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

    /// Some of the sessions whose time to live has run out.
    pub(super) fn expired(&self) -> Result<Vec<SessionKey>> {
        let now = self.now();
        Ok(self.read()?.projections.expired(now).take(SESSIONS_AT_ONCE).cloned().collect())
    }

    /// Deletes some of the sessions that have expired. Returns whether there may be more.
    pub(super) fn expire_some(&self) -> Result<bool> {
        let keys = if self.options.is_replica { Vec::new() } else { self.expired()? };
        let (may_be_more, now) = (keys.len() == SESSIONS_AT_ONCE, self.now());
        if !keys.is_empty() {
            self.commit_now(
                keys.into_iter().map(|key| Command::new(key, now, Action::Expire)).collect(),
            )?;
        }
        Ok(may_be_more)
    }

    pub(super) fn expire_all(&self) -> Result<()> {
        while self.expire_some()? {}
        Ok(())
    }
}
