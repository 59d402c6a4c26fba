//! Where a session's entries lie: the older ones in packs, the newer ones in the log.

use std::{ops::Range, sync::Arc};

use crate::{
    Timestamp,
    files::{SegmentNumber, log::LogAddress, pack::Extent},
    model::{EntrySummary, Sizes},
};

/// An entry in the log.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LoggedEntry {
    pub summary: EntrySummary,
    pub address: LogAddress,
    pub crc: u32,
    /// The size of its envelope, so that reading it decodes nothing.
    pub payload_start: u32,
}

/// A run of entries in the log, which the copies of a history share.
#[derive(Clone)]
struct Batch {
    entries: Arc<Vec<LoggedEntry>>,
    /// No entry's timestamp is later than this.
    latest: Timestamp,
}

/// Entries are addressed by index, from 0, whichever file they are in.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub extents: Vec<Extent>,
    batches: Vec<Batch>,
    packed_count: u64,
    logged_count: u64,
}

impl History {
    pub fn packed(extents: Vec<Extent>) -> Self {
        let packed_count = extents.iter().map(|extent| u64::from(extent.slot_count)).sum();
        Self { extents, packed_count, ..Self::default() }
    }

    pub fn len(&self) -> u64 {
        self.packed_count + self.logged_count
    }

    pub fn packed_count(&self) -> u64 {
        self.packed_count
    }

    pub fn push(&mut self, entry: LoggedEntry, sizes: &Sizes) {
        match self.batches.last_mut() {
            Some(batch) if batch.entries.len() < sizes.history_batch_entries => {
                Arc::make_mut(&mut batch.entries).push(entry);
                batch.latest = batch.latest.max(entry.summary.timestamp);
            }
            _ => {
                if self.batches.is_empty() {
                    // Most sessions have one batch, and a `Vec` would make room for four.
                    self.batches.reserve_exact(1);
                }
                self.batches
                    .push(Batch { entries: vec![entry].into(), latest: entry.summary.timestamp });
            }
        }
        self.logged_count += 1;
    }

    /// The parts of the extents that hold the entries in `range`.
    pub fn extents_in(&self, range: Range<u64>) -> Vec<Extent> {
        let runs = overlaps(&self.extents, 0..self.packed_count, range, |e| e.slot_count as usize);
        let narrow = |(extent, part): (&Extent, Range<usize>)| Extent {
            pack: extent.pack,
            first_slot: extent.first_slot + part.start as u32,
            slot_count: part.len() as u32,
        };
        runs.map(narrow).collect()
    }

    /// The entries in `range` that are in the log, and are not older than `since`.
    pub fn logged_in(
        &self,
        range: Range<u64>,
        since: Timestamp,
    ) -> impl DoubleEndedIterator<Item = &LoggedEntry> {
        overlaps(&self.batches, self.packed_count..self.len(), range, |batch| batch.entries.len())
            .filter(move |(batch, _)| batch.latest >= since)
            .flat_map(|(batch, part)| &batch.entries[part])
            .filter(move |logged| logged.summary.timestamp >= since)
    }

    pub fn logged(&self) -> impl DoubleEndedIterator<Item = &LoggedEntry> {
        self.batches.iter().flat_map(|batch| batch.entries.iter())
    }

    /// Keeps the first `count` entries.
    pub fn truncate(&mut self, count: u64) {
        while let Some(batch) = self.batches.last_mut() {
            let excess = (self.packed_count + self.logged_count).saturating_sub(count);
            let dropped = batch.entries.len().min(excess as usize);
            self.logged_count -= dropped as u64;
            if dropped < batch.entries.len() {
                let kept = batch.entries.len() - dropped;
                Arc::make_mut(&mut batch.entries).truncate(kept);
                return;
            }
            self.batches.pop();
        }
        *self = Self::packed(self.extents_in(0..count));
    }

    /// Points the entries that lie in packs, or in segments before `first_segment`, at `packed`.
    ///
    /// `packed` is the history as compaction found it. Since then this one can only have lost
    /// entries from its end and gained new ones, so what it still has is a prefix of that.
    pub fn relocate(&mut self, packed: &Self, first_segment: SegmentNumber, sizes: &Sizes) {
        let is_old = |entry: &&LoggedEntry| entry.address.segment < first_segment;
        let old_count = self.packed_count + self.logged().take_while(is_old).count() as u64;
        let mut relocated = Self::packed(packed.extents_in(0..old_count));
        self.logged().skip_while(is_old).for_each(|entry| relocated.push(*entry, sizes));
        relocated.extents.shrink_to_fit();
        *self = relocated;
    }
}

/// The runs that overlap `wanted`, each with the part of it that does. The runs cover `whole`.
fn overlaps<T>(
    runs: &[T],
    whole: Range<u64>,
    wanted: Range<u64>,
    len: impl Fn(&T) -> usize,
) -> impl DoubleEndedIterator<Item = (&T, Range<usize>)> {
    // Trims whole runs from both ends, so that wanting everything costs nothing up front.
    let (mut runs, mut covered) = (runs, whole);
    while let [rest @ .., last] = runs
        && covered.end - len(last) as u64 >= wanted.end
    {
        (runs, covered.end) = (rest, covered.end - len(last) as u64);
    }
    while let [first, rest @ ..] = runs
        && covered.start + len(first) as u64 <= wanted.start
    {
        (runs, covered.start) = (rest, covered.start + len(first) as u64);
    }
    let runs = if wanted.is_empty() { &[] } else { runs };
    let skipped_front = wanted.start.saturating_sub(covered.start) as usize;
    let skipped_back = covered.end.saturating_sub(wanted.end) as usize;
    runs.iter().enumerate().map(move |(index, run)| {
        let start = if index == 0 { skipped_front } else { 0 };
        (run, start..len(run) - if index + 1 == runs.len() { skipped_back } else { 0 })
    })
}
