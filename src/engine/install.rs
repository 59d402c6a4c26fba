//! Points the live state at the results of a compaction, a few sessions at a time so that writes go on.

use std::sync::Arc;
#[cfg(feature = "testing")]
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{
    commit::Writer,
    live::{Live, LiveState},
    stages::{Stage, StageHook},
};
use crate::{
    Result,
    files::SegmentNumber,
    storage::{
        compaction::{Checkpointed, Compactor, Moves},
        history::FileSet,
        projection::{Image, Projections},
    },
};

pub(super) struct Installer {
    live: Arc<LiveState>,
    writer: Arc<Writer>,
    pub stages: StageHook,
    /// How many batches have followed another in the same step of a compaction.
    #[cfg(feature = "testing")]
    pub later_batches: AtomicU64,
}

impl Installer {
    pub fn new(live: Arc<LiveState>, writer: Arc<Writer>) -> Self {
        Self {
            live,
            writer,
            stages: StageHook::default(),
            #[cfg(feature = "testing")]
            later_batches: AtomicU64::new(0),
        }
    }

    /// Lets go of the image's sessions, which the catalog now has.
    pub fn checkpoint(
        &self,
        compactor: &mut Compactor,
        image: &Image,
        result: Checkpointed,
    ) -> Result<()> {
        let Checkpointed { histories, files, first_segment, .. } = result;
        self.change(|live| {
            add_files(live, &files);
            live.projections.note_saved(image);
        })?;
        self.in_batches(&image.sessions, |projections, (key, _)| {
            projections.settle_session(key, &histories, first_segment);
        })?;
        self.in_batches(&image.owners, |projections, (name, _)| projections.settle_owner(name))?;
        self.finish(compactor, files, first_segment, |projections| {
            projections.relocate_forks(&histories, first_segment);
        })
    }

    /// Points the sessions that are in memory at the slots that a sweep has moved their entries to.
    pub fn sweep(&self, compactor: &mut Compactor, files: FileSet, moves: &Moves) -> Result<()> {
        let moment = self.change(|live| {
            add_files(live, &files);
            live.projections.take_new_forks();
            live.moment()
        })?;
        let moved = moment
            .loaded_sessions()
            .filter(|stored| moves.apply(&stored.history.extents).is_some());
        let keys: Vec<_> = moved.map(|stored| stored.key.clone()).collect();
        drop(moment);
        let move_extents = |projections: &mut Projections, key: &_| {
            projections.move_extents(key, |extents| moves.apply(extents));
        };
        self.in_batches(&keys, move_extents)?;
        let first_segment = compactor.snapshots.newest().first_segment;
        self.finish(compactor, files, first_segment, |projections| {
            projections.take_new_forks().iter().for_each(|key| move_extents(projections, key));
        })
    }

    /// Changes the live state between two groups. What the committer has loaded for a group must stay
    /// until that is applied.
    fn change<T>(&self, change: impl FnOnce(&mut Live) -> T) -> Result<T> {
        self.stages.before(Stage::Install);
        let _paused = self.writer.pause();
        self.live.change(|live| Ok(change(live)))
    }

    fn in_batches<T>(&self, items: &[T], change: impl Fn(&mut Projections, &T)) -> Result<()> {
        let batch_length = self.live.read()?.projections.sizes.sessions_relocated_at_once;
        let mut batches = items.chunks(batch_length);
        #[cfg(feature = "testing")]
        self.later_batches.fetch_add(batches.len().saturating_sub(1) as u64, Relaxed);
        batches.try_for_each(|batch| {
            self.stages.before(Stage::Batch);
            self.change(|live| batch.iter().for_each(|item| change(&mut live.projections, item)))
        })
    }

    /// Makes a last change, after which nothing refers to other files than these.
    fn finish(
        &self,
        compactor: &mut Compactor,
        mut files: FileSet,
        first_segment: SegmentNumber,
        change: impl FnOnce(&mut Projections),
    ) -> Result<()> {
        // Unmapping is slow, so the old files are dropped outside the lock.
        let old = self.change(|live| {
            change(&mut live.projections);
            files.segments = live.files.segments.clone().split_off(&first_segment);
            std::mem::replace(&mut live.files, files.into())
        })?;
        compactor.note_replaced(&old, first_segment);
        Ok(())
    }
}

/// Moves on to a new snapshot's catalog, and keeps the old files that sessions still refer to.
fn add_files(live: &mut Live, new: &FileSet) {
    let mut files = new.clone();
    files.packs.extend(live.files.packs.clone());
    files.segments = live.files.segments.clone();
    files.in_use = live.files.in_use.clone();
    live.files = files.into();
}
