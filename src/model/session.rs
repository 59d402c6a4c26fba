//! Sessions, as callers see them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Error, Event, Result, SessionKey, State, Timestamp, Version,
    codec::{Decode, Encode},
};

/// A session at one version. It is the caller's copy: changing it changes nothing stored.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Session {
    /// Its app, user and id.
    pub key: SessionKey,
    /// The version that was read.
    pub version: Version,
    /// The timestamp of the event that was appended last, or else the time of creation.
    pub updated: Timestamp,
    /// The session's, the app's and the user's state, merged in that order. Always complete.
    pub state: State,
    /// The events that were asked for, in the order of appending.
    #[cfg_attr(feature = "transport", schemars(with = "Vec<super::schema::StoredEvent>"))]
    pub events: Vec<Event>,
    /// How many events the session has that the read left out of `events`.
    pub omitted_events: u64,
    /// When the session will expire, by the store's clock, if nothing is written to it.
    pub expires: Option<Timestamp>,
}

impl Session {
    /// A session that is in no store, to give to [`Store::put`](crate::Store::put).
    pub fn new(key: SessionKey, state: State, events: Vec<Event>) -> Self {
        let updated = events.last().map_or_else(Timestamp::now, Event::timestamp);
        let version = Version::default();
        Self { key, version, updated, state, events, omitted_events: 0, expires: None }
    }

    /// How many events the session has, read or not.
    pub fn event_count(&self) -> u64 {
        self.events.len() as u64 + self.omitted_events
    }
}

/// A point in a session's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Point {
    /// Before the first event, when the session had its initial state.
    Start,
    /// Just after the event at this position.
    #[serde(rename = "position")]
    AfterPosition(u64),
    /// Just after the event with this id.
    #[serde(rename = "event")]
    AfterEvent(String),
    /// Just before the first event of the invocation with this id.
    BeforeInvocation(String),
    /// Just before the first event or patch whose timestamp is later than this.
    Time(Timestamp),
}

/// A change of a session's own state that no event made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
pub struct StoredPatch {
    /// Where it is among the session's events.
    pub position: u64,
    /// When it was stored.
    pub timestamp: Timestamp,
    /// Whether it is the state that the session began with.
    pub is_initial: bool,
    /// The keys that it removed first.
    pub removed: Vec<String>,
    /// The keys that it set.
    pub set: State,
}

/// How long a session may go without a write before the store deletes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub enum Ttl {
    /// As the store's default says, which is for ever unless one was set.
    #[default]
    Default,
    /// For ever.
    Never,
    /// This long.
    Idle(Duration),
}

impl Ttl {
    /// The idle time, if this is one.
    pub fn idle(self) -> Option<Duration> {
        if let Self::Idle(idle) = self { Some(idle) } else { None }
    }

    pub(crate) fn check(self) -> Result<()> {
        if self == Self::Idle(Duration::ZERO) {
            return Err(Error::invalid("a time to live must be longer than zero"));
        }
        Ok(())
    }
}

/// How long one app keeps the sessions that have no time to live of their own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Their time to live. The default is the store's.
    pub ttl: Ttl,
    /// Whether idle time counts from a session's own last update. Otherwise it starts afresh when the
    /// session is imported, and when the retention is set.
    pub from_update: bool,
    /// Whether a user's `user:` keys expire too, once the user has no sessions and has been idle for as long.
    pub user_keys: bool,
}

impl From<Duration> for Ttl {
    fn from(idle: Duration) -> Self {
        Self::Idle(idle)
    }
}
