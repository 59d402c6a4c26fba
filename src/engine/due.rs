//! When a compaction or a purge is due, and who runs it if the store is only ever open briefly.

use std::time::Duration;

use super::Engine;
use crate::{
    Result, Timestamp,
    compaction::{Compactor, Depth},
};

/// Each open starts a segment, so this many make a compaction due whatever their size.
const MOST_SEGMENTS: u64 = 32;
/// The log may grow to this many times the snapshot, so that snapshots cost a fixed share.
const LOG_PER_SNAPSHOT: u64 = 4;
/// A trickle of writes waits longer for a larger snapshot, so that it rewrites this much at most in each wait.
const SNAPSHOT_BYTES_A_WAIT: u64 = 4 << 20;
/// On a full disk, this much log is worth folding.
const WORTHWHILE_LOG_BYTES: u64 = 64 << 10;
/// A stored time that is further ahead than this was taken from a wrong clock.
const MOST_CLOCK_DIFFERENCE: Duration = Duration::from_secs(120);
/// A store that is closed sooner than this has not given its background thread a fair chance.
const SHORT_RUN: Duration = Duration::from_secs(60);
/// A store of up to this size is purged within a moment.
const SMALL_STORE_BYTES: u64 = 32 << 20;

impl Engine {
    /// How much log makes a compaction due.
    pub(super) fn due_bytes(&self, compactor: &Compactor) -> u64 {
        let by_snapshot = compactor.snapshot_bytes * LOG_PER_SNAPSHOT;
        let due_bytes = self.options.compact_after_bytes.max(by_snapshot);
        if self.room.is_roomy() { due_bytes } else { due_bytes.min(self.room.step_bytes()) }
    }

    /// How many segments make a compaction due.
    fn due_segment_count(&self, compactor: &Compactor) -> u64 {
        MOST_SEGMENTS + self.due_bytes(compactor) / u64::from(self.spares.full_bytes)
    }

    /// Whether `wait` has passed since a stored time. When in doubt it has, since an early
    /// compaction does no harm and a late purge does.
    fn has_passed(&self, wait: Duration, since: Timestamp) -> bool {
        let now = if since < self.opened { self.latest_now() } else { self.now() };
        since + wait <= now || since > now + MOST_CLOCK_DIFFERENCE
    }

    pub(super) fn due_compaction(&self) -> Result<Option<Depth>> {
        let (compactor, options) = (self.compactor.lock(), &self.options);
        let live = self.read()?;
        let (backlog, unpurged_since) =
            (live.projections.backlog, live.projections.globals.unpurged_since);
        let segment_count = live.shelf.segments.len() as u64;
        drop(live);

        let is_full = self.room.check_growth().is_err();
        // A purge that keeps failing must leave turns for the compactions that can work.
        let may_purge = (compactor.purge_failed)
            .is_none_or(|failed| self.has_passed(options.compact_after, failed));
        let is_purge_due = |since| is_full || self.has_passed(options.purge_after, since);
        if may_purge && unpurged_since.is_some_and(is_purge_due) {
            return Ok(Some(Depth::Purge));
        }
        let may_free_space = compactor.may_keep_older_files
            || backlog.size_bytes >= WORTHWHILE_LOG_BYTES
            || (unpurged_since.is_some() && backlog.size_bytes > 0);
        let waits = (compactor.snapshot_bytes / SNAPSHOT_BYTES_A_WAIT).max(1) as u32;
        let wait = options.compact_after.saturating_mul(waits);
        let is_due = (is_full && may_free_space)
            || backlog.size_bytes >= self.due_bytes(&compactor)
            || backlog.since.is_some_and(|since| self.has_passed(wait, since))
            || segment_count > self.due_segment_count(&compactor);
        Ok(is_due.then_some(Depth::Routine))
    }

    /// Compacts or purges if that is due, and returns whether it was.
    pub(super) fn compact_if_due(&self) -> Result<bool> {
        Ok(self.due_compaction()?.map(|depth| self.compact(depth)).transpose()?.is_some())
    }

    /// Closing abandons a compaction. A short run finishes it first, or a store that only ever sees
    /// short runs would never be compacted.
    pub(super) fn compact_after_short_run(&self) -> Result<()> {
        let is_working = self.read()?.write_failure.is_none() && self.dir.lost_claim().is_none();
        if is_working && self.now() < self.opened + SHORT_RUN {
            self.compact_if_due()?;
        }
        Ok(())
    }

    /// Runs that are killed do not finish a compaction either. So opening waits for one that many
    /// runs have left undone, and for a purge that takes only a moment.
    pub(super) fn compact_if_overdue(&self) -> Result<()> {
        let segment_count = self.read()?.shelf.segments.len() as u64;
        let is_overdue =
            segment_count > self.due_segment_count(&self.compactor.lock()) + MOST_SEGMENTS;
        match self.due_compaction()? {
            Some(depth) if is_overdue => self.compact(depth),
            Some(Depth::Purge) if self.room.store_bytes() <= SMALL_STORE_BYTES => {
                self.compact(Depth::Purge)
            }
            _ => Ok(()),
        }
    }
}
