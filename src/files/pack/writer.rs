//! Writes a pack.

use super::{Block, Extent, PackRef, layout::Table};
use crate::{
    Result, Timestamp,
    files::{ChunkWriter, Dir, FileKind, PackNumber},
    model::EntrySummary,
};

pub(crate) struct PackWriter {
    file: ChunkWriter,
    table: Table,
    /// A block holds this much before compression, or else one larger entry.
    block_bytes: usize,
    slot_count: u32,
    summaries: Vec<EntrySummary>,
    entries: Vec<u8>,
}

impl PackWriter {
    pub fn create(dir: &Dir, number: PackNumber, block_bytes: usize) -> Result<Self> {
        let file = ChunkWriter::new(dir.create(number)?, FileKind::Pack)?;
        let table = Table { number, blocks: Vec::new() };
        Ok(Self {
            file,
            table,
            block_bytes,
            slot_count: 0,
            summaries: Vec::new(),
            entries: Vec::new(),
        })
    }

    pub fn size_bytes(&self) -> u64 {
        self.file.offset()
    }

    /// Adds an entry, and returns its slot.
    pub fn push(&mut self, summary: EntrySummary, entry: &[u8]) -> Result<Extent> {
        if self.entries.len() + entry.len() > self.block_bytes {
            self.end_block()?;
        }
        self.summaries.push(summary);
        self.entries.extend_from_slice(entry);
        self.slot_count += 1;
        Ok(Extent { pack: self.table.number, first_slot: self.slot_count - 1, slot_count: 1 })
    }

    /// Ends the block if a session has at least half of one, so that reading it decompresses no other.
    pub fn end_session(&mut self, size_bytes: usize) -> Result<()> {
        if size_bytes >= self.block_bytes / 2 { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let Some(latest) =
            self.summaries.iter().map(|summary| summary.timestamp).reduce(Timestamp::max)
        else {
            return Ok(());
        };
        let summaries_offset = self.file.offset();
        self.file.write_value(&self.summaries)?;
        let slot_count = self.summaries.len() as u32;
        self.table.blocks.push(Block {
            first_slot: self.slot_count - slot_count,
            slot_count,
            summaries_offset,
            entries_offset: self.file.offset(),
            plain_bytes: self.entries.len() as u32,
            latest,
        });
        self.file.write_compressed(&self.entries)?;
        self.summaries.clear();
        self.entries.clear();
        Ok(())
    }

    /// Ends the file, and syncs it.
    pub fn finish(mut self) -> Result<PackRef> {
        self.end_block()?;
        let table_offset = self.file.offset();
        self.file.write_value(&self.table)?;
        self.file.sync()?;
        Ok(PackRef { number: self.table.number, table_offset })
    }
}
