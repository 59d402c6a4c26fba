//! Opens a directory, joins the engine's parts, and closes them again.

use std::{sync::Arc, thread::JoinHandle};

use super::{
    Options,
    backups::Backups,
    clock::StoreClock,
    clock_step,
    commit::{Neighbours, Writer},
    compactions::Compactions,
    expiry::Expiry,
    live::LiveState,
    migration,
    options::REPLICA_FILE,
    schedule::Schedule,
    search::SearchSlot,
    watchers::Watchers,
};
use crate::{
    Error, Result,
    files::{
        Dir, DirLock, DiskSpace, IndexFiles, SegmentNumber,
        disk::fork_count,
        log::{Log, LogEnd, Spares},
    },
    primitives::{Mutex, Signal},
    storage::{compaction::Compactor, recovery::Recovered},
};

/// Recycling keeps enough spares to last from one compaction to the next.
const MOST_SPARES: usize = 5;

pub(super) struct Engine {
    pub dir: Dir,
    pub options: Options,
    pub live: Arc<LiveState>,
    pub writer: Arc<Writer>,
    pub compactions: Arc<Compactions>,
    pub expiry: Expiry,
    pub clock: Arc<StoreClock>,
    pub watchers: Arc<Watchers>,
    pub backups: Backups,
    pub search: Arc<SearchSlot>,
    pub space: Arc<DiskSpace>,
    pub spares: Arc<Spares>,
    /// What opening had to cut off or pass over.
    pub recovery_notes: Vec<String>,
    /// Whether opening has found files of format 1.
    needs_migration: bool,
    /// Held while a large put is stored.
    pub large_puts: Mutex<()>,
    opener: Opener,
    /// `None` once the engine is closed.
    running: Mutex<Option<Running>>,
}

/// The process that opened the engine.
struct Opener {
    process_id: u32,
    fork_count: u64,
}

/// What closing gives up.
struct Running {
    threads: Vec<JoinHandle<()>>,
    _lock: DirLock,
}

impl Engine {
    /// Locks the directory and recovers it. It starts no thread.
    pub fn open(mut dir: Dir, options: Options) -> Result<Arc<Self>> {
        if !dir.has_store()? {
            if !options.create || options.read_only {
                return Err(Error::no_store(dir.path()));
            }
            dir.create_dir()?;
        }
        if !options.read_only && !options.is_replica && dir.has(REPLICA_FILE)? {
            return Err(Error::invalid(format!(
                "{:?} belongs to a node of a cluster: write through a node's URL",
                dir.path()
            )));
        }
        let lock = if options.read_only { dir.observe()? } else { dir.lock()? };
        let engine = Self::recover(dir.clone(), options, lock.clone());
        // What looks like damage may be the work of a writer that has come meanwhile.
        let engine = dir.check_claim().and(engine)?;
        if !engine.options.read_only {
            engine.space.refill();
            warn_on_failure("saving the store's clock", engine.review_clock());
        }
        Ok(Arc::new(engine))
    }

    fn recover(dir: Dir, options: Options, lock: DirLock) -> Result<Self> {
        let recovered = Recovered::read(&dir, options.sizes, options.file_cache_bytes())?;
        let space = Arc::new(DiskSpace::new(dir.clone()));
        space.measure(recovered.projections.backlog().size_bytes)?;
        let segment_bytes = options.segment_bytes(space.file_limit_bytes());
        let spares = Arc::new(Spares::new(dir.clone(), space.clone(), segment_bytes, MOST_SPARES));
        let mut log = None;
        if !options.read_only {
            spares.remove_leftovers()?;
            log = Some(Log::open(dir.clone(), spares.clone(), recovered.log_end.as_ref())?);
            if let Some(end) = &recovered.log_end {
                end.trim(&dir)?;
            }
        }
        let files = recovered.open_files(&dir)?;
        let recovered_end = recovered.log_end.as_ref().map(LogEnd::address).unwrap_or_default();
        let Recovered { manifest, projections, .. } = recovered;

        let live = Arc::new(LiveState::new(projections, files));
        let clock = Arc::new(StoreClock::load(dir.clone(), options.clock.clone()));
        let watchers = Arc::new(Watchers::default());
        let neighbours = Neighbours {
            dir: dir.clone(),
            clock: clock.clone(),
            live: live.clone(),
            space: space.clone(),
            watchers: watchers.clone(),
            compaction_signal: Arc::new(Signal::default()),
        };
        let writer = Arc::new(Writer::new(neighbours.clone(), &options));
        if let Some(log) = log {
            let mut paused = writer.pause();
            live.change(|live| {
                paused.start(log, live);
                Ok(())
            })?;
        }
        let index_files = IndexFiles::new(dir.clone(), space.clone(), options.read_only);
        let search = Arc::new(SearchSlot::new(index_files));
        let compactions = Arc::new(Compactions::new(
            Compactor::new(dir.with_reserve(space.clone()), manifest),
            Schedule::new(live.clone(), space.clone(), clock.clone(), spares.full_bytes, &options),
            &neighbours,
            writer.clone(),
            spares.clone(),
            search.clone(),
        ));
        let expiry = Expiry {
            live: live.clone(),
            writer: writer.clone(),
            clock: clock.clone(),
            deletes_sessions: options.expires_sessions,
            sessions_at_once: options.sizes.sessions_expired_at_once,
        };
        let backups = Backups::new(
            dir.clone(),
            live.clone(),
            writer.clone(),
            compactions.clone(),
            recovered_end,
        );
        Ok(Self {
            dir,
            options,
            live,
            writer,
            compactions,
            expiry,
            clock,
            watchers,
            backups,
            search,
            space,
            spares,
            recovery_notes: recovered.notes,
            needs_migration: recovered.needs_migration,
            large_puts: Mutex::default(),
            opener: Opener { process_id: std::process::id(), fork_count: fork_count() },
            running: Mutex::new(Some(Running { threads: Vec::new(), _lock: lock })),
        })
    }

    /// Rewrites the files of format 1, if opening has found any. Until that has worked, they are read
    /// as they are.
    pub fn migrate(&self) -> Result<()> {
        if !self.needs_migration || self.options.read_only {
            return Ok(());
        }
        migration::run(&self.dir, &self.compactions)
    }

    /// Deletes every session that has expired. Each takes memory until the next compaction.
    pub fn expire_all(&self) -> Result<()> {
        while self.expiry.delete_some()? {
            warn_on_failure("compaction", self.compactions.run_if_due().map(drop));
        }
        Ok(())
    }

    /// If a failed write has stopped the log, recovers from the files as opening does, and takes
    /// writes again.
    pub fn resume(&self) -> Result<()> {
        if self.live.read()?.write_failure.is_none() || self.options.is_replica {
            return Ok(());
        }
        let mut compaction = self.compactions.pause();
        // This fails early and cheaply while the disk is still full.
        if let Err(error) = self.spares.check_disk_takes_writes() {
            if !error.is_lack_of_space() {
                return Err(error);
            }
            compaction.compactor.snapshots.remove_older_files(&self.spares)?;
            self.spares.check_disk_takes_writes()?;
        }
        let recovered =
            Recovered::read(&self.dir, self.options.sizes, self.options.file_cache_bytes())?;
        let mut paused = self.writer.pause();
        paused.open_committer()?;
        let log = Log::open(self.dir.clone(), self.spares.clone(), recovered.log_end.as_ref())?;
        let files = recovered.open_files(&self.dir)?;
        let Recovered { manifest, projections, .. } = recovered;
        self.live.change(|live| {
            compaction.compactor.note_replaced(&live.files, SegmentNumber(u64::MAX));
            live.projections = projections;
            live.files = files;
            paused.start(log, live);
            Ok(())
        })?;
        compaction.compactor.snapshots.restart(manifest);
        compaction.has_failed = false;
        compaction.purge_failed_at = None;
        self.watchers.wake_all();
        self.live.check_takes_writes()?;
        tracing::info!("the store takes writes again");
        Ok(())
    }

    /// Follows a step of the wall clock that has lasted, and saves the store's clock.
    pub fn review_clock(&self) -> Result<()> {
        if let Some(step) = self.clock.find_lasting_step() {
            // A replica's deadlines count from the times that come with its commands.
            clock_step::follow(&step, &self.clock, &self.writer, !self.options.is_replica)?;
        }
        self.clock.save()
    }

    /// A forked child has the engine's memory, but not its threads or its lock.
    pub fn check_process(&self) -> Result<()> {
        if self.opener.fork_count != fork_count() {
            let pid = Some(self.opener.process_id);
            return Err(Error::Locked { dir: self.dir.path().into(), pid });
        }
        Ok(())
    }

    pub fn check_not_read_only(&self) -> Result<()> {
        if self.options.read_only {
            return Err(Error::invalid("the store was opened read-only"));
        }
        Ok(())
    }

    /// Fails unless a write that adds data would be taken now.
    pub fn check_ready(&self) -> Result<()> {
        self.check_not_read_only()?;
        self.live.check_takes_writes()?;
        self.space.check_growth()
    }

    /// Has closing wait for a background thread.
    pub fn keep_thread(&self, thread: JoinHandle<()>) -> Result<()> {
        self.running.lock().as_mut().ok_or(Error::Closed)?.threads.push(thread);
        Ok(())
    }

    /// Finishes the queued writes and releases the directory. A second call does nothing.
    pub fn close(&self) -> Result<()> {
        let mut running = self.running.lock();
        let Some(Running { threads, _lock }) = running.take() else { return Ok(()) };
        let may_write = || !self.options.read_only && self.dir.lost_claim().is_none();
        if !self.options.is_driven && may_write() {
            warn_on_failure("compaction", self.compactions.run_before_closing());
        }
        self.search.close();
        self.writer.close_queue();
        self.compactions.signal.stop();
        self.spares.signal.stop();
        for thread in threads {
            if thread.thread().id() != std::thread::current().id() {
                // A thread that panicked has already stopped the store.
                let _ = thread.join();
            }
        }
        let _no_compaction = self.compactions.pause();
        let closed = self.writer.close();
        self.live.close();
        self.backups.clear();
        self.watchers.wake_all();
        if !may_write() {
            return closed;
        }
        let cleared = self.spares.clear();
        self.space.refill();
        closed.and(cleared)
    }
}

/// Logs the failure of work that will be tried again.
pub(super) fn warn_on_failure(work: &str, result: Result<()>) {
    match result {
        Ok(()) | Err(Error::Closed) => {}
        Err(error) => tracing::warn!(%error, "{work} failed, and will be tried again"),
    }
}
