//! Bounds the log that compaction has still to publish, and the memory that it holds. It says when
//! writes have to wait.
//!
//! The bound follows from the *threshold*, which is how much log makes a compaction due. So whenever
//! a write waits, a compaction is running or due.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::queue::Queue;
use crate::{primitives::Mutex, storage::projection::Backlog};

/// Up to this many times the threshold, no write waits.
const FREE_THRESHOLDS: u64 = 2;
/// Beyond that, a compaction has to copy this many bytes for each byte that is written. So writers
/// wait often and briefly, and not once for the whole compaction.
const COPIED_PER_WRITTEN: u64 = 2;
/// Beyond this many times the threshold, writes wait until a compaction has been published.
const MOST_THRESHOLDS: u64 = 3;
const NO_LIMIT: u64 = u64::MAX;

pub(in crate::engine) struct LogBound {
    /// The backlog, and the records that a running compaction has taken from it.
    log_bytes: AtomicU64,
    /// The memory that those hold.
    memory_bytes: AtomicU64,
    /// How much of it makes a compaction due.
    memory_threshold_bytes: u64,
    /// What [`Progress::limit_bytes`] gives, for reading without a lock.
    limit_bytes: AtomicU64,
    progress: Mutex<Progress>,
    has_waiting_writes: AtomicBool,
    slowed_count: AtomicU64,
    /// Its thread is woken when waiting writes may have room.
    queue: Arc<Queue>,
}

/// How compaction is doing.
#[derive(Default)]
struct Progress {
    /// `None` until a thread is there to compact, so always in a driven store.
    threshold_bytes: Option<u64>,
    /// What the running compaction has copied.
    copied_bytes: u64,
    /// Whether the last compaction failed. The next may fail too, so nobody waits for it.
    has_failed: bool,
}

impl Progress {
    fn limit_bytes(&self) -> u64 {
        let Some(threshold_bytes) = self.threshold_bytes.filter(|_| !self.has_failed) else {
            return NO_LIMIT;
        };
        let free_bytes = threshold_bytes.saturating_mul(FREE_THRESHOLDS);
        let most_bytes = threshold_bytes.saturating_mul(MOST_THRESHOLDS);
        free_bytes.saturating_add(self.copied_bytes / COPIED_PER_WRITTEN).min(most_bytes)
    }
}

impl LogBound {
    pub(super) fn new(queue: Arc<Queue>, memory_threshold_bytes: u64) -> Self {
        Self {
            log_bytes: AtomicU64::new(0),
            memory_bytes: AtomicU64::new(0),
            memory_threshold_bytes,
            limit_bytes: AtomicU64::new(NO_LIMIT),
            progress: Mutex::default(),
            has_waiting_writes: AtomicBool::new(false),
            slowed_count: AtomicU64::new(0),
            queue,
        }
    }

    /// Whether a write of any size may follow the `group_bytes` of the open group.
    pub(super) fn has_room(&self, group_bytes: u64) -> bool {
        let limit_bytes = self.limit_bytes.load(Relaxed);
        let memory_limit_bytes = self.memory_threshold_bytes.saturating_mul(MOST_THRESHOLDS);
        limit_bytes == NO_LIMIT
            || (self.log_bytes.load(Relaxed) + group_bytes <= limit_bytes
                && self.memory_bytes.load(Relaxed) <= memory_limit_bytes)
    }

    /// Starts again from the backlog that a recovery has just replayed.
    pub(super) fn restart(&self, backlog: Backlog) {
        self.log_bytes.store(backlog.size_bytes, Relaxed);
        self.memory_bytes.store(backlog.memory_bytes, Relaxed);
        self.change(|progress| progress.has_failed = false);
    }

    /// Returns whether the backlog's memory has just made a compaction due.
    pub(super) fn note_growth(&self, before: Backlog, after: Backlog) -> bool {
        self.log_bytes.fetch_add(after.size_bytes - before.size_bytes, Relaxed);
        self.memory_bytes.fetch_add(after.memory_bytes - before.memory_bytes, Relaxed);
        before.memory_bytes < self.memory_threshold_bytes
            && after.memory_bytes >= self.memory_threshold_bytes
    }

    pub fn has_waiting_writes(&self) -> bool {
        self.has_waiting_writes.load(Relaxed)
    }

    pub(super) fn set_has_waiting_writes(&self, has_waiting_writes: bool) {
        self.has_waiting_writes.store(has_waiting_writes, Relaxed);
    }

    /// How many writes have had to wait since the store was opened.
    pub fn slowed_count(&self) -> u64 {
        self.slowed_count.load(Relaxed)
    }

    pub(super) fn note_slowed(&self) {
        self.slowed_count.fetch_add(1, Relaxed);
    }

    pub fn set_threshold(&self, threshold_bytes: u64) {
        self.change(|progress| progress.threshold_bytes = Some(threshold_bytes));
    }

    /// The running compaction has copied this much more.
    pub fn note_copied(&self, size_bytes: u64) {
        self.change(|progress| progress.copied_bytes += size_bytes);
    }

    /// A snapshot that covers this backlog has been published.
    pub fn note_published(&self, backlog: Backlog) {
        self.change(|progress| progress.copied_bytes = 0);
        self.log_bytes.fetch_sub(backlog.size_bytes, Relaxed);
        self.memory_bytes.fetch_sub(backlog.memory_bytes, Relaxed);
        self.wake_waiting_writes();
    }

    /// A compaction has ended, with this result.
    pub fn note_ended(&self, result: &crate::Result<()>) {
        self.change(|progress| {
            progress.copied_bytes = 0;
            progress.has_failed = result.is_err();
        });
    }

    fn change(&self, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.progress.lock();
        change(&mut progress);
        let limit_bytes = progress.limit_bytes();
        let earlier_limit_bytes = self.limit_bytes.swap(limit_bytes, Relaxed);
        drop(progress);
        if limit_bytes > earlier_limit_bytes {
            self.wake_waiting_writes();
        }
    }

    fn wake_waiting_writes(&self) {
        if self.has_waiting_writes() {
            self.queue.wake();
        }
    }
}
