//! Runs the engine's background work by hand, for tests that must repeat exactly.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    Embedded, Options,
    parts::{Engine, warn_on_failure},
};
use crate::{Result, files::Dir};

/// Does the work of the threads of a store that has none. See [`Options::open_driven`].
#[derive(Clone)]
pub struct Driver(Arc<Engine>);

impl Driver {
    pub(crate) fn open(dir: Dir, options: Options) -> Result<(Embedded, Self)> {
        let engine = Engine::open(dir, Options { is_driven: true, ..options })?;
        warn_on_failure("the migration to format 2", engine.migrate());
        Ok((Embedded(engine.clone()), Self(engine)))
    }

    /// Commits the queued writes as one group.
    pub fn commit(&self) {
        self.0.writer.commit_queued();
    }

    /// Syncs buffered writes. If nothing was written since the last tick, writes a sync marker.
    pub fn tick(&self) {
        self.0.writer.tick();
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
        self.0.expiry.delete_all()
    }

    /// Compacts or purges if that is due, and returns whether it was.
    pub fn compact_if_due(&self) -> Result<bool> {
        self.0.compactions.run_if_due()
    }

    /// How many batches of relocations have followed another in the same compaction.
    pub fn later_relocation_batches(&self) -> u64 {
        self.0.compactions.installer.later_batches.load(Relaxed)
    }

    /// If a failure has stopped the log, recovers from the files and takes writes again.
    pub fn resume(&self) -> Result<()> {
        self.0.resume()
    }

    /// Panics if the engine's memory breaks one of the invariants in `docs/design.md`.
    pub fn assert_invariants(&self) {
        if let Ok(live) = self.0.live.read() {
            live.projections.assert_invariants(&live.files);
        }
    }
}
