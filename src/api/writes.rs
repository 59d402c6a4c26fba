//! The calls that write, and their options.

use super::{Call, Store, op};
use crate::{Event, Json, Point, Retention, Session, SessionKey, State, Ttl, Version};

impl Store {
    /// Has these keys of an app's sessions indexed, in place of any others, which makes
    /// [lists by their values](Call::with_state) fast.
    pub fn set_indexed_keys<'a>(
        &self,
        app: &str,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Call<op::SetIndexedKeys> {
        self.call(op::SetIndexedKeys::new(app, keys.into_iter().map(String::from).collect()))
    }

    /// Creates a session, and returns it. Use [`SessionKey::generate`] for a random id.
    pub fn create(&self, key: &SessionKey) -> Call<op::Create> {
        self.call(op::Create::new(key.clone()))
    }

    /// Appends an event, applies its state delta, and returns the session's new version.
    ///
    /// Appending the same event again stores nothing, and returns the version that it produced.
    pub fn append(&self, key: &SessionKey, event: Event) -> Call<op::Append> {
        self.append_all(key, [event])
    }

    /// Appends several events as [`Store::append`] does one: all of them, or none.
    pub fn append_all(
        &self,
        key: &SessionKey,
        events: impl IntoIterator<Item = Event>,
    ) -> Call<op::Append> {
        self.call(op::Append::new(key.clone(), events.into_iter().collect()))
    }

    /// Stores a whole session as given, in place of any with its key: an import, or the restoring
    /// of one that [`Store::get`] returned. Shared state is left alone.
    ///
    /// Returns the stored session, without its events.
    pub fn put(&self, session: Session) -> Call<op::Put> {
        self.call(op::Put::new(session))
    }

    /// Deletes a session, and returns whether it existed. The shared state that it wrote stays.
    pub fn delete(&self, key: &SessionKey) -> Call<op::Delete> {
        self.call(op::Delete::new(key.clone()))
    }

    /// Sets and removes keys in any scope, with no event. The session keeps its version, so a turn
    /// that is running is not disturbed. Returns the session, without its events.
    pub fn patch(&self, key: &SessionKey) -> Call<op::Patch> {
        self.call(op::Patch::new(key.clone()))
    }

    /// Sets and removes `app:` and `user:` keys, with no session.
    pub fn patch_shared(&self, app: &str, user: &str) -> Call<op::PatchShared> {
        self.call(op::PatchShared::new(app, user))
    }

    /// Cuts the history back to a point, and restores the session's own state to what it was
    /// there. Returns the session, without its events.
    pub fn rewind(&self, key: &SessionKey, to: Point) -> Call<op::Rewind> {
        self.call(op::Rewind::new(key.clone(), to))
    }

    /// Rewinds to just before the last event, and returns that event if there was one.
    pub fn pop(&self, key: &SessionKey) -> Call<op::Pop> {
        self.call(op::Pop::new(key.clone()))
    }

    /// Branches a session into a new id, without copying its events. The fork has the same time
    /// to live. Returns the fork, without its events.
    pub fn fork(&self, key: &SessionKey, new_id: &str) -> Call<op::Fork> {
        self.call(op::Fork::new(key.clone(), new_id))
    }

    /// Changes how long a session may be idle. Returns the session, without its events.
    pub fn set_ttl(&self, key: &SessionKey, ttl: impl Into<Ttl>) -> Call<op::SetTtl> {
        self.call(op::SetTtl::new(key.clone(), ttl.into()))
    }

    /// Sets the time to live of every session that has none of its own. The setting is stored.
    /// Time that a session was idle before this call does not count.
    pub fn set_default_ttl(&self, ttl: impl Into<Ttl>) -> Call<op::SetDefaultTtl> {
        self.call(op::SetDefaultTtl::new(ttl.into()))
    }

    /// Sets how long one app keeps the sessions that have no time to live of their own. The setting is stored.
    pub fn set_retention(&self, app: &str, retention: Retention) -> Call<op::SetRetention> {
        self.call(op::SetRetention::new(app, retention))
    }

    /// Deletes a user's sessions and user state in one step, and returns how many sessions there
    /// were. [`Store::purge`] then removes their bytes.
    pub fn erase_user(&self, app: &str, user: &str) -> Call<op::EraseUser> {
        self.call(op::EraseUser::new(app, user))
    }
}

impl Call<op::Create> {
    /// The initial state. Its `app:` and `user:` keys are set in those scopes.
    pub fn state(self, state: State) -> Self {
        self.with(|create| create.state = state)
    }

    /// Deletes the session once it has gone without a write for this long.
    pub fn ttl(self, ttl: impl Into<Ttl>) -> Self {
        self.with(|create| create.ttl = ttl.into())
    }
}

impl Call<op::Append> {
    /// Creates the session if it does not exist.
    pub fn create_if_missing(self) -> Self {
        self.with(|append| append.create_if_missing = true)
    }
}

impl Call<op::Put> {
    /// Fails with [`Error::AlreadyExists`](crate::Error::AlreadyExists) and replaces nothing.
    pub fn only_if_missing(self) -> Self {
        self.with(|put| put.only_if_missing = true)
    }
}

impl Call<op::Fork> {
    /// Branches at this point, and not at the present.
    pub fn at(self, point: Point) -> Self {
        self.with(|fork| fork.at = Some(point))
    }

    /// Gives the new session to another user, who gets a copy of its events but no `user:` keys.
    pub fn to_user(self, user: &str) -> Self {
        self.with(|fork| fork.new_user = Some(user.into()))
    }
}

macro_rules! expecting {
    ($($operation:ident),*) => {$(
        impl Call<op::$operation> {
            /// Fails with [`Error::Conflict`](crate::Error::Conflict) unless the session is at
            /// this version.
            pub fn if_version(self, version: Version) -> Self {
                self.with(|operation| operation.expected = Some(version))
            }
        }
    )*};
}

expecting!(Append, Put, Rewind, Pop);

macro_rules! patching {
    ($($operation:ident),*) => {$(
        impl Call<op::$operation> {
            /// Sets a key.
            pub fn set(self, key: &str, value: impl Into<Json>) -> Self {
                self.with(|patch| patch.set.set(key, value))
            }

            /// Sets every key of `state`.
            pub fn set_all(self, state: &State) -> Self {
                self.with(|patch| patch.set = std::mem::take(&mut patch.set).merged(state))
            }

            /// Removes a key.
            pub fn remove(self, key: &str) -> Self {
                self.with(|patch| {
                    patch.set.remove(key);
                    patch.remove.push(key.into());
                })
            }
        }
    )*};
}

patching!(Patch, PatchShared);
