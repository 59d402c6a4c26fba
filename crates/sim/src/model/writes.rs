//! What each write does to the model.

use sessiondb::{
    Error, Event, Result, Scope, Session, SessionKey, State, Timestamp, Ttl, Version,
    op::{Append, Put},
    transport::{Reply, Request},
};

use super::{Model, ModelSession, OrderedState, not_found};
use crate::reply::ExactReply;

impl Model {
    /// Applies a write, whole or not at all. Gives `None` for a retry of one that was applied.
    pub fn write(
        &mut self,
        request: &Request,
        request_id: Option<u128>,
        now: Timestamp,
    ) -> Option<Result<ExactReply>> {
        if request_id.is_some_and(|id| self.applied.contains(&id)) {
            return None;
        }
        let mut changed = self.clone();
        let seen = changed.apply(request, now);
        if seen.is_ok() && changed != *self {
            *self = changed;
            self.applied.extend(request_id);
        }
        Some(seen)
    }

    fn apply(&mut self, request: &Request, now: Timestamp) -> Result<ExactReply> {
        Ok(ExactReply::from(match request {
            Request::Create(create) => {
                self.check_missing(&create.key)?;
                let stored = ModelSession {
                    initial: OrderedState::of(&create.state),
                    ..self.new_session(create.ttl, now)
                };
                self.share(create.key.app(), create.key.user(), &create.state, &[]);
                Reply::Create(self.store(&create.key, stored))
            }
            Request::Append(append) => Reply::Append(self.append(append, now)?),
            Request::Put(put) => Reply::Put(self.put(put, now)?),
            Request::Delete(delete) => Reply::Delete(self.sessions.remove(&delete.key).is_some()),
            Request::Patch(patch) => {
                let mut stored = self.touch(&patch.key, None, now)?;
                let mut keys = patch
                    .set
                    .iter()
                    .map(|(key, _)| key)
                    .chain(patch.remove.iter().map(|key| &**key));
                if keys.any(|key| Scope::of(key) == Scope::Session) {
                    let mut state = stored.state().clone();
                    state.change(Scope::Session, &patch.set, &patch.remove);
                    stored.push(None, state);
                }
                self.share(patch.key.app(), patch.key.user(), &patch.set, &patch.remove);
                Reply::Patch(self.store(&patch.key, stored))
            }
            Request::PatchShared(patch) => {
                self.share(&patch.app, &patch.user, &patch.set, &patch.remove);
                Reply::PatchShared(())
            }
            Request::Rewind(rewind) => {
                let mut stored = self.touch(&rewind.key, rewind.expected, now)?;
                stored.cut(stored.entry_count_at(&rewind.to)?);
                Reply::Rewind(self.store(&rewind.key, stored))
            }
            Request::Pop(pop) => {
                let mut stored = self.touch(&pop.key, pop.expected, now)?;
                let Some(index) = stored.entries.iter().rposition(|entry| entry.event.is_some())
                else {
                    return Ok(Reply::Pop(None).into());
                };
                let last = stored.entries[index].clone();
                stored.cut(index);
                self.store(&pop.key, stored);
                return Ok(ExactReply {
                    reply: Reply::Pop(last.event),
                    positions: vec![last.position],
                });
            }
            Request::Fork(fork) => {
                let key = SessionKey::new(fork.key.app(), fork.key.user(), &fork.new_id);
                self.check_missing(&key)?;
                let mut stored = self.touch(&fork.key, None, now)?;
                if let Some(point) = &fork.at {
                    stored.cut(stored.entry_count_at(point)?);
                }
                stored.version.incarnation = self.new_session(stored.ttl, now).version.incarnation;
                Reply::Fork(self.store(&key, ModelSession { created: now, updated: now, ..stored }))
            }
            Request::SetTtl(set) => {
                let stored = ModelSession { ttl: set.ttl, ..self.touch(&set.key, None, now)? };
                Reply::SetTtl(self.store(&set.key, stored))
            }
            Request::SetDefaultTtl(set) => {
                if set.ttl.idle() != self.default_ttl.map(|(ttl, _)| ttl) {
                    self.default_ttl = set.ttl.idle().map(|ttl| (ttl, now));
                }
                Reply::SetDefaultTtl(())
            }
            Request::Expire(expire) => {
                let deadline =
                    self.sessions.get(&expire.key).and_then(|stored| self.deadline(stored));
                let is_due = deadline.is_some_and(|deadline| deadline <= now);
                Reply::Expire(is_due && self.sessions.remove(&expire.key).is_some())
            }
            Request::EraseUser(erase) => {
                let count = self.sessions.len();
                self.sessions.retain(|key, _| (key.app(), key.user()) != (&erase.app, &erase.user));
                self.shared.remove(&(erase.app.clone(), Some(erase.user.clone())));
                Reply::EraseUser((count - self.sessions.len()) as u64)
            }
            // They are listed one by one, so that a new write cannot be left out of the model.
            Request::Get(_)
            | Request::List(_)
            | Request::SharedState(_)
            | Request::Find(_)
            | Request::Apps(_)
            | Request::Users(_)
            | Request::Watch(_)
            | Request::Expired(_)
            | Request::Verify(_)
            | Request::Ready(_)
            | Request::GetStats(_)
            | Request::ReadBackup(_)
            | Request::Flush(_)
            | Request::Compact(_)
            | Request::Purge(_)
            | Request::Close(_) => unreachable!("{request:?} is not a write"),
        }))
    }

    fn append(&mut self, append: &Append, now: Timestamp) -> Result<Version> {
        let Append { key, expected, .. } = append;
        let events = distinct(key, &append.events)?;
        let is_new =
            append.create_if_missing && expected.is_none() && !self.sessions.contains_key(key);
        let mut stored =
            if is_new { self.new_session(Ttl::Default, now) } else { self.touch(key, None, now)? };
        let find = |event: &Event| stored.events().find(|(_, old)| old.id() == event.id());
        let repeats: Vec<_> = events.iter().filter_map(|new| Some((*new, find(new)?))).collect();
        let is_retry = !events.is_empty() && repeats.len() == events.len();
        if let Some(expected) = *expected
            && expected != stored.version
            && !(is_retry && expected.incarnation == stored.version.incarnation)
        {
            return Err(Error::Conflict { key: key.clone(), expected, found: stored.version });
        }
        if repeats.iter().any(|(new, (_, old))| new != old) {
            return Err(reused(key));
        }
        if repeats.len() == events.len() && !is_new {
            let revision = repeats.iter().map(|(_, (position, _))| *position).max();
            return Ok(Version {
                revision: revision.unwrap_or(stored.version.revision),
                ..stored.version
            });
        }
        let fresh: Vec<_> = events.into_iter().filter(|event| find(event).is_none()).collect();
        for event in fresh {
            stored.push_event(event);
            self.share(key.app(), key.user(), &event.state_delta(), &[]);
        }
        Ok(self.store(key, stored).version)
    }

    fn put(
        &mut self,
        Put { session, expected, only_if_missing, .. }: &Put,
        now: Timestamp,
    ) -> Result<Session> {
        let (key, events) = (&session.key, distinct(&session.key, &session.events)?);
        if expected.is_some() {
            self.touch(key, *expected, now)?;
        }
        if *only_if_missing {
            self.check_missing(key)?;
        }
        let (position, ttl) =
            self.sessions.get(key).map_or((0, Ttl::Default), |old| (old.position, old.ttl));
        let mut stored = ModelSession {
            position,
            initial: OrderedState::of(&session.state),
            ..self.new_session(ttl, now)
        };
        stored.version.revision = position;
        stored
            .initial
            .0
            .retain(|(key, _)| events.iter().all(|event| event.state_delta().get(key).is_none()));
        events.into_iter().for_each(|event| stored.push_event(event));
        if *stored.state() != OrderedState::of(&session.state) {
            stored.push(None, OrderedState::of(&session.state));
        }
        Ok(self.store(key, ModelSession { updated: session.updated, ..stored }))
    }

    fn new_session(&mut self, ttl: Ttl, now: Timestamp) -> ModelSession {
        self.incarnations += 1;
        let (version, initial) =
            (Version { incarnation: self.incarnations, revision: 0 }, OrderedState::default());
        ModelSession {
            version,
            position: 0,
            ttl,
            created: now,
            updated: now,
            touched: now,
            initial,
            entries: Vec::new(),
        }
    }

    /// A copy of a session that is about to be written to.
    fn touch(
        &self,
        key: &SessionKey,
        expected: Option<Version>,
        now: Timestamp,
    ) -> Result<ModelSession> {
        let stored = self.sessions.get(key).ok_or_else(not_found)?;
        match expected.filter(|expected| *expected != stored.version) {
            Some(expected) => {
                Err(Error::Conflict { key: key.clone(), expected, found: stored.version })
            }
            None => Ok(ModelSession { touched: now, ..stored.clone() }),
        }
    }

    fn store(&mut self, key: &SessionKey, stored: ModelSession) -> Session {
        let summary = self.summary(key, &stored);
        self.sessions.insert(key.clone(), stored);
        summary
    }

    fn check_missing(&self, key: &SessionKey) -> Result<()> {
        if self.sessions.contains_key(key) {
            Err(Error::AlreadyExists(key.clone()))
        } else {
            Ok(())
        }
    }

    fn share(&mut self, app: &str, user: &str, set: &State, remove: &[String]) {
        for (scope, user) in [(Scope::App, None), (Scope::User, Some(user.into()))] {
            self.shared.entry((app.into(), user)).or_default().change(scope, set, remove);
        }
        self.shared.retain(|_, pairs| !pairs.0.is_empty());
    }
}

/// The events without repeats.
fn distinct<'a>(key: &SessionKey, events: &'a [Event]) -> Result<Vec<&'a Event>> {
    let mut distinct = Vec::<&Event>::new();
    for event in events {
        match distinct.iter().find(|earlier| earlier.id() == event.id()) {
            None => distinct.push(event),
            Some(earlier) if *earlier == event => {}
            Some(_) => return Err(reused(key)),
        }
    }
    Ok(distinct)
}

fn reused(key: &SessionKey) -> Error {
    Error::EventIdReused { key: key.clone(), id: String::new() }
}
