//! Serves reads. Each sees the store at one moment, and holds no lock while it reads files.

use std::sync::Arc;

use super::live::LiveState;
use crate::{
    Cursor, Error, Event, Page, Point, Result, Session, SessionKey, StoredPatch,
    files::tree::Reach,
    operations::reads::{Get, List},
    storage::{
        history::{FileSet, SelectedEvent, Selection},
        projection::Lookup,
        stored::SessionView,
    },
};

/// A list of up to this many sessions counts as quick.
const QUICK_SESSIONS: u64 = 256;

/// A session at one moment, with the files that hold its history.
pub(super) struct FoundSession {
    view: SessionView,
    files: Arc<FileSet>,
}

/// What a get comes to without waiting for the disk.
pub(super) enum QuickGet {
    Done(Option<Session>),
    /// It has more to read. The session is there if that much was in memory.
    Slow(Option<FoundSession>),
}

/// Serves a get if an async caller can have that done on its own thread. A caller whose `reach` is the
/// disk gains nothing from trying the catalog's cache first.
pub(super) fn quick_get(live: &LiveState, get: &Get, reach: Reach) -> Result<QuickGet> {
    let live = live.read()?;
    if reach == Reach::Disk && live.projections.loaded_session(get.key.parts()).is_none() {
        return Ok(QuickGet::Slow(None));
    }
    let Ok(view) = live.lookup(Reach::Memory).view(&get.key) else {
        return Ok(QuickGet::Slow(None));
    };
    let Some(view) = view else { return Ok(QuickGet::Done(None)) };
    let found = FoundSession { view, files: live.files.clone() };
    drop(live);
    Ok(match get.at.is_none() && get.filter().is_quick(&found.view.stored) {
        true => QuickGet::Done(Some(found.read(get)?)),
        false => QuickGet::Slow(Some(found)),
    })
}

impl FoundSession {
    /// `known` is what [`QuickGet::Slow`] gave.
    pub fn find(live: &LiveState, key: &SessionKey, known: Option<Self>) -> Result<Option<Self>> {
        if known.is_some() {
            return Ok(known);
        }
        let moment = live.moment()?;
        let view = moment.lookup(Reach::Disk).view(key)?;
        Ok(view.map(|view| Self { view, files: moment.files }))
    }

    pub fn read(&self, get: &Get) -> Result<Session> {
        let (session, selection) = self.select(get, usize::MAX)?;
        Ok(Session { events: selection.into_loaded(), ..session })
    }

    pub fn patches(&self, at: Option<&Point>) -> Result<Vec<StoredPatch>> {
        self.files.patches(&self.view.stored, at)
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

/// Whether a list is short enough to be tried on an async caller's own thread.
pub(super) fn is_short(live: &LiveState, list: &List) -> Result<bool> {
    let owner = live.read()?.lookup(Reach::Memory).owner(list.range().owner);
    let count = owner.map_or(u64::MAX, |owner| owner.counts.sessions);
    // A filter by state may have to look at every session, however small the page is.
    let limit = list.limit.filter(|_| list.state.is_empty());
    Ok(limit.map_or(count, |limit| count.min(limit as u64)) <= QUICK_SESSIONS)
}

pub(super) fn list(lookup: Lookup<'_>, list: &List) -> Result<Page> {
    let mut sessions = Vec::new();
    let next = visit_page(lookup, list, |view| sessions.push(view.without_events()))?;
    Ok(Page { sessions, next })
}

/// Calls `visit` on each session of a page. Returns where the next page starts, if there is one.
pub(super) fn visit_page(
    lookup: Lookup<'_>,
    list: &List,
    mut visit: impl FnMut(SessionView),
) -> Result<Option<Cursor>> {
    let limit = list.limit.unwrap_or(usize::MAX);
    if limit == 0 {
        return Err(Error::invalid("a page must have room for at least one session"));
    }
    let (mut views, mut last) = (lookup.list(list.range()).fuse(), None);
    for view in views.by_ref().take(limit) {
        let view = view?;
        last = Some((view.stored.meta.updated, view.stored.key.clone()));
        visit(view);
    }
    let has_more = match views.next() {
        // If the next session is damaged, it is the next page that fails.
        Some(Err(error)) if !error.is_damage() => return Err(error),
        next => next.is_some(),
    };
    let past = |(updated, key): (_, SessionKey)| Cursor {
        updated,
        user: key.user().into(),
        id: key.id().into(),
    };
    Ok(last.filter(|_| has_more).map(past))
}
