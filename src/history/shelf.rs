//! The open files, and a walk over a history's entries in them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;

use super::blocks::BlockCache;
use crate::{
    Error, Event, Result, Timestamp,
    error::Malformed,
    log::{Place, Segment},
    model::{Entry, Row},
    pack::{Block, Pack},
    projection::{Extent, History, Logged},
};

/// Events from the log share allocations of up to this size, as those from a block do.
const RUN_BYTES: u32 = 64 << 10;

/// Every file that the projections refer to. A reader that holds a shelf can read them all,
/// whatever compaction does meanwhile.
#[derive(Clone)]
pub(crate) struct Shelf {
    pub segments: BTreeMap<u64, Arc<Segment>>,
    pub packs: BTreeMap<u64, Arc<Pack>>,
    rows: Arc<BlockCache<Arc<[Row]>>>,
    entries: Arc<BlockCache<Bytes>>,
}

/// An entry that has been found but not read.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub row: Row,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Log(&'a Logged),
    Pack { pack: &'a Pack, block: &'a Block, slot: u32, offset: u32 },
}

/// Where an entry lies. Forks that share an entry see the same home.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Home {
    Log(Place),
    Pack(u64, u32),
}

impl Slot<'_> {
    pub fn home(&self) -> Home {
        match self.source {
            Source::Log(logged) => Home::Log(logged.place),
            Source::Pack { pack, slot, .. } => Home::Pack(pack.reference.number, slot),
        }
    }
}

impl Shelf {
    pub fn new(cache_bytes: usize) -> Self {
        let (rows, entries) =
            (BlockCache::new(cache_bytes / 4), BlockCache::new(cache_bytes / 4 * 3));
        Self { segments: BTreeMap::new(), packs: BTreeMap::new(), rows, entries }
    }

    /// The same files with a cache of their own, for a scan that should not evict readers' blocks.
    pub fn for_scan(&self) -> Self {
        Self { segments: self.segments.clone(), packs: self.packs.clone(), ..Self::new(20 << 20) }
    }

    /// The entries at the indexes in `range`. Many of those older than `since` are left out.
    pub fn slots_in<'a>(
        &'a self,
        history: &'a History,
        range: Range<u64>,
        since: Timestamp,
    ) -> impl DoubleEndedIterator<Item = Result<Slot<'a>>> {
        let extents = history.extents_in(range.clone()).into_iter();
        let packed = extents.flat_map(move |extent| self.slots_of(extent, since));
        packed.chain(history.logged_in(range, since).map(|logged| Ok(logged.into())))
    }

    pub fn slots<'a>(
        &'a self,
        history: &'a History,
        range: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = Result<Slot<'a>>> {
        self.slots_in(history, range, Timestamp::MIN)
    }

    pub fn slots_of(
        &self,
        extent: Extent,
        since: Timestamp,
    ) -> impl DoubleEndedIterator<Item = Result<Slot<'_>>> {
        let pack = &*self.packs[&extent.pack];
        let in_block = move |block: Result<_>| {
            spread(block.and_then(|block| self.slots_of_block(pack, block, extent.slots())))
        };
        spread(pack.blocks_of(extent.slots()))
            .filter(move |block| !block.as_ref().is_ok_and(|block| block.latest < since))
            .flat_map(in_block)
    }

    pub fn load(&self, slot: &Slot<'_>) -> Result<Entry> {
        self.decode(slot, self.load_bytes(slot)?)
    }

    pub fn load_event(&self, slot: &Slot<'_>) -> Result<Event> {
        Ok(Event::stored(self.load(slot)?, slot.row.position))
    }

    /// Neighbours are fetched together and share their memory, which halves the cost of each.
    pub fn load_events(&self, slots: &[Slot<'_>]) -> Result<Vec<Event>> {
        let mut events = Vec::with_capacity(slots.len());
        let mut run_bytes = 0;
        let are_neighbours = |a: &Slot<'_>, b: &Slot<'_>| {
            run_bytes += a.row.size_bytes;
            let are_neighbours = match (a.source, b.source) {
                (Source::Log(_), Source::Log(_)) => run_bytes + b.row.size_bytes <= RUN_BYTES,
                (Source::Pack { block: a, .. }, Source::Pack { block: b, .. }) => {
                    std::ptr::eq(a, b)
                }
                _ => false,
            };
            run_bytes *= u32::from(are_neighbours);
            are_neighbours
        };
        for run in slots.chunk_by(are_neighbours) {
            let (all, mut end) = (self.fetch(run)?, 0);
            for slot in run {
                let bytes = self.part(slot, &all, end)?;
                end += bytes.len();
                events.push(Event::stored(self.decode(slot, bytes)?, slot.row.position));
            }
        }
        Ok(events)
    }

    /// The entry's bytes, checked but not decoded.
    pub fn load_bytes(&self, slot: &Slot<'_>) -> Result<Bytes> {
        self.part(slot, &self.fetch(std::slice::from_ref(slot))?, 0)
    }

    /// The block that `run` lies in, or else its entries from the log, one after another.
    fn fetch(&self, run: &[Slot<'_>]) -> Result<Bytes> {
        if let Source::Pack { pack, block, .. } = run[0].source {
            return self.block(pack, block);
        }
        let mut all = Vec::with_capacity(run.iter().map(|slot| slot.row.size_bytes as usize).sum());
        for slot in run {
            if let Source::Log(Logged { place, row, .. }) = slot.source {
                self.segments[&place.segment].copy(place.offset, row.size_bytes, &mut all)?;
            }
        }
        Ok(all.into())
    }

    /// An entry's part of what was fetched. If it is from the log, it starts at `start`.
    fn part(&self, slot: &Slot<'_>, all: &Bytes, start: usize) -> Result<Bytes> {
        let part = |start: usize| all.slice(start..start + slot.row.size_bytes as usize);
        match slot.source {
            Source::Pack { offset, .. } => Ok(part(offset as usize)),
            Source::Log(logged) => Some(part(start))
                .filter(|bytes| crc32fast::hash(bytes) == logged.crc)
                .ok_or_else(|| self.corrupt(slot, Malformed("an entry fails its checksum"))),
        }
    }

    fn block(&self, pack: &Pack, block: &Block) -> Result<Bytes> {
        let read = || pack.entries(block);
        // A block of one entry has no neighbours to keep it for, and may be huge.
        if block.slot_count > 1 { self.entries.get(pack, block, read) } else { read() }
    }

    fn slots_of_block<'a>(
        &self,
        pack: &'a Pack,
        block: &'a Block,
        wanted: Range<u32>,
    ) -> Result<Vec<Slot<'a>>> {
        let rows = self.rows.get(pack, block, || Ok(pack.rows(block)?.into()))?;
        let (mut slots, mut offset) = (Vec::with_capacity(block.part(&wanted).len()), 0);
        for (&row, slot) in rows.iter().zip(block.slots()) {
            if wanted.contains(&slot) {
                slots.push(Slot { row, source: Source::Pack { pack, block, slot, offset } });
            }
            offset += row.size_bytes;
        }
        Ok(slots)
    }

    fn decode(&self, slot: &Slot<'_>, bytes: Bytes) -> Result<Entry> {
        match slot.source {
            Source::Log(logged) => Ok(Entry::decoded_before(bytes, logged.payload_start as usize)),
            Source::Pack { .. } => Entry::decode(bytes).map_err(|why| self.corrupt(slot, why)),
        }
    }

    fn corrupt(&self, slot: &Slot<'_>, why: Malformed) -> Error {
        match slot.source {
            Source::Log(Logged { place, .. }) => {
                why.at(&self.segments[&place.segment].path, place.offset.into())
            }
            Source::Pack { pack, block, .. } => pack.corrupt(why, block.entries_offset),
        }
    }
}

impl<'a> From<&'a Logged> for Slot<'a> {
    fn from(logged: &'a Logged) -> Self {
        Self { row: logged.row, source: Source::Log(logged) }
    }
}

/// The items, or else the one error.
fn spread<I>(items: Result<I>) -> impl DoubleEndedIterator<Item = Result<I::Item>>
where
    I: IntoIterator<IntoIter: DoubleEndedIterator>,
{
    let (items, error) = match items {
        Ok(items) => (Some(items), None),
        Err(error) => (None, Some(Err(error))),
    };
    items.into_iter().flatten().map(Ok).chain(error)
}
