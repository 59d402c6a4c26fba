//! What the caller chooses about a node, and how long a request may take.

use std::{sync::Arc, time::Duration};

use sessiondb::Timestamp;

/// How long a request waits for the cluster. One with a large body gets a second more for each MiB.
pub const REQUEST_TIME: Duration = Duration::from_secs(5);

const MIB: usize = 1 << 20;

/// How long a request with a body of this size waits for the cluster.
pub(crate) fn request_time_for(size_bytes: usize) -> Duration {
    REQUEST_TIME + Duration::from_secs((size_bytes / MIB) as u64)
}

/// How a node joins its cluster.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The cluster's name, in letters, digits, `-` and `_`. It names the stream and the backups.
    pub name: String,
    /// How many NATS servers keep the stream and the backups, if this node creates them.
    pub replicas: usize,
    /// Answers reads from this node's store at once, though it may be behind.
    pub stale_reads: bool,
    /// Backs up and trims when the stream is this large, or as large as the store if that is more.
    pub trim_after_bytes: u64,
    /// How soon what was deleted leaves the stream, the backups and this node's files.
    pub purge_after: Duration,
    /// The [memory budget](sessiondb::Options::memory_bytes) of this node's store, if not the default.
    pub memory_bytes: Option<usize>,
    /// For tests. Commands carry this clock's time, and the node expires no session by itself.
    pub clock: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "default".into(),
            replicas: 3,
            stale_reads: false,
            trim_after_bytes: 256 << 20,
            purge_after: Duration::from_hours(24),
            memory_bytes: None,
            clock: None,
        }
    }
}
