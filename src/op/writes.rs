//! The operations that change sessions or state. Each is atomic.

use serde::{Deserialize, Serialize};

use crate::{Event, Point, Session, SessionKey, State, Ttl, Version};

/// Creates a session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// The session to create.
    #[serde(deserialize_with = "crate::model::serialize::new_key")]
    pub key: SessionKey,
    /// Its initial state, in any scope.
    #[serde(default)]
    pub state: State,
    /// When it expires.
    #[serde(default)]
    pub ttl: Ttl,
}

/// Appends events, and applies their state deltas.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Append {
    /// The session.
    pub key: SessionKey,
    /// The events, in order.
    pub events: Vec<Event>,
    /// The version that the session must have.
    pub expected: Option<Version>,
    /// Whether to create the session if it is missing and no version is expected.
    #[serde(default)]
    pub create_if_missing: bool,
}

/// Stores a whole session as given.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Put {
    /// The session. Its shared keys are ignored, and so are its version and expiry.
    pub session: Session,
    /// The version that the stored session must have.
    pub expected: Option<Version>,
    /// Whether to refuse if a session with this key exists.
    #[serde(default)]
    pub only_if_missing: bool,
}

/// Deletes a session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The session.
    pub key: SessionKey,
}

/// Changes the state that a session sees, with no event and no change of version.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// The session.
    pub key: SessionKey,
    /// The keys to set, in any scope.
    #[serde(default)]
    pub set: State,
    /// The keys to remove first, in any scope.
    #[serde(default)]
    pub remove: Vec<String>,
}

/// Changes an app's or a user's state, with no session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchShared {
    /// The app.
    pub app: String,
    /// The user whose `user:` keys are meant.
    pub user: String,
    /// The `app:` and `user:` keys to set.
    #[serde(default)]
    pub set: State,
    /// The `app:` and `user:` keys to remove first.
    #[serde(default)]
    pub remove: Vec<String>,
}

/// Cuts a session's history back to a point.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rewind {
    /// The session.
    pub key: SessionKey,
    /// Where its history will end.
    pub to: Point,
    /// The version that the session must have.
    pub expected: Option<Version>,
}

/// Rewinds a session to just before its last event.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pop {
    /// The session.
    pub key: SessionKey,
    /// The version that the session must have.
    pub expected: Option<Version>,
}

/// Branches a session into a new one of the same app and user.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The session to branch from.
    pub key: SessionKey,
    /// The id of the new session.
    pub new_id: String,
    /// Where the shared history ends. The default is the present.
    pub at: Option<Point>,
}

/// Changes when a session expires, and restarts its idle time.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetTtl {
    /// The session.
    pub key: SessionKey,
    /// Its new time to live.
    pub ttl: Ttl,
}

/// Changes the time to live of every session that has none of its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetDefaultTtl {
    /// The new default. Anything but [`Ttl::Idle`] means no expiry.
    pub ttl: Ttl,
}

/// Deletes a user's sessions and user state in one app.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EraseUser {
    /// The app.
    pub app: String,
    /// The user.
    pub user: String,
}

/// Deletes a session if its time to live has run out. The store does this by itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expire {
    /// The session.
    pub key: SessionKey,
}
