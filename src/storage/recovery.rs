//! Recovery: the newest good snapshot, and then the log after it. It changes no file.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    history::FileSet,
    manifest::Manifest,
    projection::Projections,
    snapshot::{self, Snapshot},
};
use crate::{
    Result,
    files::{
        Dir, FileKind, FileName, Format,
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
            projections.abandon_puts();
            formats.push(dir.open(manifest.first_segment)?.check_preamble(FileKind::Segment)?);
        }
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        let needs_migration = formats.contains(&Format::One) || has_old_leftovers(dir, &manifest)?;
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

/// Whether a migration was cut short after its last snapshot, and before it had removed the files of
/// format 1.
fn has_old_leftovers(dir: &Dir, manifest: &Manifest) -> Result<bool> {
    let needed = BTreeSet::from_iter(manifest.files());
    let may_be_left_over = |name: &FileName| match name.kind {
        FileKind::Pack | FileKind::Snapshot => !needed.contains(name),
        FileKind::Segment => name.number < manifest.first_segment.0,
        FileKind::Catalog | FileKind::Draft | FileKind::Spare => false,
    };
    let format_of = |name: FileName| dir.open(name)?.check_preamble(name.kind);
    let mut formats = dir.list()?.into_iter().filter(may_be_left_over).map(format_of);
    Ok(formats.any(|format| matches!(format, Ok(Format::One))))
}
