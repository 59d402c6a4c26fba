//! Brings a store of format 1 up to format 2 when it is opened, and tells the user how far it has got.
//!
//! The migration is a compaction. So a crash at any step leaves a store that opens whole, and the next
//! open goes on with what is left.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use super::compactions::Compactions;
use crate::{Result, files::Dir, storage::compaction::CompactionKind};

const REPORT_EVERY: Duration = Duration::from_secs(2);

pub(super) fn run(dir: &Dir, compactions: &Compactions) -> Result<()> {
    let (dir, began) = (dir.path(), Instant::now());
    tracing::warn!(?dir, "migrating the store to format 2, which sessiondb 0.1 cannot open");
    let (copied_bytes, reported) = (Cell::new(0), Cell::new(began));
    compactions.run_with_progress(CompactionKind::Migration, &|size_bytes| {
        copied_bytes.update(|copied_bytes| copied_bytes + size_bytes);
        if reported.get().elapsed() >= REPORT_EVERY {
            reported.set(Instant::now());
            tracing::warn!(?dir, "migrating the store: {} MiB done", copied_bytes.get() >> 20);
        }
    })?;
    tracing::warn!(?dir, "migrated the store to format 2 in {:.1?}", began.elapsed());
    Ok(())
}
