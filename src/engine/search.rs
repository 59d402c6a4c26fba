//! Holds the store's search index, if it was opened with one, and keeps purges true of its files.

use std::sync::OnceLock;

use crate::{
    Error, Hits, Result,
    files::IndexFiles,
    operations::search::{Search, SearchIndex},
};

pub(super) struct SearchSlot {
    pub files: IndexFiles,
    pub index: OnceLock<Box<dyn SearchIndex>>,
}

impl SearchSlot {
    pub fn new(files: IndexFiles) -> Self {
        Self { files, index: OnceLock::new() }
    }

    pub fn search(&self, search: &Search) -> Result<Hits> {
        let how = "this store was opened without search: open it with `sessiondb_net::open`, or with `sessiondb_search::with_search`";
        self.index.get().ok_or_else(|| Error::invalid(how))?.search(search)
    }

    /// Leaves nothing in the index's files that has been removed so far.
    pub fn purge(&self) -> Result<()> {
        match self.index.get() {
            Some(index) => index.purge(),
            None if self.files.list()?.is_empty() => Ok(()),
            None => self.files.keep_only(|_| false),
        }
    }

    pub fn close(&self) {
        self.index.get().into_iter().for_each(|index| index.close());
    }
}
