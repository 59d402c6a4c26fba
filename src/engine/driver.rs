//! Runs the engine's background work by hand, for tests that must repeat exactly.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    Embedded, Options, Stage,
    parts::{Engine, warn_on_failure},
};
use crate::{
    Result, SessionKey,
    files::{
        Dir,
        tree::{Direction, Reach},
    },
    storage::keys,
};

/// Does the work of the threads of a store that has none. See [`Options::open_driven`].
#[derive(Clone)]
pub struct Driver(Arc<Engine>);

impl Driver {
    pub(crate) fn open(dir: Dir, options: Options) -> Result<(Embedded, Self)> {
        let engine = Engine::open(dir, Options { is_driven: true, ..options })?;
        warn_on_failure("the migration to format 2", engine.migrate());
        Ok((Embedded::new(engine.clone()), Self(engine)))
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
        self.0.expire_all()
    }

    /// Compacts or purges if that is due, and returns whether it was.
    pub fn compact_if_due(&self) -> Result<bool> {
        self.0.compactions.run_if_due()
    }

    /// How many batches of relocations have followed another in the same compaction.
    pub fn later_relocation_batches(&self) -> u64 {
        self.0.compactions.installer.later_batches.load(Relaxed)
    }

    /// Calls `hook` before each stage of a compaction or a large put. Only the first hook is kept.
    pub fn before_each_stage(&self, hook: impl Fn(Stage) + Send + Sync + 'static) {
        self.0.compactions.installer.stages.hook.get_or_init(|| Box::new(hook));
    }

    /// The keys of the sessions that are in memory, in no order.
    pub fn loaded_sessions(&self) -> Result<Vec<SessionKey>> {
        let moment = self.0.live.read()?.moment();
        Ok(moment.loaded_sessions().map(|stored| stored.key.clone()).collect())
    }

    /// How many pages lie on the way from the catalog's root to a row.
    pub fn catalog_depth(&self) -> Result<u8> {
        Ok(self.0.live.read()?.files.tree(Reach::Disk).root.map_or(0, |root| root.level + 1))
    }

    /// How many pieces of large values the catalog has.
    pub fn piece_count(&self) -> Result<u64> {
        let files = self.0.live.read()?.files.for_scan();
        let mut rows = files.tree(Reach::Disk).scan(keys::pieces().all(), Direction::Forwards);
        rows.try_fold(0, |count, row| row.map(|_| count + 1))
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
