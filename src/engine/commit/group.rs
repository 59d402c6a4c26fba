//! The open group: commands that have been decided, and will share one write and one sync.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use hashbrown::{HashMap, HashSet};

use super::{
    queue::{Queue, ReplySender},
    waiter::Waiter,
};
use crate::{
    Error, Result, SessionKey,
    engine::{
        live::{Live, LiveState},
        watchers::Watchers,
    },
    files::{
        Dir, DiskSpace, Purpose, SegmentNumber,
        disk::ClaimLost,
        log::{FrameBatch, Log, LogAddress},
    },
    model::RequestId,
    operations::{Answer, Forecast, HeadAfter, Reply, SessionHistory},
    primitives::Signal,
    storage::projection::{Record, SessionHead, StoreMeta},
};

/// A group is ended at this size, which bounds its buffer and the wait of its first command.
const GROUP_BYTES: usize = 8 << 20;

/// The other parts of the engine that a commit has to reach.
#[derive(Clone)]
pub(in crate::engine) struct Neighbours {
    pub dir: Dir,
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
    is_buffered: bool,
    last_sync: LastSync,
    has_written_since_tick: bool,

    frames: FrameBatch,
    waiters: Vec<Waiter>,
    /// What the group will make of the sessions that it changes.
    forecast_heads: HashMap<SessionKey, HeadAfter>,
    /// The live one, except that it counts the incarnations that the group has taken.
    store_meta: StoreMeta,
    request_ids: HashSet<RequestId>,
    /// Whether no other command can be decided until the group has been applied.
    must_end: bool,
}

impl GroupWriter {
    pub fn new(
        mut log: Log,
        live: &mut Live,
        neighbours: Neighbours,
        counters: Arc<Counters>,
        queue: Arc<Queue>,
    ) -> Self {
        show_new_segments(&mut log, live);
        live.write_failure = log.check().err();
        Self {
            log,
            neighbours,
            counters,
            queue,
            is_buffered: false,
            last_sync: LastSync::default(),
            has_written_since_tick: false,
            frames: FrameBatch::default(),
            waiters: Vec::new(),
            forecast_heads: HashMap::new(),
            store_meta: live.projections.store_meta,
            request_ids: HashSet::new(),
            must_end: false,
        }
    }

    /// Makes it answer before it syncs, and leave the syncs to [`GroupWriter::tick`].
    pub fn buffered(self) -> Self {
        Self { is_buffered: true, ..self }
    }

    pub fn live(&self) -> &LiveState {
        &self.neighbours.live
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn last_sync(&self) -> LastSync {
        self.last_sync
    }

    pub fn log_end(&self) -> LogAddress {
        self.log.end()
    }

    pub fn store_meta(&self) -> StoreMeta {
        self.store_meta
    }

    /// Fails if the log has stopped. Before each group, it also checks that the directory is still
    /// this store's.
    pub fn check_takes_writes(&mut self) -> Result<()> {
        if self.is_empty() {
            self.log.check_in_place().inspect_err(|_| self.publish_failure())?;
        }
        self.log.check()
    }

    /// A session's head after every command so far.
    pub fn head(&mut self, key: &SessionKey) -> Result<Option<SessionHead>> {
        match self.forecast_heads.get(key) {
            Some(HeadAfter::Known(head)) => return Ok(Some(*head)),
            Some(HeadAfter::Missing) => return Ok(None),
            Some(HeadAfter::Unknown) => self.apply_open_group()?,
            None => {}
        }
        Ok(self.live().read()?.projections.session(key).map(|stored| stored.meta.head))
    }

    /// A session's history after every command so far.
    pub fn history(&mut self, key: &SessionKey) -> Result<Option<SessionHistory>> {
        if self.forecast_heads.contains_key(key) {
            self.apply_open_group()?;
        }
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
    pub fn push(&mut self, records: &[Record<'_>], purpose: Purpose) -> Result<()> {
        if purpose == Purpose::Growth {
            self.neighbours.space.check_growth()?;
        }
        let first = self.frames.frame_count();
        records.iter().for_each(|record| self.frames.push(record));
        if self.log.fits(&self.frames) {
            return Ok(());
        }
        // The earlier commands go into the present segment, and this one starts the next.
        let own = self.frames.split_off(first);
        self.finish();
        if let Err(error) = self.log.make_room(&own, purpose) {
            self.publish_failure();
            self.neighbours.compaction_signal.raise();
            return Err(error);
        }
        self.frames = own;
        Ok(())
    }

    /// Notes what the records that were just pushed will do.
    pub fn note_forecast(&mut self, key: &SessionKey, forecast: &Forecast) {
        if let Some(incarnation) = forecast.new_incarnation {
            debug_assert_eq!(incarnation, self.store_meta.last_incarnation.next());
            self.store_meta.last_incarnation = incarnation;
        }
        self.forecast_heads.insert(key.clone(), forecast.head_after);
        self.must_end |= forecast.changes_other_sessions;
    }

    pub fn note_request(&mut self, request_id: Option<RequestId>) {
        self.request_ids.extend(request_id);
    }

    pub fn has_request(&self, request_id: RequestId) -> bool {
        self.request_ids.contains(&request_id)
    }

    /// Adds a decided command, whose answer is sent when the group ends.
    pub fn add_waiter(
        &mut self,
        key: SessionKey,
        has_records: bool,
        answer: Result<Answer<Reply>>,
        reply: ReplySender,
    ) {
        self.waiters.push(Waiter::new(key, self.frames.frame_count(), has_records, answer, reply));
        if self.must_end || self.frames.size_bytes() >= GROUP_BYTES {
            self.finish();
        }
    }

    /// Makes the group durable, applies it, and answers its commands.
    pub fn finish(&mut self) {
        if self.is_empty() {
            return;
        }
        let live = self.neighbours.live.clone();
        let outcome = if self.frames.frame_count() == 0 {
            // With nothing to write, the answers do not depend on the log.
            live.read().map(|live| {
                self.waiters.iter_mut().for_each(|waiter| waiter.answer(&live.projections));
            })
        } else {
            self.write().and_then(|()| live.change(|live| self.apply(live)))
        };
        if let Err(error) = outcome {
            self.publish_failure();
            self.waiters.iter_mut().for_each(|waiter| waiter.fail(&error));
        }
        self.neighbours.watchers.wake(self.waiters.iter().filter_map(Waiter::changed_key));
        self.waiters.clear();
        self.frames.clear();
        self.forecast_heads.clear();
        self.request_ids.clear();
        self.must_end = false;
    }

    fn write(&mut self) -> Result<()> {
        self.has_written_since_tick = true;
        self.log.write(&mut self.frames)?;
        if !self.is_buffered {
            let start = Instant::now();
            self.log.sync()?;
            self.last_sync = LastSync { duration: start.elapsed(), queued_count: self.queue.len() };
        }
        self.neighbours.space.note_logged(self.frames.size_bytes() as u64);
        // The directory may have been removed or replaced while the group was being written.
        self.log.check_in_place()
    }

    fn apply(&mut self, live: &mut Live) -> Result<()> {
        debug_assert!(
            self.is_buffered || self.log.is_synced(),
            "nothing shows before it is durable"
        );
        if !self.log.started.is_empty() {
            show_new_segments(&mut self.log, live);
            self.neighbours.compaction_signal.raise();
        }
        self.counters.records.fetch_add(self.frames.frame_count() as u64, Relaxed);
        self.counters.groups.fetch_add(1, Relaxed);
        // The group is durable, and no read can get past the lock before it is applied. So callers
        // are answered first where that is possible, and can prepare their next commands meanwhile.
        self.waiters.iter_mut().for_each(Waiter::answer_if_ready);
        let mut records = self.frames.written();
        let mut applied_count = 0;
        for waiter in &mut self.waiters {
            for (record, address) in records.by_ref().take(waiter.frame_count - applied_count) {
                live.projections.apply(record, address).map_err(|why| {
                    why.at(&self.neighbours.dir.path_of(address.segment), address.offset.into())
                })?;
            }
            applied_count = waiter.frame_count;
            waiter.answer(&live.projections);
        }
        debug_assert!(self.forecasts_were_right(live), "commands were decided on a wrong forecast");
        self.store_meta = live.projections.store_meta;
        Ok(())
    }

    fn forecasts_were_right(&self, live: &Live) -> bool {
        let is_right = |(key, forecast): (&SessionKey, &HeadAfter)| {
            let head = live.projections.session(key).map(|stored| stored.meta.head);
            *forecast == HeadAfter::Unknown || *forecast == head.into()
        };
        // The command that ends a group may have changed the sessions of those before it.
        self.store_meta.last_incarnation == live.projections.store_meta.last_incarnation
            && (self.must_end || self.forecast_heads.iter().all(is_right))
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
        debug_assert!(self.is_empty(), "a segment is sealed only between groups");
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
