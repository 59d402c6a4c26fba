//! The store: how to open one, and the calls that are about all of it.

use std::{fmt, path::Path, sync::Arc};

use super::{Call, op};
use crate::{
    Options, Result,
    engine::Embedded,
    files::{
        Dir,
        disk::{Disk, MemoryDisk, OsDisk},
    },
    operations::{Backend, Operation, Stamp},
};

/// A store of sessions. Cheap to clone, and safe to share between threads and tasks.
///
/// Each method returns a [`Call`], which does nothing until it is awaited or [waited](Call::wait)
/// for. The store closes when its last clone is dropped, or with [`Store::close`].
#[derive(Clone)]
pub struct Store {
    pub(super) backend: Arc<dyn Backend>,
}

impl Options {
    /// Opens the store in a directory.
    pub fn open(self, dir: impl AsRef<Path>) -> Result<Store> {
        self.open_on(OsDisk::new(dir)?)
    }

    /// Opens the store on any disk.
    pub fn open_on(self, disk: impl Disk) -> Result<Store> {
        Ok(Store::new(Embedded::open(Dir::new(disk), self)?))
    }
}

impl Store {
    /// Opens the store in a directory, creating both if need be. It blocks while it recovers.
    ///
    /// One opener holds a directory at a time: a second gets [`Error::Locked`](crate::Error::Locked).
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(dir)
    }

    /// A store that runs the same engine on a disk in memory, and is gone when it is dropped.
    pub fn in_memory() -> Result<Self> {
        Options::new().open_on(MemoryDisk::default())
    }

    pub(super) fn new(backend: impl Backend) -> Self {
        Self { backend: Arc::new(backend) }
    }

    /// Runs any operation.
    pub fn call<O: Operation>(&self, operation: O) -> Call<O> {
        Call { backend: self.backend.clone(), operation, stamp: Stamp::default() }
    }

    /// Waits until every write that has been acknowledged is durable. Only a buffered store needs it.
    pub fn flush(&self) -> Call<op::Flush> {
        self.call(op::Flush {})
    }

    /// Moves the whole log into packs and snapshots now. The store also does so by itself.
    pub fn compact(&self) -> Call<op::Compact> {
        self.call(op::Compact {})
    }

    /// Compacts so that nothing deleted, rewound or expired remains in any of the store's files.
    pub fn purge(&self) -> Call<op::Purge> {
        self.call(op::Purge::default())
    }

    /// Reads everything, and reports what is damaged.
    pub fn verify(&self) -> Call<op::Verify> {
        self.call(op::Verify {})
    }

    /// Counts and sizes.
    pub fn stats(&self) -> Call<op::GetStats> {
        self.call(op::GetStats {})
    }

    /// Finishes the queued writes and releases the directory, for every clone.
    pub fn close(&self) -> Call<op::Close> {
        self.call(op::Close {})
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
