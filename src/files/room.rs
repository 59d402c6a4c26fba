//! Keeps a way out of a full disk.
//!
//! Deleting gives space back only after a compaction, and that needs space of its own. So the store
//! stops growing while there is still enough for one, and holds that much in a reserve file so that
//! other programs cannot take it. Removals and compactions may then use the reserve.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::{Dir, FileKind};
use crate::{Error, Result, sync::Mutex};

const RESERVE_NAME: &str = "reserve.sdb";
/// Enough to open a store and log removals. It is the whole reserve while the disk has plenty.
const LEAST_RESERVE_BYTES: u64 = 256 << 10;
/// A disk with less than this free does not have plenty.
const PLENTY_BYTES: u64 = 1 << 30;
/// A full store grows again once it has this much more than it has to keep.
const RECOVERY_BYTES: u64 = 256 << 10;
/// The space that the store could have is divided by this to bound the log and each pack.
const STEPS: u64 = 32;
/// No step of a compaction rewrites more than this.
const LARGEST_STEP_BYTES: u64 = 1 << 30;
const SMALLEST_STEP_BYTES: u64 = 256 << 10;

/// What space is wanted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// New data. It is refused once the disk is full.
    Growth,
    /// Opening, removing, or compacting. It may use the reserve.
    Upkeep,
}

pub(crate) struct Room {
    dir: Dir,
    /// Whether a compaction is using the reserve's space. Held while the reserve changes size.
    is_lent: Mutex<bool>,
    reserve_bytes: AtomicU64,
    /// The size of the packs and snapshots.
    folded_bytes: AtomicU64,
    /// The records that the next compaction will have to copy.
    unfolded_bytes: AtomicU64,
    is_full: AtomicBool,
    had_plenty: AtomicBool,
}

/// While this lives, the reserve's space is free for a compaction to use.
pub(crate) struct Loan<'a>(&'a Room);

impl Room {
    pub fn new(dir: Dir) -> Self {
        let reserve = dir.open_named(RESERVE_NAME, false).ok().flatten();
        let reserve_bytes = reserve.and_then(|file| file.size_bytes().ok()).unwrap_or(0);
        let (is_lent, folded_bytes, unfolded_bytes, is_full, had_plenty) = Default::default();
        let reserve_bytes = reserve_bytes.into();
        Self { dir, is_lent, reserve_bytes, folded_bytes, unfolded_bytes, is_full, had_plenty }
    }

    /// Takes the store's size from its files, and from the records that no snapshot covers.
    pub fn measure(&self, unfolded_bytes: u64) -> Result<()> {
        let folded = self.dir.list()?.into_iter();
        let folded = folded.filter(|name| matches!(name.kind, FileKind::Pack | FileKind::Snapshot));
        self.folded_bytes.store(folded.map(|name| self.dir.size_bytes(name)).sum(), Relaxed);
        self.unfolded_bytes.store(unfolded_bytes, Relaxed);
        Ok(())
    }

    pub fn note_logged(&self, size_bytes: u64) {
        self.unfolded_bytes.fetch_add(size_bytes, Relaxed);
    }

    /// The free space and the reserve. A disk with no size has more than any store needs.
    fn available_bytes(&self) -> u64 {
        self.dir.free_bytes().unwrap_or(u64::MAX / 2) + self.reserve_bytes.load(Relaxed)
    }

    /// About how much data the store has.
    pub fn store_bytes(&self) -> u64 {
        self.folded_bytes.load(Relaxed) + self.unfolded_bytes.load(Relaxed)
    }

    /// How large the log and each pack may get, so that a compaction needs a small share of the disk.
    pub fn step_bytes(&self) -> u64 {
        let total_bytes = self.available_bytes() + self.store_bytes();
        (total_bytes / STEPS).clamp(SMALLEST_STEP_BYTES, LARGEST_STEP_BYTES)
    }

    /// What it takes to fold the log, and then to rewrite one pack at a time with a new snapshot.
    fn needed_bytes(&self) -> u64 {
        let rewriting_bytes = self.folded_bytes.load(Relaxed).min(2 * self.step_bytes());
        self.unfolded_bytes.load(Relaxed) + rewriting_bytes + LEAST_RESERVE_BYTES
    }

    /// Whether a compaction could still run if this much more were used.
    pub fn admits(&self, size_bytes: u64) -> bool {
        self.available_bytes() >= self.needed_bytes() + size_bytes
    }

    /// Whether compactions must keep nothing that recovery can do without.
    pub fn is_tight(&self) -> bool {
        self.is_full() || !self.admits(2 * self.needed_bytes())
    }

    /// Whether the disk has been found full, and still has no room.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed) && !self.recover()
    }

    /// Refuses growth until there is room again, and returns the error for it.
    pub fn declare_full(&self) -> Error {
        if !self.is_full.swap(true, Relaxed) {
            tracing::warn!(dir = ?self.dir.path(), "the disk is full: only removals are taken");
        }
        self.refusal()
    }

    fn refusal(&self) -> Error {
        let cause = "No space left on device, but for what a purge needs. Free some space, or \
                     delete sessions and purge";
        Error::io("add to", self.dir.path())(io::Error::new(io::ErrorKind::StorageFull, cause))
    }

    /// Fails while the disk is full.
    pub fn check_growth(&self) -> Result<()> {
        if self.is_full() { Err(self.refusal()) } else { Ok(()) }
    }

    /// Returns whether there is room again.
    fn recover(&self) -> bool {
        let is_lent = self.is_lent.lock();
        if *is_lent || !self.admits(RECOVERY_BYTES) {
            return false;
        }
        // Free space says nothing of a quota, so the space is taken for a moment, as a test.
        let target_bytes = self.target_bytes();
        let has_room = self.resize_reserve(target_bytes + RECOVERY_BYTES).is_ok()
            && self.resize_reserve(target_bytes).is_ok();
        self.is_full.store(!has_room, Relaxed);
        has_room
    }

    /// Whether the disk is far from full.
    pub fn has_plenty(&self) -> bool {
        let has_plenty = self.available_bytes() >= PLENTY_BYTES.max(4 * self.needed_bytes());
        self.had_plenty.store(has_plenty, Relaxed);
        has_plenty
    }

    /// What [`Room::has_plenty`] last said, which was within about a second. It costs nothing.
    pub fn had_plenty(&self) -> bool {
        self.had_plenty.load(Relaxed)
    }

    fn target_bytes(&self) -> u64 {
        if self.has_plenty() { LEAST_RESERVE_BYTES } else { self.needed_bytes() }
    }

    /// Brings the reserve as near to its right size as the disk allows.
    pub fn refill(&self) {
        let is_lent = self.is_lent.lock();
        let size_bytes = self.target_bytes().min(self.available_bytes());
        if !*is_lent && size_bytes != self.reserve_bytes.load(Relaxed) {
            // A failure leaves a smaller reserve, and the next refill tries again.
            let _ = self.resize_reserve(size_bytes);
        }
    }

    /// Runs `work`. If the disk has no space for it, frees `size_bytes` of the reserve, and runs it again.
    pub fn with_reserve<T>(&self, size_bytes: u64, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if error.is_lack_of_space() => {
                let _no_refill = self.is_lent.lock();
                self.declare_full();
                self.resize_reserve(self.reserve_bytes.load(Relaxed).saturating_sub(size_bytes))?;
                work()
            }
            result => result,
        }
    }

    /// Frees all of the reserve.
    pub fn lend_reserve(&self) -> Result<Loan<'_>> {
        let mut is_lent = self.is_lent.lock();
        self.resize_reserve(0)?;
        *is_lent = true;
        Ok(Loan(self))
    }

    fn resize_reserve(&self, size_bytes: u64) -> Result<()> {
        let before_bytes = self.reserve_bytes.load(Relaxed);
        if size_bytes == before_bytes || self.dir.free_bytes().is_none() {
            return Ok(());
        }
        let file = self.dir.open_or_create(RESERVE_NAME)?;
        let is_growing = size_bytes > before_bytes;
        let resized = if is_growing { file.allocate(size_bytes) } else { file.resize(size_bytes) };
        // An allocation that fails may keep a part.
        self.reserve_bytes.store(file.size_bytes()?, Relaxed);
        resized
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *self.0.is_lent.lock() = false;
        self.0.refill();
    }
}
