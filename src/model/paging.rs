//! Reading a part at a time: some of a session's events, or a page of a list of sessions.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Error, Session, Timestamp, codec};

/// How many events to read, and from which end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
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

/// Part or all of a list of sessions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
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
