//! Decides when a compaction or a purge is due.

use std::{sync::Arc, time::Duration};

use super::{Options, clock::StoreClock, live::LiveState};
use crate::{
    Result, Timestamp,
    files::DiskSpace,
    operations::upkeep::Purge,
    storage::{
        compaction::{CompactionKind, Compactor, KeptMarkers},
        projection::Backlog,
    },
};

/// Each open starts a segment, so this many make a compaction due whatever their size.
const MOST_SEGMENTS: u64 = 32;
/// On a full disk, this much log is worth compacting.
const WORTHWHILE_LOG_BYTES: u64 = 64 << 10;
/// A stored time that is further ahead than this was taken from a wrong clock.
const MOST_CLOCK_DIFFERENCE: Duration = Duration::from_secs(120);
/// A store that is closed sooner than this may not have given its background thread time enough.
const SHORT_RUN: Duration = Duration::from_secs(60);

pub(super) struct Schedule {
    live: Arc<LiveState>,
    space: Arc<DiskSpace>,
    clock: Arc<StoreClock>,
    /// The store's time when it was opened.
    opened: Timestamp,
    segment_bytes: u32,
    compact_after_bytes: u64,
    compact_after_memory_bytes: u64,
    compact_after: Duration,
    purge_after: Duration,
}

impl Schedule {
    pub fn new(
        live: Arc<LiveState>,
        space: Arc<DiskSpace>,
        clock: Arc<StoreClock>,
        segment_bytes: u32,
        options: &Options,
    ) -> Self {
        let &Options { compact_after_bytes, compact_after, purge_after, .. } = options;
        let opened = clock.now();
        Self {
            live,
            space,
            clock,
            opened,
            segment_bytes,
            compact_after_bytes,
            compact_after_memory_bytes: options.compact_after_memory_bytes(),
            compact_after,
            purge_after,
        }
    }

    /// What is due now, if anything. `purge_failed_at` is when the last purge failed, if it did.
    pub fn due(
        &self,
        compactor: &Compactor,
        purge_failed_at: Option<Timestamp>,
    ) -> Result<Option<CompactionKind>> {
        let live = self.live.read()?;
        let backlog = live.projections.backlog();
        let unpurged_since = live.projections.store_meta.unpurged_since;
        let segment_count = live.files.segments.len() as u64;
        let has_other_indexed_keys =
            live.projections.store_meta.indexed_keys != live.files.coverage.indexed_keys;
        drop(live);

        let is_full = self.space.check_growth().is_err();
        // A purge that keeps failing must leave turns for the compactions that can work.
        let may_purge =
            purge_failed_at.is_none_or(|time| self.has_passed(self.compact_after, time));
        let is_purge_due = |since| is_full || self.has_passed(self.purge_after, since);
        if may_purge && unpurged_since.is_some_and(is_purge_due) {
            return Ok(Some(CompactionKind::Purge));
        }
        let may_free_space = compactor.snapshots.may_have_older_files()
            || backlog.size_bytes >= WORTHWHILE_LOG_BYTES
            || (unpurged_since.is_some() && backlog.size_bytes > 0);
        let is_due = (is_full && may_free_space)
            || backlog.size_bytes >= self.due_bytes()
            || backlog.memory_bytes >= self.compact_after_memory_bytes
            || backlog.since.is_some_and(|since| self.has_passed(self.compact_after, since))
            || (has_other_indexed_keys && !is_full)
            || segment_count > self.due_segment_count();
        Ok(is_due.then_some(CompactionKind::Routine))
    }

    /// The purge that is due. On a full disk it keeps no id, since the next would be due at once.
    pub fn purge(&self) -> Purge {
        let is_full = self.space.check_growth().is_err();
        if is_full { Purge::default() } else { Purge::scheduled(self.purge_after) }
    }

    /// It keeps none that [`Schedule::has_passed`] could take for older than it is.
    pub fn markers_kept_by(&self, purge: &Purge) -> KeptMarkers {
        purge.keep_ids_seconds.map_or(KeptMarkers::NONE, |seconds| KeptMarkers {
            after: self.clock.latest_now().shifted(-seconds),
            until: self.clock.now() + MOST_CLOCK_DIFFERENCE,
        })
    }

    /// Whether a backlog is half as much again as what makes a compaction due.
    pub fn is_behind(&self, backlog: Backlog) -> bool {
        backlog.size_bytes / 3 >= self.due_bytes() / 2
            || backlog.memory_bytes / 3 >= self.compact_after_memory_bytes / 2
    }

    /// Whether many runs have ended without finishing the compaction that was due.
    pub fn is_overdue(&self) -> Result<bool> {
        let segment_count = self.live.read()?.files.segments.len() as u64;
        Ok(segment_count > self.due_segment_count() + MOST_SEGMENTS)
    }

    /// Whether the store was opened only a moment ago.
    pub fn is_short_run(&self) -> bool {
        self.clock.now() < self.opened + SHORT_RUN
    }

    /// How much log makes a compaction due.
    pub fn due_bytes(&self) -> u64 {
        let due_bytes = self.compact_after_bytes;
        if self.space.is_roomy() { due_bytes } else { due_bytes.min(self.space.file_limit_bytes()) }
    }

    /// How many segments make a compaction due.
    fn due_segment_count(&self) -> u64 {
        MOST_SEGMENTS + self.due_bytes() / u64::from(self.segment_bytes)
    }

    /// Whether `wait` has passed since a stored time. When in doubt it has, since an early
    /// compaction does no harm and a late purge does.
    fn has_passed(&self, wait: Duration, since: Timestamp) -> bool {
        let now = if since < self.opened { self.clock.latest_now() } else { self.clock.now() };
        since + wait <= now || since > now + MOST_CLOCK_DIFFERENCE
    }
}
