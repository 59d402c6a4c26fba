//! What every part of a checkpoint or a sweep works with.

use std::collections::BTreeSet;

use super::{NewFiles, Pace, Pass};
use crate::{
    Result,
    files::{
        CatalogNumber, ChunkWriter,
        tree::{Reach, RowChange, TreeRef, TreeUpdate},
    },
    model::Sizes,
    storage::{catalog::Catalog, history::FileSet, manifest::Manifest},
};

pub(in crate::storage) struct Work<'a> {
    /// The newest snapshot.
    pub previous: &'a Manifest,
    /// Its files, and the segments after it.
    pub files: &'a FileSet,
    pub new_files: &'a NewFiles,
    pub sizes: Sizes,
    pub pass: Pass,
    pub pace: &'a Pace<'a>,
}

impl Work<'_> {
    pub(super) fn catalog(&self) -> Catalog<'_> {
        Catalog::new(self.files, Reach::Disk)
    }

    /// Writes the catalog with `changes`, whose keys must rise, and without the `emptied_files`.
    pub(super) fn update_catalog(
        &self,
        changes: impl Iterator<Item = Result<RowChange>>,
        emptied_files: BTreeSet<CatalogNumber>,
    ) -> Result<TreeRef> {
        let (tree, mut file) = self.write_tree(&self.previous.catalog, changes, emptied_files)?;
        file.sync()?;
        Ok(tree)
    }

    /// Writes the new pages of a tree into a new file, which the caller has to sync.
    pub(super) fn write_tree(
        &self,
        old_tree: &TreeRef,
        changes: impl Iterator<Item = Result<RowChange>>,
        emptied_files: BTreeSet<CatalogNumber>,
    ) -> Result<(TreeRef, ChunkWriter)> {
        let (new_number, mut file) = self.new_files.create_catalog()?;
        let update = TreeUpdate {
            old_pages: &self.files.pages,
            old_tree,
            emptied_files,
            new_number,
            new_file: &mut file,
            page_bytes: self.sizes.page_bytes,
            before_writing: &|size_bytes| self.pace.before_copying(size_bytes),
        };
        Ok((update.run(changes)?, file))
    }
}
