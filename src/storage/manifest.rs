//! The manifest: all that a snapshot holds. It names the files that have everything else.

use super::{coverage::Coverage, stored::StoreMeta};
use crate::{
    files::{
        CatalogNumber, FileName, SegmentNumber, SnapshotNumber,
        pack::PackRef,
        tree::{PageRef, TreeRef},
    },
    model::codec::{Decode, Encode},
};

#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) struct Manifest {
    pub number: SnapshotNumber,
    /// Replay starts with this segment.
    pub first_segment: SegmentNumber,
    pub store_meta: StoreMeta,
    /// By number.
    pub packs: Vec<PackRef>,
    pub catalog: TreeRef,
    /// Oldest first.
    pub receipt_runs: Vec<ReceiptRun>,
    pub last_sweep: LastSweep,
    pub coverage: Coverage,
}

/// A file with a tree of receipts by request id, and a filter of those ids.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct ReceiptRun {
    pub root: PageRef,
    pub filter_offset: u64,
    pub receipt_count: u64,
    /// No receipt in it has a later time on the receipt clock.
    pub latest_millis: i64,
}

/// How things stood after the last sweep, from which follows when the next is worth its cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct LastSweep {
    /// These two are of the packs and the catalog.
    pub file_count: u64,
    pub file_bytes: u64,
    pub removal_count: u64,
}

impl Manifest {
    /// The manifest of a store that has no snapshot yet.
    pub fn empty() -> Self {
        Self {
            number: SnapshotNumber::EMPTY_STORE,
            first_segment: SegmentNumber::FIRST,
            store_meta: StoreMeta::default(),
            packs: Vec::new(),
            catalog: TreeRef::default(),
            receipt_runs: Vec::new(),
            last_sweep: LastSweep::default(),
            coverage: Coverage::default(),
        }
    }

    /// Whether the log that this snapshot needs begins among `segments`.
    pub fn is_followed_by(&self, segments: &[SegmentNumber]) -> bool {
        segments.contains(&self.first_segment)
    }

    /// The files of the catalog and of the receipts.
    pub fn catalog_numbers(&self) -> impl Iterator<Item = CatalogNumber> {
        let of_receipts = self.receipt_runs.iter().map(|run| run.root.file);
        self.catalog.files.iter().map(|file| file.number).chain(of_receipts)
    }

    /// The snapshot's own file, and all that it needs but the log.
    pub fn files(&self) -> impl Iterator<Item = FileName> {
        let own = (self.number != SnapshotNumber::EMPTY_STORE).then(|| self.number.into());
        let packs = self.packs.iter().map(|pack| pack.number.into());
        own.into_iter().chain(packs).chain(self.catalog_numbers().map(FileName::from))
    }
}

impl LastSweep {
    /// How things stand in a snapshot.
    pub fn at(Manifest { packs, catalog, store_meta, .. }: &Manifest) -> Self {
        let of_packs = packs.iter().map(|pack| pack.table_offset);
        let sizes_bytes = of_packs.chain(catalog.files.iter().map(|file| file.total_bytes));
        Self {
            file_count: (packs.len() + catalog.files.len()) as u64,
            file_bytes: sizes_bytes.fold(0, u64::saturating_add),
            removal_count: store_meta.removal_count,
        }
    }
}
