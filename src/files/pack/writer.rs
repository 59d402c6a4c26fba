//! Writes a pack.

use super::{Block, Content, Extent, PackRef, Slot, layout::Table};
use crate::{
    Result, Timestamp,
    files::{ChunkWriter, Dir, FileKind, Format, PackNumber},
    model::codec,
};

/// A block that is at least this share of a full one is ended between two sessions.
const SMALL_BLOCK_DIVISOR: usize = 8;

pub(crate) struct PackWriter {
    file: ChunkWriter,
    table: Table,
    /// A block holds this much before compression, or else one larger entry.
    block_bytes: usize,
    slot_count: u32,
    /// These two are of the block that is not written yet.
    slots: Vec<Slot>,
    contents: Vec<u8>,
}

impl PackWriter {
    pub fn create(dir: &Dir, number: PackNumber, block_bytes: usize) -> Result<Self> {
        let file = ChunkWriter::new(dir.create(number)?, FileKind::Pack)?;
        let table = Table { number, blocks: Vec::new() };
        let (slot_count, slots, contents) = Default::default();
        Ok(Self { file, table, block_bytes, slot_count, slots, contents })
    }

    pub fn size_bytes(&self) -> u64 {
        self.file.offset()
    }

    /// Fills the next slot, and returns it.
    pub fn push(&mut self, content: Content, bytes: &[u8]) -> Result<Extent> {
        if self.contents.len() + bytes.len() > self.block_bytes {
            self.end_block()?;
        }
        self.slots.push(Slot { stored_bytes: bytes.len() as u32, content });
        self.contents.extend_from_slice(bytes);
        self.slot_count += 1;
        Ok(Extent { pack: self.table.number, first_slot: self.slot_count - 1, slot_count: 1 })
    }

    /// Says that the next slot is not read together with the last. The block is ended there unless it
    /// is tiny, so that reading one session decompresses little of others.
    pub fn end_run(&mut self) -> Result<()> {
        let is_tiny = self.contents.len() < self.block_bytes / SMALL_BLOCK_DIVISOR;
        if is_tiny { Ok(()) } else { self.end_block() }
    }

    fn end_block(&mut self) -> Result<()> {
        if self.slots.is_empty() {
            return Ok(());
        }
        let summaries = self.slots.iter().filter_map(|slot| slot.content.summary());
        let slot_count = self.slots.len() as u32;
        self.table.blocks.push(Block {
            first_slot: self.slot_count - slot_count,
            slot_count,
            offset: self.file.offset(),
            slots_chunk_bytes: self.file.write_compressed(&codec::to_vec(&self.slots))?,
            contents_chunk_bytes: self.file.write_compressed(&self.contents)?,
            plain_bytes: self.contents.len() as u32,
            latest: summaries.map(|summary| summary.timestamp).fold(Timestamp::MIN, Ord::max),
            has_large_entries: (self.slots.iter())
                .any(|slot| matches!(slot.content, Content::LargeEntry(_))),
        });
        self.slots.clear();
        self.contents.clear();
        Ok(())
    }

    /// Ends the file, and syncs it.
    pub fn finish(mut self) -> Result<PackRef> {
        self.end_block()?;
        let table_offset = self.file.offset();
        self.file.write_value(&self.table)?;
        self.file.sync()?;
        Ok(PackRef { number: self.table.number, table_offset, format: Format::Two })
    }
}
