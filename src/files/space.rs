//! Tracks the free space, so that a store whose disk is full can still delete and purge.
//!
//! Deleting gives space back only after a purge, and that needs space of its own. So the store stops
//! growing while there is still enough for one, and holds that much in a reserve file so that other
//! programs cannot take it. Removals and compactions take from the reserve as they run out of space.
//!
//! | The disk is… | When the space that is free or reserved…  | Then                                   |
//! |--------------|-------------------------------------------|----------------------------------------|
//! | roomy        | is over 1 GiB, and four purges' worth     | the reserve is small                   |
//! | short        | is less than that                         | the reserve holds one purge's worth    |
//! | tight        | is less than three purges' worth          | the older snapshot is not kept         |
//! | full         | had no room for a segment beside a purge  | only removals are taken                |

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::{Dir, FileKind, PackNumber, dir::Reserve};
use crate::{Error, Result, primitives::Mutex};

const RESERVE_NAME: &str = "reserve.sdb";
/// Enough to open a store and log removals. No compaction may use this part of the reserve.
const REMOVALS_BYTES: u64 = 256 << 10;
/// The reserve of a roomy disk, which also lets a small store be purged.
const LEAST_RESERVE_BYTES: u64 = 2 * REMOVALS_BYTES;
/// What a write may take beyond its own size, in partly used blocks and in metadata.
const OVERHEAD_BYTES: u64 = 16 << 10;
const ROOMY_BYTES: u64 = 1 << 30;
/// A full store grows again once it has this much more than it has to keep.
const RECOVERY_BYTES: u64 = 256 << 10;
/// The space that the store could have is divided by this to bound the log and each pack.
const FILE_LIMIT_DIVISOR: u64 = 32;
const LARGEST_FILE_LIMIT_BYTES: u64 = 1 << 30;
const SMALLEST_FILE_LIMIT_BYTES: u64 = 256 << 10;

/// What to do with a write when the disk is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// For new data.
    Refuse,
    /// For opening and removing, which may use the reserve.
    Allow,
}

/// The sizes of the files that compactions have written.
#[derive(Debug, Clone, Copy, Default)]
struct CompactedSizes {
    total_bytes: u64,
    largest_pack_bytes: u64,
    catalog_bytes: u64,
}

pub(crate) struct DiskSpace {
    dir: Dir,
    /// Held while the reserve changes size.
    resizing: Mutex<()>,
    reserve_bytes: AtomicU64,
    compacted: Mutex<CompactedSizes>,
    /// The records that the next compaction will have to copy.
    backlog_bytes: AtomicU64,
    was_full: AtomicBool,
    was_roomy: AtomicBool,
}

impl DiskSpace {
    pub fn new(dir: Dir) -> Self {
        let reserve = dir.open_optional(RESERVE_NAME);
        let reserve_bytes = reserve.and_then(|file| file.size_bytes().ok()).unwrap_or(0).into();
        let (resizing, compacted, backlog_bytes, was_full, was_roomy) = Default::default();
        Self { dir, resizing, reserve_bytes, compacted, backlog_bytes, was_full, was_roomy }
    }

    /// Takes the store's size from its files, and from the records that no snapshot covers.
    pub fn measure(&self, backlog_bytes: u64) -> Result<()> {
        let mut compacted = CompactedSizes::default();
        for name in self.dir.list()? {
            let size_bytes = || self.dir.size_bytes(name);
            match name.kind {
                FileKind::Pack => {
                    let size_bytes = size_bytes();
                    compacted.largest_pack_bytes = compacted.largest_pack_bytes.max(size_bytes);
                    compacted.total_bytes += size_bytes;
                }
                FileKind::Catalog | FileKind::Snapshot => compacted.catalog_bytes += size_bytes(),
                FileKind::Segment | FileKind::Draft | FileKind::Spare => {}
            }
        }
        compacted.total_bytes += compacted.catalog_bytes;
        *self.compacted.lock() = compacted;
        self.backlog_bytes.store(backlog_bytes, Relaxed);
        Ok(())
    }

    pub fn note_logged(&self, size_bytes: u64) {
        self.backlog_bytes.fetch_add(size_bytes, Relaxed);
    }

    /// The free space and the reserve. A disk with no size has more than any store needs.
    fn available_bytes(&self) -> u64 {
        self.dir.free_bytes().unwrap_or(u64::MAX / 2) + self.reserve_bytes.load(Relaxed)
    }

    /// About how much data the store has.
    pub fn store_bytes(&self) -> u64 {
        self.compacted.lock().total_bytes + self.backlog_bytes.load(Relaxed)
    }

    /// How large the log and each pack may get, so that a purge needs a small share of the disk.
    pub fn file_limit_bytes(&self) -> u64 {
        let total_bytes = self.available_bytes() + self.store_bytes();
        (total_bytes / FILE_LIMIT_DIVISOR)
            .clamp(SMALLEST_FILE_LIMIT_BYTES, LARGEST_FILE_LIMIT_BYTES)
    }

    /// What a purge needs: to compact the log, and then to rewrite one pack at a time. State in the log
    /// goes both into a pack and into the catalog, so it counts twice. The first step may change much
    /// of the catalog, and the second all of it.
    fn needed_bytes(&self) -> u64 {
        let CompactedSizes { largest_pack_bytes, catalog_bytes, .. } = *self.compacted.lock();
        let log_bytes = 2 * self.backlog_bytes.load(Relaxed);
        log_bytes + largest_pack_bytes + catalog_bytes + catalog_bytes / 2 + LEAST_RESERVE_BYTES
    }

    /// How much a compaction may write in order to empty older files.
    pub fn bytes_for_rewriting(&self) -> u64 {
        self.available_bytes().saturating_sub(REMOVALS_BYTES)
    }

    /// Whether erasing a part of a pack gives space back.
    pub fn is_freed_by_erasing(&self) -> bool {
        let packs = self.dir.numbers::<PackNumber>().unwrap_or_default();
        packs.first().is_some_and(|&pack| self.dir.frees_erased_blocks(pack.into()))
    }

    /// Whether a purge could still run if this much more were used.
    pub fn admits(&self, size_bytes: u64) -> bool {
        self.available_bytes() >= self.needed_bytes() + size_bytes
    }

    /// Fails unless [`DiskSpace::admits`] this much, with room to spare for the log.
    pub fn check_admits(&self, size_bytes: u64) -> Result<()> {
        self.check_growth()?;
        if self.admits(size_bytes + self.file_limit_bytes()) { Ok(()) } else { Err(self.refusal()) }
    }

    /// Whether a purge could still run with a new segment of this size, once that is full of records.
    pub fn admits_segment(&self, size_bytes: u64) -> bool {
        // The segment itself, and its records once more in a pack and once in the catalog.
        self.admits(3 * size_bytes)
    }

    pub fn is_roomy(&self) -> bool {
        let is_roomy = self.available_bytes() >= ROOMY_BYTES.max(4 * self.needed_bytes());
        self.was_roomy.store(is_roomy, Relaxed);
        is_roomy
    }

    /// What [`DiskSpace::is_roomy`] last said, which was within about a second. It costs nothing.
    pub fn was_roomy(&self) -> bool {
        self.was_roomy.load(Relaxed)
    }

    pub fn is_tight(&self) -> bool {
        self.was_full.load(Relaxed) || !self.admits(2 * self.needed_bytes())
    }

    /// Refuses growth until there is room again, and returns the error for it.
    pub fn declare_full(&self) -> Error {
        if !self.was_full.swap(true, Relaxed) {
            tracing::warn!(dir = ?self.dir.path(), "the disk is full: only removals are taken");
        }
        self.refusal()
    }

    fn refusal(&self) -> Error {
        self.no_space(
            "add to",
            "the rest is kept for a purge. Free some, or delete sessions and purge",
        )
    }

    /// The error for a compaction that ran out of space.
    pub fn shortfall(&self) -> Error {
        let missing_bytes = self.needed_bytes().saturating_sub(self.available_bytes());
        let mebibytes = missing_bytes.div_ceil(1 << 20).max(1);
        self.no_space("compact", &format!("free up to {mebibytes} MiB for it to work in"))
    }

    fn no_space(&self, action: &'static str, advice: &str) -> Error {
        let cause = format!("No space left on device; {advice}");
        Error::io(action, self.dir.path())(io::Error::new(io::ErrorKind::StorageFull, cause))
    }

    /// Fails while the disk is full. If it was, this first looks whether it has room again.
    pub fn check_growth(&self) -> Result<()> {
        if self.was_full.load(Relaxed) && !self.recover() { Err(self.refusal()) } else { Ok(()) }
    }

    /// Returns whether there is room again.
    fn recover(&self) -> bool {
        let _resizing = self.resizing.lock();
        // Free space says nothing of a quota, so the space is taken for a moment, as a test.
        let target_bytes = self.target_bytes();
        let has_room = self.admits(RECOVERY_BYTES)
            && self.resize_reserve(target_bytes + RECOVERY_BYTES).is_ok()
            && self.resize_reserve(target_bytes).is_ok();
        self.was_full.store(!has_room, Relaxed);
        has_room
    }

    fn target_bytes(&self) -> u64 {
        if self.is_roomy() { LEAST_RESERVE_BYTES } else { self.needed_bytes() }
    }

    /// Brings the reserve as near to its right size as the disk allows.
    pub fn refill(&self) {
        let _resizing = self.resizing.lock();
        // A failure leaves a smaller reserve, and the next refill tries again.
        let _ = self.resize_reserve(self.target_bytes().min(self.available_bytes()));
    }

    /// Runs a write of the log's that takes `size_bytes`, with space from the reserve if need be.
    pub fn spend_on_log<T>(&self, size_bytes: u64, write: impl Fn() -> Result<T>) -> Result<T> {
        self.spend(size_bytes, 0, write)
    }

    /// Frees only what the write needs, and just before it, since another program may take any rest.
    fn spend<T>(
        &self,
        size_bytes: u64,
        kept_bytes: u64,
        write: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let mut written = write();
        while written.as_ref().is_err_and(Error::is_lack_of_space) {
            let resizing = self.resizing.lock();
            let before_bytes = self.reserve_bytes.load(Relaxed);
            if before_bytes <= kept_bytes {
                break;
            }
            let left_bytes = before_bytes.saturating_sub(size_bytes + OVERHEAD_BYTES);
            self.resize_reserve(left_bytes.max(kept_bytes))?;
            drop(resizing);
            written = write();
        }
        written
    }

    fn resize_reserve(&self, size_bytes: u64) -> Result<()> {
        let before_bytes = self.reserve_bytes.load(Relaxed);
        let is_growing = size_bytes > before_bytes;
        if size_bytes == before_bytes || (is_growing && self.dir.free_bytes().is_none()) {
            return Ok(());
        }
        let file = self.dir.open_or_create(RESERVE_NAME)?;
        let resized = if is_growing { file.allocate(size_bytes) } else { file.resize(size_bytes) };
        // An allocation that fails may keep a part.
        self.reserve_bytes.store(file.size_bytes()?, Relaxed);
        resized
    }
}

/// What a compaction may use of the reserve: all but the part that is kept for removals.
impl Reserve for DiskSpace {
    fn write_with(&self, size_bytes: u64, write: &dyn Fn() -> Result<()>) -> Result<()> {
        self.spend(size_bytes, REMOVALS_BYTES, write)
    }
}
