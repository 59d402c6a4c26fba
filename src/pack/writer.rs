//! Writes a pack.

use super::{Block, PackRef, Table};
use crate::{
    Result, Timestamp,
    files::{ChunkWriter, Dir, FileKind},
    model::Row,
    projection::Extent,
};

/// A block holds this much before compression, or else one larger entry.
const BLOCK_BYTES: usize = 64 << 10;

pub(crate) struct PackWriter {
    file: ChunkWriter,
    table: Table,
    slot_count: u32,
    rows: Vec<Row>,
    entries: Vec<u8>,
}

impl PackWriter {
    pub fn create(dir: &Dir, number: u64) -> Result<Self> {
        let file = ChunkWriter::new(dir.create(FileKind::Pack.numbered(number))?, FileKind::Pack)?;
        let table = Table { number, blocks: Vec::new() };
        Ok(Self { file, table, slot_count: 0, rows: Vec::new(), entries: Vec::new() })
    }

    pub fn size_bytes(&self) -> u64 {
        self.file.offset()
    }

    /// Adds an entry, and returns its slot.
    pub fn push(&mut self, row: Row, entry: &[u8]) -> Result<Extent> {
        if self.entries.len() + entry.len() > BLOCK_BYTES {
            self.end_block()?;
        }
        self.rows.push(row);
        self.entries.extend_from_slice(entry);
        self.slot_count += 1;
        Ok(Extent { pack: self.table.number, first_slot: self.slot_count - 1, slot_count: 1 })
    }

    /// Ends the block if a session has at least half of one, so that reading it decompresses no other.
    pub fn end_session(&mut self, size_bytes: usize) -> Result<()> {
        if size_bytes >= BLOCK_BYTES / 2 { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let Some(latest) = self.rows.iter().map(|row| row.timestamp).reduce(Timestamp::max) else {
            return Ok(());
        };
        let rows_offset = self.file.offset();
        self.file.write_value(&self.rows)?;
        let slot_count = self.rows.len() as u32;
        self.table.blocks.push(Block {
            first_slot: self.slot_count - slot_count,
            slot_count,
            rows_offset,
            entries_offset: self.file.offset(),
            plain_bytes: self.entries.len() as u32,
            latest,
        });
        self.file.write_compressed(&self.entries)?;
        self.rows.clear();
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
