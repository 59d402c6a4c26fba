//! Writes the packs and the snapshot of one compaction.

use std::{collections::BTreeSet, sync::Arc};

use hashbrown::HashMap;

use super::{Pace, Pass, copy::Copier, plan::Plan, snapshots::KeptSnapshots};
use crate::{
    Result,
    files::{
        Dir, PackNumber, SegmentNumber, SnapshotNumber,
        pack::{Extent, Pack, PackRef},
    },
    model::Incarnation,
    storage::{
        history::FileSet,
        projection::{History, Image, StoredSession},
        snapshot::{self, Manifest},
    },
};

pub(crate) struct Compactor {
    dir: Dir,
    pub snapshots: KeptSnapshots,
    /// The size of the newest snapshot before compression.
    pub snapshot_bytes: u64,
    /// No number is used twice in one run, since readers cache blocks by it.
    highest_pack: PackNumber,
}

/// What a compaction produced, which the projections must then be pointed at.
pub(crate) struct Compacted {
    /// The new history of each session whose entries moved.
    pub histories: HashMap<Incarnation, History>,
    /// Every pack that the snapshot refers to.
    pub packs: Vec<Arc<Pack>>,
    /// The first segment that the snapshot does not cover.
    pub first_segment: SegmentNumber,
    /// Whether the disk had room for every pack that should be rewritten.
    pub is_complete: bool,
}

impl Compactor {
    pub fn new(dir: Dir, newest: Manifest, snapshot_bytes: u64) -> Self {
        let snapshots = KeptSnapshots::new(dir.clone(), newest);
        Self { dir, snapshots, snapshot_bytes, highest_pack: PackNumber::default() }
    }

    /// Starts again from the snapshot that a recovery has just read.
    pub fn restart(&mut self, newest: Manifest, snapshot_bytes: u64) {
        self.snapshots.restart(newest);
        self.snapshot_bytes = snapshot_bytes;
    }

    /// Packs and publishes `image`, a sorted image from the start of `first_segment`.
    ///
    /// If it succeeds, the caller must point the projections at the result, since files that only
    /// older snapshots need may be removed from then on.
    pub fn compact(
        &mut self,
        image: &Image,
        files: &FileSet,
        first_segment: SegmentNumber,
        pass: Pass,
        pace: Pace<'_>,
    ) -> Result<Compacted> {
        let files = files.for_scan();
        let plan = Plan::new(image, &files, pass);
        let known =
            self.dir.numbers::<PackNumber>()?.into_iter().chain(files.packs.keys().copied());
        self.highest_pack = known.fold(self.highest_pack, Ord::max);
        let dir = self.dir.clone();
        let mut copier =
            Copier::new(&dir, &files, self.highest_pack, pass, pace, image.sizes.block_bytes);
        let drafted = copier.copy(image, &plan).and_then(|histories| {
            let packs = self.packs_in_use(image, &files, &histories, copier.finish()?)?;
            let is_complete = plan.is_complete;
            let compacted = Compacted { histories, packs, first_segment, is_complete };
            Ok((self.write_draft(image, &compacted)?, compacted))
        });
        let (manifest, compacted) = drafted.inspect_err(|_| copier.discard())?;
        self.snapshots.publish(manifest)?;
        Ok(compacted)
    }

    /// Publishes the snapshot of [`Compactor::compact`] a second time. The two copies are then the
    /// two snapshots that are kept, so no older file is needed.
    pub fn publish_again(
        &mut self,
        image: &Image,
        compacted: &Compacted,
        pass: Pass,
    ) -> Result<()> {
        if pass.is_tight {
            self.snapshots.remove_older_snapshot()?;
        }
        let manifest = self.write_draft(image, compacted)?;
        self.snapshots.publish(manifest)
    }

    /// Finds the packs that `image` refers to, once its sessions have their new histories.
    fn packs_in_use(
        &self,
        image: &Image,
        files: &FileSet,
        histories: &HashMap<Incarnation, History>,
        written: Vec<PackRef>,
    ) -> Result<Vec<Arc<Pack>>> {
        let mut all = files.packs.clone();
        for reference in written {
            all.insert(reference.number, Arc::new(Pack::open(&self.dir, reference)?));
        }
        let extents = image.sessions.iter().flat_map(|stored| new_extents(histories, stored));
        let used: BTreeSet<PackNumber> = extents.map(|extent| extent.pack).collect();
        Ok(used.iter().map(|number| all[number].clone()).collect())
    }

    fn write_draft(&mut self, image: &Image, compacted: &Compacted) -> Result<Manifest> {
        let number = self.dir.numbers::<SnapshotNumber>()?.pop().unwrap_or_default().next();
        let packs = compacted.packs.iter().map(|pack| pack.reference).collect();
        let manifest = Manifest { number, first_segment: compacted.first_segment, packs };
        let extents_of = |stored| new_extents(&compacted.histories, stored);
        let written = snapshot::write_draft(&self.dir, &manifest, image, extents_of);
        // On a full disk, the log needs the room more.
        self.snapshot_bytes = written.inspect_err(|_| drop(self.dir.remove(number.draft())))?;
        Ok(manifest)
    }
}

/// Where a session's entries lie after the compaction.
fn new_extents<'a>(
    moved: &'a HashMap<Incarnation, History>,
    stored: &'a StoredSession,
) -> &'a [Extent] {
    &moved.get(&stored.incarnation()).unwrap_or(&stored.history).extents
}
