//! One session.

use std::sync::Arc;

use super::{History, StoreMeta};
use crate::{
    Json, Session, SessionKey, State, Timestamp, Ttl, Version,
    model::{
        EntryKind, Incarnation, Position, Sequence,
        codec::{Decode, Encode},
    },
};

/// The few fields of a session that deciding most commands needs.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct SessionHead {
    pub incarnation: Incarnation,
    /// The position of the last event or rewind. So an event's position is also the revision that
    /// appending it produced.
    pub revision: Position,
    /// The last position that was given out.
    pub position: Position,
    /// The [unshifted](StoreMeta::unshifted) time of the last write.
    pub touched: Timestamp,
    pub ttl: Ttl,
    /// The position that the last rewind took.
    pub last_cut: Position,
    /// If the last write was a put, the unshifted update time that it gave, if that is before `touched`.
    pub put_update: Option<Timestamp>,
}

/// How far a session had got at some time.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct Basis {
    pub incarnation: Incarnation,
    pub position: Position,
}

impl SessionHead {
    pub fn new(incarnation: Incarnation, position: Position, touched: Timestamp, ttl: Ttl) -> Self {
        Self {
            incarnation,
            revision: position,
            position,
            touched,
            ttl,
            last_cut: Position::START,
            put_update: None,
        }
    }

    /// Restarts the session's idle time.
    pub fn touch(&mut self, unshifted: Timestamp) {
        self.touched = unshifted;
        self.put_update = None;
    }

    /// Whether the session still has all the events that it had at `version`.
    pub fn extends(&self, version: Version) -> bool {
        version.incarnation == self.incarnation.0
            && (self.last_cut.0..=self.revision.0).contains(&version.revision)
    }

    pub fn version(&self) -> Version {
        Version { incarnation: self.incarnation.0, revision: self.revision.0 }
    }

    pub fn basis(&self) -> Basis {
        Basis { incarnation: self.incarnation, position: self.position }
    }

    /// Gives the next entry its position.
    pub fn push(&mut self, kind: EntryKind) {
        self.position = kind.position_after(self.position);
        if kind.is_event() {
            self.revision = self.position;
        }
    }

    /// When the session expires, if it does.
    pub fn deadline(&self, app: &str, store_meta: &StoreMeta) -> Option<Timestamp> {
        let unshifted = match self.ttl {
            Ttl::Never => return None,
            Ttl::Idle(idle) => self.touched + idle,
            Ttl::Default => {
                store_meta.expiry_rule(app)?.session_deadline(self.touched, self.put_update)
            }
        };
        Some(store_meta.shifted(unshifted))
    }
}

/// A session's fields of fixed size.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct SessionMeta {
    pub head: SessionHead,
    /// The incarnation that began this history. A session and its forks are one family, and only
    /// sessions of one family share entries.
    pub family: Incarnation,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub event_count: u64,
    /// How many of its first entries a fork may have too. A copy of those would take room twice.
    pub shared_entry_count: u64,
    /// The last write that changed it.
    pub last_write: Sequence,
    /// The write that began this incarnation.
    pub first_write: Sequence,
}

/// All that the store has of a session, but for the entries themselves.
#[derive(Clone)]
pub(crate) struct StoredSession {
    pub key: SessionKey,
    pub meta: SessionMeta,
    /// The session's own scope.
    pub state: State,
    pub history: History,
}

impl StoredSession {
    pub fn new(key: SessionKey, head: SessionHead, now: Timestamp) -> Self {
        let meta = SessionMeta {
            head,
            family: head.incarnation,
            created: now,
            updated: now,
            event_count: 0,
            shared_entry_count: 0,
            last_write: Sequence::default(),
            first_write: Sequence::default(),
        };
        Self { key, meta, state: State::new(), history: History::default() }
    }

    pub fn is_fork(&self) -> bool {
        self.meta.family != self.incarnation()
    }

    pub fn incarnation(&self) -> Incarnation {
        self.meta.head.incarnation
    }
}

/// A session and the shared state that it sees, at one moment. Later writes do not change it.
pub(crate) struct SessionView {
    pub stored: Arc<StoredSession>,
    pub app_state: State,
    pub user_state: State,
    pub expires: Option<Timestamp>,
}

impl SessionView {
    /// The session with its merged state and no events.
    pub fn without_events(&self) -> Session {
        let StoredSession { key, meta, state, .. } = &*self.stored;
        Session {
            key: key.clone(),
            version: meta.head.version(),
            updated: meta.updated,
            state: self.with_shared(state.clone()),
            events: Vec::new(),
            omitted_events: meta.event_count,
            expires: self.expires,
        }
    }

    /// About how large [`SessionView::without_events`] is.
    pub fn size_bytes(&self) -> usize {
        let states = [&self.stored.state, &self.app_state, &self.user_state];
        size_of::<Session>()
            + self.stored.key.size_bytes()
            + states.map(State::size_bytes).iter().sum::<usize>()
    }

    /// The value of a key in any scope.
    pub fn value(&self, key: &str) -> Option<&Json> {
        [&self.stored.state, &self.user_state, &self.app_state]
            .iter()
            .find_map(|state| state.get(key))
    }

    pub fn with_shared(&self, own: State) -> State {
        own.merged(&self.app_state).merged(&self.user_state)
    }
}
