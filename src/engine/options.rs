//! The settings of an embedded store.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Timestamp, model::Sizes, operations::search::OpenSearchIndex};

/// A directory with a file of this name takes writes only as a replica.
pub const REPLICA_FILE: &str = "replica.sdb";
/// No segment is larger than this, unless one frame is.
const LARGEST_SEGMENT_BYTES: u64 = 32 << 20;

/// With less, nearly every write would wait for a compaction.
const LEAST_PROJECTIONS_BYTES: u64 = 1 << 20;

/// A test's clock, in place of the store's own.
pub(super) type ClockOverride = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// What an acknowledged write has survived.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// It is on the disk, and survives a power loss.
    #[default]
    Synced,
    /// The operating system has it, so it survives a crash of the process. A power loss can take
    /// the writes of about the last quarter of a second.
    Buffered,
}

/// How to open a store. The defaults suit most uses.
///
/// ```
/// use sessiondb::{Durability, Options, disk::MemoryDisk};
///
/// let store = Options::new().durability(Durability::Buffered).open_on(MemoryDisk::default())?;
/// # Ok::<(), sessiondb::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) durability: Durability,
    pub(super) create: bool,
    pub(super) read_only: bool,
    pub(super) is_replica: bool,
    /// Whether a test's `Driver` does all upkeep.
    pub(super) is_driven: bool,
    pub(super) expires_sessions: bool,
    pub(super) compact_after_bytes: u64,
    pub(super) compact_after: Duration,
    pub(super) purge_after: Duration,
    pub(super) memory_bytes: usize,
    pub(super) clock: Option<ClockOverride>,
    pub(super) sizes: Sizes,
    pub(super) open_search_index: Option<OpenSearchIndex>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            durability: Durability::Synced,
            create: true,
            read_only: false,
            is_replica: false,
            is_driven: false,
            expires_sessions: true,
            compact_after_bytes: 128 << 20,
            compact_after: Duration::from_secs(600),
            purge_after: Duration::from_secs(24 * 3600),
            memory_bytes: 256 << 20,
            clock: None,
            sizes: Sizes::default(),
            open_search_index: None,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// When a write is acknowledged. The default is [`Durability::Synced`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Whether to create the store if there is none. The default is to create it.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Opens a store that exists without changing it, even on a read-only mount, and refuses writes.
    ///
    /// It does not keep a writer from opening the directory. Once one has, every call fails with
    /// [`Error::Locked`](crate::Error::Locked).
    pub fn read_only(self) -> Self {
        Self { read_only: true, create: false, ..self }
    }

    /// Opens a store that follows an outside order, and so does nothing by itself that a read would
    /// show. Expired sessions stay until somebody sends [`op::Expire`](crate::op::Expire), and
    /// after a failed write it takes no other until it is opened again.
    #[cfg(feature = "transport")]
    pub fn replica(self) -> Self {
        Self { is_replica: true, ..self.keep_expired() }
    }

    /// Deletes no session whose time to live has run out, so that it can still be given a new one.
    pub fn keep_expired(self) -> Self {
        Self { expires_sessions: false, ..self }
    }

    /// Compacts when the log has grown by this much. It bounds the time that opening takes. The
    /// default is 128 MiB.
    ///
    /// Writes that add data are slowed once the log is twice that large, and wait at three times.
    pub fn compact_after_bytes(self, compact_after_bytes: u64) -> Self {
        Self { compact_after_bytes, ..self }
    }

    /// Compacts when a write has waited in the log for this long. The default is 10 minutes.
    pub fn compact_after(self, compact_after: Duration) -> Self {
        Self { compact_after, ..self }
    }

    /// Starts a purge this long after something was deleted, rewound or expired. The default is
    /// 24 hours. The change feed keeps the record of a removal for at least half as long.
    pub fn purge_after(self, purge_after: Duration) -> Self {
        Self { purge_after, ..self }
    }

    /// About the most memory that the store keeps, however many sessions it has. The default is
    /// 256 MiB.
    ///
    /// Half is for caches. Half is for the sessions that were written to since the last compaction,
    /// which is due once they fill a third of that. Calls that are under way take more.
    pub fn memory_bytes(self, memory_bytes: usize) -> Self {
        Self { memory_bytes, ..self }
    }

    /// Names what makes the store's search index. The crate `sessiondb-search` calls this.
    #[cfg(feature = "transport")]
    pub fn search_index(self, open: OpenSearchIndex) -> Self {
        Self { open_search_index: Some(open), ..self }
    }

    /// Replaces the store's clock, which times expiry and upkeep. For tests.
    #[cfg(feature = "testing")]
    pub fn clock(self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// Replaces the sizes at which the engine begins another pack, block, record or batch. For tests.
    #[cfg(feature = "testing")]
    pub fn sizes(self, sizes: Sizes) -> Self {
        Self { sizes, ..self }
    }

    /// Whether a store that is missing is created.
    #[cfg(feature = "transport")]
    pub fn creates(&self) -> bool {
        self.create
    }

    /// Whether writes are acknowledged before they are synced.
    #[cfg(feature = "transport")]
    pub fn is_buffered(&self) -> bool {
        self.durability == Durability::Buffered
    }

    /// The setting of [`Options::purge_after`].
    #[cfg(feature = "transport")]
    pub fn purge_delay(&self) -> Duration {
        self.purge_after
    }

    /// The memory for pages, blocks and large values that were read lately.
    pub(super) fn file_cache_bytes(&self) -> usize {
        self.memory_bytes / 8 * 3
    }

    pub(super) fn id_cache_bytes(&self) -> usize {
        self.memory_bytes / 8
    }

    /// How much memory the projections may take before a compaction is due.
    pub(super) fn compact_after_memory_bytes(&self) -> u64 {
        (self.memory_bytes as u64 / 6).max(LEAST_PROJECTIONS_BYTES)
    }

    /// The size at which segments stop growing: four of them make a compaction due. `file_limit_bytes` is
    /// the most log that the disk has room for.
    pub(super) fn segment_bytes(&self, file_limit_bytes: u64) -> u32 {
        (self.compact_after_bytes.min(file_limit_bytes) / 4).min(LARGEST_SEGMENT_BYTES) as u32
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("durability", &self.durability)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
