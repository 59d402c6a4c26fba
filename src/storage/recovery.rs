//! Recovery: the newest good snapshot, and then the log after it. It changes no file.

use std::sync::Arc;

use super::{
    history::FileSet,
    manifest::Manifest,
    projection::Projections,
    snapshot::{self, Snapshot},
};
use crate::{
    Result,
    files::{
        Dir, FileKind, Format,
        log::{self, LogEnd},
    },
    model::Sizes,
};

/// What a directory's files add up to.
pub(crate) struct Recovered {
    pub manifest: Manifest,
    /// They have every record of the log applied.
    pub projections: Projections,
    /// It lacks the segments.
    files: FileSet,
    /// `None` for a new store.
    pub log_end: Option<LogEnd>,
    /// Whether any of its files has format 1.
    pub needs_migration: bool,
    /// What had to be cut off or passed over.
    pub notes: Vec<String>,
}

impl Recovered {
    pub fn read(dir: &Dir, sizes: Sizes, cache_bytes: usize) -> Result<Self> {
        let mut notes = Vec::new();
        let Snapshot { manifest, mut projections, format } =
            snapshot::newest_good(dir, sizes, &mut notes)?;
        let files = FileSet::new(cache_bytes).of_snapshot(dir, &manifest)?;
        let mut formats: Vec<_> =
            manifest.packs.iter().map(|pack| pack.format).chain([format]).collect();
        let mut log_end = None;
        if dir.has_store()? {
            let apply = |record: &[u8], address| projections.replay(record, address, &files);
            let end = log::replay(dir, manifest.first_segment, apply)?;
            if let Some(torn) = &end.torn_tail {
                notes.push(format!(
                    "cut a torn tail from {:?} at offset {}",
                    torn.file, torn.offset
                ));
            }
            log_end = Some(end);
            formats.push(dir.open(manifest.first_segment)?.check_preamble(FileKind::Segment)?);
        }
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        let needs_migration = formats.contains(&Format::One);
        Ok(Self { manifest, projections, files, log_end, needs_migration, notes })
    }

    /// Opens the segments, and returns all files that the projections refer to.
    pub fn open_files(&self, dir: &Dir) -> Result<Arc<FileSet>> {
        let (first, mut files) = (self.manifest.first_segment, self.files.clone());
        let end = self.log_end.as_ref().map_or(first, |end| end.segment.next());
        files.open_segments(dir, first.up_to(end))?;
        Ok(files.into())
    }
}
