//! Owners: the apps and the users, which have shared state and sessions.

use std::sync::Arc;

use crate::{
    State,
    model::{
        KeyRef,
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
}
