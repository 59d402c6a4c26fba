//! Opens, builds, saves and purges the index when that is needed.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use sessiondb::{
    Error, Hits, Result, Store,
    op::Search,
    transport::{Backend, IndexFiles, SearchIndex},
};

use crate::{
    directory::IndexDirectory,
    failure::Failure,
    hits::{self, IndexView},
    writer::{Step, Writer},
};

/// How often an open index reads the feed by itself, so that a search has little left to read.
const FOLLOW_PAUSE: Duration = Duration::from_millis(500);
/// It is saved this often if it has changed, or as soon as this much is only in memory.
const SAVE_PAUSE: Duration = Duration::from_secs(30);
const MOST_UNSAVED_BYTES: usize = 16 << 20;
/// Progress is shown once so many events have been read in one go.
const MANY_EVENTS: usize = 20_000;

pub(crate) fn open(store: Arc<dyn Backend>, disk: IndexFiles) -> Box<dyn SearchIndex> {
    let (open, progress, is_closed, follower) = Default::default();
    let store = Store::from_shared_backend(store);
    Box::new(Handle(Arc::new(LazyIndex { store, disk, open, progress, is_closed, follower })))
}

struct Handle(Arc<LazyIndex>);

struct LazyIndex {
    store: Store,
    disk: IndexFiles,
    /// `None` until the first search, and after a failure.
    open: Mutex<Option<OpenIndex>>,
    progress: Mutex<Option<f64>>,
    is_closed: AtomicBool,
    /// The thread that follows the feed, from the first search on.
    follower: Mutex<Option<JoinHandle<()>>>,
}

struct OpenIndex {
    writer: Writer,
    directory: StoppedOnDrop,
    /// It has every write from before this time.
    caught_up: Option<Instant>,
}

/// Tantivy's threads outlive its writer, and must not write beside those of the next.
struct StoppedOnDrop(IndexDirectory);

impl Drop for StoppedOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// A panic leaves none of these locks' values half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tantivy panics on some damage to its files.
fn catching_panics<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Failure::Index("reading it has panicked".into())))
}

impl SearchIndex for Handle {
    fn search(&self, search: &Search) -> Result<Hits> {
        hits::page_size(search)?;
        let (index, asked) = (&self.0, Instant::now());
        index.start_following()?;
        let attempt = || catching_panics(|| index.view_as_of(asked)?.search(&index.store, search));
        match attempt() {
            Err(Failure::Index(why)) => {
                tracing::warn!("the search index is built again, because {why}");
                index.discard(&mut lock(&index.open))?;
                Ok(attempt()?)
            }
            result => Ok(result?),
        }
    }

    fn purge(&self) -> Result<()> {
        let index = &self.0;
        let mut slot = lock(&index.open);
        if slot.is_none() && index.disk.list()?.is_empty() {
            return Ok(());
        }
        let purge = || {
            let mut open = slot.take().map_or_else(|| index.load(), Ok)?;
            if open.writer.is_new() {
                return Err(Failure::Index("it has never been saved".into()));
            }
            index.catch_up(&mut open)?;
            open.writer.finish_and_purge()?;
            Ok(open.directory.0.save()?)
        };
        match catching_panics(purge) {
            Ok(()) => Ok(()),
            Err(failure) => {
                index.check_not_closed()?;
                tracing::warn!(
                    ?failure,
                    "the search index could not be purged, and is removed instead"
                );
                index.discard(&mut slot)
            }
        }
    }

    fn progress(&self) -> Option<f64> {
        *lock(&self.0.progress)
    }

    fn close(&self) {
        let index = &self.0;
        index.is_closed.store(true, Relaxed);
        if let Some(follower) = lock(&index.follower).take() {
            follower.thread().unpark();
            let _ = follower.join();
        }
        if let Some(OpenIndex { writer, directory, .. }) = lock(&index.open).take()
            && let Err(failure) =
                catching_panics(|| writer.finish().and_then(|_| Ok(directory.0.save()?)))
        {
            tracing::warn!(?failure, "the search index could not be saved");
        }
    }
}

impl LazyIndex {
    fn check_not_closed(&self) -> Result<()> {
        if self.is_closed.load(Relaxed) { Err(Error::Closed) } else { Ok(()) }
    }

    /// A view that has every write from before `time`. Searches that wait together share one commit.
    fn view_as_of(&self, time: Instant) -> Result<IndexView, Failure> {
        let mut slot = lock(&self.open);
        self.check_not_closed()?;
        // After a failure it stays taken, and is loaded again as it was last saved.
        let mut open = slot.take().map_or_else(|| self.load(), Ok)?;
        let is_new = open.writer.is_new();
        if open.caught_up.is_none_or(|caught_up| caught_up <= time) {
            self.catch_up(&mut open)?;
        }
        if is_new {
            // The writer that follows the feed has fewer threads than the one that has built the index.
            open.writer.finish()?;
            open.writer = Writer::open(self.store.clone(), open.directory.0.clone())?;
        }
        Ok(slot.insert(open).writer.view())
    }

    fn load(&self) -> Result<OpenIndex, Failure> {
        let directory = StoppedOnDrop(IndexDirectory::load(self.disk.clone())?);
        let writer = Writer::open(self.store.clone(), directory.0.clone())?;
        Ok(OpenIndex { writer, directory, caught_up: None })
    }

    fn discard(&self, slot: &mut Option<OpenIndex>) -> Result<()> {
        self.check_not_closed()?;
        *slot = None;
        if self.disk.is_read_only { Ok(()) } else { self.disk.keep_only(|_| false) }
    }

    fn catch_up(&self, open: &mut OpenIndex) -> Result<(), Failure> {
        let (began, directory) = (Instant::now(), &open.directory.0);
        let known_count = open.writer.view().searcher.num_docs() as f64;
        let (mut read_count, mut total_count) = (0, None);
        let result = open.writer.catch_up(|step| {
            match step {
                Step::Read(count) => read_count += count,
                Step::Committed => directory.save()?,
            }
            if read_count >= MANY_EVENTS && total_count.is_none() {
                tracing::info!("building the search index");
                total_count = Some(self.store.stats().wait()?.events as f64);
            }
            *lock(&self.progress) =
                total_count.map(|total| ((known_count + read_count as f64) / total).min(1.0));
            Ok(self.check_not_closed()?)
        });
        *lock(&self.progress) = None;
        open.caught_up = Some(began);
        // If the disk has failed, that is the cause, whatever tantivy makes of it.
        result.map_err(|failure| directory.stop().map_or(failure, Failure::Store))
    }

    fn start_following(self: &Arc<Self>) -> Result<()> {
        let mut follower = lock(&self.follower);
        if follower.is_none() {
            self.check_not_closed()?;
            let index = self.clone();
            let thread = thread::Builder::new()
                .name("sessiondb-search".into())
                .spawn(move || index.follow());
            *follower =
                Some(thread.map_err(|error| {
                    Error::Unavailable(format!("cannot start a thread: {error}"))
                })?);
        }
        Ok(())
    }

    fn follow(&self) {
        let mut saved: Option<Instant> = None;
        loop {
            thread::park_timeout(FOLLOW_PAUSE);
            if self.check_not_closed().is_err() {
                return;
            }
            // An index that has failed stays closed until the next search, which can report why.
            let Some(directory) = lock(&self.open).as_ref().map(|open| open.directory.0.clone())
            else {
                continue;
            };
            if catching_panics(|| self.view_as_of(Instant::now())).is_ok()
                && (saved.is_none_or(|saved| saved.elapsed() >= SAVE_PAUSE)
                    || directory.unsaved_bytes() >= MOST_UNSAVED_BYTES)
            {
                saved = Some(Instant::now());
                match directory.save() {
                    Ok(()) | Err(Error::Closed) => {}
                    Err(error) => tracing::warn!(%error, "the search index could not be saved"),
                }
            }
        }
    }
}
