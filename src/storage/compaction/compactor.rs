//! Runs the steps of a compaction, and publishes their snapshots.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use hashbrown::HashMap;

use super::{
    Moves, NewFiles, Pace, Pass, Work,
    checkpoint::{self, Written},
    erasure, histories,
    packer::Packer,
    snapshots::KeptSnapshots,
    sweep::{self, Sweep, UnusedRanges},
    sweep_plan,
};
use crate::{
    Result, Timestamp,
    files::{Dir, SegmentNumber, SnapshotNumber},
    model::{Incarnation, Sizes},
    storage::{history::FileSet, manifest::Manifest, projection::Image, snapshot, stored::History},
};

pub(crate) struct Compactor {
    new_files: NewFiles,
    pub snapshots: KeptSnapshots,
    /// The file sets that are no longer the live one. A slow reader may still hold some.
    replaced_files: Vec<Weak<()>>,
}

/// What a checkpoint has produced, which the projections must then be pointed at.
pub(crate) struct Checkpointed {
    /// The new history of each session whose entries have moved.
    pub histories: HashMap<Incarnation, History>,
    /// The files of the new snapshot.
    pub files: FileSet,
    /// The first segment that it does not cover.
    pub first_segment: SegmentNumber,
    /// For a purge, the time of the first removal whose marker it has kept.
    pub oldest_kept_removal: Option<Timestamp>,
}

/// What a sweep has produced, which the projections must then be pointed at.
pub(crate) struct Swept {
    pub moves: Moves,
    /// The files of the new snapshot. `None` if nothing has changed.
    pub files: Option<FileSet>,
    pub unused: UnusedParts,
    /// Whether the disk had room for all that should move.
    pub is_complete: bool,
}

/// The parts of the newest snapshot's files that it does not need.
pub(crate) struct UnusedParts(UnusedRanges);

impl UnusedParts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Compactor {
    pub fn new(dir: Dir, newest: Manifest) -> Self {
        let snapshots = KeptSnapshots::new(dir.clone(), newest);
        Self { new_files: NewFiles::new(dir), snapshots, replaced_files: Vec::new() }
    }

    /// Notes a file set that is no longer the live one, so that nothing changes under its readers.
    /// The segments before `first_segment` have gone with it.
    pub fn note_replaced(&mut self, old: &FileSet, first_segment: SegmentNumber) {
        self.snapshots
            .note_released(old.segments.range(..first_segment).map(|(_, segment)| segment));
        self.replaced_files.retain(|files| files.strong_count() > 0);
        self.replaced_files.push(Arc::downgrade(&old.in_use));
    }

    /// Saves and publishes `image`, which is from the start of `first_segment`.
    ///
    /// If it succeeds, the caller must point the projections at the result, since files that only
    /// older snapshots need may be removed from then on.
    pub fn checkpoint(
        &mut self,
        image: &Image,
        files: &FileSet,
        first_segment: SegmentNumber,
        pass: Pass,
        pace: &Pace<'_>,
    ) -> Result<Checkpointed> {
        let (manifest, checkpointed) = self.discarding_on_failure(|| {
            let scanned = files.for_scan();
            let work = self.work(&scanned, image.sizes, pass, pace);
            let mut packer = Packer::new(&work);
            let histories = histories::pack(&work, image, &mut packer)?;
            let Written { manifest, oldest_kept_removal } =
                checkpoint::write(&work, image, packer, &histories, first_segment)?;
            let manifest = self.write_draft(manifest)?;
            let files = files.of_snapshot(&self.new_files.dir, &manifest)?;
            Ok((manifest, Checkpointed { histories, files, first_segment, oldest_kept_removal }))
        })?;
        self.snapshots.publish(manifest)?;
        Ok(checkpointed)
    }

    pub fn is_sweep_due(&self, pass: Pass, sizes: &Sizes) -> bool {
        sweep_plan::is_due(self.snapshots.newest(), pass, sizes)
    }

    /// Sweeps the newest snapshot, whose `files` these are, and publishes the result in its place.
    /// If it succeeds, the caller must point the projections at the result.
    pub fn sweep(
        &mut self,
        files: &FileSet,
        sizes: Sizes,
        pass: Pass,
        pace: &Pace<'_>,
    ) -> Result<Swept> {
        let (manifest, swept) = self.discarding_on_failure(|| {
            let Sweep { mut manifest, moves, mut unused_ranges, is_complete } =
                sweep::run(&self.work(&files.for_scan(), sizes, pass, pace))?;
            let newest = self.snapshots.newest();
            let has_changed =
                (&manifest.packs, &manifest.catalog) != (&newest.packs, &newest.catalog);
            if has_changed {
                manifest = self.write_draft(manifest)?;
            }
            let files = files.of_snapshot(&self.new_files.dir, &manifest)?;
            if pass.kind == super::CompactionKind::Purge {
                unused_ranges.extend(erasure::unused_pages(&manifest, &files.for_scan())?);
            }
            let (files, unused) = (has_changed.then_some(files), UnusedParts(unused_ranges));
            Ok((manifest, Swept { moves, files, unused, is_complete }))
        })?;
        self.snapshots.replace_newest(manifest)?;
        Ok(swept)
    }

    /// Publishes the newest snapshot a second time. The two copies are then the two snapshots that are
    /// kept, so no older file is needed.
    pub fn publish_again(&mut self) -> Result<()> {
        let manifest =
            self.discarding_on_failure(|| self.write_draft(self.snapshots.newest().clone()))?;
        self.snapshots.publish(manifest)
    }

    /// Erases what a purge's sweep has found, once the readers of older snapshots have finished. All
    /// other snapshots must have been removed.
    pub fn erase(
        &mut self,
        unused: &UnusedParts,
        pace: &Pace<'_>,
        end_slow_readers: impl Fn(),
    ) -> Result<()> {
        while !unused.is_empty() && self.replaced_files.iter().any(|files| files.strong_count() > 0)
        {
            end_slow_readers();
            pace.before_copying(0)?;
            std::thread::sleep(Duration::from_millis(1));
        }
        unused
            .0
            .iter()
            .try_for_each(|(name, ranges)| erasure::erase(&self.new_files.dir, *name, ranges, pace))
    }

    fn work<'a>(
        &'a self,
        files: &'a FileSet,
        sizes: Sizes,
        pass: Pass,
        pace: &'a Pace<'a>,
    ) -> Work<'a> {
        Work {
            previous: self.snapshots.newest(),
            files,
            new_files: &self.new_files,
            sizes,
            pass,
            pace,
        }
    }

    /// Runs `write`, and removes the files that it has begun if it fails.
    fn discarding_on_failure<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.new_files.begin(self.snapshots.newest())?;
        write().inspect_err(|_| self.new_files.discard())
    }

    /// Gives the manifest the next number, and writes its draft.
    fn write_draft(&self, manifest: Manifest) -> Result<Manifest> {
        let dir = &self.new_files.dir;
        let number = dir.numbers::<SnapshotNumber>()?.pop().unwrap_or_default().next();
        let mut manifest = Manifest { number, ..manifest };
        manifest.coverage.note_files(&manifest.catalog, manifest.store_meta.last_sequence);
        self.new_files.note_begun(number.draft());
        snapshot::write_draft(dir, &manifest)?;
        Ok(manifest)
    }
}
