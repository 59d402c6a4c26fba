//! What a catalog has and lacks, which the change feed and filtered lists need to know.

use std::collections::BTreeMap;

use super::stored::IndexedKeys;
use crate::{
    files::{CatalogNumber, tree::TreeRef},
    model::{
        IdHash, Sequence,
        codec::{Decode, Encode},
    },
};

#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
pub(crate) struct Coverage {
    /// For each file of the catalog, the last write that any of its pages can show.
    last_writes: BTreeMap<CatalogNumber, Sequence>,
    /// The last removal whose marker a purge has taken, for each group of apps.
    lost_removals: BTreeMap<u8, Sequence>,
    /// The keys under whose values every session of an app is listed.
    pub indexed_keys: IndexedKeys,
}

impl Coverage {
    /// Notes the files of a new catalog, which has all writes up to `last_write`.
    pub fn note_files(&mut self, catalog: &TreeRef, last_write: Sequence) {
        let with_write = |number| (number, *self.last_writes.get(&number).unwrap_or(&last_write));
        self.last_writes = catalog.files.iter().map(|file| with_write(file.number)).collect();
    }

    /// No older file of the catalog shows a write after `write`.
    pub fn oldest_file_after(&self, write: Sequence) -> CatalogNumber {
        let unchanged = self.last_writes.iter().take_while(|(_, last)| **last <= write);
        unchanged.last().map(|(number, _)| number.next()).unwrap_or_default()
    }

    pub fn note_lost_removal(&mut self, app: &str, write: Sequence) {
        let last = self.lost_removals.entry(group_of(app)).or_default();
        *last = write.max(*last);
    }

    /// Whether a removal after `write` may have lost its marker, in one app or in any.
    pub fn has_lost_removal_after(&self, write: Sequence, app: Option<&str>) -> bool {
        let is_wanted = |group| app.is_none_or(|app| group_of(app) == group);
        self.lost_removals.iter().any(|(group, last)| *last > write && is_wanted(*group))
    }
}

/// Apps are grouped by a hash, so that this stays small and keeps no name.
fn group_of(app: &str) -> u8 {
    IdHash::of(app).low_bits() as u8
}
