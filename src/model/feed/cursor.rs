//! Places in the change feed.
//!
//! The feed is read in *rounds*. A round has the changes of all writes between two write numbers,
//! sorted by [`Topic`] and then by [`Rank`]. No later write, compaction or replica changes that order.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::model::{
    Error, IdHash, Sequence, SessionKey,
    codec::{self, Decode, Encode},
};

/// A place in the change feed. It converts to and from text, and every replica understands it.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub struct FeedCursor {
    pub(crate) app: AppTag,
    /// The last write of the round.
    pub(crate) end: Sequence,
    /// The store's last write when this place was read. What that had removed was passed over.
    pub(crate) seen: Sequence,
    /// The run in which that write was made.
    pub(crate) run: RunId,
    /// `None` once all of the round has been read.
    pub(crate) progress: Option<Progress>,
}

impl FeedCursor {
    /// Fails unless its reader has read all that a reader of `app`, or of all apps, would have.
    pub(crate) fn check_is_for(&self, app: Option<&str>) -> Result<(), Error> {
        if self.app.0.is_none() || self.app == AppTag::of(app) {
            return Ok(());
        }
        Err(Error::invalid(
            "the cursor is from the changes of one app, and is only valid for that app",
        ))
    }
}

/// How much of a round has been read.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) struct Progress {
    /// The last write of the round before. The first round has none.
    pub start: Option<Sequence>,
    /// These two are of the last change that was read.
    pub topic: Topic,
    pub rank: Rank,
}

/// Stands for the app whose changes a reader has asked for, or for all apps.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct AppTag(Option<u32>);

impl AppTag {
    pub fn of(app: Option<&str>) -> Self {
        Self(app.map(|app| IdHash::of(app).low_bits()))
    }
}

/// Tells apart writes that have the same number: those of two stores, or those before and after a
/// store was put back to a backup.
#[derive(Debug, Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(crate) struct RunId(u32);

impl RunId {
    /// An id made from something that no other run is likely to have.
    pub fn of(unique: impl Encode) -> Self {
        Self(crc32fast::hash(&codec::to_vec(&unique)))
    }
}

/// What a change is about: an app, a user or a session. The key's other parts are empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Topic {
    pub level: Level,
    pub key: SessionKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) enum Level {
    App,
    User,
    Session,
}

impl Topic {
    /// A user, or with none, the app.
    pub fn owner(app: &str, user: Option<&str>) -> Self {
        let level = if user.is_some() { Level::User } else { Level::App };
        Self { level, key: SessionKey::of_user(app, user.unwrap_or_default()) }
    }

    pub fn session(key: SessionKey) -> Self {
        Self { level: Level::Session, key }
    }

    pub fn user(&self) -> Option<&str> {
        (self.level != Level::App).then(|| self.key.user())
    }
}

/// Orders the changes of one topic as they were made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Rank {
    /// A session's incarnation, or for an app or a user, the number of the write.
    pub major: u64,
    /// A position in the session. It is 0 at its beginning, and the greatest number at its end.
    pub position: u64,
    /// Orders the changes that have the same two numbers.
    pub index: u64,
}

impl fmt::Display for FeedCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = codec::to_vec(self);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for FeedCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim()).unwrap_or_default();
        let parts = bytes.split_last_chunk();
        let intact = parts.filter(|(body, crc)| crc32fast::hash(body).to_le_bytes() == **crc);
        let cursor = intact.and_then(|(body, _)| codec::decode(body).ok());
        cursor.ok_or_else(|| Error::invalid("the cursor is not one that the change feed returned"))
    }
}
