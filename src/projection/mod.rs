//! The projections: what the log's records add up to, in memory. Event bodies stay on disk.

#![deny(clippy::disallowed_methods)]

mod apply;
mod history;
mod image;
mod index;
mod receipts;
mod record;
mod session;

use std::sync::Arc;

use hashbrown::HashMap;
pub(crate) use history::{Extent, History, Logged};
pub(crate) use image::Image;
use index::Index;
pub(crate) use receipts::{Receipt, Receipts};
pub(crate) use record::{Item, Record, Step};
pub(crate) use session::{Facts, Head, Stored, View};

use crate::{
    Session, SessionKey, State, Timestamp,
    codec::{Decode, Encode},
    op::List,
};

/// What holds for the store as a whole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct Globals {
    pub last_incarnation: u64,
    /// The default time to live, and when it was set. Idle time before that does not count.
    pub default_ttl: Option<(std::time::Duration, Timestamp)>,
    /// Counts the records that removed something.
    pub removals: u64,
    /// When the first of the removals that no purge has followed was made.
    pub unpurged_since: Option<Timestamp>,
    /// The time of the last receipt that has been dropped.
    pub receipts_forgotten: Option<Timestamp>,
    /// The place of the last write in an outside order.
    pub order: u64,
}

/// The records that no snapshot covers.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub size_bytes: u64,
    pub since: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct Projections {
    pub globals: Globals,
    pub backlog: Backlog,
    pub receipts: Receipts,
    /// A reader or the compactor keeps a session by cloning its `Arc`; a writer then copies it.
    sessions: HashMap<SessionKey, Arc<Stored>>,
    index: Index,
    /// The session that the records of a put are building.
    staged: Option<Stored>,
    /// The forks made since the last image: key, incarnation, and the parent's incarnation.
    forks: Vec<(SessionKey, u64, u64)>,
}

impl Projections {
    pub fn session(&self, key: &SessionKey) -> Option<&Arc<Stored>> {
        self.sessions.get(key)
    }

    pub fn view(&self, key: &SessionKey) -> Option<View> {
        self.session(key).map(|stored| self.view_of(stored))
    }

    fn view_of(&self, stored: &Arc<Stored>) -> View {
        let (app, user) = (stored.key.app(), stored.key.user());
        View {
            stored: stored.clone(),
            shared: [self.shared_state(app, None), self.shared_state(app, Some(user))],
            expires: stored.facts.head.deadline(&self.globals),
        }
    }

    /// The session with its state and no events.
    pub fn summary(&self, key: &SessionKey) -> Option<Session> {
        self.view(key).map(|view| view.summary())
    }

    /// The sessions that `list` asks for, ignoring its limit.
    pub fn list(&self, list: &List) -> impl Iterator<Item = View> {
        self.index.list(list).map(|key| self.view_of(&self.sessions[key]))
    }

    pub fn finds_quickly(&self) -> bool {
        self.index.finds_quickly()
    }

    /// The sessions with this id, by app and user.
    pub fn find(&self, id: &str) -> Vec<SessionKey> {
        self.index.find(id, self.sessions.keys())
    }

    pub fn shared_state(&self, app: &str, user: Option<&str>) -> State {
        self.index.owner(app, user).map(|owner| owner.state.clone()).unwrap_or_default()
    }

    pub fn session_count_of(&self, app: &str, user: Option<&str>) -> u64 {
        self.index.owner(app, user).map_or(0, |owner| owner.order.len() as u64)
    }

    /// Whether a user has any session or state.
    pub fn has_user(&self, app: &str, user: &str) -> bool {
        self.index.owner(app, Some(user)).is_some()
    }

    /// The apps, or one app's users, in no order.
    pub fn names(&self, app: Option<&str>) -> Vec<String> {
        self.index.names(app)
    }

    /// The sessions whose time to live has run out at `now`, the most overdue first.
    pub fn expired(&self, now: Timestamp) -> impl Iterator<Item = &SessionKey> {
        self.index.deadlines.iter().take_while(move |(at, _)| *at <= now).map(|(_, key)| key)
    }

    /// Every session that has a deadline.
    pub fn expiring(&self) -> impl Iterator<Item = &Stored> {
        self.index.deadlines.iter().map(|(_, key)| &*self.sessions[key])
    }

    pub fn session_count(&self) -> u64 {
        self.sessions.len() as u64
    }

    pub fn event_count(&self) -> u64 {
        self.index.event_count
    }

    /// Adds a session, in place of any with its key.
    pub fn insert(&mut self, stored: Stored) {
        let (key, after) = (stored.key.clone(), stored.standing(&self.globals));
        let before = self.sessions.remove(&key).map(|old| old.standing(&self.globals));
        self.sessions.insert(key.clone(), Arc::new(stored));
        self.index.update(&key, before, Some(after));
    }

    /// Sets the state of an app, or of one of its users.
    pub fn insert_shared(&mut self, app: &str, user: &str, state: &State) {
        self.index.share(app, user, state.changes());
    }
}
