//! What each write does to the model.

use sessiondb::{
    Error, Event, Result, Scope, Session, SessionKey, State, Timestamp, Ttl, Version,
    op::{Append, Put, Reply, Request},
};

use super::{Chat, Model, Pairs, not_found};
use crate::compare::Seen;

impl Model {
    /// Applies a write, whole or not at all. Gives `None` for a retry of one that was applied.
    pub fn write(
        &mut self,
        request: &Request,
        request_id: Option<u128>,
        now: Timestamp,
    ) -> Option<Result<Seen>> {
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

    fn apply(&mut self, request: &Request, now: Timestamp) -> Result<Seen> {
        Ok(Seen::from(match request {
            Request::Create(create) => {
                self.check_missing(&create.key)?;
                let chat =
                    Chat { initial: Pairs::of(&create.state), ..self.new_chat(create.ttl, now) };
                self.share(create.key.app(), create.key.user(), &create.state, &[]);
                Reply::Create(self.store(&create.key, chat))
            }
            Request::Append(append) => Reply::Append(self.append(append, now)?),
            Request::Put(put) => Reply::Put(self.put(put, now)?),
            Request::Delete(delete) => Reply::Delete(self.chats.remove(&delete.key).is_some()),
            Request::Patch(patch) => {
                let mut chat = self.touch(&patch.key, None, now)?;
                let mut keys = patch
                    .set
                    .iter()
                    .map(|(key, _)| key)
                    .chain(patch.remove.iter().map(|key| &**key));
                if keys.any(|key| Scope::of(key) == Scope::Session) {
                    let mut state = chat.state().clone();
                    state.change(Scope::Session, &patch.set, &patch.remove);
                    chat.push(None, state);
                }
                self.share(patch.key.app(), patch.key.user(), &patch.set, &patch.remove);
                Reply::Patch(self.store(&patch.key, chat))
            }
            Request::PatchShared(patch) => {
                self.share(&patch.app, &patch.user, &patch.set, &patch.remove);
                Reply::PatchShared(())
            }
            Request::Rewind(rewind) => {
                let mut chat = self.touch(&rewind.key, rewind.expected, now)?;
                chat.cut(chat.lines_at(&rewind.to)?);
                Reply::Rewind(self.store(&rewind.key, chat))
            }
            Request::Pop(pop) => {
                let mut chat = self.touch(&pop.key, pop.expected, now)?;
                let Some(index) = chat.lines.iter().rposition(|line| line.event.is_some()) else {
                    return Ok(Reply::Pop(None).into());
                };
                let last = chat.lines[index].clone();
                chat.cut(index);
                self.store(&pop.key, chat);
                return Ok(Seen { reply: Reply::Pop(last.event), positions: vec![last.position] });
            }
            Request::Fork(fork) => {
                let key = SessionKey::new(fork.key.app(), fork.key.user(), &fork.new_id);
                self.check_missing(&key)?;
                let mut chat = self.touch(&fork.key, None, now)?;
                if let Some(point) = &fork.at {
                    chat.cut(chat.lines_at(point)?);
                }
                chat.version.incarnation = self.new_chat(chat.ttl, now).version.incarnation;
                Reply::Fork(self.store(&key, Chat { created: now, updated: now, ..chat }))
            }
            Request::SetTtl(set) => {
                let chat = Chat { ttl: set.ttl, ..self.touch(&set.key, None, now)? };
                Reply::SetTtl(self.store(&set.key, chat))
            }
            Request::SetDefaultTtl(set) => {
                if set.ttl.idle() != self.default_ttl.map(|(ttl, _)| ttl) {
                    self.default_ttl = set.ttl.idle().map(|ttl| (ttl, now));
                }
                Reply::SetDefaultTtl(())
            }
            Request::Expire(expire) => {
                let deadline = self.chats.get(&expire.key).and_then(|chat| self.deadline(chat));
                let is_due = deadline.is_some_and(|deadline| deadline <= now);
                Reply::Expire(is_due && self.chats.remove(&expire.key).is_some())
            }
            Request::EraseUser(erase) => {
                let count = self.chats.len();
                self.chats.retain(|key, _| (key.app(), key.user()) != (&erase.app, &erase.user));
                self.shared.remove(&(erase.app.clone(), Some(erase.user.clone())));
                Reply::EraseUser((count - self.chats.len()) as u64)
            }
            other => unreachable!("the workload has no {other:?}"),
        }))
    }

    fn append(&mut self, append: &Append, now: Timestamp) -> Result<Version> {
        let Append { key, expected, .. } = append;
        let events = distinct(key, &append.events)?;
        let is_new =
            append.create_if_missing && expected.is_none() && !self.chats.contains_key(key);
        let mut chat =
            if is_new { self.new_chat(Ttl::Default, now) } else { self.touch(key, None, now)? };
        let stored = |event: &Event| chat.events().find(|(_, old)| old.id() == event.id());
        let repeats: Vec<_> = events.iter().filter_map(|new| Some((*new, stored(new)?))).collect();
        let is_retry = !events.is_empty() && repeats.len() == events.len();
        if let Some(expected) = *expected
            && expected != chat.version
            && !(is_retry && expected.incarnation == chat.version.incarnation)
        {
            return Err(Error::Conflict { key: key.clone(), expected, found: chat.version });
        }
        if repeats.iter().any(|(new, (_, old))| new != old) {
            return Err(reused(key));
        }
        if repeats.len() == events.len() && !is_new {
            let revision = repeats.iter().map(|(_, (position, _))| *position).max();
            return Ok(Version {
                revision: revision.unwrap_or(chat.version.revision),
                ..chat.version
            });
        }
        let fresh: Vec<_> = events.into_iter().filter(|event| stored(event).is_none()).collect();
        for event in fresh {
            chat.push_event(event);
            self.share(key.app(), key.user(), &event.state_delta(), &[]);
        }
        Ok(self.store(key, chat).version)
    }

    fn put(
        &mut self,
        Put { session, expected, only_if_missing }: &Put,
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
            self.chats.get(key).map_or((0, Ttl::Default), |old| (old.position, old.ttl));
        let mut chat =
            Chat { position, initial: Pairs::of(&session.state), ..self.new_chat(ttl, now) };
        chat.version.revision = position;
        chat.initial
            .0
            .retain(|(key, _)| events.iter().all(|event| event.state_delta().get(key).is_none()));
        events.into_iter().for_each(|event| chat.push_event(event));
        if *chat.state() != Pairs::of(&session.state) {
            chat.push(None, Pairs::of(&session.state));
        }
        Ok(self.store(key, Chat { updated: session.updated, ..chat }))
    }

    fn new_chat(&mut self, ttl: Ttl, now: Timestamp) -> Chat {
        self.incarnations += 1;
        let (version, initial) =
            (Version { incarnation: self.incarnations, revision: 0 }, Pairs::default());
        Chat {
            version,
            position: 0,
            ttl,
            created: now,
            updated: now,
            touched: now,
            initial,
            lines: Vec::new(),
        }
    }

    /// A copy of a session that is about to be written to.
    fn touch(&self, key: &SessionKey, expected: Option<Version>, now: Timestamp) -> Result<Chat> {
        let chat = self.chats.get(key).ok_or_else(not_found)?;
        match expected.filter(|expected| *expected != chat.version) {
            Some(expected) => {
                Err(Error::Conflict { key: key.clone(), expected, found: chat.version })
            }
            None => Ok(Chat { touched: now, ..chat.clone() }),
        }
    }

    fn store(&mut self, key: &SessionKey, chat: Chat) -> Session {
        let summary = self.summary(key, &chat);
        self.chats.insert(key.clone(), chat);
        summary
    }

    fn check_missing(&self, key: &SessionKey) -> Result<()> {
        if self.chats.contains_key(key) { Err(Error::AlreadyExists(key.clone())) } else { Ok(()) }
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
