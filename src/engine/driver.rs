//! Runs the engine's background work by hand, for tests that must repeat exactly.

use std::sync::Arc;

use super::{Embedded, Engine, Options};
use crate::{Result, Store, disk::Disk, files::Dir};

/// Stands in for the threads of a store that has none. See [`Options::open_driven`].
#[derive(Clone)]
pub struct Driver(Arc<Engine>);

impl Options {
    /// Opens a store that starts no thread. Blocking calls work as ever. Async writes wait in the
    /// queue, and all upkeep waits, until the [`Driver`] is told to do them.
    pub fn open_driven(self, disk: impl Disk) -> Result<(Store, Driver)> {
        let engine = Engine::open(Dir::new(disk), Self { is_driven: true, ..self })?;
        Ok((Store::from_backend(Embedded(engine.clone())), Driver(engine)))
    }
}

impl Driver {
    /// Commits the queued writes as one group.
    pub fn commit(&self) {
        self.0.commit_queued();
    }

    /// Syncs buffered writes. If nothing was written since the last tick, vouches for the log.
    pub fn tick(&self) {
        self.0.tick();
    }

    /// Prepares the next segment, if the log has asked for one.
    pub fn prepare_segment(&self) -> Result<()> {
        self.0.spares.prepare()
    }

    /// Looks at the wall clock, and follows a step of it that has lasted.
    pub fn review_clock(&self) -> Result<()> {
        self.0.review_clock()
    }

    /// Deletes the sessions that have expired.
    pub fn expire(&self) -> Result<()> {
        self.0.expire_all()
    }

    /// Compacts or purges if that is due, and returns whether it was.
    pub fn compact_if_due(&self) -> Result<bool> {
        self.0.compact_if_due()
    }

    /// If a failure has stopped the log, recovers from the files and takes writes again.
    pub fn resume(&self) -> Result<()> {
        self.0.resume()
    }
}
