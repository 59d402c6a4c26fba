//! Removes or recycles the files that neither of the two kept snapshots needs.

use super::{Compactor, Depth};
use crate::{
    Result,
    files::{FileKind, FileName},
    log::Spares,
};

impl Compactor {
    /// Call it after a snapshot has been published.
    pub fn retire(&mut self, spares: &Spares, depth: Depth) -> Result<()> {
        self.unshelved.retain(|(_, segment)| segment.strong_count() > 0);
        // Snapshots go first, so that none is left without the files that it needs.
        for name in self.dir.list()?.into_iter().rev().filter(|name| !self.needs(*name)) {
            // Removing a file does not disturb its readers. Writing over it would.
            let is_read = self.unshelved.iter().any(|(number, _)| *number == name.number);
            if name.kind == FileKind::Segment && depth == Depth::Routine && !is_read {
                spares.recycle(name)?;
            } else {
                self.dir.remove(name)?;
            }
        }
        self.dir.sync()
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
