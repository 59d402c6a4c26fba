//! What one pass of a compaction is asked to do, and how much disk it may use.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CompactionKind {
    /// Keeps the previous snapshot and the log after it, and recycles older segments.
    Routine,
    /// Publishes its snapshot twice, so that nothing older has to be kept.
    Full,
    /// As `Full`, and rewrites every pack that has a removed entry.
    Purge,
}

impl CompactionKind {
    pub fn keeps_older_files(self) -> bool {
        self == Self::Routine
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Pass {
    pub kind: CompactionKind,
    pub free_bytes: u64,
    /// A pack is ended at this size, which also keeps its slot numbers within 32 bits.
    pub pack_bytes: u64,
    /// Whether the disk is so short of space that only what frees some is worth copying.
    pub is_tight: bool,
    /// Whether to rewrite one pack even if it seems not to fit, since nothing else is left to do.
    pub must_rewrite: bool,
}
