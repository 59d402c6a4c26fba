//! Reads a pack.
//!
//! It is read with system calls and not mapped, so that a bad sector is an error and not a signal.

use std::{ops::Range, sync::OnceLock};

use bytes::Bytes;

use super::{Block, PackRef, layout::Table};
use crate::{
    Error, Result,
    files::{Dir, FileKind, OpenFile},
    model::{EntrySummary, Malformed},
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
        let PackRef { number, table_offset } = self.reference;
        self.file()?.check_preamble(FileKind::Pack)?;
        let (table, _): (Table, _) = self.file()?.read_value(table_offset)?;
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
            let why = Malformed("the snapshot refers to entries that the pack lacks");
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
        if let (Ok(file), Ok([first, .., last]), Ok(all)) =
            (self.file(), self.blocks_of(slots), self.blocks())
        {
            let next = all.get(all.partition_point(|block| block.first_slot <= last.first_slot));
            let end = next.map_or(self.reference.table_offset, |next| next.summaries_offset);
            file.read_ahead(first.summaries_offset, end.saturating_sub(first.summaries_offset));
        }
    }

    pub fn slot_count(&self) -> Result<u32> {
        Ok(self.blocks()?.last().map_or(0, |last| last.slots().end))
    }

    pub fn summaries(&self, block: &Block) -> Result<Vec<EntrySummary>> {
        let (summaries, _): (Vec<EntrySummary>, _) =
            self.file()?.read_value(block.summaries_offset)?;
        let plain_bytes: u64 = summaries.iter().map(|summary| u64::from(summary.size_bytes)).sum();
        if summaries.len() != block.slot_count as usize
            || plain_bytes != u64::from(block.plain_bytes)
        {
            return Err(self
                .corrupt(Malformed("the summaries contradict the table"), block.summaries_offset));
        }
        Ok(summaries)
    }

    /// The block's entries, one after another.
    pub fn entries(&self, block: &Block) -> Result<Bytes> {
        let (plain, _) = self.file()?.read_compressed(block.entries_offset)?;
        if plain.len() != block.plain_bytes as usize {
            let why = Malformed("the entries contradict the table");
            return Err(self.corrupt(why, block.entries_offset));
        }
        Ok(plain.into())
    }
}

impl Block {
    pub fn slots(&self) -> Range<u32> {
        self.first_slot..self.first_slot + self.slot_count
    }

    /// Those of `slots` that are in this block.
    pub fn part(&self, slots: &Range<u32>) -> Range<u32> {
        slots.start.max(self.first_slot)..slots.end.min(self.slots().end)
    }
}
