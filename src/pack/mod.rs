//! Packs: immutable files of entries, grouped by session, in compressed blocks.
//!
//! Entries are numbered by slot. A pack does not say whose they are: the snapshot does.

mod reader;
mod writer;

pub(crate) use reader::Pack;
pub(crate) use writer::PackWriter;

use crate::{
    Timestamp,
    codec::{Decode, Encode},
};

/// What a snapshot knows of a pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct PackRef {
    pub number: u64,
    pub table_offset: u64,
}

/// The last chunk of a pack.
#[derive(Debug, Encode, Decode)]
struct Table {
    number: u64,
    blocks: Vec<Block>,
}

/// Two chunks: the entries' rows, and then the entries, compressed together.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(crate) struct Block {
    pub first_slot: u32,
    pub slot_count: u32,
    rows_offset: u64,
    pub entries_offset: u64,
    plain_bytes: u32,
    /// No entry's timestamp is later than this.
    pub latest: Timestamp,
}
