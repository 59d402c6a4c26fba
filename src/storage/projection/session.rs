//! One session, in memory.

use std::sync::Arc;

use super::{Basis, History, StoreMeta};
use crate::{
    Session, SessionKey, State, Timestamp, Ttl, Version,
    model::{
        EntryKind, Incarnation, Position,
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
    /// The store's clock at the last write.
    pub touched: Timestamp,
    pub ttl: Ttl,
}

impl SessionHead {
    pub fn new(incarnation: Incarnation, position: Position, touched: Timestamp, ttl: Ttl) -> Self {
        Self { incarnation, revision: position, position, touched, ttl }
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
    pub fn deadline(&self, store_meta: &StoreMeta) -> Option<Timestamp> {
        match self.ttl {
            Ttl::Never => None,
            Ttl::Idle(idle) => Some(self.touched + idle),
            Ttl::Default => {
                store_meta.default_ttl.map(|ttl| self.touched.max(ttl.set_at) + ttl.idle)
            }
        }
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
}

/// All that memory holds of a session.
#[derive(Clone)]
pub(crate) struct StoredSession {
    pub key: SessionKey,
    pub meta: SessionMeta,
    /// The session's own scope.
    pub state: State,
    pub history: History,
}

/// The fields of a session that the index orders or counts it by.
#[derive(Clone, Copy)]
pub(super) struct IndexedFields {
    pub updated: Timestamp,
    pub deadline: Option<Timestamp>,
    pub event_count: u64,
}

impl StoredSession {
    pub fn new(key: SessionKey, head: SessionHead) -> Self {
        let (family, now) = (head.incarnation, head.touched);
        let meta = SessionMeta { head, family, created: now, updated: now, event_count: 0 };
        Self { key, meta, state: State::new(), history: History::default() }
    }

    pub fn incarnation(&self) -> Incarnation {
        self.meta.head.incarnation
    }

    pub(super) fn indexed_fields(&self, store_meta: &StoreMeta) -> IndexedFields {
        let SessionMeta { head, updated, event_count, .. } = self.meta;
        IndexedFields { updated, deadline: head.deadline(store_meta), event_count }
    }
}

/// A session and the shared state that it sees, at one moment. Later writes do not change it.
pub(crate) struct SessionView {
    pub stored: Arc<StoredSession>,
    pub(super) app_state: State,
    pub(super) user_state: State,
    pub(super) expires: Option<Timestamp>,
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

    pub fn with_shared(&self, own: State) -> State {
        own.merged(&self.app_state).merged(&self.user_state)
    }
}
