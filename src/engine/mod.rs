//! The embedded engine: it owns the directory, and serves every operation.
//!
//! Locks are taken in this order: compactor, committer, queue or live state, watchers.

mod background;
mod backups;
mod committer;
mod dispatch;
mod driver;
mod due;
mod embedded;
mod expiry;
mod ids;
mod open;
mod options;
mod queue;
mod reads;
mod time;
mod upkeep;
mod verify;
mod watchers;

use std::sync::{Arc, atomic::AtomicU64};

pub use driver::Driver;
pub(crate) use embedded::Embedded;
pub use options::{Durability, Options};

use self::{committer::Committer, queue::Queue, time::StoreClock, watchers::Watchers};
use crate::{
    Error, Result, Timestamp,
    compaction::Compactor,
    files::{Dir, DirLock, Room},
    history::Shelf,
    log::{Place, Spares},
    projection::Projections,
    signal::Signal,
    sync::{FairMutex, Mutex, RwLock, RwLockReadGuard},
};

/// What readers see: only what is durable, or in buffered mode, written.
struct Live {
    projections: Projections,
    shelf: Arc<Shelf>,
    /// False once the store is closed, and while it is being changed. The locks do not poison,
    /// so this is what keeps readers from a change that a panic left half done.
    is_whole: bool,
    /// Why writes are refused at present.
    write_failure: Option<Error>,
}

#[derive(Default)]
struct Counters {
    records: AtomicU64,
    groups: AtomicU64,
    compactions: AtomicU64,
}

pub(crate) struct Engine {
    dir: Dir,
    /// The process that opened it, and that process's count of forks.
    opener: (u32, u64),
    options: Options,
    clock: StoreClock,
    /// The store's time when it was opened.
    opened: Timestamp,
    live: RwLock<Live>,
    queue: Queue,
    /// `None` in a store that is read-only or closed.
    committer: FairMutex<Option<Committer>>,
    compactor: Mutex<Compactor>,
    /// Raised when a compaction may be due.
    compaction_signal: Signal,
    room: Arc<Room>,
    spares: Arc<Spares>,
    watchers: Watchers,
    backups: backups::Backups,
    counters: Counters,
    recovery_notes: Vec<String>,
    /// Where the log ended when the store was opened.
    recovered_end: Place,
    /// What `close` gives up.
    holdings: Mutex<Option<Holdings>>,
}

struct Holdings {
    threads: Vec<std::thread::JoinHandle<()>>,
    _lock: DirLock,
}

impl Engine {
    fn read(&self) -> Result<RwLockReadGuard<'_, Live>> {
        let live = self.live.read();
        if live.is_whole {
            Ok(live)
        } else {
            Err(live.write_failure.clone().unwrap_or(Error::Closed))
        }
    }

    /// Changes the live state. If `change` fails or panics, the store serves nothing more.
    fn change<T>(&self, change: impl FnOnce(&mut Live) -> Result<T>) -> Result<T> {
        let mut live = self.live.write();
        if !std::mem::take(&mut live.is_whole) {
            return Err(Error::Closed);
        }
        let result = change(&mut live)?;
        live.is_whole = true;
        Ok(result)
    }

    /// A forked child has the engine's memory but not its threads or its lock.
    fn check_process(&self) -> Result<()> {
        if self.opener.1 != crate::disk::fork_count() {
            return Err(Error::Locked { dir: self.dir.path().into(), pid: Some(self.opener.0) });
        }
        Ok(())
    }

    /// Passes a read's result on. A store that is read-only keeps no writer out, so its result counts
    /// only if none has come.
    fn confirm<T>(&self, result: Result<T>) -> Result<T> {
        if self.options.read_only { self.dir.check_claim().and(result) } else { result }
    }

    /// Fails unless a write that adds data would be taken now.
    fn check_ready(&self) -> Result<()> {
        self.check_writable()?;
        self.read()?.write_failure.clone().map_or(Ok(()), Err)?;
        self.room.check_growth()
    }

    fn check_writable(&self) -> Result<()> {
        if self.options.read_only {
            return Err(Error::invalid("the store was opened read-only"));
        }
        Ok(())
    }
}
