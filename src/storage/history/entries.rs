//! Finds a history's entries in the files, and reads them.

use std::ops::Range;

use bytes::Bytes;

use super::{EntryRef, FileSet, entry_ref::Source};
use crate::{
    Error, Event, Result, Timestamp,
    files::pack::{Block, Content, Extent, Pack},
    model::{Entry, Malformed, ValueParts},
    storage::{
        piece::LargeEntry,
        stored::{History, LoggedEntry},
    },
};

/// Events from the log share allocations of up to this size, as those from a block do.
const RUN_BYTES: u32 = 64 << 10;

impl FileSet {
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
        let slots = self.slots_of(pack, block)?;
        let mut found = Vec::with_capacity(block.part(&wanted).len());
        let mut offset = 0;
        for (stored, slot) in slots.iter().zip(block.slots()) {
            let stored_bytes = stored.stored_bytes;
            if wanted.contains(&slot) {
                let &summary = stored.content.summary().ok_or_else(|| {
                    pack.corrupt(Malformed("a history refers to a piece"), block.range().start)
                })?;
                let is_large = matches!(stored.content, Content::LargeEntry(_));
                let source = Source::Pack { pack, block, offset, stored_bytes, is_large };
                found.push(EntryRef { summary, source });
            }
            offset += stored_bytes;
        }
        Ok(found)
    }

    pub fn load(&self, entry: &EntryRef<'_>) -> Result<Entry> {
        self.decode(entry, self.load_stored(entry)?)
    }

    pub fn load_event(&self, entry: &EntryRef<'_>) -> Result<Event> {
        Ok(Event::stored(self.load(entry)?, entry.summary.position))
    }

    /// Neighbours are fetched together and share their memory, which halves the cost of each.
    pub fn load_events(&self, entries: &[EntryRef<'_>]) -> Result<Vec<Event>> {
        let mut events = Vec::with_capacity(entries.len());
        let mut value_parts = ValueParts::default();
        let mut run_bytes = 0_u32;
        let are_in_one_run = |a: &EntryRef<'_>, b: &EntryRef<'_>| {
            run_bytes = run_bytes.saturating_add(a.summary.size_bytes);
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
                let (decoded, position) = (self.decode(entry, bytes)?, entry.summary.position);
                events.push(match entries {
                    [_] => Event::stored(decoded, position),
                    _ => Event::sharing(decoded, position, &mut value_parts),
                });
            }
        }
        Ok(events)
    }

    /// The entry's bytes as its file holds them, checked but not decoded.
    pub fn load_stored(&self, entry: &EntryRef<'_>) -> Result<Bytes> {
        self.bytes_of(entry, &self.fetch(std::slice::from_ref(entry))?, 0)
    }

    /// The block that `run` lies in, or else its entries from the log, one after another.
    fn fetch(&self, run: &[EntryRef<'_>]) -> Result<Bytes> {
        if let Source::Pack { pack, block, .. } = run[0].source {
            return self.contents_of(pack, block);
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
        let part =
            |start: usize, size_bytes: u32| fetched.slice(start..start + size_bytes as usize);
        match entry.source {
            Source::Pack { offset, stored_bytes, .. } => Ok(part(offset as usize, stored_bytes)),
            Source::Log(logged) => Some(part(start, entry.summary.size_bytes))
                .filter(|bytes| crc32fast::hash(bytes) == logged.crc)
                .ok_or_else(|| self.corrupt(entry, Malformed("an entry fails its checksum"))),
        }
    }

    fn decode(&self, entry: &EntryRef<'_>, bytes: Bytes) -> Result<Entry> {
        match entry.source {
            Source::Log(logged) => Ok(Entry::decoded_before(bytes, logged.payload_start as usize)),
            Source::Pack { is_large, .. } => {
                let corrupt = |why| self.corrupt(entry, why);
                if !is_large {
                    return Entry::decode(bytes).map_err(corrupt);
                }
                let stored = LargeEntry::decode(&bytes).map_err(corrupt)?;
                Entry::decode(self.join_entry(&stored, entry.summary.size_bytes)?).map_err(corrupt)
            }
        }
    }

    fn corrupt(&self, entry: &EntryRef<'_>, why: Malformed) -> Error {
        match entry.source {
            Source::Log(LoggedEntry { address, .. }) => {
                why.at(&self.segments[&address.segment].path, address.offset.into())
            }
            Source::Pack { pack, block, .. } => pack.corrupt(why, block.contents_offset()),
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
