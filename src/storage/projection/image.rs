//! Images: frozen copies of the projections for a compaction, and the way back for its results.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{
    Backlog, History, Projections, Receipt, StoreMeta, StoredSession, index::SharedState,
    projections::NewFork,
};
use crate::{
    SessionKey,
    files::SegmentNumber,
    model::{Incarnation, Sizes},
};

/// The projections at one point in the log. It shares their memory until they change.
pub(crate) struct Image {
    pub sizes: Sizes,
    pub store_meta: StoreMeta,
    pub sessions: Vec<Arc<StoredSession>>,
    pub shared_states: Vec<SharedState>,
    pub receipts: Vec<Receipt>,
}

impl Image {
    /// Puts each family together, and everything in an order that is the same on every run.
    pub fn sort(&mut self) {
        self.sessions.sort_by_cached_key(|stored| (stored.meta.family, stored.incarnation()));
        // The first key tells an app's own state from that of a user whose id is empty.
        self.shared_states.sort_by_cached_key(|SharedState { app, user, state }| {
            (app.clone(), user.clone(), state.iter().next().map(|(key, _)| key.to_owned()))
        });
    }

    /// The sessions of a sorted image, a family at a time.
    pub fn families(&self) -> impl Iterator<Item = &[Arc<StoredSession>]> {
        self.sessions.chunk_by(|a, b| a.meta.family == b.meta.family)
    }
}

impl Projections {
    pub fn image(&self) -> Image {
        Image {
            sizes: self.sizes,
            store_meta: self.store_meta,
            sessions: self.sessions.values().cloned().collect(),
            shared_states: self.index.shared_states(),
            receipts: self.receipts.to_vec(),
        }
    }

    /// Starts counting afresh from an image that is about to be compacted.
    pub fn restart_backlog(&mut self) -> Backlog {
        self.new_forks.clear();
        self.staged = None;
        std::mem::take(&mut self.backlog)
    }

    /// Takes back the backlog of a compaction that failed.
    pub fn restore_backlog(&mut self, earlier: Backlog) {
        self.backlog.size_bytes += earlier.size_bytes;
        self.backlog.since = earlier.since.or(self.backlog.since);
    }

    /// Points a session, if it still is that incarnation, at the packs that now hold `packed`.
    pub fn relocate(
        &mut self,
        key: &SessionKey,
        incarnation: Incarnation,
        packed: &History,
        first_segment: SegmentNumber,
    ) {
        if let Some(stored) = self.sessions.get_mut(key)
            && stored.incarnation() == incarnation
        {
            Arc::make_mut(stored).history.relocate(packed, first_segment, &self.sizes);
        }
    }

    /// Relocates the forks that were made since the image, each as its ancestor in the image was.
    pub fn relocate_forks(
        &mut self,
        packed: &HashMap<Incarnation, History>,
        first_segment: SegmentNumber,
    ) {
        let mut ancestors = HashMap::<Incarnation, Incarnation>::new();
        for NewFork { key, incarnation, parent } in std::mem::take(&mut self.new_forks) {
            let ancestor = ancestors.get(&parent).copied().unwrap_or(parent);
            ancestors.insert(incarnation, ancestor);
            if let Some(packed) = packed.get(&ancestor) {
                self.relocate(&key, incarnation, packed, first_segment);
            }
        }
    }
}
