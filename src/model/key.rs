//! The identity of a session.

use std::{cmp::Ordering, fmt, hash, sync::Arc};

use super::codec::{self, BorrowDecode, Encode};

/// A new random id, for a session or an event.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Names a session: an app, a user and an id. Cheap to clone.
///
/// Each part is any text, compared exactly and never used as a path.
#[derive(Clone, PartialEq, Eq)]
pub struct SessionKey(Arc<Joined>);

#[derive(PartialEq, Eq)]
struct Joined {
    text: Box<str>,
    user_start: usize,
    id_start: usize,
}

/// A key that borrows its parts, as records hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, BorrowDecode)]
pub(crate) struct KeyRef<'a> {
    pub app: &'a str,
    pub user: &'a str,
    pub id: &'a str,
}

impl SessionKey {
    /// The key with these parts.
    pub fn new(app: &str, user: &str, id: &str) -> Self {
        let text = [app, user, id].concat().into();
        Self(Arc::new(Joined { text, user_start: app.len(), id_start: app.len() + user.len() }))
    }

    /// A key whose id is a new UUID.
    pub fn generate(app: &str, user: &str) -> Self {
        Self::new(app, user, &new_id())
    }

    /// The app's name.
    pub fn app(&self) -> &str {
        &self.0.text[..self.0.user_start]
    }

    /// The user's id.
    pub fn user(&self) -> &str {
        &self.0.text[self.0.user_start..self.0.id_start]
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        &self.0.text[self.0.id_start..]
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.0.text.len()
    }

    pub(crate) fn parts(&self) -> KeyRef<'_> {
        KeyRef { app: self.app(), user: self.user(), id: self.id() }
    }

    /// The key in a command that is about a user and no session.
    pub(crate) fn of_user(app: &str, user: &str) -> Self {
        Self::new(app, user, "")
    }

    /// The key that stands for this session's user.
    pub(crate) fn owner(&self) -> Self {
        Self::of_user(self.app(), self.user())
    }

    /// The key in a command that is about the whole store. It sorts before every other.
    pub(crate) fn empty() -> Self {
        Self::new("", "", "")
    }
}

impl From<KeyRef<'_>> for SessionKey {
    fn from(key: KeyRef<'_>) -> Self {
        Self::new(key.app, key.user, key.id)
    }
}

codec::stored_as!(SessionKey, |key| key.parts(), |(app, user, id): (String, String, String)| {
    SessionKey::new(&app, &user, &id)
});

impl hashbrown::Equivalent<SessionKey> for KeyRef<'_> {
    fn equivalent(&self, key: &SessionKey) -> bool {
        *self == key.parts()
    }
}

impl hash::Hash for SessionKey {
    fn hash<H: hash::Hasher>(&self, hasher: &mut H) {
        self.parts().hash(hasher);
    }
}

impl Ord for SessionKey {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        self.parts().cmp(&other.parts())
    }
}

impl PartialOrd for SessionKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.app(), self.user(), self.id()).fmt(f)
    }
}

/// Quotes each part and escapes control characters, so that it is safe in a terminal or a log.
impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "session {:?} (app {:?}, user {:?})", self.id(), self.app(), self.user())
    }
}
