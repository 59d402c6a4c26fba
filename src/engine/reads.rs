//! Serves reads. Each takes what it needs under the lock in one go, and reads files after that.

use std::sync::Arc;

use super::live::LiveState;
use crate::{
    Cursor, Error, Event, Page, Result, Session, SessionKey,
    operations::reads::{Get, List},
    storage::{
        history::{FileSet, SelectedEvent, Selection},
        projection::SessionView,
    },
};

/// A list of up to this many sessions counts as quick.
const QUICK_SESSIONS: u64 = 256;

/// A session at one moment, with the files that hold its history.
pub(super) struct FoundSession {
    view: SessionView,
    files: Arc<FileSet>,
}

impl FoundSession {
    pub fn find(live: &LiveState, key: &SessionKey) -> Result<Option<Self>> {
        let live = live.read()?;
        Ok(live.projections.view(key).map(|view| Self { view, files: live.files.clone() }))
    }

    /// Whether an async caller can be served on its own thread.
    pub fn is_quick(&self, get: &Get) -> bool {
        get.at.is_none() && get.filter().is_quick(&self.view.stored)
    }

    pub fn read(&self, get: &Get) -> Result<Session> {
        let (session, selection) = self.select(get, usize::MAX)?;
        Ok(Session { events: selection.into_loaded(), ..session })
    }

    pub fn load(&self, selected: &[SelectedEvent]) -> Result<Vec<Event>> {
        self.files.load_selected(&self.view.stored, selected)
    }

    /// The session without its events, and the events that `get` selects. They are loaded unless they
    /// are larger than `most_bytes` together.
    pub fn select(&self, get: &Get, most_bytes: usize) -> Result<(Session, Selection)> {
        let stored = &self.view.stored;
        let mut session = self.view.without_events();
        let mut entry_count = stored.history.len();
        if let Some(point) = &get.at {
            let past = self.files.past_state(stored, point)?;
            if past.event_count < stored.meta.event_count {
                session.version.revision = past.revision.0;
                session.updated = past.updated;
            }
            session.state = self.view.with_shared(past.state);
            session.omitted_events = past.event_count;
            entry_count = past.entry_count;
        }
        let selection = self.files.select(stored, &get.filter(), entry_count, most_bytes)?;
        session.omitted_events = session.omitted_events.saturating_sub(selection.event_count());
        Ok((session, selection))
    }
}

/// Whether an async caller can be served on its own thread.
pub(super) fn is_quick_list(live: &LiveState, list: &List) -> Result<bool> {
    let count = live.read()?.projections.session_count_of(&list.app, list.user.as_deref());
    let limit = list.limit.map_or(u64::MAX, |limit| limit as u64);
    Ok(limit.min(count.unwrap_or(0)) <= QUICK_SESSIONS)
}

pub(super) fn list(live: &LiveState, list: &List) -> Result<Page> {
    Ok(FoundPage::find(live, list)?.read())
}

/// The sessions of a page at one moment. Their states have not been merged yet, so they share memory.
pub(super) struct FoundPage {
    pub views: Vec<SessionView>,
    pub next: Option<Cursor>,
}

impl FoundPage {
    pub fn find(live: &LiveState, list: &List) -> Result<Self> {
        let limit = list.limit.unwrap_or(usize::MAX);
        if limit == 0 {
            return Err(Error::invalid("a page must have room for at least one session"));
        }
        // One more than the limit tells whether there is a next page.
        let mut views: Vec<_> =
            live.read()?.projections.list(list.range()).take(limit.saturating_add(1)).collect();
        let has_more = views.len() > limit;
        views.truncate(limit);
        let next =
            views.last().filter(|_| has_more).map(|last| Cursor::past(&last.without_events()));
        Ok(Self { views, next })
    }

    pub fn read(&self) -> Page {
        let sessions = self.views.iter().map(SessionView::without_events).collect();
        Page { sessions, next: self.next.clone() }
    }
}

pub(super) fn find(live: &LiveState, id: &str) -> Result<Vec<SessionKey>> {
    Ok(live.read()?.projections.find(id))
}

pub(super) fn apps(live: &LiveState) -> Result<Vec<String>> {
    let mut apps = live.read()?.projections.apps();
    apps.sort_unstable();
    Ok(apps)
}

pub(super) fn users(live: &LiveState, app: &str) -> Result<Vec<String>> {
    let mut users = live.read()?.projections.users(app);
    users.sort_unstable();
    Ok(users)
}
