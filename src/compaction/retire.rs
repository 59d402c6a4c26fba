//! Removes or recycles the files that neither of the two kept snapshots needs.

use super::{Compactor, Depth};
use crate::{
    Result,
    files::{FileKind, FileName},
    log::{FIRST_SEGMENT, Spares},
};

impl Compactor {
    /// Call it after a snapshot has been published.
    pub fn retire(&mut self, spares: &Spares, depth: Depth) -> Result<()> {
        self.unshelved.retain(|(_, segment)| segment.strong_count() > 0);
        self.retire_snapshots()?;
        for name in self.dir.list()?.into_iter().rev().filter(|name| !self.needs(*name)) {
            // Removing a file does not disturb its readers. Writing over it would.
            let is_read = self.unshelved.iter().any(|(number, _)| *number == name.number);
            if name.kind == FileKind::Segment && depth == Depth::Routine && !is_read {
                spares.recycle(name)?;
            } else {
                self.dir.remove(name)?;
            }
        }
        self.may_keep_older_files = depth == Depth::Routine;
        self.dir.sync()
    }

    /// Snapshots go first, and durably, so that none is left without the files that it needs. The
    /// log's first segment goes next, since it stands for the snapshot of the empty store.
    pub(super) fn retire_snapshots(&self) -> Result<()> {
        let mut unneeded = self.dir.list()?;
        unneeded.retain(|name| !self.needs(*name));
        let mut snapshots = unneeded.iter().filter(|name| name.kind == FileKind::Snapshot);
        snapshots.try_for_each(|name| self.dir.remove(*name))?;
        self.dir.sync()?;
        let first_segment = FileKind::Segment.numbered(FIRST_SEGMENT);
        if unneeded.contains(&first_segment) {
            self.dir.remove(first_segment)?;
            self.dir.sync()?;
        }
        Ok(())
    }

    /// Frees space without writing any: removes the spares, and the older snapshot with the files
    /// that only it needs.
    pub fn drop_older(&mut self, spares: &Spares) -> Result<()> {
        spares.clear()?;
        // A process that was killed may have published the newest snapshot without syncing its name.
        self.dir.sync()?;
        self.older = None;
        self.retire(spares, Depth::Full)
    }

    fn needs(&self, FileName { kind, number }: FileName) -> bool {
        [&self.newest].into_iter().chain(&self.older).any(|manifest| match kind {
            FileKind::Segment => number >= manifest.first_segment,
            FileKind::Pack => manifest.packs.iter().any(|pack| pack.number == number),
            FileKind::Snapshot => number == manifest.number,
            FileKind::Draft => false,
            FileKind::Spare => true,
        })
    }
}
