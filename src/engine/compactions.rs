//! Runs compactions and purges, one at a time, and points the live state at their results.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{clock::StoreClock, commit::Writer, live::LiveState, schedule::Schedule};
use crate::{
    Error, Result, SessionKey, Timestamp,
    files::{DiskSpace, log::Spares},
    operations::{Command, Reply, Stamp, writes::OwnStep},
    primitives::{Mutex, MutexGuard, Signal},
    storage::{
        compaction::{Compacted, CompactionKind, Compactor, Pace, Pass},
        projection::{Image, Step},
    },
};

/// A store of up to this size is purged within a moment.
const SMALL_STORE_BYTES: u64 = 32 << 20;

pub(super) struct Compactions {
    /// Held for the whole of a compaction.
    state: Mutex<CompactionState>,
    finished_count: AtomicU64,
    /// How many batches of relocations have followed another in the same compaction.
    #[cfg(feature = "testing")]
    pub later_relocation_batches: AtomicU64,
    schedule: Schedule,
    /// Raised when a compaction may have become due. Stopping it abandons the one that is running.
    pub signal: Arc<Signal>,
    live: Arc<LiveState>,
    writer: Arc<Writer>,
    clock: Arc<StoreClock>,
    space: Arc<DiskSpace>,
    spares: Arc<Spares>,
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
        signal: Arc<Signal>,
        live: Arc<LiveState>,
        writer: Arc<Writer>,
        clock: Arc<StoreClock>,
        spares: Arc<Spares>,
    ) -> Self {
        let state =
            Mutex::new(CompactionState { compactor, has_failed: false, purge_failed_at: None });
        let (finished_count, space) = (AtomicU64::new(0), spares.space.clone());
        Self {
            state,
            finished_count,
            #[cfg(feature = "testing")]
            later_relocation_batches: AtomicU64::new(0),
            schedule,
            signal,
            live,
            writer,
            clock,
            space,
            spares,
        }
    }

    /// Waits for a running compaction to end. While the result is held, none starts, so no file is
    /// removed.
    pub fn pause(&self) -> MutexGuard<'_, CompactionState> {
        self.state.lock()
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
        let state = self.state.lock();
        self.writer.bound.set_threshold(self.schedule.due_bytes(&state.compactor));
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
        let is_overdue = self.schedule.is_overdue(&self.state.lock().compactor)?;
        let Some(kind) = self.due()? else { return Ok(()) };
        let is_quick_purge =
            kind == CompactionKind::Purge && self.space.store_bytes() <= SMALL_STORE_BYTES;
        if is_overdue || is_quick_purge { self.run(kind) } else { Ok(()) }
    }

    pub fn run(&self, kind: CompactionKind) -> Result<()> {
        let mut state = self.state.lock();
        let is_tight = self.space.check_growth().is_err() || self.space.is_tight();
        let mut result = self.run_passes(&mut state.compactor, kind, is_tight);
        // A quota does not show in the free space, and other programs write too.
        if !is_tight && result.as_ref().is_err_and(Error::is_lack_of_space) {
            self.space.declare_full();
            let is_tight = true;
            result = self.run_passes(&mut state.compactor, kind, is_tight);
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

    /// A purge that has no room to rewrite all its packs at once takes several passes, each of which
    /// frees the room for the next.
    fn run_passes(
        &self,
        compactor: &mut Compactor,
        kind: CompactionKind,
        is_tight: bool,
    ) -> Result<()> {
        // A tight disk has no room to keep older files.
        let kind = if is_tight && kind.keeps_older_files() { CompactionKind::Full } else { kind };
        let mut must_rewrite = false;
        loop {
            if is_tight {
                self.live.check_takes_writes()?;
                compactor.snapshots.remove_older_files(&self.spares)?;
            }
            let free_bytes = self.space.bytes_for_packs();
            let sizes = self.live.read()?.projections.sizes;
            let pack_bytes = sizes.pack_bytes.min(self.space.file_limit_bytes());
            let pass = Pass { kind, free_bytes, pack_bytes, is_tight, must_rewrite };
            let is_complete = self.run_pass(compactor, pass)?;
            let backlog_bytes = self.live.read()?.projections.backlog.size_bytes;
            self.space.measure(backlog_bytes)?;
            // What the pass has freed is needed for the next, before another program takes it.
            self.space.refill();
            if is_complete || kind != CompactionKind::Purge {
                return Ok(());
            }
            must_rewrite = true;
        }
    }

    /// Returns whether the disk had room for every pack that should be rewritten.
    fn run_pass(&self, compactor: &mut Compactor, pass: Pass) -> Result<bool> {
        let removes_older_files = !pass.kind.keeps_older_files();
        if removes_older_files {
            // The next segment must not be a recycled file, which holds old records.
            self.spares.clear()?;
        }
        let began = self.clock.now();

        // Writes wait only while the log is sealed and the image is taken.
        let mut paused = self.writer.pause();
        let committer = paused.open_committer()?;
        if removes_older_files {
            self.spares.remove_strays()?;
        }
        let first_segment = committer.seal()?;
        let backlog = self.live.change(|live| Ok(live.projections.restart_backlog()))?;
        let (mut image, files) =
            self.live.read().map(|live| (live.projections.image(), live.files.clone()))?;
        drop(paused);

        image.sort();
        let is_behind = self.schedule.is_behind(compactor, backlog.size_bytes);
        let note_copied = |size_bytes| self.writer.bound.note_copied(size_bytes);
        let pace = Pace::new(&self.signal, is_behind, &note_copied);
        let compacted = compactor.compact(&image, &files, first_segment, pass, pace);
        drop(files);
        let compacted = compacted.inspect_err(|_| {
            // If this fails too, the store is closed and has no use for the backlog.
            let _ = self.live.change(|live| {
                live.projections.restore_backlog(backlog);
                Ok(())
            });
        })?;
        self.writer.bound.note_published(backlog.size_bytes);
        let store_meta = image.store_meta;
        // The first snapshot has been published, so it must be installed even if the second fails.
        let published_again = if removes_older_files {
            compactor.publish_again(&image, &compacted, pass)
        } else {
            Ok(())
        };
        self.install(compactor, image, &compacted)?;
        published_again?;
        if removes_older_files {
            self.live.leases.end_all();
        }
        compactor.snapshots.remove_unneeded_files(&self.spares, pass.kind)?;
        if removes_older_files {
            self.spares.clear()?;
        }
        self.finished_count.fetch_add(1, Relaxed);
        let has_purged = pass.kind == CompactionKind::Purge && compacted.is_complete;
        if has_purged && store_meta.unpurged_since.is_some() {
            self.record_purge(store_meta.removal_count, began)?;
        }
        Ok(compacted.is_complete)
    }

    /// Points the projections at the new packs, a few sessions at a time so that writes go on.
    fn install(
        &self,
        compactor: &mut Compactor,
        image: Image,
        compacted: &Compacted,
    ) -> Result<()> {
        let &Compacted { ref histories, ref packs, first_segment, .. } = compacted;
        let packs_by_number = || packs.iter().map(|pack| (pack.reference.number, pack.clone()));
        self.live.change(|live| {
            Arc::make_mut(&mut live.files).packs.extend(packs_by_number());
            Ok(())
        })?;
        // The image is dropped first, since changing a session that it still held would copy it.
        let sessions = image.sessions.into_iter();
        let moved = sessions.filter(|stored| histories.contains_key(&stored.incarnation()));
        let moved: Vec<_> =
            moved.map(|stored| (stored.key.clone(), stored.incarnation())).collect();
        let batches = moved.chunks(image.sizes.sessions_relocated_at_once);
        #[cfg(feature = "testing")]
        self.later_relocation_batches.fetch_add(batches.len().saturating_sub(1) as u64, Relaxed);
        for some in batches {
            self.live.change(|live| {
                for (key, incarnation) in some {
                    live.projections.relocate(
                        key,
                        *incarnation,
                        &histories[incarnation],
                        first_segment,
                    );
                }
                Ok(())
            })?;
        }
        // Unmapping is slow, so the old files are dropped outside the lock.
        let old_files = self.live.change(|live| {
            live.projections.relocate_forks(histories, first_segment);
            let old_files = live.files.clone();
            let files = Arc::make_mut(&mut live.files);
            files.packs = packs_by_number().collect();
            files.segments = files.segments.split_off(&first_segment);
            Ok(old_files)
        })?;
        let released = old_files.segments.range(..first_segment).map(|(_, segment)| segment);
        compactor.snapshots.note_released(released);
        Ok(())
    }

    /// Records that no file holds what the first `removal_count` removals removed.
    fn record_purge(&self, removal_count: u64, began: Timestamp) -> Result<()> {
        let purged =
            OwnStep { key: SessionKey::empty(), step: Step::Purged { removal_count, began } };
        let command = Command::new(purged, Stamp::default(), self.clock.now(), Reply::Purge)?;
        self.writer.pause().open_committer()?.commit(vec![command])
    }
}
