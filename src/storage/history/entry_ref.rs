//! An entry that has been found, and not yet read.

use crate::{
    files::{
        PackNumber,
        log::LogAddress,
        pack::{Block, Pack},
    },
    model::EntrySummary,
    storage::projection::LoggedEntry,
};

#[derive(Clone, Copy)]
pub(crate) struct EntryRef<'a> {
    pub summary: EntrySummary,
    pub(super) source: Source<'a>,
}

/// The file to read an entry from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Log(&'a LoggedEntry),
    Pack {
        pack: &'a Pack,
        block: &'a Block,
        slot: u32,
        /// Where the entry starts in the decompressed block.
        offset: u32,
    },
}

/// Where an entry lies. Forks that share an entry see the same address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum EntryAddress {
    Log(LogAddress),
    Pack { pack: PackNumber, slot: u32 },
}

impl EntryRef<'_> {
    pub fn address(&self) -> EntryAddress {
        match self.source {
            Source::Log(logged) => EntryAddress::Log(logged.address),
            Source::Pack { pack, slot, .. } => {
                EntryAddress::Pack { pack: pack.reference.number, slot }
            }
        }
    }
}

impl<'a> From<&'a LoggedEntry> for EntryRef<'a> {
    fn from(logged: &'a LoggedEntry) -> Self {
        Self { summary: logged.summary, source: Source::Log(logged) }
    }
}
