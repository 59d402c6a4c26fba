//! A frozen copy of the projections for compaction, and the way back for its results.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Backlog, Globals, History, Projections, Receipt, Stored};
use crate::{SessionKey, State};

/// The projections at one place in the log. It shares their memory until they change.
pub(crate) struct Image {
    pub globals: Globals,
    pub sessions: Vec<Arc<Stored>>,
    /// App, user and state. An app's own state has an empty user.
    pub shared: Vec<(Arc<str>, Arc<str>, State)>,
    pub receipts: Vec<Receipt>,
}

impl Image {
    /// Puts each family together, and everything in an order that is the same on every run.
    pub fn sort(&mut self) {
        self.sessions.sort_by_cached_key(|stored| (stored.facts.family, stored.incarnation()));
        self.shared.sort_by_cached_key(|(app, user, state)| {
            (app.clone(), user.clone(), state.iter().next().map(|(key, _)| key.to_owned()))
        });
    }
}

impl Projections {
    pub fn image(&self) -> Image {
        let sessions = self.sessions.values().cloned().collect();
        Image {
            globals: self.globals,
            sessions,
            shared: self.index.shared_states(),
            receipts: self.receipts.to_vec(),
        }
    }

    /// Starts counting afresh from an image that is about to be compacted.
    pub fn restart_backlog(&mut self) -> Backlog {
        self.forks.clear();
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
        incarnation: u64,
        packed: &History,
        first_segment: u64,
    ) {
        if let Some(stored) = self.sessions.get_mut(key)
            && stored.incarnation() == incarnation
        {
            Arc::make_mut(stored).history.relocate(packed, first_segment);
        }
    }

    /// Relocates the forks that were made since the image, each as its ancestor in the image was.
    pub fn relocate_forks(&mut self, packed: &HashMap<u64, History>, first_segment: u64) {
        let mut ancestors = HashMap::<u64, u64>::new();
        for (key, incarnation, parent) in std::mem::take(&mut self.forks) {
            let ancestor = ancestors.get(&parent).copied().unwrap_or(parent);
            ancestors.insert(incarnation, ancestor);
            if let Some(packed) = packed.get(&ancestor) {
                self.relocate(&key, incarnation, packed, first_segment);
            }
        }
    }
}
