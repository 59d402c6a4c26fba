//! Keeps the newest two snapshots, and removes or recycles the files that neither needs.

use std::sync::{Arc, Weak};

use super::CompactionKind;
use crate::{
    Result,
    files::{
        Dir, FileKind, FileName, SegmentNumber,
        log::{Segment, Spares},
    },
    storage::{manifest::Manifest, snapshot},
};

pub(crate) struct KeptSnapshots {
    dir: Dir,
    /// The newest snapshot that is known to be good.
    newest: Manifest,
    /// The one before it, which recovery falls back on if the newest is damaged.
    older: Option<Manifest>,
    /// False once only the files that the newest snapshot needs are left.
    may_have_older_files: bool,
    /// Segments that have left the live file set. A slow reader may still hold one.
    released_segments: Vec<Weak<Segment>>,
}

impl KeptSnapshots {
    pub(super) fn new(dir: Dir, newest: Manifest) -> Self {
        Self { dir, newest, older: None, may_have_older_files: true, released_segments: Vec::new() }
    }

    /// Starts again from the snapshot that a recovery has just read.
    pub fn restart(&mut self, newest: Manifest) {
        self.newest = newest;
        self.older = None;
        self.may_have_older_files = true;
    }

    pub fn newest(&self) -> &Manifest {
        &self.newest
    }

    pub fn may_have_older_files(&self) -> bool {
        self.may_have_older_files
    }

    /// Notes segments that have left the live file set, so that none is recycled under a reader.
    pub(super) fn note_released<'a>(&mut self, segments: impl Iterator<Item = &'a Arc<Segment>>) {
        self.released_segments.extend(segments.map(Arc::downgrade));
    }

    /// Makes a draft the newest snapshot.
    pub(super) fn publish(&mut self, manifest: Manifest) -> Result<()> {
        snapshot::publish(&self.dir, manifest.number)?;
        self.may_have_older_files = true;
        self.older = Some(std::mem::replace(&mut self.newest, manifest));
        Ok(())
    }

    /// Takes the result of a sweep in place of the newest snapshot, and publishes it if it is a draft.
    pub(super) fn replace_newest(&mut self, manifest: Manifest) -> Result<()> {
        if manifest.number != self.newest.number {
            snapshot::publish(&self.dir, manifest.number)?;
            self.may_have_older_files = true;
        }
        self.newest = manifest;
        Ok(())
    }

    /// Call it after a snapshot has been published.
    pub fn remove_unneeded_files(&mut self, spares: &Spares, kind: CompactionKind) -> Result<()> {
        self.released_segments.retain(|segment| segment.strong_count() > 0);
        let still_read = self.released_segments.iter().filter_map(Weak::upgrade);
        let still_read: Vec<FileName> = still_read.map(|segment| segment.number.into()).collect();
        self.remove_unneeded_snapshots()?;
        for name in self.dir.list()?.into_iter().rev().filter(|name| !self.needs(*name)) {
            // Removing a file does not disturb its readers. Writing over it would.
            let may_recycle = name.kind == FileKind::Segment && !still_read.contains(&name);
            if may_recycle && kind.keeps_older_files() {
                spares.recycle(name)?;
            } else {
                self.dir.remove(name)?;
            }
        }
        self.may_have_older_files = kind.keeps_older_files();
        self.dir.sync()
    }

    /// Frees space without writing any: removes the spares, and the older snapshot with the files
    /// that only it needs.
    pub fn remove_older_files(&mut self, spares: &Spares) -> Result<()> {
        spares.clear()?;
        // A process that was killed may have published the newest snapshot without syncing its name.
        self.dir.sync()?;
        self.older = None;
        self.remove_unneeded_files(spares, CompactionKind::Full)
    }

    /// Snapshots go first, and durably, so that none is left without the files that it needs. The
    /// log's first segment goes next, since it stands for the snapshot of the empty store.
    fn remove_unneeded_snapshots(&self) -> Result<()> {
        let mut unneeded = self.dir.list()?;
        unneeded.retain(|name| !self.needs(*name));
        let mut snapshots = unneeded.iter().filter(|name| name.kind == FileKind::Snapshot);
        snapshots.try_for_each(|name| self.dir.remove(*name))?;
        self.dir.sync()?;
        if unneeded.contains(&SegmentNumber::FIRST.into()) {
            self.dir.remove(SegmentNumber::FIRST)?;
            self.dir.sync()?;
        }
        Ok(())
    }

    fn needs(&self, name: FileName) -> bool {
        [&self.newest].into_iter().chain(&self.older).any(|manifest| match name.kind {
            FileKind::Segment => SegmentNumber(name.number) >= manifest.first_segment,
            FileKind::Pack | FileKind::Catalog | FileKind::Snapshot => {
                manifest.files().any(|own| own == name)
            }
            FileKind::Draft => false,
            FileKind::Spare => true,
        })
    }
}
