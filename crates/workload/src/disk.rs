//! What the disk can do with no store in the way.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, time::Duration};

use crate::{Summary, on_threads};

const FILE_BYTES: usize = 32 << 20;

/// Times one thread that writes `size_bytes` and syncs, over blocks that were written before.
///
/// They are prewritten a page at a time, which gives the fastest syncs.
pub fn bare_sync(dir: &Path, size_bytes: usize, duration: Duration) -> io::Result<Summary> {
    let path = dir.join("bare-sync");
    let file = File::create_new(&path)?;
    let (zeros, file_bytes) = ([0; 4 << 10], FILE_BYTES.max(2 * size_bytes));
    (0..file_bytes)
        .step_by(zeros.len())
        .try_for_each(|offset| file.write_all_at(&zeros, offset as u64))?;
    file.sync_all()?;
    let record = vec![1; size_bytes];
    let write = |index: usize| {
        file.write_all_at(&record, (index * size_bytes % (file_bytes - size_bytes)) as u64)?;
        file.sync_data()
    };
    let summary = on_threads(duration, vec![write]);
    std::fs::remove_file(path)?;
    summary
}
