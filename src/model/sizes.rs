//! The sizes at which the engine ends one piece of work, or of a file, and begins the next.

/// The sizes at which the engine begins another pack, block, record or batch.
///
/// A small store reaches none of the defaults, so a test can shrink them. Files that were written
/// with any sizes can be read with any others. Each must be at least 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sizes {
    /// A group is ended at this size, which bounds its buffer and the wait of its first command.
    pub group_bytes: usize,
    /// A put is spread over records of about this size.
    pub put_record_bytes: usize,
    /// A history keeps its entries in the log in batches of this many, which its copies share. So
    /// a write to a history that a reader holds copies at most one batch.
    pub history_batch_entries: usize,
    /// A command that reads a history of more entries than this is set aside meanwhile.
    pub long_history_entries: u64,
    /// The most receipts that are kept.
    pub kept_receipts: usize,
    /// A pack is ended at this size, or sooner on a small disk.
    pub pack_bytes: u64,
    /// A block of a pack holds this much before compression, or else one larger entry.
    pub block_bytes: usize,
    /// An extent of this size is not merged with others.
    pub large_extent_bytes: u64,
    /// A snapshot's lines are compressed in chunks of about this size at most.
    pub snapshot_chunk_bytes: usize,
    /// How many sessions are pointed at their new packs in one hold of a lock.
    pub sessions_relocated_at_once: usize,
    /// How many sessions are expired in one hold of a lock.
    pub sessions_expired_at_once: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            group_bytes: 8 << 20,
            put_record_bytes: 4 << 20,
            history_batch_entries: 128,
            long_history_entries: 1024,
            kept_receipts: super::limits::RETRY_WRITES,
            pack_bytes: 1 << 30,
            block_bytes: 64 << 10,
            large_extent_bytes: 1 << 20,
            snapshot_chunk_bytes: 512 << 10,
            sessions_relocated_at_once: 256,
            sessions_expired_at_once: 256,
        }
    }
}
