//! Reads the packs of format 1, until the migration has rewritten them.

use super::{Block, Content, Slot, layout::Table};
use crate::{
    Result, Timestamp,
    files::{OpenFile, PackNumber},
    model::{
        EntryKind, EntrySummary, IdHash, InvocationHash, KeyBits, Position, WriteMark,
        codec::Decode,
    },
};

#[derive(Decode)]
struct OldBlock {
    first_slot: u32,
    slot_count: u32,
    summaries_offset: u64,
    entries_offset: u64,
    plain_bytes: u32,
    latest: Timestamp,
}

#[derive(Decode)]
struct OldSummary {
    kind: EntryKind,
    own_keys: KeyBits,
    position: Position,
    timestamp: Timestamp,
    id_hash: IdHash,
    invocation_hash: InvocationHash,
    size_bytes: u32,
}

pub(super) fn read_table(file: &OpenFile, table_offset: u64) -> Result<Table> {
    let ((number, old), _): ((PackNumber, Vec<OldBlock>), _) = file.read_value(table_offset)?;
    let ends = old.iter().skip(1).map(|next| next.summaries_offset).chain([table_offset]);
    let blocks = old.iter().zip(ends).map(|(old, end)| Block {
        first_slot: old.first_slot,
        slot_count: old.slot_count,
        offset: old.summaries_offset,
        slots_chunk_bytes: old.entries_offset.saturating_sub(old.summaries_offset) as u32,
        contents_chunk_bytes: end.saturating_sub(old.entries_offset) as u32,
        plain_bytes: old.plain_bytes,
        latest: old.latest,
        has_large_entries: false,
    });
    Ok(Table { number, blocks: blocks.collect() })
}

pub(super) fn read_slots(file: &OpenFile, block: &Block) -> Result<Vec<Slot>> {
    let (old, _): (Vec<OldSummary>, _) = file.read_value(block.offset)?;
    let slot = |old: OldSummary| {
        let summary = EntrySummary {
            kind: old.kind,
            own_keys: old.own_keys,
            position: old.position,
            timestamp: old.timestamp,
            id_hash: old.id_hash,
            invocation_hash: old.invocation_hash,
            size_bytes: old.size_bytes,
            written: WriteMark::UNKNOWN,
        };
        Slot { stored_bytes: old.size_bytes, content: Content::Entry(summary) }
    };
    Ok(old.into_iter().map(slot).collect())
}
