//! An entry that has been found, and not yet read.

use crate::{
    files::pack::{Block, Content, Pack},
    model::EntrySummary,
    storage::stored::LoggedEntry,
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
        /// Where the entry starts in the decompressed block.
        offset: u32,
        stored_bytes: u32,
        /// Whether its large values are stored apart.
        is_large: bool,
    },
}

impl EntryRef<'_> {
    /// What a slot says of it, if that holds the bytes of `FileSet::load_stored`.
    pub fn content(&self) -> Content {
        match self.source {
            Source::Pack { is_large: true, .. } => Content::LargeEntry(self.summary),
            Source::Pack { .. } | Source::Log(_) => Content::Entry(self.summary),
        }
    }
}

impl<'a> From<&'a LoggedEntry> for EntryRef<'a> {
    fn from(logged: &'a LoggedEntry) -> Self {
        Self { summary: logged.summary, source: Source::Log(logged) }
    }
}
