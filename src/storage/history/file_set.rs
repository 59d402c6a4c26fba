//! The open files, and how a history's entries are found in them and read.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;

use super::{EntryRef, block_cache::BlockCache, entry_ref::Source};
use crate::{
    Error, Event, Result, Timestamp,
    files::{
        Dir, PackNumber, SegmentNumber,
        log::Segment,
        pack::{Block, Extent, Pack, PackRef},
    },
    model::{Entry, EntrySummary, Malformed},
    storage::projection::{History, LoggedEntry},
};

/// Events from the log share allocations of up to this size, as those from a block do.
const RUN_BYTES: u32 = 64 << 10;
/// The cache of a scan over all sessions.
const SCAN_CACHE_BYTES: usize = 20 << 20;

/// Every file that the projections refer to. Whoever holds a file set can read them all, whatever
/// compaction does meanwhile.
#[derive(Clone)]
pub(crate) struct FileSet {
    pub segments: BTreeMap<SegmentNumber, Arc<Segment>>,
    pub packs: BTreeMap<PackNumber, Arc<Pack>>,
    cached_summaries: Arc<BlockCache<Arc<[EntrySummary]>>>,
    cached_entries: Arc<BlockCache<Bytes>>,
}

impl FileSet {
    /// A set of no files.
    pub fn new(cache_bytes: usize) -> Self {
        Self {
            segments: BTreeMap::new(),
            packs: BTreeMap::new(),
            cached_summaries: BlockCache::new(cache_bytes / 4),
            cached_entries: BlockCache::new(cache_bytes / 4 * 3),
        }
    }

    pub fn open(
        dir: &Dir,
        packs: &[PackRef],
        segments: impl IntoIterator<Item = SegmentNumber>,
        cache_bytes: usize,
    ) -> Result<Self> {
        let mut files = Self::new(cache_bytes);
        for &reference in packs {
            files.packs.insert(reference.number, Arc::new(Pack::open(dir, reference)?));
        }
        for number in segments {
            files.segments.insert(number, Arc::new(Segment::open(dir, number)?));
        }
        Ok(files)
    }

    /// The same files with a cache of their own, for a scan that should not evict readers' blocks.
    pub fn for_scan(&self) -> Self {
        let (segments, packs) = (self.segments.clone(), self.packs.clone());
        Self { segments, packs, ..Self::new(SCAN_CACHE_BYTES) }
    }

    /// The entries at the indexes in `range`.
    pub fn entries<'a>(
        &'a self,
        history: &'a History,
        range: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = Result<EntryRef<'a>>> {
        self.entries_since(history, range, Timestamp::MIN)
    }

    /// As [`FileSet::entries`], skipping whole blocks that are older than `since`. Some older
    /// entries may still be given.
    pub fn entries_since<'a>(
        &'a self,
        history: &'a History,
        range: Range<u64>,
        since: Timestamp,
    ) -> impl DoubleEndedIterator<Item = Result<EntryRef<'a>>> {
        let extents = history.extents_in(range.clone()).into_iter();
        let packed = extents.flat_map(move |extent| self.entries_of_extent(extent, since));
        packed.chain(history.logged_in(range, since).map(|logged| Ok(logged.into())))
    }

    pub fn entries_of_extent(
        &self,
        extent: Extent,
        since: Timestamp,
    ) -> impl DoubleEndedIterator<Item = Result<EntryRef<'_>>> {
        let pack = &*self.packs[&extent.pack];
        let in_block = move |block: Result<_>| {
            items_or_error(
                block.and_then(|block| self.entries_of_block(pack, block, extent.slots())),
            )
        };
        items_or_error(pack.blocks_of(extent.slots()))
            .filter(move |block| !block.as_ref().is_ok_and(|block| block.latest < since))
            .flat_map(in_block)
    }

    fn entries_of_block<'a>(
        &self,
        pack: &'a Pack,
        block: &'a Block,
        wanted: Range<u32>,
    ) -> Result<Vec<EntryRef<'a>>> {
        let summaries =
            self.cached_summaries.get(pack, block, || Ok(pack.summaries(block)?.into()))?;
        let mut found = Vec::with_capacity(block.part(&wanted).len());
        let mut offset = 0;
        for (&summary, slot) in summaries.iter().zip(block.slots()) {
            if wanted.contains(&slot) {
                found
                    .push(EntryRef { summary, source: Source::Pack { pack, block, slot, offset } });
            }
            offset += summary.size_bytes;
        }
        Ok(found)
    }

    pub fn load(&self, entry: &EntryRef<'_>) -> Result<Entry> {
        self.decode(entry, self.load_bytes(entry)?)
    }

    pub fn load_event(&self, entry: &EntryRef<'_>) -> Result<Event> {
        Ok(Event::stored(self.load(entry)?, entry.summary.position))
    }

    /// Neighbours are fetched together and share their memory, which halves the cost of each.
    pub fn load_events(&self, entries: &[EntryRef<'_>]) -> Result<Vec<Event>> {
        let mut events = Vec::with_capacity(entries.len());
        let mut run_bytes = 0;
        let are_in_one_run = |a: &EntryRef<'_>, b: &EntryRef<'_>| {
            run_bytes += a.summary.size_bytes;
            let continues = match (a.source, b.source) {
                (Source::Log(_), Source::Log(_)) => run_bytes + b.summary.size_bytes <= RUN_BYTES,
                (Source::Pack { block: a, .. }, Source::Pack { block: b, .. }) => {
                    std::ptr::eq(a, b)
                }
                _ => false,
            };
            if !continues {
                run_bytes = 0;
            }
            continues
        };
        for run in entries.chunk_by(are_in_one_run) {
            let fetched = self.fetch(run)?;
            let mut start = 0;
            for entry in run {
                let bytes = self.bytes_of(entry, &fetched, start)?;
                start += bytes.len();
                events.push(Event::stored(self.decode(entry, bytes)?, entry.summary.position));
            }
        }
        Ok(events)
    }

    /// The entry's bytes, checked but not decoded.
    pub fn load_bytes(&self, entry: &EntryRef<'_>) -> Result<Bytes> {
        self.bytes_of(entry, &self.fetch(std::slice::from_ref(entry))?, 0)
    }

    /// The block that `run` lies in, or else its entries from the log, one after another.
    fn fetch(&self, run: &[EntryRef<'_>]) -> Result<Bytes> {
        if let Source::Pack { pack, block, .. } = run[0].source {
            let read = || pack.entries(block);
            // A block of one entry has no neighbours to keep it for, and may be huge.
            let is_worth_caching = block.slot_count > 1;
            return if is_worth_caching {
                self.cached_entries.get(pack, block, read)
            } else {
                read()
            };
        }
        let size_bytes = run.iter().map(|entry| entry.summary.size_bytes as usize).sum();
        let mut fetched = Vec::with_capacity(size_bytes);
        for entry in run {
            if let Source::Log(LoggedEntry { address, summary, .. }) = entry.source {
                let segment = &self.segments[&address.segment];
                segment.copy(address.offset, summary.size_bytes, &mut fetched)?;
            }
        }
        Ok(fetched.into())
    }

    /// An entry's part of what was fetched. If it is from the log, it starts at `start`.
    fn bytes_of(&self, entry: &EntryRef<'_>, fetched: &Bytes, start: usize) -> Result<Bytes> {
        let part = |start: usize| fetched.slice(start..start + entry.summary.size_bytes as usize);
        match entry.source {
            Source::Pack { offset, .. } => Ok(part(offset as usize)),
            Source::Log(logged) => Some(part(start))
                .filter(|bytes| crc32fast::hash(bytes) == logged.crc)
                .ok_or_else(|| self.corrupt(entry, Malformed("an entry fails its checksum"))),
        }
    }

    fn decode(&self, entry: &EntryRef<'_>, bytes: Bytes) -> Result<Entry> {
        match entry.source {
            Source::Log(logged) => Ok(Entry::decoded_before(bytes, logged.payload_start as usize)),
            Source::Pack { .. } => Entry::decode(bytes).map_err(|why| self.corrupt(entry, why)),
        }
    }

    fn corrupt(&self, entry: &EntryRef<'_>, why: Malformed) -> Error {
        match entry.source {
            Source::Log(LoggedEntry { address, .. }) => {
                why.at(&self.segments[&address.segment].path, address.offset.into())
            }
            Source::Pack { pack, block, .. } => pack.corrupt(why, block.entries_offset),
        }
    }

    /// Panics unless the set has every file that `history` refers to.
    #[cfg(feature = "testing")]
    pub fn assert_holds(&self, history: &History) {
        for extent in &history.extents {
            assert!(self.packs.contains_key(&extent.pack), "{extent:?} is in no open pack");
        }
        for LoggedEntry { address, .. } in history.logged() {
            assert!(
                self.segments.contains_key(&address.segment),
                "{address:?} is in no open segment"
            );
        }
    }
}

/// Iterates over the items, or else gives the one error.
fn items_or_error<I>(items: Result<I>) -> impl DoubleEndedIterator<Item = Result<I::Item>>
where
    I: IntoIterator<IntoIter: DoubleEndedIterator>,
{
    let (items, error) = match items {
        Ok(items) => (Some(items), None),
        Err(error) => (None, Some(Err(error))),
    };
    items.into_iter().flatten().map(Ok).chain(error)
}
