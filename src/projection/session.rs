//! One session, in memory.

use std::sync::Arc;

use super::{Globals, History};
use crate::{
    Session, SessionKey, State, Timestamp, Ttl, Version,
    codec::{Decode, Encode},
    model::Kind,
};

/// What deciding a command needs to know of a session.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct Head {
    /// Its revision is the position of the last event or rewind, so an event's position is also
    /// the revision that appending it produced.
    pub version: Version,
    /// The last position that was given out.
    pub position: u64,
    /// The store's clock at the last write.
    pub touched: Timestamp,
    pub ttl: Ttl,
}

impl Head {
    pub fn new(incarnation: u64, position: u64, touched: Timestamp, ttl: Ttl) -> Self {
        Self { version: Version { incarnation, revision: position }, position, touched, ttl }
    }

    /// Gives the next entry its position.
    pub fn push(&mut self, kind: Kind) {
        self.position = kind.position_after(self.position);
        if kind.is_event() {
            self.version.revision = self.position;
        }
    }

    /// When the session expires, if it does.
    pub fn deadline(&self, globals: &Globals) -> Option<Timestamp> {
        match self.ttl {
            Ttl::Never => None,
            Ttl::Idle(idle) => Some(self.touched + idle),
            Ttl::Default => globals.default_ttl.map(|(idle, set)| self.touched.max(set) + idle),
        }
    }
}

/// A session's fields of fixed size.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct Facts {
    pub head: Head,
    /// The incarnation that began this history. Only sessions of one family share entries.
    pub family: u64,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub event_count: u64,
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub key: SessionKey,
    pub facts: Facts,
    /// The session's own scope.
    pub state: State,
    pub history: History,
}

/// What the index keeps of a session.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub updated: Timestamp,
    pub deadline: Option<Timestamp>,
    pub event_count: u64,
}

impl Stored {
    pub fn new(key: SessionKey, head: Head) -> Self {
        let (family, now) = (head.version.incarnation, head.touched);
        let facts = Facts { head, family, created: now, updated: now, event_count: 0 };
        Self { key, facts, state: State::new(), history: History::default() }
    }

    pub fn incarnation(&self) -> u64 {
        self.facts.head.version.incarnation
    }

    pub(super) fn standing(&self, globals: &Globals) -> Standing {
        let Facts { head, updated, event_count, .. } = self.facts;
        Standing { updated, deadline: head.deadline(globals), event_count }
    }
}

/// A session and the shared state that it sees, at one moment. Later writes do not change it.
pub(crate) struct View {
    pub stored: Arc<Stored>,
    pub(super) shared: [State; 2],
    pub(super) expires: Option<Timestamp>,
}

impl View {
    /// The session with its state and no events.
    pub fn summary(&self) -> Session {
        let Stored { key, facts, state, .. } = &*self.stored;
        Session {
            key: key.clone(),
            version: facts.head.version,
            updated: facts.updated,
            state: self.with_shared(state.clone()),
            events: Vec::new(),
            omitted_events: facts.event_count,
            expires: self.expires,
        }
    }

    pub fn with_shared(&self, own: State) -> State {
        self.shared.iter().fold(own, State::merged)
    }
}
