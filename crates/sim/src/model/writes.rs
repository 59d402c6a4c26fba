//! What each write does to the model.

use sessiondb::{
    Error, Event, Result, Scope, Session, SessionKey, State, Timestamp, Ttl, Version,
    op::{Append, Fork, Put, Rewrite},
    transport::{Reply, Request},
};

use super::{Model, ModelPatch, ModelSession, OrderedState, not_found};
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
                stored.push_patch(&patch.set, &patch.remove, now);
                self.share(patch.key.app(), patch.key.user(), &patch.set, &patch.remove);
                Reply::Patch(self.store(&patch.key, stored))
            }
            Request::PatchShared(patch) => {
                self.share(&patch.app, &patch.user, &patch.set, &patch.remove);
                self.users_touched.insert((patch.app.clone(), patch.user.clone()), now);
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
            Request::Fork(fork) => Reply::Fork(self.fork(fork, now)?),
            Request::Rewrite(rewrite) => Reply::Rewrite(self.rewrite(rewrite, now)?),
            Request::SetRetention(set) => {
                if set.retention != self.retentions.get(&set.app).copied().unwrap_or_default().0 {
                    self.retentions.insert(set.app.clone(), (set.retention, now));
                }
                Reply::SetRetention(())
            }
            Request::SetIndexedKeys(set) => {
                self.indexed_keys.insert(set.app.clone(), set.keys.iter().cloned().collect());
                self.indexed_keys.retain(|_, keys| !keys.is_empty());
                Reply::SetIndexedKeys(())
            }
            Request::SaveCursor(_) => unreachable!("only a reader of the feed has a cursor"),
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
            Request::Expire(expire) => Reply::Expire(self.expire(&expire.key, now)),
            Request::EraseUser(erase) => {
                let count = self.sessions.len();
                self.sessions.retain(|key, _| (key.app(), key.user()) != (&erase.app, &erase.user));
                self.shared.remove(&(erase.app.clone(), Some(erase.user.clone())));
                Reply::EraseUser((count - self.sessions.len()) as u64)
            }
            // They are listed one by one, so that a new write cannot be left out of the model.
            Request::Get(_)
            | Request::Patches(_)
            | Request::List(_)
            | Request::SharedState(_)
            | Request::Find(_)
            | Request::Apps(_)
            | Request::Users(_)
            | Request::Watch(_)
            | Request::Search(_)
            | Request::Changes(_)
            | Request::WatchChanges(_)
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
        if let Some(version) = append.extends {
            let stored = self.touch(key, None, now)?;
            let revisions = stored.last_cut..=stored.version.revision;
            if version.incarnation != stored.version.incarnation
                || !revisions.contains(&version.revision)
            {
                return Err(Error::Conflict {
                    key: key.clone(),
                    expected: version,
                    found: stored.version,
                });
            }
        }
        let is_new =
            append.create_if_missing && expected.is_none() && !self.sessions.contains_key(key);
        if is_new && append.unique_id {
            self.check_id_is_free(key)?;
        }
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
        let ttl = self.sessions.get(key).map_or(Ttl::Default, |old| old.ttl);
        let mut stored = self.replacement(key, ttl, session.updated, now);
        stored.initial = OrderedState::of(&session.state);
        stored
            .initial
            .0
            .retain(|(key, _)| events.iter().all(|event| event.state_delta().get(key).is_none()));
        events.into_iter().for_each(|event| stored.push_event(event));
        if *stored.state() != OrderedState::of(&session.state) {
            stored.push(
                None,
                closing_patch(stored.state(), &OrderedState::of(&session.state)),
                now,
            );
        }
        Ok(self.store(key, ModelSession { updated: session.updated, ..stored }))
    }

    fn fork(&mut self, fork: &Fork, now: Timestamp) -> Result<Session> {
        let user = fork.new_user.as_deref().unwrap_or(fork.key.user());
        let key = SessionKey::new(fork.key.app(), user, &fork.new_id);
        self.check_missing(&key)?;
        if fork.unique_id {
            self.check_id_is_free(&key)?;
        }
        let mut stored = self.touch(&fork.key, None, now)?;
        if let Some(point) = &fork.at {
            stored.cut(stored.entry_count_at(point)?);
        }
        let mut new = self.new_session(stored.ttl, now);
        if user == fork.key.user() {
            stored.version.incarnation = new.version.incarnation;
        } else {
            new.copy(&stored, stored.entries.iter());
            stored = new;
        }
        Ok(self.store(&key, ModelSession { created: now, updated: now, ..stored }))
    }

    fn rewrite(&mut self, rewrite: &Rewrite, now: Timestamp) -> Result<Session> {
        let user = rewrite.new_user.as_deref().unwrap_or(rewrite.key.user());
        let key = SessionKey::new(rewrite.key.app(), user, rewrite.key.id());
        self.touch(&rewrite.key, rewrite.expected, now)?;
        if key != rewrite.key {
            self.check_missing(&key)?;
        }
        let source = self.sessions[&rewrite.key].clone();
        let updated = source.updated.max(source.used);
        let mut stored = self.replacement(&key, source.ttl, updated, now);
        let is_left_out = |position| rewrite.without.iter().any(|range| range.contains(position));
        let kept = source
            .entries
            .iter()
            .filter(|entry| entry.event.is_none() || !is_left_out(&entry.position));
        stored.copy(&source, kept);
        stored.push_patch(&rewrite.set, &[], now);
        self.sessions.remove(&rewrite.key);
        Ok(self.store(&key, ModelSession { updated, ..stored }))
    }

    fn expire(&mut self, key: &SessionKey, now: Timestamp) -> bool {
        let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
        match self.sessions.get(key) {
            Some(stored) => {
                is_due(self.deadline(key.app(), stored)) && self.sessions.remove(key).is_some()
            }
            None => {
                is_due(self.user_deadline(key.app(), key.user()))
                    && self.shared.remove(&(key.app().into(), Some(key.user().into()))).is_some()
            }
        }
    }

    /// An empty session that is to take the place of any with this key, and to get this update time.
    fn replacement(
        &mut self,
        key: &SessionKey,
        ttl: Ttl,
        updated: Timestamp,
        now: Timestamp,
    ) -> ModelSession {
        let position = self.sessions.get(key).map_or(0, |old| old.position);
        let mut stored =
            ModelSession { position, used: updated.min(now), ..self.new_session(ttl, now) };
        stored.version.revision = position;
        stored
    }

    fn check_id_is_free(&self, key: &SessionKey) -> Result<()> {
        let taken =
            self.sessions.keys().find(|other| (other.app(), other.id()) == (key.app(), key.id()));
        taken.map_or(Ok(()), |taken| Err(Error::AlreadyExists(taken.clone())))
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
            used: now,
            last_cut: 0,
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
            None => Ok(ModelSession { touched: now, used: now, ..stored.clone() }),
        }
    }

    fn store(&mut self, key: &SessionKey, stored: ModelSession) -> Session {
        let summary = self.summary(key, &stored);
        self.users_touched.insert((key.app().into(), key.user().into()), stored.touched);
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

/// The patch that turns `from` into `to`. It removes each key that is missing from `to` or out of its order.
fn closing_patch(from: &OrderedState, to: &OrderedState) -> ModelPatch {
    let (mut patch, mut wanted) = (ModelPatch::default(), to.0.iter().peekable());
    for (key, value) in &from.0 {
        match wanted.next_if(|(wanted_key, _)| wanted_key == key) {
            Some((_, wanted_value)) if wanted_value == value => {}
            Some((_, wanted_value)) => patch.set.set(key, wanted_value.clone()),
            None => patch.remove.push(key.clone()),
        }
    }
    wanted.for_each(|(key, value)| patch.set.set(key, value.clone()));
    patch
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
