//! Chooses which of the packed entries a compaction moves.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use hashbrown::{HashMap, HashSet};

use super::{CompactionKind, Pass};
use crate::{
    Result,
    files::{
        PackNumber,
        pack::{Extent, Pack},
    },
    model::Incarnation,
    storage::{
        history::FileSet,
        projection::{Image, StoredSession},
    },
};

/// Small pieces are merged once the result would be this many times the oldest of them. So an
/// entry moves a few times at most, and a session or a store never has many pieces.
const FAN_IN: u64 = 4;
/// A pack of this size is not merged with others, in a store of up to `LARGE_PACKS` such packs.
const LARGE_PACK_BYTES: u64 = 64 << 20;
const LARGE_PACKS: u64 = 64;
/// A pack with less live data than this, in percent, is rewritten.
const LEAST_LIVE_PERCENT: u64 = 65;

pub(super) struct Plan {
    /// The packs whose live entries all move.
    rewritten: HashSet<PackNumber>,
    /// For sessions whose last extents merge with their new entries, the index of the first.
    merged_from: HashMap<Incarnation, usize>,
    /// Whether the disk had room for every pack that should be rewritten.
    pub is_complete: bool,
}

impl Plan {
    pub fn new(image: &Image, files: &FileSet, pass: Pass) -> Self {
        let (rewritten, merged_from) = Default::default();
        let mut plan = Self { rewritten, merged_from, is_complete: true };
        // The slots that stay in use in each pack, and the size of all that is to be copied.
        let mut staying = BTreeMap::<PackNumber, Vec<Range<u32>>>::new();
        let mut incoming_bytes = 0;
        for family in image.families() {
            let shared = shared_extents(family);
            for stored in family {
                let extents = &stored.history.extents;
                let logged_bytes =
                    stored.history.logged().map(|e| u64::from(e.summary.size_bytes)).sum();
                incoming_bytes += logged_bytes;
                let mergeable_bytes = |extent: &Extent| {
                    let is_shared = shared.contains(&(extent.pack, extent.first_slot));
                    if logged_bytes == 0 || pass.is_tight || is_shared {
                        return None;
                    }
                    let size_bytes = files.packs[&extent.pack].plain_bytes(extent.slots()).ok()?;
                    (size_bytes < image.sizes.large_extent_bytes).then_some(size_bytes)
                };
                let mergeable = extents.iter().rev().map_while(mergeable_bytes);
                let kept = extents.len() - merged_count(mergeable, logged_bytes);
                if kept < extents.len() {
                    plan.merged_from.insert(stored.incarnation(), kept);
                }
                for extent in &extents[..kept] {
                    staying.entry(extent.pack).or_default().push(extent.slots());
                }
            }
        }
        plan.choose_packs(files, staying, incoming_bytes, pass);
        plan
    }

    /// Chooses the packs to rewrite: those that are mostly unused, and small ones that can merge.
    fn choose_packs(
        &mut self,
        files: &FileSet,
        staying: BTreeMap<PackNumber, Vec<Range<u32>>>,
        mut incoming_bytes: u64,
        pass: Pass,
    ) {
        let (mut kept, mut wasteful) = (Vec::new(), Vec::new());
        for (number, slots) in staying {
            match Usage::of(&files.packs[&number], slots) {
                Ok(usage) if usage.is_worth_keeping(pass.kind) => kept.push(usage),
                Ok(usage) => wasteful.push(usage),
                // A pack that cannot be read stays, unless a purge has to fail on it.
                Err(_) => {
                    self.rewritten.extend((pass.kind == CompactionKind::Purge).then_some(number))
                }
            }
        }
        // The other half is for writes that go on, and for errors in the estimates.
        let mut left_bytes = (pass.free_bytes / 2).saturating_sub(incoming_bytes);
        let mut fits = |usage: &Usage| {
            let rest = left_bytes.checked_sub(usage.copy_bytes);
            rest.inspect(|rest| left_bytes = *rest).is_some()
        };
        wasteful.sort_unstable_by_key(|usage| (usage.copy_bytes, usage.pack));
        for (index, usage) in wasteful.iter().enumerate() {
            if fits(usage) || (pass.must_rewrite && index == 0) {
                incoming_bytes += usage.live_bytes;
                self.rewritten.insert(usage.pack);
            } else {
                self.is_complete = false;
            }
        }
        kept.sort_unstable_by_key(|usage| (usage.live_bytes, usage.pack));
        let sizes_bytes = kept.iter().map(|usage| usage.live_bytes);
        let large_bytes = LARGE_PACK_BYTES.max(sizes_bytes.clone().sum::<u64>() / LARGE_PACKS);
        let large_bytes = large_bytes.min(pass.pack_bytes / 2);
        let small = sizes_bytes.take_while(|size_bytes| *size_bytes < large_bytes);
        let merged = kept[..merged_count(small, incoming_bytes)].iter();
        self.rewritten.extend(merged.take_while(|usage| fits(usage)).map(|usage| usage.pack));
    }

    /// Whether the extent at `index` of a session moves.
    pub fn moves(&self, stored: &StoredSession, index: usize) -> bool {
        self.rewritten.contains(&stored.history.extents[index].pack)
            || self.merged_from.get(&stored.incarnation()).is_some_and(|from| index >= *from)
    }
}

/// The starts of the extents that several sessions reach. Forks share prefixes, so extents that
/// overlap start together.
fn shared_extents(family: &[Arc<StoredSession>]) -> HashSet<(PackNumber, u32)> {
    let mut seen = HashSet::new();
    let forks = family.iter().filter(|_| family.len() > 1);
    let starts = forks.flat_map(|stored| &stored.history.extents).map(|e| (e.pack, e.first_slot));
    starts.filter(|start| !seen.insert(*start)).collect()
}

/// How many pieces, of those with these sizes from the newest back, to merge with what comes in.
fn merged_count(sizes_bytes: impl Iterator<Item = u64>, incoming_bytes: u64) -> usize {
    let (mut count, mut total_bytes) = (0, incoming_bytes);
    for (index, size_bytes) in sizes_bytes.enumerate() {
        total_bytes += size_bytes;
        if total_bytes >= size_bytes * FAN_IN {
            count = index + 1;
        }
    }
    count
}

/// How much of a pack is in use.
struct Usage {
    pack: PackNumber,
    /// These two are before compression.
    live_bytes: u64,
    total_bytes: u64,
    /// About how much disk a copy of the live entries takes.
    copy_bytes: u64,
    has_removed_entries: bool,
}

impl Usage {
    fn of(pack: &Pack, mut live: Vec<Range<u32>>) -> Result<Self> {
        live.sort_unstable_by_key(|slots| slots.start);
        let (mut live_bytes, mut live_count, mut end) = (0, 0, 0);
        for slots in live.into_iter().filter(|slots| !slots.is_empty()) {
            let fresh = slots.start.max(end)..slots.end.max(end);
            end = fresh.end;
            live_count += fresh.len() as u32;
            live_bytes += pack.plain_bytes(fresh)?;
        }
        let slot_count = pack.slot_count()?;
        let total_bytes = pack.plain_bytes(0..slot_count)?;
        let live_share = live_bytes as f64 / total_bytes.max(1) as f64;
        Ok(Self {
            pack: pack.reference.number,
            live_bytes,
            total_bytes,
            copy_bytes: (pack.reference.table_offset as f64 * live_share) as u64,
            has_removed_entries: live_count < slot_count,
        })
    }

    fn is_worth_keeping(&self, kind: CompactionKind) -> bool {
        let is_mostly_live = self.live_bytes * 100 >= self.total_bytes * LEAST_LIVE_PERCENT;
        if kind == CompactionKind::Purge { !self.has_removed_entries } else { is_mostly_live }
    }
}
