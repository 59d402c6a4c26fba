//! The open files, and caches of what has been read from them.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use bytes::Bytes;

use super::{DecodedValue, id_filter::OpenRun};
use crate::{
    Result,
    files::{
        Dir, Format, PackNumber, SegmentNumber,
        log::Segment,
        pack::{Block, Extent, Pack, Slot},
        tree::{PageRef, Pages, Reach, Tree},
    },
    model::Malformed,
    primitives::SharedCache,
    storage::{coverage::Coverage, manifest::Manifest, piece::PieceId},
};

/// The cache of a scan over many sessions.
const SCAN_CACHE_BYTES: usize = 24 << 20;

/// What has been read of blocks, by pack and first slot.
type BlockCache<V> = SharedCache<(PackNumber, u32), V>;

/// The files of one snapshot, and the segments after it. Whoever holds a file set can read them all,
/// whatever compaction does meanwhile.
#[derive(Clone)]
pub(crate) struct FileSet {
    pub segments: BTreeMap<SegmentNumber, Arc<Segment>>,
    pub packs: BTreeMap<PackNumber, Arc<Pack>>,
    pub pages: Pages,
    /// Its clones share this. A purge erases nothing until those of older snapshots are gone.
    pub in_use: Arc<()>,
    pub coverage: Arc<Coverage>,
    catalog_root: Option<PageRef>,
    pub(super) receipt_runs: Vec<Arc<OpenRun>>,
    pub(super) snapshot_path: Arc<Path>,
    cached_slots: BlockCache<Arc<[Slot]>>,
    cached_contents: BlockCache<Bytes>,
    pub(super) cached_values: SharedCache<PieceId, DecodedValue>,
}

impl FileSet {
    /// A set of no files.
    pub fn new(cache_bytes: usize) -> Self {
        let share = |twelfths: usize| cache_bytes / 12 * twelfths;
        Self {
            segments: BTreeMap::new(),
            packs: BTreeMap::new(),
            pages: Pages::new(share(6)),
            in_use: Arc::default(),
            coverage: Arc::default(),
            catalog_root: None,
            receipt_runs: Vec::new(),
            snapshot_path: Path::new("").into(),
            cached_slots: SharedCache::new(share(1)),
            cached_contents: SharedCache::new(share(3)),
            cached_values: SharedCache::new(share(2)),
        }
    }

    /// The files of another snapshot, with the same caches. A file that is open is not opened again.
    pub fn of_snapshot(&self, dir: &Dir, manifest: &Manifest) -> Result<Self> {
        let packs = manifest.packs.iter().map(|&reference| {
            let known = self.packs.get(&reference.number).cloned();
            let pack = known.map_or_else(|| Pack::open(dir, reference).map(Arc::new), Ok)?;
            Ok((reference.number, pack))
        });
        let receipt_runs = manifest.receipt_runs.iter().map(|&run| {
            let known = self.receipt_runs.iter().find(|open| open.run == run).cloned();
            known.unwrap_or_else(|| Arc::new(OpenRun::new(run)))
        });
        Ok(Self {
            segments: BTreeMap::new(),
            packs: packs.collect::<Result<_>>()?,
            pages: self.pages.of_files(dir, manifest.catalog_numbers())?,
            in_use: Arc::default(),
            coverage: manifest.coverage.clone().into(),
            catalog_root: manifest.catalog.root,
            receipt_runs: receipt_runs.collect(),
            snapshot_path: dir.path_of(manifest.number).into(),
            ..self.clone()
        })
    }

    pub fn open_segments(
        &mut self,
        dir: &Dir,
        numbers: impl IntoIterator<Item = SegmentNumber>,
    ) -> Result<()> {
        for number in numbers {
            self.segments.insert(number, Arc::new(Segment::open(dir, number)?));
        }
        Ok(())
    }

    /// The same files with caches of their own, for a scan that should not evict what readers use.
    pub fn for_scan(&self) -> Self {
        let Self { cached_slots, cached_contents, cached_values, .. } = Self::new(SCAN_CACHE_BYTES);
        let pages = self.pages.with_new_cache(SCAN_CACHE_BYTES / 4);
        Self { pages, cached_slots, cached_contents, cached_values, ..self.clone() }
    }

    /// Whether the migration has packs of format 1 left to rewrite.
    pub fn has_old_packs(&self) -> bool {
        self.packs.values().any(|pack| pack.reference.format == Format::One)
    }

    /// The tree of the catalog.
    pub fn tree(&self, reach: Reach) -> Tree<'_> {
        Tree::new(&self.pages, self.catalog_root, reach)
    }

    /// Fails unless an extent that was read from the catalog can be used.
    pub fn check_extent(&self, extent: &Extent) -> Result<(), Malformed> {
        let is_possible = extent.is_possible() && self.packs.contains_key(&extent.pack);
        is_possible.then_some(()).ok_or(Malformed("a row refers to slots that cannot exist"))
    }

    pub(super) fn slots_of(&self, pack: &Pack, block: &Block) -> Result<Arc<[Slot]>> {
        let key = (pack.reference.number, block.first_slot);
        self.cached_slots.get_or_read(key, || Ok(pack.slots(block)?.into()))
    }

    pub(super) fn contents_of(&self, pack: &Pack, block: &Block) -> Result<Bytes> {
        // A block of one slot has no neighbours to keep it for, and may be huge.
        if block.slot_count == 1 {
            return pack.contents(block);
        }
        let key = (pack.reference.number, block.first_slot);
        self.cached_contents.get_or_read(key, || pack.contents(block))
    }

    /// The bytes in one slot.
    pub(super) fn stored_bytes_of(&self, pack: &Pack, slot: u32) -> Result<Bytes> {
        let block = &pack.blocks_of(slot..slot + 1)?[0];
        let slots = self.slots_of(pack, block)?;
        let (before, from) = slots.split_at((slot - block.first_slot) as usize);
        let start = before.iter().map(|slot| slot.stored_bytes as usize).sum::<usize>();
        Ok(self.contents_of(pack, block)?.slice(start..start + from[0].stored_bytes as usize))
    }
}
