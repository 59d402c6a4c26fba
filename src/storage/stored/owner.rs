//! Owners: the apps and the users, which have shared state and sessions.

use std::sync::Arc;

use super::StoreMeta;
use crate::{
    State, Timestamp,
    model::{
        KeyRef, WriteMark,
        codec::{Decode, Encode},
    },
};

/// Names an app, or one of its users.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct OwnerRef<'a> {
    pub app: &'a str,
    pub user: Option<&'a str>,
}

/// An [`OwnerRef`] that owns its text, and has the same hash.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OwnerKey {
    app: Arc<str>,
    user: Option<Arc<str>>,
}

impl<'a> OwnerRef<'a> {
    pub fn app_of(key: KeyRef<'a>) -> Self {
        Self { app: key.app, user: None }
    }

    pub fn user_of(key: KeyRef<'a>) -> Self {
        Self { app: key.app, user: Some(key.user) }
    }
}

impl OwnerKey {
    pub fn parts(&self) -> OwnerRef<'_> {
        OwnerRef { app: &self.app, user: self.user.as_deref() }
    }
}

impl From<OwnerRef<'_>> for OwnerKey {
    fn from(owner: OwnerRef<'_>) -> Self {
        Self { app: owner.app.into(), user: owner.user.map(Arc::from) }
    }
}

impl hashbrown::Equivalent<OwnerKey> for OwnerRef<'_> {
    fn equivalent(&self, key: &OwnerKey) -> bool {
        *self == key.parts()
    }
}

/// An app or a user. The default stands for one that does not exist.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Owner {
    pub state: State,
    pub counts: Counts,
    /// For a user, the unshifted time of the last write to their sessions or their state.
    pub touched: Timestamp,
    /// The last write that changed `state`.
    pub state_written: WriteMark,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Counts {
    pub sessions: u64,
    pub events: u64,
    /// For an app, how many of its users exist.
    pub users: u64,
    /// For an app, how many of those have state. If none has, reading a session needs no user.
    pub users_with_state: u64,
}

impl Owner {
    /// An owner exists only while it has state, sessions or users.
    pub fn exists(&self) -> bool {
        !self.state.is_empty() || self.counts.sessions > 0 || self.counts.users > 0
    }

    /// For a user who has state and no sessions, since when they have been idle.
    pub fn idle_since(&self) -> Option<Timestamp> {
        (self.counts.sessions == 0 && !self.state.is_empty()).then_some(self.touched)
    }

    /// When the keys of a user of `app` expire, if they do.
    pub fn deadline(&self, app: &str, store_meta: &StoreMeta) -> Option<Timestamp> {
        let unshifted = store_meta.expiry_rule(app)?.user_deadline(self.idle_since()?)?;
        Some(store_meta.shifted(unshifted))
    }
}
