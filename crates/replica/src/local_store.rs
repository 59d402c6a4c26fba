//! The node's own store, which is opened again after a failure, or replaced by a backup.

use std::sync::Arc;

use parking_lot::RwLock;
use sessiondb::{
    Result, Store, op,
    transport::{BackupWriter, Stamp},
};

use crate::{
    blocking::run_blocking,
    directory::Directory,
    health::Health,
    ids::{ClusterId, Order, Sequence},
    progress::Progress,
};

pub(crate) struct LocalStore {
    /// `None` while the store is being opened or replaced.
    open: RwLock<Option<Store>>,
    directory: Directory,
    progress: Arc<Progress>,
    health: Arc<Health>,
}

impl LocalStore {
    /// The store stays closed until the first [`Self::reopen`].
    pub fn new(directory: Directory, progress: Arc<Progress>, health: Arc<Health>) -> Self {
        Self { open: RwLock::new(None), directory, progress, health }
    }

    /// Fails if the store is not open at present.
    pub fn get(&self) -> Result<Store> {
        self.open.read().clone().ok_or_else(|| self.health.unavailable())
    }

    /// Opens the store from its files, and sets the node's progress to what they hold. Returns
    /// `None` if a restore was cut short, so that the files hold no store.
    pub async fn reopen(&self) -> Result<Option<Store>> {
        self.close().await;
        let directory = self.directory.clone();
        let Some(store) = run_blocking(move || directory.open_store()).await? else {
            return Ok(None);
        };
        self.progress.restart_at(stored_order(&store).await?.resume_at());
        let replaced = self.open.write().replace(store.clone());
        debug_assert!(replaced.is_none(), "two stores were open at once");
        Ok(Some(store))
    }

    /// Closes and removes the store. The caller writes a backup's files through the result.
    pub async fn begin_restore(&self, cluster: &ClusterId) -> Result<BackupWriter> {
        self.close().await;
        self.directory.begin_restore(cluster)
    }

    /// Opens the store that a restore has written.
    pub async fn finish_restore(&self, cluster: &ClusterId) -> Result<Option<Store>> {
        debug_assert!(self.open.read().is_none(), "a store was open during a restore");
        self.directory.set_cluster(cluster)?;
        self.reopen().await
    }

    pub async fn close(&self) {
        let store = self.open.write().take();
        if let Some(store) = store
            && let Err(error) = store.close().await
        {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }
}

/// The order of the last write that `store` has.
pub(crate) async fn stored_order(store: &Store) -> Result<Order> {
    Ok(Order(store.stats().await?.order))
}

/// Records durably in `store` that it has every message before `next`.
///
/// Barriers and refused commands may write nothing, so a store's order can lag behind the node's
/// progress. Without this record, a node could ask after a restart for messages that are trimmed.
pub(crate) async fn save_progress(store: &Store, next: Sequence) -> Result<()> {
    let stamp = Stamp { order: Some(Order::before(next).0), ..Stamp::default() };
    store.backend().call(op::Flush::default().into(), stamp).await?;
    store.flush().await
}
