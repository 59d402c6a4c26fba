//! Owns the log. It ends each group by writing it, syncing it and applying it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{group::Group, log_bound::LogBound, queue::Queue, waiter::Waiter};
use crate::{
    Error, Result, SessionKey, Timestamp,
    engine::{
        clock::StoreClock,
        live::{Live, LiveState},
        watchers::Watchers,
    },
    files::{
        Dir, DiskSpace, SegmentNumber, WhenFull,
        disk::ClaimLost,
        log::{Log, LogAddress},
        tree::Reach,
    },
    model::Sizes,
    operations::{HeadAfter, SessionHistory},
    primitives::Signal,
    storage::{
        projection::{Backlog, Loaded, Record},
        stored::SessionHead,
    },
};

/// The other parts of the engine that a commit has to reach.
#[derive(Clone)]
pub(in crate::engine) struct Neighbours {
    pub dir: Dir,
    pub clock: Arc<StoreClock>,
    pub live: Arc<LiveState>,
    pub space: Arc<DiskSpace>,
    pub watchers: Arc<Watchers>,
    /// Raised when a compaction may have become due.
    pub compaction_signal: Arc<Signal>,
}

#[derive(Default)]
pub(super) struct Counters {
    pub records: AtomicU64,
    pub groups: AtomicU64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct LastSync {
    pub duration: Duration,
    /// How many commands were queued when it ended.
    pub queued_count: usize,
}

pub(super) struct GroupWriter {
    log: Log,
    neighbours: Neighbours,
    counters: Arc<Counters>,
    queue: Arc<Queue>,
    bound: Arc<LogBound>,
    is_buffered: bool,
    last_sync: LastSync,
    has_written_since_tick: bool,
    pub sizes: Sizes,
    pub open: Group,
}

impl GroupWriter {
    pub fn new(
        mut log: Log,
        live: &mut Live,
        neighbours: Neighbours,
        counters: Arc<Counters>,
        queue: Arc<Queue>,
        bound: Arc<LogBound>,
    ) -> Self {
        show_new_segments(&mut log, live);
        live.write_failure = log.check().err();
        bound.restart(live.projections.backlog());
        Self {
            log,
            neighbours,
            counters,
            queue,
            bound,
            is_buffered: false,
            last_sync: LastSync::default(),
            has_written_since_tick: false,
            sizes: live.projections.sizes,
            open: Group::new(live.projections.store_meta.clone()),
        }
    }

    /// Makes it answer before it syncs, and leave the syncs to [`GroupWriter::tick`].
    pub fn buffered(self) -> Self {
        Self { is_buffered: true, ..self }
    }

    pub fn live(&self) -> &LiveState {
        &self.neighbours.live
    }

    pub fn now(&self) -> Timestamp {
        self.neighbours.clock.now()
    }

    pub fn last_sync(&self) -> LastSync {
        self.last_sync
    }

    pub fn log_end(&self) -> LogAddress {
        self.log.end()
    }

    /// Fails if the log has stopped. Before each group, it also checks that the directory is still
    /// this store's.
    pub fn check_takes_writes(&mut self) -> Result<()> {
        if self.open.is_empty() {
            self.log.check_in_place().inspect_err(|_| self.publish_failure())?;
        }
        self.log.check()
    }

    /// A session's head after every command so far.
    pub fn head(&mut self, key: &SessionKey, reach: Reach) -> Result<Option<SessionHead>> {
        match self.open.forecast(key) {
            Some(HeadAfter::Known(head)) => return Ok(Some(head)),
            Some(HeadAfter::Missing) => return Ok(None),
            Some(HeadAfter::Unknown) => self.apply_open_group()?,
            None => {}
        }
        self.load(key, reach)
    }

    /// Brings a session and its owners into the projections, so that applying the group reads no file.
    /// Returns the head that the session has there.
    pub fn load(&self, key: &SessionKey, reach: Reach) -> Result<Option<SessionHead>> {
        let live = self.live().read()?;
        if let Some(stored) = live.projections.loaded_session(key.parts()) {
            return Ok(stored.map(|stored| stored.meta.head));
        }
        let moment = live.moment();
        drop(live);
        let loaded = moment.lookup(reach).load(key)?;
        // A change to the projections would have to copy what this still shares with them.
        drop(moment);
        self.add_loaded(key, loaded)
    }

    /// As [`GroupWriter::load`], with what another thread has read for it, unless that is out of date.
    pub fn finish_loading(&self, key: &SessionKey, loaded: Loaded) -> Result<()> {
        let is_current = self.live().read()?.lookup(Reach::Memory).is_current(key, &loaded);
        if is_current { self.add_loaded(key, loaded) } else { self.load(key, Reach::Disk) }
            .map(drop)
    }

    fn add_loaded(&self, key: &SessionKey, loaded: Loaded) -> Result<Option<SessionHead>> {
        self.live().change(|Live { projections, .. }| {
            let before = projections.backlog();
            projections.add_loaded(key, loaded);
            self.note_growth(before, projections.backlog());
            Ok(projections.session(key).map(|stored| stored.meta.head))
        })
    }

    fn note_growth(&self, before: Backlog, after: Backlog) {
        if self.bound.note_growth(before, after) {
            self.neighbours.compaction_signal.raise();
        }
    }

    /// A session's history after every command so far.
    pub fn history(&mut self, key: &SessionKey) -> Result<Option<SessionHistory>> {
        if self.open.forecast(key).is_some() {
            self.apply_open_group()?;
        }
        self.load(key, Reach::Disk)?;
        let live = self.live().read()?;
        let stored = live.projections.session(key).cloned();
        Ok(stored.map(|stored| SessionHistory { stored, files: live.files.clone() }))
    }

    /// Ends the group early, for a command that has to see its results.
    pub fn apply_open_group(&mut self) -> Result<()> {
        self.finish();
        self.log.check()
    }

    /// Makes every command so far durable, even in a buffered store.
    pub fn sync(&mut self) -> Result<()> {
        self.finish();
        self.log.sync().inspect_err(|_| self.publish_failure())
    }

    /// Adds a command's records, once the log is sure to have room for them. So a full disk refuses
    /// one command, which stores nothing, and does not stop the log.
    pub fn push(&mut self, records: &[Record<'_>], when_full: WhenFull) -> Result<()> {
        if when_full == WhenFull::Refuse {
            self.neighbours.space.check_growth()?;
        }
        let first = self.open.frames.frame_count();
        records.iter().for_each(|record| self.open.frames.push(record));
        if self.log.fits(&self.open.frames) {
            return Ok(());
        }
        // The earlier commands go into the present segment, and this one starts the next.
        let own = self.open.frames.split_off(first);
        self.finish();
        if let Err(error) = self.log.make_room(&own, when_full) {
            self.publish_failure();
            self.neighbours.compaction_signal.raise();
            return Err(error);
        }
        self.open.frames = own;
        Ok(())
    }

    /// Adds a decided command, whose answer is sent when the group ends.
    pub fn add(&mut self, waiter: Waiter) {
        self.open.add(waiter);
        if self.open.must_end(self.sizes.group_bytes) {
            self.finish();
        }
    }

    /// Makes the group durable, applies it, and answers its commands.
    pub fn finish(&mut self) {
        if self.open.is_empty() {
            return;
        }
        let outcome = if self.open.frames.frame_count() == 0 {
            // With nothing to write, the answers do not depend on the log.
            self.neighbours.live.read().map(|live| self.open.answer(&live.projections))
        } else {
            self.write().and_then(|()| self.apply())
        };
        if let Err(error) = outcome {
            self.publish_failure();
            self.open.fail(&error);
        }
        match self.open.changes_other_sessions() {
            true => self.neighbours.watchers.wake_all(),
            false => self.neighbours.watchers.wake(self.open.changed_keys()),
        }
        self.open.clear();
    }

    fn write(&mut self) -> Result<()> {
        self.has_written_since_tick = true;
        self.log.write(&mut self.open.frames)?;
        if !self.is_buffered {
            let start = Instant::now();
            self.log.sync()?;
            self.last_sync = LastSync { duration: start.elapsed(), queued_count: self.queue.len() };
        }
        self.neighbours.space.note_logged(self.open.frames.size_bytes() as u64);
        // The directory may have been removed or replaced while the group was being written.
        self.log.check_in_place()
    }

    fn apply(&mut self) -> Result<()> {
        debug_assert!(
            self.is_buffered || self.log.is_synced(),
            "nothing shows before it is durable"
        );
        let (before, after) = self.neighbours.live.change(|live| {
            if !self.log.started.is_empty() {
                show_new_segments(&mut self.log, live);
                self.neighbours.compaction_signal.raise();
            }
            self.counters.records.fetch_add(self.open.frames.frame_count() as u64, Relaxed);
            self.counters.groups.fetch_add(1, Relaxed);
            let before = live.projections.backlog();
            self.open.apply_and_answer(&mut live.projections, &self.neighbours.dir)?;
            Ok((before, live.projections.backlog()))
        })?;
        self.note_growth(before, after);
        Ok(())
    }

    /// Syncs buffered writes. If nothing was written since the last tick, writes a sync marker.
    pub fn tick(&mut self) {
        let ticked = if std::mem::take(&mut self.has_written_since_tick) {
            self.log.sync().and_then(|()| self.log.check_in_place())
        } else {
            self.log.check_in_place().and_then(|()| self.log.write_sync_marker())
        };
        if ticked.is_err() {
            self.publish_failure();
        }
    }

    /// Makes the active segment an empty one, and returns its number.
    pub fn seal(&mut self) -> Result<SegmentNumber> {
        debug_assert!(self.open.is_empty(), "a segment is sealed only between groups");
        let number = self.log.seal().inspect_err(|_| self.publish_failure())?;
        self.neighbours.live.change(|live| {
            show_new_segments(&mut self.log, live);
            Ok(number)
        })
    }

    /// Takes no more writes, because of `error`.
    pub fn stop(&mut self, error: &Error) {
        if self.log.check().is_ok() {
            self.log.stop(error);
            self.publish_failure();
        }
    }

    /// Lets the rest of the engine know whether the log has stopped, and why.
    fn publish_failure(&self) {
        self.live().set_write_failure(self.log.check().err());
        if self.neighbours.dir.lost_claim() == Some(ClaimLost::Overwritten) {
            // Reads would give old data, or whatever the files now hold.
            self.live().stop_reads();
        }
    }

    pub fn close(self) -> Result<()> {
        self.log.close()
    }
}

/// Adds the segments that the log has started to the files that readers use.
fn show_new_segments(log: &mut Log, live: &mut Live) {
    for segment in log.started.drain(..) {
        Arc::make_mut(&mut live.files).segments.insert(segment.number, segment);
    }
}
