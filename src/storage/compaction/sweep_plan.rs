//! Decides when a sweep is due, and chooses the blocks and the files of pages that it empties.

use std::collections::{BTreeMap, BTreeSet};

use super::{CompactionKind, Pass, Work, merging::merged_count};
use crate::{
    Result,
    files::{
        CatalogNumber, Format, PackNumber,
        pack::{Block, Pack},
        tree::TreeFile,
    },
    model::Sizes,
    storage::{
        catalog::Marks,
        manifest::{LastSweep, Manifest},
    },
};

/// A file of this size is not merged with others, in a store of up to `LARGE_FILES` such files.
const LARGE_FILE_BYTES: u64 = 64 << 20;
const LARGE_FILES: u64 = 64;
/// A file with less than this in use, in percent, is rewritten.
const LEAST_LIVE_PERCENT: u64 = 65;
/// The same when space is short, since erasing frees only whole sectors.
const LEAST_LIVE_PERCENT_IF_TIGHT: u64 = 90;
/// A sweep is due after so many new files.
const NEW_FILES_PER_SWEEP: u64 = 24;
/// It is also due after one removal for so many sessions.
const SESSIONS_PER_REMOVAL: u64 = 16;

/// A sweep reads most of the catalog. So it is due once as much work has been done since the last.
pub(super) fn is_due(manifest: &Manifest, pass: Pass, sizes: &Sizes) -> bool {
    let (now, last) = (LastSweep::at(manifest), manifest.last_sweep);
    let catalog_bytes = manifest.catalog.live_bytes();
    let removal_count = now.removal_count.saturating_sub(last.removal_count);
    let total_bytes =
        manifest.catalog.files.iter().map(|file| file.total_bytes).fold(0, u64::saturating_add);
    let has_wasteful_catalog =
        catalog_bytes.saturating_mul(100) < total_bytes.saturating_mul(LEAST_LIVE_PERCENT);
    let is_asked_for = match pass.kind {
        CompactionKind::Routine => false,
        CompactionKind::Full => removal_count > 0 || has_wasteful_catalog,
        CompactionKind::Purge | CompactionKind::Migration => true,
    };
    is_asked_for
        || catalog_bytes < sizes.small_file_bytes
        || now.file_bytes.saturating_sub(last.file_bytes) >= catalog_bytes
        || now.file_count.saturating_sub(last.file_count) >= NEW_FILES_PER_SWEEP
        || removal_count > manifest.store_meta.totals.sessions / SESSIONS_PER_REMOVAL
}

pub(super) struct Plan<'a> {
    /// The blocks whose slots in use all move, in order.
    pub emptied_blocks: BTreeMap<PackNumber, Vec<&'a Block>>,
    pub emptied_catalog_files: BTreeSet<CatalogNumber>,
    /// Whether the disk has room for all that should move.
    pub is_complete: bool,
    /// How much more it may write.
    left_bytes: u64,
}

impl<'a> Plan<'a> {
    pub fn new(work: &Work<'a>, marks: &Marks) -> Self {
        // Moving slots may change every page of the catalog. With too little room for that, a pass
        // moves few slots, which change few pages.
        let (free_bytes, catalog_bytes) =
            (work.pass.free_bytes, work.previous.catalog.live_bytes());
        let bytes_for_packs = free_bytes.saturating_sub(catalog_bytes).max(free_bytes / 4);
        // The other half is for writes that go on, and for errors in the estimates.
        let left_bytes = bytes_for_packs / 2;
        let (emptied_blocks, emptied_catalog_files) = Default::default();
        let mut plan =
            Self { emptied_blocks, emptied_catalog_files, is_complete: true, left_bytes };
        // A pack whose table cannot be read stays.
        let packs = work.files.packs.values().filter_map(|pack| Usage::of(pack, marks).ok());
        let mut packs: Vec<_> = packs.filter(|usage| !usage.live_blocks.is_empty()).collect();
        packs.sort_unstable_by_key(|usage| (usage.copy_bytes(), usage.pack));
        let (wasteful, kept): (Vec<_>, Vec<_>) =
            packs.iter().partition(|usage| usage.is_worth_rewriting(work));

        let left_over: Vec<_> =
            wasteful.into_iter().filter(|usage| !plan.empty_pack(usage)).collect();
        plan.is_complete = left_over.is_empty();
        // Each pack that is rewritten makes room for the next pass to rewrite more.
        let has_next_pass = !plan.is_complete && !plan.emptied_blocks.is_empty();
        if work.pass.kind.must_be_complete() && !has_next_pass {
            // The disk's reserve is as large as one pack needs.
            let may_use_all_room = |usage: &&&Usage<'_>| {
                let has_no_other_way = work.pass.kind == CompactionKind::Migration;
                work.pass.avoids_erasing
                    && (has_no_other_way || usage.copy_bytes() <= bytes_for_packs)
            };
            if let Some(usage) = left_over.first().filter(may_use_all_room) {
                plan.emptied_blocks.insert(usage.pack, usage.blocks());
            } else if work.pass.kind == CompactionKind::Purge {
                plan.empty_blocks(left_over.iter().chain(&kept).copied(), |live| live.is_dirty);
            } else {
                let old = left_over.iter().filter(|usage| usage.format == Format::One);
                plan.empty_blocks(old.copied(), |_| true);
            }
        }
        if plan.is_complete {
            let sizes_bytes: Vec<_> = kept.iter().map(|usage| usage.copy_bytes()).collect();
            for usage in &kept[..small_file_count(&sizes_bytes, work)] {
                plan.empty_pack(usage);
            }
        }
        plan.left_bytes = if free_bytes >= catalog_bytes { catalog_bytes } else { free_bytes / 4 };
        plan.choose_catalog_files(work);
        plan
    }

    fn take_room(&mut self, size_bytes: u64) -> bool {
        let rest = self.left_bytes.checked_sub(size_bytes);
        rest.inspect(|rest| self.left_bytes = *rest).is_some()
    }

    /// Returns whether there is room for it.
    fn empty_pack(&mut self, usage: &Usage<'a>) -> bool {
        let fits = self.take_room(usage.copy_bytes());
        self.emptied_blocks.extend(fits.then(|| (usage.pack, usage.blocks())));
        fits
    }

    /// Empties the blocks that `must_move` picks, as far as there is room, so that they can be erased.
    fn empty_blocks<'u>(
        &mut self,
        packs: impl Iterator<Item = &'u Usage<'a>>,
        must_move: fn(&LiveBlock<'a>) -> bool,
    ) where
        'a: 'u,
    {
        self.is_complete = true;
        for usage in packs {
            for live in usage.live_blocks.iter().filter(|live| must_move(live)) {
                // The first is tried even if it seems not to fit, since nothing else is left to do.
                if self.take_room(live.copy_bytes) || self.emptied_blocks.is_empty() {
                    self.emptied_blocks.entry(usage.pack).or_default().push(live.block);
                } else {
                    self.is_complete = false;
                }
            }
        }
    }

    /// Chooses those that are mostly unused, and small ones that can merge.
    fn choose_catalog_files(&mut self, work: &Work<'_>) {
        // The sweep's own changes would leave unused pages in the files that stay.
        let is_left_dirty = work.pass.avoids_erasing && work.pass.kind == CompactionKind::Purge;
        let mut files = work.previous.catalog.files.clone();
        files.sort_unstable_by_key(|file| (file.live_bytes, file.number));
        let (wasteful, kept): (Vec<&TreeFile>, Vec<_>) = files.iter().partition(|file| {
            is_left_dirty || is_wasteful(file.live_bytes, file.total_bytes, work)
        });
        let sizes_bytes: Vec<_> = kept.iter().map(|file| file.live_bytes).collect();
        for file in wasteful.iter().chain(&kept[..small_file_count(&sizes_bytes, work)]) {
            if self.take_room(file.live_bytes) {
                self.emptied_catalog_files.insert(file.number);
            }
        }
    }
}

/// How many of the files with these sizes, which rise, are merged.
fn small_file_count(sizes_bytes: &[u64], work: &Work<'_>) -> usize {
    let total_bytes = sizes_bytes.iter().copied().fold(0, u64::saturating_add);
    let large_bytes = match work.pass.kind {
        // What a purge writes follows what was removed.
        CompactionKind::Purge => work.sizes.small_file_bytes,
        _ => LARGE_FILE_BYTES.max(total_bytes / LARGE_FILES).min(work.pass.pack_bytes / 2),
    };
    merged_count(sizes_bytes.iter().copied().take_while(|size_bytes| *size_bytes < large_bytes), 0)
}

fn is_wasteful(live_bytes: u64, total_bytes: u64, work: &Work<'_>) -> bool {
    let least_percent = match work.pass.kind {
        CompactionKind::Purge
            if work.pass.avoids_erasing || total_bytes < work.sizes.small_file_bytes =>
        {
            100
        }
        _ if work.pass.is_tight => LEAST_LIVE_PERCENT_IF_TIGHT,
        _ => LEAST_LIVE_PERCENT,
    };
    live_bytes.saturating_mul(100) < total_bytes.saturating_mul(least_percent)
}

/// How much of a pack is in use.
struct Usage<'a> {
    pack: PackNumber,
    format: Format,
    total_bytes: u64,
    live_blocks: Vec<LiveBlock<'a>>,
}

struct LiveBlock<'a> {
    block: &'a Block,
    /// About how much disk a copy of its slots in use takes.
    copy_bytes: u64,
    /// Whether it has other slots too.
    is_dirty: bool,
}

impl<'a> Usage<'a> {
    fn of(pack: &'a Pack, marks: &Marks) -> Result<Self> {
        let (mut total_bytes, mut live_blocks) = (0, Vec::new());
        for (block, used_count) in marks.blocks(pack)? {
            let size_bytes = block.range().end - block.range().start;
            total_bytes += size_bytes;
            if used_count > 0 {
                let copy_bytes =
                    size_bytes.saturating_mul(used_count.into()) / u64::from(block.slot_count);
                live_blocks.push(LiveBlock {
                    block,
                    copy_bytes,
                    is_dirty: used_count < block.slot_count,
                });
            }
        }
        Ok(Self {
            pack: pack.reference.number,
            format: pack.reference.format,
            total_bytes,
            live_blocks,
        })
    }

    fn copy_bytes(&self) -> u64 {
        self.live_blocks.iter().map(|live| live.copy_bytes).sum()
    }

    fn blocks(&self) -> Vec<&'a Block> {
        self.live_blocks.iter().map(|live| live.block).collect()
    }

    fn is_worth_rewriting(&self, work: &Work<'_>) -> bool {
        let dirty = self.live_blocks.iter().filter(|live| live.is_dirty);
        let is_mostly_dirty =
            dirty.map(|live| live.copy_bytes).sum::<u64>() > self.copy_bytes() / 2;
        self.format == Format::One
            || is_wasteful(self.copy_bytes(), self.total_bytes, work)
            || (work.pass.kind == CompactionKind::Purge && is_mostly_dirty)
    }
}
