//! Replicas of a store, on NATS JetStream.
//!
//! A replicated stream orders the commands, and every node folds them through the engine into a
//! store of its own. There is no consensus and no leader here: JetStream has both.

mod backups;
mod clock;
mod cluster;
mod directory;
mod follower;
mod health;
mod message;
mod node;
mod progress;
mod publisher;
mod upkeep;

use std::{path::Path, sync::Arc, time::Duration};

pub use async_nats::ConnectOptions;
use sessiondb::{Error, Result, Store, Timestamp};

/// How long a request waits for the cluster. One with a large body gets a second more for each MiB.
pub const REQUEST_TIME: Duration = Duration::from_secs(5);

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
    /// Replaces the clock that commands carry, and leaves expiry to the caller. For tests.
    pub clock: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "default".into(),
            replicas: 3,
            stale_reads: false,
            trim_after_bytes: 256 << 20,
            purge_after: Duration::from_secs(24 * 3600),
            clock: None,
        }
    }
}

/// Starts a node in `dir`, on the present tokio runtime. `servers` are NATS URLs with commas between.
///
/// If the cluster does not exist it is created, with the content of any store that `dir` has.
pub async fn join(
    dir: &Path,
    servers: &str,
    nats: ConnectOptions,
    settings: Settings,
) -> Result<Store> {
    let directory = directory::Directory::claim(dir, settings.purge_after)?;
    let cluster = cluster::Cluster::join(servers, nats, &settings, &directory).await?;
    Ok(Store::from_backend(node::Node::start(cluster, directory, settings)))
}

/// Wraps the failure of an `action` in NATS.
fn failed<E: std::fmt::Display>(action: &'static str) -> impl FnOnce(E) -> Error {
    move |error| Error::Unavailable(format!("cannot {action}: {error}"))
}

/// Runs work that waits for the disk off the runtime's own threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(Error::Closed))
}
