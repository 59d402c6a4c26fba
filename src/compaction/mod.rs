//! Compaction: folds the sealed log into packs and a snapshot.
//!
//! It works on an image of the projections while writes go on. Publishing the snapshot is its
//! only commit point: a failure or a crash before that leaves files that nothing refers to.

mod copy;
mod pace;
mod plan;
mod retire;

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use hashbrown::HashMap;
pub(crate) use pace::Pace;

use crate::{
    Result, Timestamp,
    files::{Dir, FileKind},
    history::Shelf,
    log::Segment,
    pack::{Pack, PackRef},
    projection::{Extent, History, Image, Stored},
    snapshot::{self, Manifest},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// Keeps the previous snapshot and the log after it, and recycles older segments.
    Routine,
    /// Publishes two snapshots, so that nothing older has to be kept.
    Full,
    /// As `Full`, and rewrites every pack that has a dead entry.
    Purge,
}

/// How much disk one pass of a compaction may use.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub free_bytes: u64,
    /// A pack is ended at this size.
    pub pack_bytes: u64,
    /// Whether the disk is so short of space that only what frees some is worth copying.
    pub is_tight: bool,
    /// Whether to rewrite one pack even if it seems not to fit, since nothing else is left to do.
    pub must_rewrite: bool,
}

pub(crate) struct Compactor {
    dir: Dir,
    /// The newest snapshot that is known to be good, and the one before it.
    newest: Manifest,
    older: Option<Manifest>,
    /// No number is used twice in one run, since readers cache blocks by it.
    highest_pack: u64,
    /// The size of the newest snapshot before compression.
    pub snapshot_bytes: u64,
    /// Whether the last compaction or purge failed.
    pub has_failed: bool,
    /// When a purge last failed, unless one has succeeded since.
    pub purge_failed: Option<Timestamp>,
    /// False once a compaction has left only the files that the newest snapshot needs.
    pub may_keep_older_files: bool,
    /// Segments that have left the shelf, which a slow reader may still hold.
    pub unshelved: Vec<(u64, Weak<Segment>)>,
}

/// What a compaction produced, for the projections to take up.
pub(crate) struct Compacted {
    /// The new history of each session whose entries moved, by incarnation.
    pub histories: HashMap<u64, History>,
    /// Every pack that the snapshot refers to.
    pub packs: Vec<Arc<Pack>>,
    /// Whether the budget had room for every pack that should be rewritten.
    pub is_complete: bool,
}

impl Compactor {
    pub fn new(dir: Dir, newest: Manifest, snapshot_bytes: u64) -> Self {
        Self {
            dir,
            newest,
            older: None,
            highest_pack: 0,
            snapshot_bytes,
            has_failed: false,
            purge_failed: None,
            may_keep_older_files: true,
            unshelved: Vec::new(),
        }
    }

    pub fn newest(&self) -> &Manifest {
        &self.newest
    }

    /// Packs and publishes `image`, a sorted image from the start of `first_segment`.
    ///
    /// If it succeeds, the projections must take up the result: files are retired by the newest snapshot.
    pub fn fold(
        &mut self,
        image: &Image,
        shelf: &Shelf,
        first_segment: u64,
        depth: Depth,
        budget: Budget,
        pace: Pace<'_>,
    ) -> Result<Compacted> {
        let shelf = shelf.for_scan();
        let plan = plan::Plan::new(image, &shelf, depth, budget);
        let known =
            self.dir.numbers(FileKind::Pack)?.into_iter().chain(shelf.packs.keys().copied());
        self.highest_pack = known.fold(self.highest_pack, u64::max);
        let dir = self.dir.clone();
        let mut copier =
            copy::Copier::new(&dir, &shelf, self.highest_pack, budget.pack_bytes, depth, pace);
        let drafted = copier.copy(image, &plan).and_then(|histories| {
            let packs = self.packs_in_use(image, &shelf, &histories, copier.finish()?)?;
            let compacted = Compacted { histories, packs, is_complete: plan.is_complete };
            Ok((self.draft(image, &compacted, first_segment)?, compacted))
        });
        let (manifest, compacted) = drafted.inspect_err(|_| copier.discard())?;
        self.publish(manifest)?;
        Ok(compacted)
    }

    /// Publishes the snapshot of [`Compactor::fold`] a second time, so that no older one is needed.
    pub fn publish_twin(
        &mut self,
        image: &Image,
        compacted: &Compacted,
        budget: Budget,
    ) -> Result<()> {
        if budget.is_tight {
            self.older = None;
            self.retire_snapshots()?;
        }
        let twin = self.draft(image, compacted, self.newest.first_segment)?;
        self.publish(twin)
    }

    /// Finds the packs that `image` refers to, once its sessions have their new histories.
    fn packs_in_use(
        &self,
        image: &Image,
        shelf: &Shelf,
        histories: &HashMap<u64, History>,
        written: Vec<PackRef>,
    ) -> Result<Vec<Arc<Pack>>> {
        let mut all = shelf.packs.clone();
        for reference in written {
            all.insert(reference.number, Arc::new(Pack::open(&self.dir, reference)?));
        }
        let extents = image.sessions.iter().flat_map(|stored| extents_after(histories, stored));
        let used: BTreeSet<u64> = extents.map(|extent| extent.pack).collect();
        Ok(used.iter().map(|number| all[number].clone()).collect())
    }

    fn draft(
        &mut self,
        image: &Image,
        compacted: &Compacted,
        first_segment: u64,
    ) -> Result<Manifest> {
        let number = self.dir.numbers(FileKind::Snapshot)?.pop().unwrap_or(0) + 1;
        let packs = compacted.packs.iter().map(|pack| pack.reference).collect();
        let manifest = Manifest { number, first_segment, packs };
        let drafted = snapshot::draft(&self.dir, &manifest, image, |s| {
            extents_after(&compacted.histories, s)
        });
        // On a full disk, the log needs the room more.
        self.snapshot_bytes =
            drafted.inspect_err(|_| drop(self.dir.remove(FileKind::Draft.numbered(number))))?;
        Ok(manifest)
    }

    fn publish(&mut self, manifest: Manifest) -> Result<()> {
        snapshot::publish(&self.dir, manifest.number)?;
        self.may_keep_older_files = true;
        self.older = Some(std::mem::replace(&mut self.newest, manifest));
        Ok(())
    }
}

fn extents_after<'a>(moved: &'a HashMap<u64, History>, stored: &'a Stored) -> &'a [Extent] {
    &moved.get(&stored.incarnation()).unwrap_or(&stored.history).extents
}
