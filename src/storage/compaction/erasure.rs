//! Erases the parts of files that nothing refers to, so that a purge need not rewrite the rest.
//!
//! Only what no snapshot and no reader can reach is erased. So a crash at any point does no harm.

use std::{collections::BTreeMap, ops::Range};

use super::{Pace, sweep::UnusedRanges};
use crate::{
    Result,
    files::{Dir, FileName, OpenFile, PREAMBLE_BYTES, tree::Reach},
    storage::{history::FileSet, manifest::Manifest},
};

/// A long range is erased in parts that end at multiples of this.
const PART_BYTES: u64 = 1 << 20;
/// The file is synced after so many parts, so that the log's syncs never queue behind much of this.
const PARTS_PER_SYNC: usize = 16;

/// The pages of the catalog's files that are no longer part of it.
pub(super) fn unused_pages(manifest: &Manifest, files: &FileSet) -> Result<UnusedRanges> {
    let dirty = manifest.catalog.files.iter().filter(|file| file.live_bytes < file.total_bytes);
    let mut used: BTreeMap<_, Vec<Range<u64>>> =
        dirty.map(|file| (file.number, Vec::new())).collect();
    if !used.is_empty() {
        files.tree(Reach::Disk).for_each_page(|page| {
            used.entry(page.file).and_modify(|ranges| ranges.push(page.range()));
            Ok(())
        })?;
    }
    let gaps = used.into_iter().map(|(number, mut used)| {
        used.sort_unstable_by_key(|range| range.start);
        let starts = [PREAMBLE_BYTES].into_iter().chain(used.iter().map(|range| range.end));
        let ends =
            used.iter().map(|range| range.start).chain([files.pages.file(number)?.size_bytes()?]);
        let gaps = starts.zip(ends).map(|(start, end)| start..end);
        Ok((number.into(), gaps.filter(|gap| !gap.is_empty()).collect()))
    });
    gaps.collect()
}

/// Erases ranges of a file, which are in order, and syncs it.
pub(super) fn erase(
    dir: &Dir,
    name: FileName,
    ranges: &[Range<u64>],
    pace: &Pace<'_>,
) -> Result<()> {
    let (file, mut erased_count) = (dir.open_for_writing(name)?, 0);
    let size_bytes = file.size_bytes()?;
    // Neighbours are erased together, since the disk can free only whole sectors.
    for run in ranges.chunk_by(|a, b| a.end == b.start) {
        let (mut start, end) = (run[0].start, run[run.len() - 1].end.min(size_bytes));
        while start < end {
            let part_end = end.min((start + 1).next_multiple_of(PART_BYTES));
            let part_bytes = (part_end - start) as usize;
            pace.before_copying(part_bytes)?;
            if !is_erased(&file, start, part_bytes) {
                file.erase(start, part_bytes)?;
                erased_count += 1;
                if erased_count % PARTS_PER_SYNC == 0 {
                    file.sync()?;
                }
            }
            start = part_end;
        }
    }
    file.sync()
}

fn is_erased(file: &OpenFile, offset: u64, size_bytes: usize) -> bool {
    file.read(offset, size_bytes).is_ok_and(|bytes| bytes.iter().all(|byte| *byte == 0))
}
