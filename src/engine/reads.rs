//! Serves reads. Each takes what it needs under the lock in one go, and reads files after that.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::Engine;
use crate::{
    Error, Result, Session, SessionKey,
    files::FileKind,
    history::Shelf,
    model::{Row, invocation_hash},
    op::{Cursor, Get, Limit, List, Page, Stats},
    projection::View,
};

/// An async read of more entries than this goes to another thread.
const QUICK_ENTRIES: u64 = 512;

/// A session at one moment, with the files that hold its history.
pub(super) struct Reading {
    view: View,
    shelf: Arc<Shelf>,
}

impl Reading {
    /// Whether `get` reads little, and only from the log, whose pages were written lately.
    pub fn is_quick(&self, get: &Get) -> bool {
        let (history, head) = (&self.view.stored.history, self.view.stored.facts.head);
        let newer = get.after.map_or(u64::MAX, |after| head.position.saturating_sub(after));
        let count = match get.limit {
            Limit::Last(count) if get.before.is_none() && get.ids.is_none() => count as u64,
            _ => u64::MAX,
        };
        let count = count.min(newer).min(history.len());
        let logged = history.logged().rev().take(count.min(QUICK_ENTRIES) as usize);
        // A search by time or invocation ends at once if the newest events are those that it wants.
        let invocation = get.invocation_id.as_deref().map(invocation_hash);
        let is_wanted = |row: &Row| {
            get.since.is_none_or(|since| row.timestamp >= since)
                && invocation.is_none_or(|hash| hash == row.invocation_hash)
        };
        let is_whole_history = count == history.len();
        let logged = logged.take_while(|entry| is_whole_history || is_wanted(&entry.row));
        let (found, size_bytes) =
            logged.fold((0, 0), |(n, sum), e| (n + 1, sum + u64::from(e.row.size_bytes)));
        get.at.is_none() && found == count && size_bytes <= QUICK_ENTRIES << 10
    }

    pub fn get(&self, get: &Get) -> Result<Session> {
        let (stored, mut session) = (&self.view.stored, self.view.summary());
        let mut entry_count = stored.history.len();
        if let Some(point) = &get.at {
            let moment = self.shelf.moment(stored, point)?;
            if moment.event_count < stored.facts.event_count {
                (session.version.revision, session.updated) = (moment.position, moment.updated);
            }
            session.state = self.view.with_shared(moment.state);
            (entry_count, session.omitted_events) = (moment.entry_count, moment.event_count);
        }
        session.events = self.shelf.window(stored, get, entry_count)?;
        session.omitted_events = session.omitted_events.saturating_sub(session.events.len() as u64);
        Ok(session)
    }
}

impl Engine {
    pub(super) fn reading(&self, key: &SessionKey) -> Result<Option<Reading>> {
        let live = self.read()?;
        Ok(live.projections.view(key).map(|view| Reading { view, shelf: live.shelf.clone() }))
    }

    pub(super) fn list(&self, list: &List) -> Result<Page> {
        let limit = list.limit.unwrap_or(usize::MAX);
        if limit == 0 {
            return Err(Error::invalid("a page must have room for at least one session"));
        }
        let views: Vec<_> =
            self.read()?.projections.list(list).take(limit.saturating_add(1)).collect();
        let sessions: Vec<_> = views.iter().take(limit).map(View::summary).collect();
        let next = sessions.last().filter(|_| views.len() > limit).map(Cursor::past);
        Ok(Page { sessions, next })
    }

    /// The apps, or one app's users, in order.
    pub(super) fn names(&self, app: Option<&str>) -> Result<Vec<String>> {
        let mut names = self.read()?.projections.names(app);
        names.sort_unstable();
        Ok(names)
    }

    pub(super) fn stats(&self) -> Result<Stats> {
        let write_failure = self.check_ready().err().filter(|_| !self.options.read_only);
        let (now, live) = (self.now(), self.read()?);
        let projections = &live.projections;
        let mut stats = Stats {
            apps: projections.names(None).len() as u64,
            sessions: projections.session_count(),
            events: projections.event_count(),
            replay_bytes: projections.backlog.size_bytes,
            records: self.counters.records.load(Relaxed),
            groups: self.counters.groups.load(Relaxed),
            compactions: self.counters.compactions.load(Relaxed),
            default_ttl_seconds: projections.globals.default_ttl.map(|(ttl, _)| ttl.as_secs_f64()),
            order: projections.globals.order,
            unpurged_seconds: (projections.globals.unpurged_since)
                .map(|since| (now.seconds() - since.seconds()).max(0.0)),
            write_failure: write_failure.as_ref().map(Error::to_string),
            recovery_notes: self.recovery_notes.clone(),
            ..Stats::default()
        };
        drop(live);
        for name in self.dir.list()? {
            *match name.kind {
                FileKind::Segment | FileKind::Spare => &mut stats.log_bytes,
                FileKind::Pack => &mut stats.pack_bytes,
                FileKind::Snapshot | FileKind::Draft => &mut stats.snapshot_bytes,
            } += self.dir.size_bytes(name);
        }
        Ok(stats)
    }
}
