//! The projections' fields, and the questions that they answer.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{ListRange, SessionView, StoreMeta, StoredSession, index::Index, receipts::Receipts};
use crate::{
    Session, SessionKey, State, Timestamp,
    model::{Incarnation, Sizes},
};

/// The records that no snapshot covers, which the next open would have to replay.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub size_bytes: u64,
    /// The time of the oldest.
    pub since: Option<Timestamp>,
}

/// A fork that was made since the last image, so that a running compaction does not know of it.
pub(super) struct NewFork {
    pub key: SessionKey,
    pub incarnation: Incarnation,
    pub parent: Incarnation,
}

#[derive(Default)]
pub(crate) struct Projections {
    pub sizes: Sizes,
    pub store_meta: StoreMeta,
    pub backlog: Backlog,
    pub receipts: Receipts,
    /// A reader or a compaction keeps a session by cloning its `Arc`. A writer then copies it.
    pub(super) sessions: HashMap<SessionKey, Arc<StoredSession>>,
    pub(super) index: Index,
    /// The session that the records of a put are building.
    pub(super) staged: Option<StoredSession>,
    pub(super) new_forks: Vec<NewFork>,
}

impl Projections {
    /// The projections of an empty store.
    pub fn new(sizes: Sizes) -> Self {
        Self { sizes, ..Self::default() }
    }

    pub fn session(&self, key: &SessionKey) -> Option<&Arc<StoredSession>> {
        self.sessions.get(key)
    }

    pub fn view(&self, key: &SessionKey) -> Option<SessionView> {
        self.session(key).map(|stored| self.view_of(stored))
    }

    fn view_of(&self, stored: &Arc<StoredSession>) -> SessionView {
        let (app, user) = (stored.key.app(), stored.key.user());
        SessionView {
            stored: stored.clone(),
            app_state: self.shared_state(app, None),
            user_state: self.shared_state(app, Some(user)),
            expires: stored.meta.head.deadline(&self.store_meta),
        }
    }

    /// The session with its merged state and no events.
    pub fn session_without_events(&self, key: &SessionKey) -> Option<Session> {
        self.view(key).map(|view| view.without_events())
    }

    pub fn list(&self, range: ListRange<'_>) -> impl Iterator<Item = SessionView> {
        self.index.list(range).map(|key| self.view_of(&self.sessions[key]))
    }

    /// Whether [`Projections::find`] is quick. Its first use builds an index.
    pub fn finds_quickly(&self) -> bool {
        self.index.has_id_index()
    }

    /// The sessions with this id, ordered by app and user.
    pub fn find(&self, id: &str) -> Vec<SessionKey> {
        self.index.find(id, self.sessions.keys())
    }

    /// An app's state, or one of its users'.
    pub fn shared_state(&self, app: &str, user: Option<&str>) -> State {
        self.index.owner(app, user).map(|owner| owner.state.clone()).unwrap_or_default()
    }

    /// How many sessions an app or a user has. `None` if it has neither sessions nor state.
    pub fn session_count_of(&self, app: &str, user: Option<&str>) -> Option<u64> {
        self.index.owner(app, user).map(|owner| owner.sessions.len() as u64)
    }

    /// The apps, in no order.
    pub fn apps(&self) -> Vec<String> {
        self.index.apps()
    }

    /// One app's users, in no order.
    pub fn users(&self, app: &str) -> Vec<String> {
        self.index.users(app)
    }

    /// The sessions whose time to live has run out at `now`, the most overdue first.
    pub fn expired(&self, now: Timestamp) -> impl Iterator<Item = &SessionKey> {
        let due = self.index.deadlines.iter().take_while(move |(deadline, _)| *deadline <= now);
        due.map(|(_, key)| key)
    }

    /// Every session that has a deadline.
    pub fn expiring(&self) -> impl Iterator<Item = &StoredSession> {
        self.index.deadlines.iter().map(|(_, key)| &*self.sessions[key])
    }

    pub fn session_count(&self) -> u64 {
        self.sessions.len() as u64
    }

    pub fn event_count(&self) -> u64 {
        self.index.event_count
    }

    /// Adds a session, in place of any with its key.
    pub fn insert(&mut self, stored: StoredSession) {
        let key = stored.key.clone();
        let after = stored.indexed_fields(&self.store_meta);
        let before = self.sessions.remove(&key).map(|old| old.indexed_fields(&self.store_meta));
        self.sessions.insert(key.clone(), Arc::new(stored));
        self.index.update(&key, before, Some(after));
    }

    /// Sets the state of an app, or of one of its users.
    pub fn insert_shared(&mut self, app: &str, user: &str, state: &State) {
        self.index.apply_shared(app, user, state.changes());
    }
}
