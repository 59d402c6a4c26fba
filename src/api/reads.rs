//! The calls that read, and their options.

use super::{
    Call, Store,
    op::{self, Limit},
};
use crate::{Cursor, Json, Point, SessionKey, Timestamp};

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

    /// Finds what was said, and tool calls and their results. Words between double quotes are a phrase.
    ///
    /// The store must have been opened with `sessiondb_net::open` or `sessiondb_search::with_search`.
    pub fn search(&self, words: &str) -> Call<op::Search> {
        self.call(op::Search::new(words))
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

    /// Only the sessions that were last updated at this time or later.
    pub fn since(self, time: Timestamp) -> Self {
        self.with(|list| list.since = Some(time))
    }

    /// Only the sessions that were last updated at this time or earlier.
    pub fn until(self, time: Timestamp) -> Self {
        self.with(|list| list.until = Some(time))
    }

    /// Only the sessions in which a key has this value, or is a list that has it as an item. It is
    /// fastest for an [indexed key](Store::set_indexed_keys).
    pub fn with_state(self, key: &str, value: impl Into<Json>) -> Self {
        self.with(|list| list.state.set(key, value))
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

impl Call<op::Search> {
    /// Only in this app.
    pub fn app(self, app: &str) -> Self {
        self.with(|search| search.app = Some(app.into()))
    }

    /// Only in this user's sessions.
    pub fn user(self, user: &str) -> Self {
        self.with(|search| search.user = Some(user.into()))
    }

    /// Only what this author said or did: `user`, or the name of an agent or a node.
    pub fn author(self, author: &str) -> Self {
        self.with(|search| search.author = Some(author.into()))
    }

    /// Only the calls and results of this tool.
    pub fn tool(self, tool: &str) -> Self {
        self.with(|search| search.tool = Some(tool.into()))
    }

    /// Only what happened at this time or later.
    pub fn since(self, time: Timestamp) -> Self {
        self.with(|search| search.since = Some(time))
    }

    /// Only what happened at this time or earlier.
    pub fn until(self, time: Timestamp) -> Self {
        self.with(|search| search.until = Some(time))
    }

    /// At most this many hits. The default is 20.
    pub fn limit(self, count: usize) -> Self {
        self.with(|search| search.limit = Some(count))
    }

    /// Passes over so many hits. [`Hits::next`](crate::Hits::next) gives the number for the next page.
    pub fn offset(self, count: usize) -> Self {
        self.with(|search| search.offset = count)
    }
}
