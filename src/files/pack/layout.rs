//! The structures that a pack is made of, and those that refer to it.

use std::ops::Range;

use crate::{
    Timestamp,
    files::{Format, PackNumber},
    model::{
        EntrySummary,
        codec::{Decode, Encode},
    },
};

/// What a snapshot knows of a pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct PackRef {
    pub number: PackNumber,
    pub table_offset: u64,
    pub format: Format,
}

/// The last chunk of a pack.
#[derive(Debug, Encode, Decode)]
pub(super) struct Table {
    pub number: PackNumber,
    pub blocks: Vec<Block>,
}

/// Two compressed chunks: a [`Slot`] for each of its slots, and then their contents.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Block {
    pub first_slot: u32,
    pub slot_count: u32,
    pub(super) offset: u64,
    pub(super) slots_chunk_bytes: u32,
    pub(super) contents_chunk_bytes: u32,
    /// The size of the contents before compression.
    pub plain_bytes: u32,
    /// No entry's timestamp is later than this.
    pub latest: Timestamp,
    pub has_large_entries: bool,
}

impl Block {
    pub fn slots(&self) -> Range<u32> {
        self.first_slot..self.first_slot + self.slot_count
    }

    /// Those of `slots` that are in this block.
    pub fn part(&self, slots: &Range<u32>) -> Range<u32> {
        slots.start.max(self.first_slot)..slots.end.min(self.slots().end)
    }

    pub fn contents_offset(&self) -> u64 {
        self.offset.saturating_add(self.slots_chunk_bytes.into())
    }

    /// The part of the file that it takes.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.contents_offset().saturating_add(self.contents_chunk_bytes.into())
    }
}

/// What a block says of one of its slots.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Slot {
    pub stored_bytes: u32,
    pub content: Content,
}

#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) enum Content {
    Entry(EntrySummary),
    /// An entry whose large values are stored apart, as pieces.
    LargeEntry(EntrySummary),
    Piece,
}

impl Content {
    pub fn summary(&self) -> Option<&EntrySummary> {
        match self {
            Self::Entry(summary) | Self::LargeEntry(summary) => Some(summary),
            Self::Piece => None,
        }
    }
}

/// Consecutive slots of one pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Extent {
    pub pack: PackNumber,
    pub first_slot: u32,
    pub slot_count: u32,
}

impl Extent {
    pub fn slots(&self) -> Range<u32> {
        self.first_slot..self.first_slot + self.slot_count
    }

    /// Whether it has slots, whose numbers fit. One that was read from a file has to be checked.
    pub fn is_possible(&self) -> bool {
        self.slot_count > 0 && self.first_slot.checked_add(self.slot_count).is_some()
    }

    /// Appends this extent to a list, joining it to the last one if they touch.
    pub fn push_onto(self, extents: &mut Vec<Self>) {
        match extents.last_mut() {
            Some(last) if (last.pack, last.slots().end) == (self.pack, self.first_slot) => {
                last.slot_count += self.slot_count;
            }
            _ => extents.push(self),
        }
    }
}
