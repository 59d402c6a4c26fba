//! Runs compactions and purges, one at a time.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    clock::StoreClock,
    commit::{Neighbours, Writer},
    install::Installer,
    live::LiveState,
    schedule::Schedule,
    search::SearchSlot,
    stages::Stage,
};
use crate::{
    Error, Result, Timestamp,
    files::{DiskSpace, log::Spares, tree::Reach},
    operations::{Command, Reply, Stamp, upkeep::Purge, writes::OwnStep},
    primitives::{FairMutex, Mutex, MutexGuard, Signal},
    storage::{
        compaction::{CompactionKind, Compactor, KeptMarkers, Pace, Pass, Swept},
        projection::Step,
    },
};

/// A store of up to this size is purged within a moment.
const SMALL_STORE_BYTES: u64 = 32 << 20;

pub(super) struct Compactions {
    /// Held for the whole of a compaction.
    state: Mutex<CompactionState>,
    finished_count: AtomicU64,
    /// Held while an image is taken, and by whoever has to keep one from being taken.
    image_turn: FairMutex<()>,
    pub installer: Installer,
    schedule: Schedule,
    /// Raised when a compaction may have become due. Stopping it abandons the one that is running.
    pub signal: Arc<Signal>,
    live: Arc<LiveState>,
    writer: Arc<Writer>,
    clock: Arc<StoreClock>,
    space: Arc<DiskSpace>,
    spares: Arc<Spares>,
    search: Arc<SearchSlot>,
}

/// What a compaction has been asked to do.
#[derive(Clone, Copy)]
struct Task<'a> {
    kind: CompactionKind,
    kept_markers: KeptMarkers,
    is_tight: bool,
    on_progress: &'a dyn Fn(u64),
}

pub(super) struct CompactionState {
    pub compactor: Compactor,
    /// Whether the last compaction or purge failed.
    pub has_failed: bool,
    /// When a purge last failed, unless one has succeeded since.
    pub purge_failed_at: Option<Timestamp>,
}

impl Compactions {
    pub fn new(
        compactor: Compactor,
        schedule: Schedule,
        neighbours: &Neighbours,
        writer: Arc<Writer>,
        spares: Arc<Spares>,
        search: Arc<SearchSlot>,
    ) -> Self {
        let Neighbours { compaction_signal: signal, live, clock, space, .. } = neighbours.clone();
        let state =
            Mutex::new(CompactionState { compactor, has_failed: false, purge_failed_at: None });
        Self {
            state,
            finished_count: AtomicU64::new(0),
            image_turn: FairMutex::new(()),
            installer: Installer::new(live.clone(), writer.clone()),
            schedule,
            signal,
            live,
            writer,
            clock,
            space,
            spares,
            search,
        }
    }

    /// Waits for a running compaction to end. While the result is held, none starts, so no file is
    /// removed.
    pub fn pause(&self) -> MutexGuard<'_, CompactionState> {
        self.state.lock()
    }

    /// While the result is held, no compaction seals the log, and so none drops what a put has staged.
    pub fn hold_off_image(&self) -> MutexGuard<'_, ()> {
        self.image_turn.lock()
    }

    /// How many have finished since the store was opened.
    pub fn finished_count(&self) -> u64 {
        self.finished_count.load(Relaxed)
    }

    pub fn due(&self) -> Result<Option<CompactionKind>> {
        let state = self.state.lock();
        self.schedule.due(&state.compactor, state.purge_failed_at)
    }

    /// Bounds the log by what makes a compaction due at present. Writes then wait for compactions, so
    /// only a store that has a thread to run them may call this.
    pub fn update_log_bound(&self) {
        self.writer.bound.set_threshold(self.schedule.due_bytes());
    }

    /// Compacts or purges if that is due, and returns whether it was.
    pub fn run_if_due(&self) -> Result<bool> {
        let Some(kind) = self.due()? else { return Ok(false) };
        self.run(kind)?;
        Ok(true)
    }

    /// Closing abandons a compaction. A short run finishes it first, or a store that only ever sees
    /// short runs would never be compacted.
    pub fn run_before_closing(&self) -> Result<()> {
        if self.live.read()?.write_failure.is_none() && self.schedule.is_short_run() {
            self.run_if_due()?;
        }
        Ok(())
    }

    /// Runs that are killed do not finish a compaction either. So opening waits for one that many
    /// runs have left undone, and for a purge that takes only a moment.
    pub fn run_after_opening(&self) -> Result<()> {
        let is_overdue = self.schedule.is_overdue()?;
        let Some(kind) = self.due()? else { return Ok(()) };
        let is_quick_purge =
            kind == CompactionKind::Purge && self.space.store_bytes() <= SMALL_STORE_BYTES;
        if is_overdue || is_quick_purge { self.run(kind) } else { Ok(()) }
    }

    pub fn run(&self, kind: CompactionKind) -> Result<()> {
        match kind {
            CompactionKind::Purge => self.purge(&self.schedule.purge()),
            _ => self.run_with_progress(kind, &|_| {}),
        }
    }

    pub fn purge(&self, purge: &Purge) -> Result<()> {
        self.run_task(CompactionKind::Purge, self.schedule.markers_kept_by(purge), &|_| {})
    }

    /// `on_progress` is told now and then how many more bytes have been worked through.
    pub fn run_with_progress(&self, kind: CompactionKind, on_progress: &dyn Fn(u64)) -> Result<()> {
        self.run_task(kind, KeptMarkers::NONE, on_progress)
    }

    fn run_task(
        &self,
        kind: CompactionKind,
        kept_markers: KeptMarkers,
        on_progress: &dyn Fn(u64),
    ) -> Result<()> {
        let mut state = self.state.lock();
        let is_migrating = kind == CompactionKind::Full && self.live.read()?.files.has_old_packs();
        let kind = if is_migrating { CompactionKind::Migration } else { kind };
        let is_tight = self.space.check_growth().is_err() || self.space.is_tight();
        let task = Task { kind, kept_markers, is_tight, on_progress };
        let mut result = self.run_passes(&mut state.compactor, task);
        // A quota does not show in the free space, and other programs write too.
        if !is_tight && result.as_ref().is_err_and(Error::is_lack_of_space) {
            self.space.declare_full();
            result = self.run_passes(&mut state.compactor, Task { is_tight: true, ..task });
        }
        state.has_failed = result.is_err();
        self.writer.bound.note_ended(&result);
        if kind == CompactionKind::Purge {
            state.purge_failed_at = result.is_err().then(|| self.clock.now());
        }
        self.space.refill();
        result
            .map_err(|error| if error.is_lack_of_space() { self.space.shortfall() } else { error })
    }

    /// A purge or a migration that has no room to do all at once takes several passes, each of which
    /// frees the room for the next.
    fn run_passes(&self, compactor: &mut Compactor, task: Task<'_>) -> Result<()> {
        let Task { kind, is_tight, .. } = task;
        // A tight disk has no room to keep older files.
        let kind = if is_tight && kind.keeps_older_files() { CompactionKind::Full } else { kind };
        loop {
            if is_tight {
                self.live.check_takes_writes()?;
                compactor.snapshots.remove_older_files(&self.spares)?;
            }
            if self.run_pass(compactor, Task { kind, ..task })? || !kind.must_be_complete() {
                return Ok(());
            }
        }
    }

    fn measure_space(&self) -> Result<()> {
        let backlog_bytes = self.live.read()?.projections.backlog().size_bytes;
        self.space.measure(backlog_bytes)?;
        // What a step has freed is needed for the next, before another program takes it.
        self.space.refill();
        Ok(())
    }

    fn next_step(&self, Task { kind, kept_markers, is_tight, .. }: Task<'_>) -> Result<Pass> {
        let pack_bytes =
            self.live.read()?.projections.sizes.pack_bytes.min(self.space.file_limit_bytes());
        // Erasing would make a backup start again. On some disks it gives no space back.
        let avoids_erasing = match kind {
            CompactionKind::Purge => {
                self.live.backup_leases.is_any_held()
                    || (is_tight && !self.space.is_freed_by_erasing())
            }
            CompactionKind::Migration => !self.space.is_freed_by_erasing(),
            CompactionKind::Routine | CompactionKind::Full => false,
        };
        Ok(Pass {
            kind,
            free_bytes: self.space.bytes_for_rewriting(),
            pack_bytes,
            is_tight,
            avoids_erasing,
            kept_markers,
        })
    }

    /// Returns whether the disk had room for all that should move.
    fn run_pass(&self, compactor: &mut Compactor, task: Task<'_>) -> Result<bool> {
        let Task { kind, on_progress, .. } = task;
        let began = self.clock.now();
        let oldest_kept = self.checkpoint(compactor, self.next_step(task)?, on_progress)?;
        // The log that the checkpoint has saved makes room for the sweep.
        self.remove_unneeded_files(compactor, kind)?;
        let pace = Pace::new(&self.signal, false, on_progress);
        let swept = self.sweep_if_due(compactor, self.next_step(task)?, &pace)?;
        if swept.as_ref().is_some_and(|swept| swept.files.is_some()) {
            self.remove_unneeded_files(compactor, kind)?;
        }
        self.finished_count.fetch_add(1, Relaxed);
        let Some(Swept { unused, is_complete, .. }) = swept else { return Ok(true) };
        // A migration that is short of room moves a pack a part at a time, and erases behind itself.
        if kind == CompactionKind::Purge || (kind == CompactionKind::Migration && !is_complete) {
            if !unused.is_empty() {
                self.live.backup_leases.end_all();
            }
            self.installer.stages.before(Stage::Erasure);
            compactor.erase(&unused, &pace, || self.live.leases.end_all())?;
            self.measure_space()?;
            let store_meta = compactor.snapshots.newest().store_meta.clone();
            if is_complete && store_meta.unpurged_since.is_some() {
                // The ids that it has left make the next purge due, as a removal that came later would.
                let purged_count =
                    store_meta.removal_count.saturating_sub(oldest_kept.is_some().into());
                self.record_purge(purged_count, oldest_kept.unwrap_or(began).min(began))?;
            }
        }
        Ok(is_complete)
    }

    /// For a purge, it returns the time of the oldest id that is left of something removed.
    fn checkpoint(
        &self,
        compactor: &mut Compactor,
        pass: Pass,
        on_progress: &dyn Fn(u64),
    ) -> Result<Option<Timestamp>> {
        let is_purge = pass.kind == CompactionKind::Purge;
        let removes_older_files = !pass.kind.keeps_older_files();
        if removes_older_files {
            // The next segment must not be a recycled file, which holds old records.
            self.spares.clear()?;
        }
        // Writes wait only while the log is sealed.
        let turn = self.image_turn.lock();
        let mut paused = self.writer.pause();
        let committer = paused.open_committer()?;
        if removes_older_files {
            self.spares.remove_strays()?;
        }
        let first_segment = committer.seal()?;
        let oldest_kept_cursor =
            if is_purge { self.drop_cursors_at_removed(pass.kept_markers)? } else { None };
        let frozen = self.live.change(|live| Ok(live.projections.freeze(live.files.clone())))?;
        drop((paused, turn));
        self.installer.stages.before(Stage::Checkpoint);

        let backlog = frozen.backlog;
        let (image, files) = frozen.into_image();
        let note_copied = |size_bytes| {
            self.writer.bound.note_copied(size_bytes);
            on_progress(size_bytes);
        };
        let pace = Pace::new(&self.signal, self.schedule.is_behind(backlog), &note_copied);
        // The search index has to read the markers of the image's removals before the checkpoint drops them.
        let index_purged = if is_purge { self.search.purge() } else { Ok(()) };
        let checkpointed = index_purged
            .and_then(|()| compactor.checkpoint(&image, &files, first_segment, pass, &pace));
        let checkpointed = checkpointed.inspect_err(|_| {
            // If this fails too, the store is closed and has no use for the backlog.
            let _ = self.live.change(|live| {
                live.projections.restore_backlog(backlog);
                Ok(())
            });
        })?;
        let oldest_kept =
            checkpointed.oldest_kept_removal.into_iter().chain(oldest_kept_cursor).min();
        self.installer.checkpoint(compactor, &image, checkpointed)?;
        self.writer.bound.note_published(backlog);
        Ok(oldest_kept)
    }

    /// A consumer's cursor may have the id of something that has been removed, so a purge treats it as
    /// it does a marker. Returns when the oldest such cursor that stays was saved.
    fn drop_cursors_at_removed(&self, kept: KeptMarkers) -> Result<Option<Timestamp>> {
        let mut consumers = self.live.moment()?.lookup(Reach::Disk).consumers_at_removed();
        self.live.change(|live| {
            let dropped = consumers.extract_if(.., |(_, saved)| !kept.has(*saved));
            dropped.for_each(|(name, _)| live.projections.drop_cursor(&name));
            Ok(())
        })?;
        Ok(consumers.iter().map(|(_, saved)| *saved).min())
    }

    fn sweep_if_due(
        &self,
        compactor: &mut Compactor,
        mut pass: Pass,
        pace: &Pace<'_>,
    ) -> Result<Option<Swept>> {
        let (sizes, files) =
            self.live.read().map(|live| (live.projections.sizes, live.files.clone()))?;
        if !compactor.is_sweep_due(pass, &sizes) {
            return Ok(None);
        }
        self.installer.stages.before(Stage::Sweep);
        let mut swept = compactor.sweep(&files, sizes, pass, pace);
        // How many pages a sweep changes shows only as it goes. One that moves less changes fewer.
        while pass.free_bytes > 0 && swept.as_ref().is_err_and(Error::is_lack_of_space) {
            self.space.refill();
            pass.free_bytes /= 8;
            swept = compactor.sweep(&files, sizes, pass, pace);
        }
        let swept = match swept {
            // The checkpoint has done what writers need, and only space is left unused.
            Err(error) if error.is_damage() && !pass.kind.must_be_complete() => {
                tracing::warn!(%error, "unused space cannot be given back until the store is repaired");
                return Ok(None);
            }
            swept => swept?,
        };
        if let Some(files) = swept.files.clone() {
            self.installer.sweep(compactor, files, &swept.moves)?;
        }
        Ok(Some(swept))
    }

    /// Call it after the live state has been pointed at a new snapshot.
    fn remove_unneeded_files(&self, compactor: &mut Compactor, kind: CompactionKind) -> Result<()> {
        let removes_older_files = !kind.keeps_older_files();
        if removes_older_files {
            compactor.publish_again()?;
            self.live.leases.end_all();
        }
        compactor.snapshots.remove_unneeded_files(&self.spares, kind)?;
        if removes_older_files {
            self.spares.clear()?;
        }
        self.measure_space()
    }

    /// Records that no file holds what the first `removal_count` removals removed.
    fn record_purge(&self, removal_count: u64, began: Timestamp) -> Result<()> {
        let purged = OwnStep(Step::Purged { removal_count, began });
        let command = Command::new(purged, Stamp::default(), self.clock.now(), Reply::Purge)?;
        self.writer.pause().open_committer()?.commit(vec![command]).map(drop)
    }
}
