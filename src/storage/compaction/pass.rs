//! What one pass of a compaction is asked to do, and how much disk it may use.

use crate::Timestamp;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CompactionKind {
    /// Keeps the previous snapshot and the log after it, and recycles older segments.
    Routine,
    /// Publishes its snapshot twice, so that nothing older has to be kept.
    Full,
    /// As `Full`, and leaves no removed entry, value or key in any file.
    Purge,
    /// As `Full`, and rewrites every file of format 1.
    Migration,
}

impl CompactionKind {
    pub fn keeps_older_files(self) -> bool {
        self == Self::Routine
    }

    /// Whether it takes more passes if the disk has no room to do all in one.
    pub fn must_be_complete(self) -> bool {
        matches!(self, Self::Purge | Self::Migration)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Pass {
    pub kind: CompactionKind,
    /// How much it may write in order to empty older files.
    pub free_bytes: u64,
    /// A pack is ended at this size, which also keeps its slot numbers within 32 bits.
    pub pack_bytes: u64,
    /// Whether the disk is so short of space that only what frees some is worth copying.
    pub is_tight: bool,
    /// Whether a purge or a migration should write files anew, if it has room, and not erase parts of them.
    pub avoids_erasing: bool,
    pub kept_markers: KeptMarkers,
}

/// The change feed's markers that a purge leaves: those from after one time, up to another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KeptMarkers {
    pub after: Timestamp,
    pub until: Timestamp,
}

impl KeptMarkers {
    pub const NONE: Self = Self { after: Timestamp::MIN, until: Timestamp::MIN };

    pub fn has(&self, time: Timestamp) -> bool {
        self.after < time && time <= self.until
    }
}
