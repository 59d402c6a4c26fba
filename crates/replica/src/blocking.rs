//! Runs slow work off the runtime's own threads.

use sessiondb::{Error, Result};

/// Runs work that waits for the disk, or computes for long, on a thread that may block.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(Error::Closed))
}
