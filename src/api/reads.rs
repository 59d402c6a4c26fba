//! The calls that read, and their options.

use super::{
    Call, Store,
    op::{self, Limit},
};
use crate::{Cursor, Point, SessionKey, Timestamp};

impl Store {
    /// Reads a session with its merged state and its events, or gives `None`.
    pub fn get(&self, key: &SessionKey) -> Call<op::Get> {
        self.call(op::Get::new(key.clone()))
    }

    /// Reads the changes of a session's own state that no event made: its initial state and its patches.
    pub fn patches(&self, key: &SessionKey) -> Call<op::Patches> {
        self.call(op::Patches::new(key.clone()))
    }

    /// Lists an app's sessions with their state and no events, least recently updated first.
    pub fn list(&self, app: &str) -> Call<op::List> {
        self.call(op::List::new(app))
    }

    /// Reads an app's `app:` keys.
    pub fn app_state(&self, app: &str) -> Call<op::SharedState> {
        self.call(op::SharedState::new(app, None))
    }

    /// Reads a user's `user:` keys.
    pub fn user_state(&self, app: &str, user: &str) -> Call<op::SharedState> {
        self.call(op::SharedState::new(app, Some(user)))
    }

    /// Finds the sessions that have an id, in any app and of any user.
    pub fn find(&self, id: &str) -> Call<op::Find> {
        self.call(op::Find::new(id))
    }

    /// Lists the apps that have sessions or state.
    pub fn apps(&self) -> Call<op::Apps> {
        self.call(op::Apps {})
    }

    /// Lists the users who have sessions or state in an app.
    pub fn users(&self, app: &str) -> Call<op::Users> {
        self.call(op::Users::new(app))
    }
}

impl Call<op::Get> {
    /// Only the last `count` of the events that the other options select. 0 gives none.
    pub fn last(self, count: usize) -> Self {
        self.with(|get| get.limit = Limit::Last(count))
    }

    /// Only the first `count` of the events that the other options select.
    pub fn first(self, count: usize) -> Self {
        self.with(|get| get.limit = Limit::First(count))
    }

    /// Only events with this timestamp or a later one.
    pub fn since(self, timestamp: Timestamp) -> Self {
        self.with(|get| get.since = Some(timestamp))
    }

    /// Only events with this timestamp or an earlier one.
    pub fn until(self, timestamp: Timestamp) -> Self {
        self.with(|get| get.until = Some(timestamp))
    }

    /// Only events after this position. With [`first`](Self::first), it pages forwards.
    pub fn after(self, position: u64) -> Self {
        self.with(|get| get.after = Some(position))
    }

    /// Only events before this position. With [`last`](Self::last), it pages backwards.
    pub fn before(self, position: u64) -> Self {
        self.with(|get| get.before = Some(position))
    }

    /// Only the events with these ids.
    pub fn ids<'a>(self, ids: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(|get| get.ids = Some(ids.into_iter().map(String::from).collect()))
    }

    /// Only the events of one invocation.
    pub fn invocation(self, invocation_id: &str) -> Self {
        self.with(|get| get.invocation_id = Some(invocation_id.into()))
    }

    /// The session as it was at a point: its events and own state then, and the shared state now.
    pub fn at(self, point: Point) -> Self {
        self.with(|get| get.at = Some(point))
    }
}

impl Call<op::List> {
    /// Only this user's sessions.
    pub fn user(self, user: &str) -> Self {
        self.with(|list| list.user = Some(user.into()))
    }

    /// Reverses the order.
    pub fn newest_first(self) -> Self {
        self.with(|list| list.newest_first = true)
    }

    /// At most this many sessions. [`Page::next`](crate::Page::next) says where to go on.
    pub fn limit(self, count: usize) -> Self {
        self.with(|list| list.limit = Some(count))
    }

    /// Goes on where an earlier page ended. `None` starts at the beginning.
    pub fn after(self, cursor: impl Into<Option<Cursor>>) -> Self {
        self.with(|list| list.after = cursor.into())
    }
}
