//! What must be true of the projections after any record. The simulator checks it after each action.

use hashbrown::HashSet;

use super::{Projections, StoredSession};
use crate::{Scope, model::Position};

impl Projections {
    /// Panics unless every invariant holds. It looks at every session.
    pub fn assert_invariants(&self) {
        let mut incarnations = HashSet::new();
        for (key, stored) in &self.sessions {
            assert_eq!(*key, stored.key, "a session is kept under its own key");
            assert!(incarnations.insert(stored.incarnation()), "{key} shares its incarnation");
            assert!(
                stored.incarnation() <= self.store_meta.last_incarnation,
                "the incarnation of {key} would be given out again"
            );
            stored.assert_invariants();
        }
        let sessions = self.sessions.values();
        self.index.assert_matches(sessions.map(|s| (&s.key, s.indexed_fields(&self.store_meta))));
        self.receipts.assert_invariants(&self.sizes);
    }

    pub fn sessions(&self) -> impl Iterator<Item = &StoredSession> {
        self.sessions.values().map(|stored| &**stored)
    }
}

impl StoredSession {
    fn assert_invariants(&self) {
        let Self { key, meta, state, history } = self;
        assert!(meta.head.revision <= meta.head.position, "{key} has a revision from the future");
        assert!(meta.event_count <= history.len(), "{key} counts more events than it has entries");
        assert!(
            state.iter().all(|(name, _)| Scope::of(name) == Scope::Session),
            "the own state of {key} has a shared or temporary key"
        );
        let mut previous = Position::START;
        for summary in history.logged().map(|logged| logged.summary) {
            assert!(
                summary.position >= summary.kind.position_after(previous),
                "the positions of {key} do not rise"
            );
            previous = summary.position;
        }
        assert!(previous <= meta.head.position, "a position of {key} would be given out again");
    }
}
