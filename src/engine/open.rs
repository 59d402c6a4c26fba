//! Opening, recovering and closing.

use std::sync::Arc;

use super::{Committer, Engine, Holdings, Live, Options, StoreClock, background::warn};
use crate::{
    Error, Result, Timestamp,
    compaction::Compactor,
    files::{Dir, DirLock, FileKind, Room},
    history::Shelf,
    log::{self, Log, LogEnd, Segment, Spares},
    pack::Pack,
    snapshot::{self, Snapshot},
    sync::{FairMutex, Mutex, RwLock},
};

/// Recycling keeps enough spares to last from one compaction to the next.
const MOST_SPARES: usize = 5;

/// What the files add up to: the newest good snapshot, and the log after it.
struct Recovered {
    snapshot: Snapshot,
    /// `None` for a new store.
    end: Option<LogEnd>,
    notes: Vec<String>,
}

impl Recovered {
    fn read(dir: &Dir) -> Result<Self> {
        let mut notes = Vec::new();
        let mut snapshot = snapshot::newest_good(dir, &mut notes)?;
        let first_segment = snapshot.manifest.first_segment;
        let apply = |record: &[u8], place| snapshot.projections.apply(record, place);
        let end = dir.has_store()?.then(|| log::replay(dir, first_segment, apply)).transpose()?;
        if let Some(torn) = end.as_ref().and_then(|end| end.torn_tail.as_ref()) {
            notes.push(format!("cut a torn tail from {:?} at offset {}", torn.file, torn.offset));
        }
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        Ok(Self { snapshot, end, notes })
    }

    /// Opens the files that the projections refer to.
    fn shelf(&self, dir: &Dir, options: &Options) -> Result<Shelf> {
        let (manifest, mut shelf) = (&self.snapshot.manifest, Shelf::new(options.cache_bytes / 2));
        for &reference in &manifest.packs {
            shelf.packs.insert(reference.number, Arc::new(Pack::open(dir, reference)?));
        }
        for number in manifest.first_segment..=self.end.as_ref().map_or(0, |end| end.segment) {
            let file = dir.open(FileKind::Segment.numbered(number), false)?;
            let segment = match options.read_only {
                true => Segment::unmapped(file, number),
                false => Segment::map(&file, number)?,
            };
            shelf.segments.insert(number, Arc::new(segment));
        }
        Ok(shelf)
    }
}

impl Engine {
    pub(super) fn open(mut dir: Dir, options: Options) -> Result<Arc<Self>> {
        if !dir.has_store()? {
            if !options.create || options.read_only {
                return Err(Error::no_store(dir.path()));
            }
            dir.create_dir()?;
        }
        if !options.read_only && !options.is_replica && dir.has(Options::REPLICA_FILE)? {
            return Err(Error::invalid(format!(
                "{:?} belongs to a node of a cluster: write through a node's URL",
                dir.path()
            )));
        }
        let lock = if options.read_only { dir.observe()? } else { dir.lock()? };
        let engine = Self::recover(dir.clone(), options, lock.clone());
        // What looks like damage may be the work of a writer that has come meanwhile.
        let mut engine = dir.check_claim().and(engine)?;
        engine.opened = engine.now();
        if !engine.options.read_only {
            engine.room.refill();
            warn("saving the store's clock", engine.review_clock());
        }
        Ok(Arc::new(engine))
    }

    fn recover(dir: Dir, options: Options, lock: DirLock) -> Result<Self> {
        let recovered = Recovered::read(&dir)?;
        let room = Arc::new(Room::new(dir.clone()));
        room.measure(recovered.snapshot.projections.backlog.size_bytes)?;
        let segment_bytes = options.segment_bytes(room.step_bytes());
        let spares = Arc::new(Spares::new(dir.clone(), room.clone(), segment_bytes, MOST_SPARES));
        let mut log = None;
        if !options.read_only {
            spares.remove_leftovers()?;
            log = Some(Log::open(dir.clone(), spares.clone(), recovered.end.as_ref())?);
            recovered.end.as_ref().map(|end| end.trim(&dir)).transpose()?;
        }
        let shelf = Arc::new(recovered.shelf(&dir, &options)?);
        let recovered_end = recovered.end.as_ref().map(LogEnd::place).unwrap_or_default();
        let Recovered { snapshot: Snapshot { manifest, projections, plain_bytes }, notes, .. } =
            recovered;
        let mut live = Live { projections, shelf, is_whole: true, write_failure: None };
        let committer = log.map(|log| Committer::new(log, &options, &mut live));
        Ok(Self {
            clock: StoreClock::load(dir.clone()),
            opened: Timestamp::MIN,
            live: RwLock::new(live),
            queue: Default::default(),
            opener: (std::process::id(), crate::disk::fork_count()),
            committer: FairMutex::new(committer),
            compactor: Mutex::new(Compactor::new(
                dir.with_reserve(room.clone()),
                manifest,
                plain_bytes,
            )),
            compaction_signal: Default::default(),
            room,
            spares,
            watchers: Default::default(),
            backups: Default::default(),
            counters: Default::default(),
            recovery_notes: notes,
            recovered_end,
            holdings: Mutex::new(Some(Holdings { threads: Vec::new(), _lock: lock })),
            dir,
            options,
        })
    }

    /// After a failed write, recovers from the files as opening does, and takes writes again.
    pub(super) fn resume(&self) -> Result<()> {
        if self.read()?.write_failure.is_none() || self.options.is_replica {
            return Ok(());
        }
        let mut compactor = self.compactor.lock();
        // Fails early and cheaply while the disk is still full.
        if let Err(error) = self.spares.probe() {
            if !error.is_lack_of_space() {
                return Err(error);
            }
            compactor.drop_older(&self.spares)?;
            self.spares.probe()?;
        }
        let recovered = Recovered::read(&self.dir)?;
        let mut committer = self.committer.lock();
        let committer = committer.as_mut().ok_or(Error::Closed)?;
        let log = Log::open(self.dir.clone(), self.spares.clone(), recovered.end.as_ref())?;
        let shelf = Arc::new(recovered.shelf(&self.dir, &self.options)?);
        let Snapshot { manifest, projections, plain_bytes } = recovered.snapshot;
        let mut unshelved = std::mem::take(&mut compactor.unshelved);
        self.change(|live| {
            unshelved.extend(live.shelf.segments.iter().map(|(n, s)| (*n, Arc::downgrade(s))));
            (live.projections, live.shelf) = (projections, shelf);
            *committer = Committer::new(log, &self.options, live);
            Ok(())
        })?;
        *compactor =
            Compactor::new(self.dir.with_reserve(self.room.clone()), manifest, plain_bytes);
        compactor.unshelved = unshelved;
        self.watchers.wake_all();
        self.read()?.write_failure.clone().map_or(Ok(()), Err)?;
        tracing::info!("the store takes writes again");
        Ok(())
    }

    /// Finishes the queued writes and releases the directory. A second call does nothing.
    pub(super) fn close(&self) -> Result<()> {
        let mut holdings = self.holdings.lock();
        let Some(Holdings { threads, _lock }) = holdings.take() else { return Ok(()) };
        if !self.options.is_driven && !self.options.read_only {
            warn("compaction", self.compact_after_short_run());
        }
        self.queue.close();
        self.compaction_signal.stop();
        self.spares.signal.stop();
        // A thread that panicked has already stopped the store.
        let others = threads.into_iter().filter(|t| t.thread().id() != std::thread::current().id());
        others.for_each(|thread| drop(thread.join()));
        let _no_compaction = self.compactor.lock();
        self.commit_queued();
        let closed = self.committer.lock().take().map_or(Ok(()), Committer::close);
        let mut live = self.live.write();
        (live.is_whole, live.write_failure) = (false, None);
        (live.projections, live.shelf) = (Default::default(), Shelf::new(0).into());
        drop(live);
        self.backups.clear();
        self.watchers.wake_all();
        if self.options.read_only || self.dir.lost_claim().is_some() {
            return closed;
        }
        let cleared = self.spares.clear();
        self.room.refill();
        closed.and(cleared)
    }
}
