//! Reads a pack.
//!
//! It is read with system calls and not mapped, so that a bad sector is an error and not a signal.

use std::{ops::Range, sync::OnceLock};

use bytes::Bytes;

use super::{Block, Content, PackRef, Slot, format1, layout::Table};
use crate::{
    Error, Result,
    files::{Dir, FileKind, Format, OpenFile},
    model::{Malformed, codec},
};

pub(crate) struct Pack {
    pub reference: PackRef,
    /// A pack that is missing fails only the sessions in it.
    file: Result<OpenFile>,
    /// Read at first use, so that opening a store reads no pack.
    blocks: OnceLock<Vec<Block>>,
}

impl Pack {
    pub fn open(dir: &Dir, reference: PackRef) -> Result<Self> {
        match dir.open(reference.number) {
            Err(error @ Error::Io { .. }) => Err(error),
            file => Ok(Self { reference, file, blocks: OnceLock::new() }),
        }
    }

    fn file(&self) -> Result<&OpenFile> {
        self.file.as_ref().map_err(Error::clone)
    }

    pub fn corrupt(&self, why: Malformed, offset: u64) -> Error {
        self.file().map_or_else(|error| error, |file| why.at(&file.path, offset))
    }

    pub fn blocks(&self) -> Result<&[Block]> {
        if let Some(blocks) = self.blocks.get() {
            return Ok(blocks);
        }
        let (PackRef { number, table_offset, format }, file) = (self.reference, self.file()?);
        file.check_preamble(FileKind::Pack)?;
        let table: Table = match format {
            Format::One => format1::read_table(file, table_offset)?,
            Format::Two => file.read_value(table_offset)?.0,
        };
        let follows = |slot: u32, block: &Block| {
            (block.first_slot == slot).then(|| slot.checked_add(block.slot_count))?
        };
        if table.number != number || table.blocks.iter().try_fold(0, follows).is_none() {
            return Err(self.corrupt(Malformed("the table is not this pack's"), table_offset));
        }
        Ok(self.blocks.get_or_init(|| table.blocks))
    }

    /// The blocks that hold `slots`.
    pub fn blocks_of(&self, slots: Range<u32>) -> Result<&[Block]> {
        let blocks = self.blocks()?;
        if slots.end > blocks.last().map_or(0, |last| last.slots().end) {
            let why = Malformed("the catalog refers to entries that the pack lacks");
            return Err(self.corrupt(why, self.reference.table_offset));
        }
        let from = &blocks[blocks.partition_point(|block| block.slots().end <= slots.start)..];
        Ok(&from[..from.partition_point(|block| block.first_slot < slots.end)])
    }

    /// About how many bytes the entries in `slots` have before compression.
    pub fn plain_bytes(&self, slots: Range<u32>) -> Result<u64> {
        let share = |block: &Block| {
            let count = block.part(&slots).len() as u64;
            (u64::from(block.plain_bytes) * count).div_ceil(block.slot_count.max(1).into())
        };
        Ok(self.blocks_of(slots.clone())?.iter().map(share).sum())
    }

    /// Has the disk fetch the blocks of `slots` in one go, and not a chunk at a time.
    pub fn read_ahead(&self, slots: Range<u32>) {
        if let (Ok(file), Ok([first, .., last])) = (self.file(), self.blocks_of(slots)) {
            file.read_ahead(first.offset, last.range().end.saturating_sub(first.offset));
        }
    }

    pub fn slots(&self, block: &Block) -> Result<Vec<Slot>> {
        let file = self.file()?;
        let slots: Vec<Slot> = match self.reference.format {
            Format::One => format1::read_slots(file, block)?,
            Format::Two => {
                let plain = file.read_compressed_of_size(block.offset, block.slots_chunk_bytes)?;
                codec::decode(&plain).map_err(|why| self.corrupt(why, block.offset))?
            }
        };
        let plain_bytes: u64 = slots.iter().map(|slot| u64::from(slot.stored_bytes)).sum();
        let is_possible = |slot: &Slot| match slot.content {
            Content::Entry(summary) => summary.size_bytes == slot.stored_bytes,
            Content::LargeEntry(_) => block.has_large_entries,
            Content::Piece => true,
        };
        if slots.len() != block.slot_count as usize
            || plain_bytes != u64::from(block.plain_bytes)
            || !slots.iter().all(is_possible)
        {
            return Err(self.corrupt(Malformed("the slots contradict the table"), block.offset));
        }
        Ok(slots)
    }

    /// The contents of the block's slots, one after another.
    pub fn contents(&self, block: &Block) -> Result<Bytes> {
        let offset = block.contents_offset();
        let plain = self.file()?.read_compressed_of_size(offset, block.contents_chunk_bytes)?;
        if plain.len() != block.plain_bytes as usize {
            return Err(self.corrupt(Malformed("the contents contradict the table"), offset));
        }
        Ok(plain.into())
    }

    /// Each of the block's slots: its number, what it holds, and its bytes.
    pub fn read_block(&self, block: &Block) -> Result<Vec<(u32, Content, Bytes)>> {
        let (slots, mut rest) = (self.slots(block)?, self.contents(block)?);
        let read = |(number, slot): (u32, Slot)| {
            (number, slot.content, rest.split_to(slot.stored_bytes as usize))
        };
        Ok(block.slots().zip(slots).map(read).collect())
    }
}
