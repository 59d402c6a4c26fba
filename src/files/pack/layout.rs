//! The structures that a pack is made of, and those that refer to it.

use std::ops::Range;

use crate::{
    Timestamp,
    files::PackNumber,
    model::codec::{Decode, Encode},
};

/// What a snapshot knows of a pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct PackRef {
    pub number: PackNumber,
    pub table_offset: u64,
}

/// The last chunk of a pack.
#[derive(Debug, Encode, Decode)]
pub(super) struct Table {
    pub number: PackNumber,
    pub blocks: Vec<Block>,
}

/// Two chunks: the entries' summaries, and then the entries, compressed together.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Block {
    pub first_slot: u32,
    pub slot_count: u32,
    pub(super) summaries_offset: u64,
    pub entries_offset: u64,
    pub(super) plain_bytes: u32,
    /// No entry's timestamp is later than this.
    pub latest: Timestamp,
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
