//! The sizes at which the engine ends one piece of work, or of a file, and begins the next.

use std::time::Duration;

/// The sizes at which the engine begins another pack, block, record or batch.
///
/// A small store reaches none of the defaults, so a test can shrink them. Files that were written
/// with any sizes can be read with any others. Each must be at least 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sizes {
    /// A group is ended at this size, which bounds its buffer and the wait of its first command.
    pub group_bytes: usize,
    /// A put is spread over records of about this size. Other writes go on between those of a put
    /// that has many.
    pub put_record_bytes: usize,
    /// A history keeps its entries in the log in batches of this many, which its copies share. So
    /// a write to a history that a reader holds copies at most one batch.
    pub history_batch_entries: usize,
    /// A command that reads a history of more entries than this is set aside meanwhile.
    pub long_history_entries: u64,
    /// How long a receipt is kept.
    pub retry_window: Duration,
    /// A file of this many receipts is not merged with others.
    pub large_run_receipts: u64,
    /// A pack is ended at this size, or sooner on a small disk.
    pub pack_bytes: u64,
    /// A block of a pack holds this much before compression, or else one larger entry.
    pub block_bytes: usize,
    /// An extent of this size is not merged with others.
    pub large_extent_bytes: u64,
    /// A leaf of the catalog holds about this much before compression, and another page twice that.
    pub page_bytes: usize,
    /// A value of this size is cut into pieces, of about half that size, which are stored once.
    pub large_value_bytes: usize,
    /// Rewriting or scanning a file of less than this costs too little to avoid.
    pub small_file_bytes: u64,
    /// How many sessions are pointed at their new packs in one hold of a lock.
    pub sessions_relocated_at_once: usize,
    /// How many sessions are expired in one hold of a lock.
    pub sessions_expired_at_once: usize,
    /// How many idle sessions one compaction adds to the lists of a newly indexed key.
    pub sessions_indexed_at_once: usize,
    /// How many of the latest writes the change feed finds without a search of all sessions in memory.
    pub recent_writes: usize,
    /// A page of the change feed is ended at this size.
    pub feed_page_bytes: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            group_bytes: 8 << 20,
            put_record_bytes: 256 << 10,
            history_batch_entries: 128,
            long_history_entries: 1024,
            retry_window: super::limits::RETRY_WINDOW,
            large_run_receipts: 100_000,
            pack_bytes: 1 << 30,
            block_bytes: 64 << 10,
            large_extent_bytes: 1 << 20,
            page_bytes: 2 << 10,
            large_value_bytes: 16 << 10,
            small_file_bytes: 256 << 10,
            sessions_relocated_at_once: 256,
            sessions_expired_at_once: 256,
            sessions_indexed_at_once: 200_000,
            recent_writes: 4096,
            feed_page_bytes: 2 << 20,
        }
    }
}
