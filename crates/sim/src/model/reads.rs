//! The model's answers to reads.

use std::collections::BTreeSet;

use sessiondb::{
    Cursor, Json, Page, Result, Session, SessionKey, State,
    op::{Get, Limit, List},
    transport::{Reply, Request},
};

use super::{Model, ModelSession};
use crate::reply::ExactReply;

impl Model {
    pub fn read(&self, request: &Request) -> Result<ExactReply> {
        let reply = match request {
            Request::Get(get) => return self.get(get),
            Request::List(list) => Reply::List(self.list(list)),
            Request::SharedState(of) => {
                Reply::SharedState(self.shared(&of.app, of.user.as_deref()))
            }
            Request::Find(find) => Reply::Find(
                self.sessions.keys().filter(|key| key.id() == find.id).cloned().collect(),
            ),
            Request::Apps(_) => Reply::Apps(self.names(|app, _| Some(app))),
            Request::Users(of) => {
                Reply::Users(self.names(|app, user| user.filter(|_| app == of.app)))
            }
            other => unreachable!("the workload has no {other:?}"),
        };
        Ok(reply.into())
    }

    fn shared(&self, app: &str, user: Option<&str>) -> State {
        let pairs = self.shared.get(&(app.into(), user.map(String::from)));
        pairs.into_iter().flat_map(|pairs| pairs.0.clone()).collect()
    }

    fn names(
        &self,
        pick: impl for<'a> Fn(&'a str, Option<&'a str>) -> Option<&'a str>,
    ) -> Vec<String> {
        let of_sessions = self.sessions.keys().map(|key| (key.app(), Some(key.user())));
        let of_states = self.shared.keys().map(|(app, user)| (app.as_str(), user.as_deref()));
        let names: BTreeSet<_> =
            of_sessions.chain(of_states).filter_map(|(app, user)| pick(app, user)).collect();
        names.into_iter().map(String::from).collect()
    }

    pub(super) fn summary(&self, key: &SessionKey, stored: &ModelSession) -> Session {
        let state = State::from_iter(stored.state().0.clone());
        let state = state
            .merged(&self.shared(key.app(), None))
            .merged(&self.shared(key.app(), Some(key.user())));
        let mut session = Session::new(key.clone(), state, Vec::new());
        (session.version, session.updated, session.expires) =
            (stored.version, stored.updated, self.deadline(key.app(), stored));
        session.omitted_events = stored.events().count() as u64;
        session
    }

    fn get(&self, get: &Get) -> Result<ExactReply> {
        let Some(present) = self.sessions.get(&get.key) else { return Ok(Reply::Get(None).into()) };
        let mut stored = present.clone();
        if let Some(point) = &get.at {
            stored.entries.truncate(stored.entry_count_at(point)?);
            if stored.events().count() < present.events().count() {
                let last =
                    stored.events().next_back().map(|(position, e)| (position, e.timestamp()));
                (stored.version.revision, stored.updated) = last.unwrap_or((0, stored.created));
            }
        }
        let mut events: Vec<_> = (stored.events())
            .filter(|(_, event)| get.since.is_none_or(|since| event.timestamp() >= since))
            .filter(|(_, event)| {
                get.ids.as_ref().is_none_or(|ids| ids.iter().any(|id| id == event.id()))
            })
            .filter(|(_, event)| {
                get.invocation_id.as_ref().is_none_or(|id| id == event.invocation_id())
            })
            .filter(|(_, event)| get.until.is_none_or(|until| event.timestamp() <= until))
            .filter(|(position, _)| get.after.is_none_or(|after| *position > after))
            .filter(|(position, _)| get.before.is_none_or(|before| *position < before))
            .collect();
        if let Some(count) = get.latest_times {
            let times: BTreeSet<_> = events.iter().map(|(_, event)| event.timestamp()).collect();
            let latest: Vec<_> = times.into_iter().rev().take(count).collect();
            events.retain(|(_, event)| latest.contains(&event.timestamp()));
        }
        match get.limit {
            Limit::All => {}
            Limit::First(count) => events.truncate(count),
            Limit::Last(count) => drop(events.drain(..events.len().saturating_sub(count))),
        }
        let mut session = self.summary(&get.key, &stored);
        session.omitted_events -= events.len() as u64;
        session.events = events.iter().map(|(_, event)| (*event).clone()).collect();
        let positions = events.iter().map(|(position, _)| *position).collect();
        Ok(ExactReply { reply: Reply::Get(Some(session)), positions })
    }

    fn list(&self, list: &List) -> Page {
        let is_listed = |key: &SessionKey| {
            key.app() == list.app && list.user.as_ref().is_none_or(|user| key.user() == user)
        };
        let sessions = self.sessions.iter().filter(|(key, _)| is_listed(key));
        let mut sessions: Vec<_> =
            sessions.map(|(key, stored)| self.summary(key, stored)).collect();
        sessions.retain(|session| {
            list.since.is_none_or(|since| session.updated >= since)
                && list.until.is_none_or(|until| session.updated <= until)
                && list.state.iter().all(|(key, wanted)| {
                    session.state.get(key).is_some_and(|value| {
                        let items = value.to::<Vec<Json>>().unwrap_or_default();
                        items.iter().chain([value]).any(|item| item.same_value(wanted))
                    })
                })
        });
        let rank = |cursor: Cursor| (cursor.updated, cursor.user, cursor.id);
        sessions.sort_by_key(|session| rank(Cursor::past(session)));
        if list.newest_first {
            sessions.reverse();
        }
        if let Some(after) = list.after.clone().map(rank) {
            let past = if list.newest_first { PartialOrd::lt } else { PartialOrd::gt };
            sessions.retain(|session| past(&rank(Cursor::past(session)), &after));
        }
        let has_more = list.limit.is_some_and(|limit| sessions.len() > limit);
        sessions.truncate(list.limit.unwrap_or(usize::MAX));
        Page { next: sessions.last().filter(|_| has_more).map(Cursor::past), sessions }
    }
}
