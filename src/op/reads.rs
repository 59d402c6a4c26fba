//! The operations that read. Each sees one consistent cut of durable data.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use serde::{Deserialize, Serialize};

use crate::{Error, Point, Session, SessionKey, Timestamp, Version, codec};

/// Reads a session, with some or all of its events.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// The session.
    pub key: SessionKey,
    /// Reads the session as it was at this point.
    pub at: Option<Point>,
    /// Only events with this timestamp or a later one.
    pub since: Option<Timestamp>,
    /// Only events after this position.
    pub after: Option<u64>,
    /// Only events before this position.
    pub before: Option<u64>,
    /// Only the events with these ids.
    pub ids: Option<Vec<String>>,
    /// Only the events of this invocation.
    pub invocation_id: Option<String>,
    /// How many of the events that pass those filters.
    #[serde(default)]
    pub limit: Limit,
}

impl Get {
    /// Reads the whole session.
    pub fn whole(key: SessionKey) -> Self {
        Self {
            key,
            at: None,
            since: None,
            after: None,
            before: None,
            ids: None,
            invocation_id: None,
            limit: Limit::All,
        }
    }
}

/// How many events to read, and from which end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// All of them.
    #[default]
    All,
    /// The oldest so many.
    First(usize),
    /// The newest so many.
    Last(usize),
}

/// Lists sessions, with state and no events, by update time, user and id.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
}

/// Part or all of a list of sessions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// The sessions.
    pub sessions: Vec<Session>,
    /// Where to go on, if there are more.
    pub next: Option<Cursor>,
}

/// A place in a list of sessions. It stays valid whatever is written, and converts to and from text.
#[derive(Debug, Clone, PartialEq)]
pub struct Cursor {
    /// The update time of the session that was listed last.
    pub updated: Timestamp,
    /// Its user.
    pub user: String,
    /// Its id.
    pub id: String,
}

impl Cursor {
    /// The place just past a listed session.
    pub fn past(session: &Session) -> Self {
        let Session { key, updated, .. } = session;
        Self { updated: *updated, user: key.user().into(), id: key.id().into() }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::new();
        codec::encode(&(self.updated, &self.user, &self.id), &mut bytes);
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::invalid("the cursor is not one that a list returned");
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| invalid())?;
        let (updated, user, id): (_, &str, &str) = codec::decode(&bytes).map_err(|_| invalid())?;
        Ok(Self { updated, user: user.into(), id: id.into() })
    }
}

/// Reads an app's state, or one user's.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedState {
    /// The app.
    pub app: String,
    /// The user, or `None` for the app's own state.
    pub user: Option<String>,
}

/// Lists the apps that have sessions or state, in order.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Apps {}

/// Lists the users who have sessions or state in an app, in order.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Users {
    /// The app.
    pub app: String,
}

/// Waits until a session may no longer have a version. It also returns every few seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    /// The session.
    pub key: SessionKey,
    /// The version that the caller has seen.
    pub version: Version,
}

/// Lists some of the sessions whose time to live has run out.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expired {}

/// Finds the sessions that have an id, in any app and of any user.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Find {
    /// The id.
    pub id: String,
}
