//! What this process remembers of the threads that it has used, so that it neither sends nor reads a piece twice.
//!
//! Nothing here can make an answer wrong. A read always asks the store which checkpoint and values it has,
//! and a write is refused if the thread has lost any event since its [`Place`] was seen.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use foldhash::{HashMap, HashSet};
use lru::LruCache;
use sessiondb::{SessionKey, Version, transport::fork_count};

use crate::{
    pieces::{CutValue, PieceId},
    records::StoredCheckpoint,
};

const BUDGET_BYTES: usize = 32 << 20;
/// The bytes of a thread's values are dropped if they are more than this together. Their pieces stay known.
const MOST_VALUE_BYTES: usize = 12 << 20;
/// It is enough for a graph with a few subgraphs that run at once.
const MOST_CHECKPOINTS: usize = 8;
/// About what a thread or a checkpoint takes, apart from what is counted.
const OVERHEAD_BYTES: usize = 1024;

/// A thread's session, and a version that it had.
#[derive(Clone, PartialEq)]
pub(crate) struct Place {
    pub key: SessionKey,
    pub version: Version,
}

/// All of it was stored at the place's version, or has been since.
pub(crate) struct KnownThread {
    pub place: Place,
    pub pieces: HashSet<PieceId>,
    /// The last value that was seen of each channel, if it has pieces.
    pub values: HashMap<String, Arc<CutValue>>,
    /// The one that was used last comes first.
    checkpoints: VecDeque<Arc<StoredCheckpoint>>,
    size_bytes: usize,
}

impl KnownThread {
    pub fn checkpoint(&mut self, namespace: &str, id: &str) -> Option<Arc<StoredCheckpoint>> {
        let found = self
            .checkpoints
            .iter()
            .find(|known| known.id == id && known.namespace == namespace)?
            .clone();
        self.add_checkpoint(found.clone());
        Some(found)
    }

    pub fn add_checkpoint(&mut self, added: Arc<StoredCheckpoint>) {
        self.checkpoints
            .retain(|known| (&known.id, &known.namespace) != (&added.id, &added.namespace));
        self.checkpoints.truncate(MOST_CHECKPOINTS - 1);
        self.checkpoints.push_front(added);
    }

    fn weigh(&mut self) {
        let mut value_bytes = self.values.values().map(|value| value.bytes.len()).sum();
        if value_bytes > MOST_VALUE_BYTES {
            self.values.clear();
            value_bytes = 0;
        }
        let checkpoint_bytes = self.checkpoints.iter().map(|known| {
            known.checkpoint.bytes.len()
                + known.metadata.bytes.len()
                + (1 + known.channels.len()) * OVERHEAD_BYTES
        });
        let piece_bytes = self.pieces.capacity() * size_of::<PieceId>();
        self.size_bytes =
            OVERHEAD_BYTES + value_bytes + piece_bytes + checkpoint_bytes.sum::<usize>();
    }
}

pub(crate) struct Cache {
    contents: Mutex<Contents>,
    fork_count_at_start: u64,
}

struct Contents {
    /// By the id of the session.
    threads: LruCache<String, KnownThread>,
    size_bytes: usize,
}

impl Cache {
    pub fn new() -> Self {
        let contents = Contents { threads: LruCache::unbounded(), size_bytes: 0 };
        Self { contents: contents.into(), fork_count_at_start: fork_count() }
    }

    pub fn place(&self, session_id: &str) -> Option<Place> {
        Some(self.lock()?.threads.get(session_id)?.place.clone())
    }

    /// Starts to remember a thread, unless it is remembered in this same life of its session.
    pub fn add(&self, place: &Place) {
        let Some(mut contents) = self.lock() else { return };
        let known = contents.threads.peek(place.key.id());
        if known.is_none_or(|known| known.place.version.incarnation != place.version.incarnation) {
            let known = KnownThread {
                place: place.clone(),
                pieces: HashSet::default(),
                values: HashMap::default(),
                checkpoints: VecDeque::new(),
                size_bytes: OVERHEAD_BYTES,
            };
            let replaced = contents.threads.put(place.key.id().into(), known);
            contents.resize(replaced.map_or(0, |replaced| replaced.size_bytes), OVERHEAD_BYTES);
        }
    }

    /// Uses or adds to what is known of a thread, for a caller that has seen it at `place`. `None` if nothing
    /// is known, or it was learned later, and so perhaps after a rewind that the caller does not know of.
    pub fn with<T>(&self, place: &Place, work: impl FnOnce(&mut KnownThread) -> T) -> Option<T> {
        let mut contents = self.lock()?;
        let known = contents.threads.get_mut(place.key.id()).filter(|known| {
            let (own, seen) = (known.place.version, place.version);
            own.incarnation == seen.incarnation && own.revision <= seen.revision
        })?;
        let (before, result) = (known.size_bytes, work(known));
        known.weigh();
        let after = known.size_bytes;
        contents.resize(before, after);
        Some(result)
    }

    /// As [`Cache::with`], for a write that leaves out what is known to be stored. That holds only for as long
    /// as the version at which the thread was first seen does, so the write must check that very version.
    pub fn rely_on<T>(&self, place: &Place, work: impl FnOnce(&mut KnownThread) -> T) -> Option<T> {
        self.with(place, |known| (known.place == *place).then(|| work(known)))?
    }

    pub fn forget(&self, session_id: &str) {
        if let Some(mut contents) = self.lock()
            && let Some(known) = contents.threads.pop(session_id)
        {
            contents.resize(known.size_bytes, 0);
        }
    }

    /// A forked child must not wait, because the thread that had the lock may exist only in its parent.
    fn lock(&self) -> Option<MutexGuard<'_, Contents>> {
        match fork_count() == self.fork_count_at_start {
            true => self.contents.lock().ok(),
            false => self.contents.try_lock().ok(),
        }
    }
}

impl Contents {
    fn resize(&mut self, before_bytes: usize, after_bytes: usize) {
        self.size_bytes = self.size_bytes + after_bytes - before_bytes;
        while self.size_bytes > BUDGET_BYTES
            && let Some((_, oldest)) = self.threads.pop_lru()
        {
            self.size_bytes -= oldest.size_bytes;
        }
    }
}
