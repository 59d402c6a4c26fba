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

/// The lost removals of so many apps are told apart.
const MOST_NOTED_APPS: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
pub(crate) struct Coverage {
    /// For each file of the catalog, the last write that any of its pages can show.
    last_writes: BTreeMap<CatalogNumber, Sequence>,
    /// The last removal whose marker a purge has taken, by the hash of its app, so that no name is kept.
    lost_removals: BTreeMap<u32, Sequence>,
    /// The last such removal of the apps that have had to make room there.
    older_lost_removal: Option<Sequence>,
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
        let last = self.lost_removals.entry(IdHash::of(app).low_bits()).or_default();
        *last = write.max(*last);
        if self.lost_removals.len() > MOST_NOTED_APPS {
            let mut writes = Vec::from_iter(self.lost_removals.values().copied());
            let middle = *writes.select_nth_unstable(MOST_NOTED_APPS / 2).1;
            self.lost_removals.retain(|_, last| *last > middle);
            self.older_lost_removal = self.older_lost_removal.max(Some(middle));
        }
    }

    /// Whether a removal after `write` may have lost its marker, in one app or in any.
    pub fn has_lost_removal_after(&self, write: Sequence, app: Option<&str>) -> bool {
        let last = match app {
            Some(app) => self.lost_removals.get(&IdHash::of(app).low_bits()),
            None => self.lost_removals.values().max(),
        };
        last.copied().max(self.older_lost_removal) > Some(write)
    }
}
