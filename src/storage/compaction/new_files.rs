//! Numbers the files that compactions write, and removes those of one that fails.

use std::cell::{Cell, RefCell};

use crate::{
    Result,
    files::{CatalogNumber, ChunkWriter, Dir, FileKind, FileName, PackNumber, pack::PackWriter},
    storage::manifest::Manifest,
};

pub(in crate::storage) struct NewFiles {
    pub dir: Dir,
    /// No number is used twice in one run, since readers cache blocks and pages by it.
    highest_pack: Cell<PackNumber>,
    highest_catalog: Cell<CatalogNumber>,
    begun: RefCell<Vec<FileName>>,
}

impl NewFiles {
    pub fn new(dir: Dir) -> Self {
        let (highest_pack, highest_catalog, begun) = Default::default();
        Self { dir, highest_pack, highest_catalog, begun }
    }

    /// Begins the files of a snapshot that is to follow `previous`.
    pub fn begin(&self, previous: &Manifest) -> Result<()> {
        self.begun.take();
        for FileName { kind, number } in self.dir.list()?.into_iter().chain(previous.files()) {
            match kind {
                FileKind::Pack => self.highest_pack.update(|old| old.max(number.into())),
                FileKind::Catalog => self.highest_catalog.update(|old| old.max(number.into())),
                FileKind::Segment | FileKind::Snapshot | FileKind::Draft | FileKind::Spare => {}
            }
        }
        Ok(())
    }

    pub fn create_pack(&self, block_bytes: usize) -> Result<PackWriter> {
        self.highest_pack.update(PackNumber::next);
        self.note_begun(self.highest_pack.get().into());
        PackWriter::create(&self.dir, self.highest_pack.get(), block_bytes)
    }

    pub fn create_catalog(&self) -> Result<(CatalogNumber, ChunkWriter)> {
        self.highest_catalog.update(CatalogNumber::next);
        let number = self.highest_catalog.get();
        self.note_begun(number.into());
        Ok((number, ChunkWriter::new(self.dir.create(number)?, FileKind::Catalog)?))
    }

    pub fn note_begun(&self, name: FileName) {
        self.begun.borrow_mut().push(name);
    }

    /// Gives back the space of a failed compaction, which on a full disk the log needs more. What
    /// cannot be removed now goes with the next one.
    pub fn discard(&self) {
        self.begun.take().into_iter().for_each(|name| drop(self.dir.remove(name)));
        // A purge may go on without them, and a power loss must not bring them back after that.
        drop(self.dir.sync());
    }
}
