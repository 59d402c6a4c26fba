//! Recovery: the newest good snapshot, and then the log after it. It changes no file.

use std::sync::Arc;

use super::{
    history::FileSet,
    snapshot::{self, Snapshot},
};
use crate::{
    Result,
    files::{
        Dir,
        log::{self, LogEnd},
    },
    model::Sizes,
};

/// What a directory's files add up to.
pub(crate) struct Recovered {
    /// Its projections also have every record of the log applied.
    pub snapshot: Snapshot,
    /// `None` for a new store.
    pub log_end: Option<LogEnd>,
    /// What had to be cut off or passed over.
    pub notes: Vec<String>,
}

impl Recovered {
    pub fn read(dir: &Dir, sizes: Sizes) -> Result<Self> {
        let mut notes = Vec::new();
        let mut snapshot = snapshot::newest_good(dir, sizes, &mut notes)?;
        let mut log_end = None;
        if dir.has_store()? {
            let apply = |record: &[u8], address| snapshot.projections.apply(record, address);
            let end = log::replay(dir, snapshot.manifest.first_segment, apply)?;
            if let Some(torn) = &end.torn_tail {
                notes.push(format!(
                    "cut a torn tail from {:?} at offset {}",
                    torn.file, torn.offset
                ));
            }
            log_end = Some(end);
        }
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        Ok(Self { snapshot, log_end, notes })
    }

    /// Opens the packs and segments that the projections refer to.
    pub fn open_files(&self, dir: &Dir, cache_bytes: usize) -> Result<Arc<FileSet>> {
        let manifest = &self.snapshot.manifest;
        let end = self.log_end.as_ref().map_or(manifest.first_segment, |end| end.segment.next());
        let segments = manifest.first_segment.up_to(end);
        Ok(Arc::new(FileSet::open(dir, &manifest.packs, segments, cache_bytes)?))
    }
}
