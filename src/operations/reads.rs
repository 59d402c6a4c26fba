//! The requests that read sessions and state. Each read sees one consistent cut of durable data.
//!
//! `src/engine/reads.rs` serves them.

use serde::{Deserialize, Serialize};

use crate::{
    Cursor, Point, SessionKey, State, Timestamp, Version,
    model::{Limit, Position},
    storage::{history::EventFilter, projection::ListRange, stored::OwnerRef},
};

/// A request that changes nothing.
pub(crate) trait Read {
    /// The app that a token must be allowed to read, or `None` for the whole store.
    fn app(&self) -> Option<&str>;
}

/// Reads a session, with some or all of its events.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Get {
    /// The session.
    pub key: SessionKey,
    /// Reads the session as it was at this point.
    pub at: Option<Point>,
    /// Only events with this timestamp or a later one.
    pub since: Option<Timestamp>,
    /// Only events with this timestamp or an earlier one.
    pub until: Option<Timestamp>,
    /// Only events after this position.
    pub after: Option<u64>,
    /// Only events before this position.
    pub before: Option<u64>,
    /// Only the events with these ids.
    pub ids: Option<Vec<String>>,
    /// Only the events of this invocation.
    pub invocation_id: Option<String>,
    /// Of the events that pass those filters, only those that have one of the latest so many timestamps.
    pub latest_times: Option<usize>,
    /// How many of the events that pass all filters.
    #[serde(default)]
    pub limit: Limit,
}

impl Get {
    /// Reads the whole session.
    pub fn new(key: SessionKey) -> Self {
        Self {
            key,
            at: None,
            since: None,
            until: None,
            latest_times: None,
            after: None,
            before: None,
            ids: None,
            invocation_id: None,
            limit: Limit::All,
        }
    }

    pub(crate) fn filter(&self) -> EventFilter<'_> {
        EventFilter {
            since: self.since,
            until: self.until,
            latest_times: self.latest_times,
            after: self.after.map(Position),
            before: self.before.map(Position),
            ids: self.ids.as_ref().map(|ids| ids.iter().map(String::as_str).collect()),
            invocation_id: self.invocation_id.as_deref(),
            limit: self.limit,
        }
    }
}

impl Read for Get {
    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }
}

/// Reads the changes of a session's own state that no event made: its initial state, and its patches.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Patches {
    /// The session.
    pub key: SessionKey,
    /// Only those before this point.
    pub at: Option<Point>,
}

impl Patches {
    /// Reads all of them.
    pub fn new(key: SessionKey) -> Self {
        Self { key, at: None }
    }
}

impl Read for Patches {
    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }
}

/// Lists sessions, with state and no events, by update time, user and id.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct List {
    /// The app.
    pub app: String,
    /// Only this user's sessions.
    pub user: Option<String>,
    /// Whether to reverse the order.
    #[serde(default)]
    pub newest_first: bool,
    /// The size of the page.
    pub limit: Option<usize>,
    /// Where the previous page ended.
    pub after: Option<Cursor>,
    /// Only the sessions that were last updated at this time or later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Only the sessions that were last updated at this time or earlier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Only the sessions in which each of these keys has this value, or is a list that has it as an item.
    #[serde(default, skip_serializing_if = "State::is_empty")]
    pub state: State,
}

impl List {
    /// Lists all of an app's sessions, the least recently updated first.
    pub fn new(app: &str) -> Self {
        Self {
            app: app.into(),
            user: None,
            newest_first: false,
            limit: None,
            after: None,
            since: None,
            until: None,
            state: State::new(),
        }
    }

    pub(crate) fn range(&self) -> ListRange<'_> {
        ListRange {
            owner: OwnerRef { app: &self.app, user: self.user.as_deref() },
            newest_first: self.newest_first,
            after: self.after.as_ref(),
            since: self.since,
            until: self.until,
            state: &self.state,
        }
    }
}

impl Read for List {
    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }
}

/// Reads an app's state, or one user's.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SharedState {
    /// The app.
    pub app: String,
    /// The user. Without one, the app's own state is read.
    pub user: Option<String>,
}

impl SharedState {
    /// Reads a user's state, or with no user, the app's.
    pub fn new(app: &str, user: Option<&str>) -> Self {
        Self { app: app.into(), user: user.map(String::from) }
    }
}

impl Read for SharedState {
    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }
}

/// Finds the sessions that have an id, in any app and of any user.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Find {
    /// The id.
    pub id: String,
}

impl Find {
    /// The request for this id.
    pub fn new(id: &str) -> Self {
        Self { id: id.into() }
    }
}

impl Read for Find {
    fn app(&self) -> Option<&str> {
        None
    }
}

/// Lists the apps that have sessions or state, in order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Apps {}

impl Read for Apps {
    fn app(&self) -> Option<&str> {
        None
    }
}

/// Lists the users who have sessions or state in an app, in order.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Users {
    /// The app.
    pub app: String,
}

impl Users {
    /// The request for this app.
    pub fn new(app: &str) -> Self {
        Self { app: app.into() }
    }
}

impl Read for Users {
    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }
}

/// Waits until a session may have changed from a version, but for ten seconds at most.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Watch {
    /// The session.
    pub key: SessionKey,
    /// The version that the caller has seen.
    pub version: Version,
}

impl Watch {
    /// The request for this session and version.
    pub fn new(key: SessionKey, version: Version) -> Self {
        Self { key, version }
    }
}

impl Read for Watch {
    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }
}

/// Lists some of the sessions whose time to live has run out. An empty id may stand for a user's keys.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Expired {}

impl Read for Expired {
    fn app(&self) -> Option<&str> {
        None
    }
}
