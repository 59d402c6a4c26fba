//! Turns requests into commands. It runs on the caller's thread, and refuses bad input at once.

use std::time::Duration;

use hashbrown::HashMap;

use super::{Action, Checked, Command, Delta};
use crate::{
    Error, Event, Result, Scope, Session, SessionKey, State, Timestamp, Ttl, limits,
    model::{Change, Entry, Kind},
    op::{self, Request, Stamp},
};

/// A state larger than this is spread over several entries.
const STATE_ENTRY_BYTES: usize = 1 << 20;

impl Command {
    /// The command for a write, or else the request itself.
    pub fn prepare(
        request: Request,
        stamp: Stamp,
        now: impl FnOnce() -> Timestamp,
    ) -> Result<Result<Self, Request>> {
        let now = || stamp.now.unwrap_or_else(now);
        let of_user = |app: &str, user: &str| SessionKey::new(app, user, "");
        let command = match request {
            Request::Create(create) => Self::create(create, now())?,
            Request::Append(op::Append { key, events, expected, create_if_missing }) => {
                limits::check_size("append", events.iter().map(Event::size_bytes).sum())?;
                let entries = check_events(&key, events)?;
                Self {
                    expected,
                    entries,
                    ..Self::new(key, now(), Action::Append { create_if_missing })
                }
            }
            Request::Put(put) => Self::put(put, now())?,
            Request::Delete(op::Delete { key }) => Self::new(key, now(), Action::Delete),
            Request::Patch(op::Patch { key, set, remove }) => {
                let (now, delta) = (now(), check_delta(set, remove)?);
                let entries = own_entries(Kind::Patch, now, delta.changes())?;
                Self { entries, ..Self::new(key, now, Action::Patch { shared: delta }) }
            }
            Request::PatchShared(op::PatchShared { app, user, set, remove }) => {
                let shared = check_delta(set, remove)?;
                if let Some(Change { key, .. }) =
                    shared.changes().find(|c| c.scope() == Scope::Session)
                {
                    return Err(Error::invalid(format!(
                        "the key {key:?} belongs to a session: a shared key starts with \"app:\" or \"user:\""
                    )));
                }
                Self::new(of_user(&app, &user), now(), Action::PatchShared { shared })
            }
            Request::Rewind(op::Rewind { key, to, expected }) => {
                Self { expected, ..Self::new(key, now(), Action::Rewind { to }) }
            }
            Request::Pop(op::Pop { key, expected }) => {
                Self { expected, ..Self::new(key, now(), Action::Pop) }
            }
            Request::Fork(op::Fork { key: source, new_id, at }) => {
                let key = SessionKey::new(source.app(), source.user(), &new_id);
                Self::new(key, now(), Action::Fork { source, at })
            }
            Request::SetTtl(op::SetTtl { key, ttl }) => {
                Self::new(key, now(), Action::SetTtl { ttl: check_ttl(ttl)? })
            }
            Request::SetDefaultTtl(op::SetDefaultTtl { ttl }) => {
                let ttl = check_ttl(ttl)?.idle();
                Self::global(now(), Action::SetDefaultTtl { ttl })
            }
            Request::EraseUser(op::EraseUser { app, user }) => {
                Self::new(of_user(&app, &user), now(), Action::EraseUser)
            }
            Request::Expire(op::Expire { key }) => Self::new(key, now(), Action::Expire),
            Request::Flush(_) => Self::global(now(), Action::Flush),
            other => return Ok(Err(other)),
        };
        command.key.check()?;
        Ok(Ok(Self { stamp, ..command }))
    }

    fn create(op::Create { key, state, ttl }: op::Create, now: Timestamp) -> Result<Self> {
        let shared = check_delta(state, Vec::new())?;
        let entries = own_entries(Kind::Initial, now, shared.changes())?;
        Ok(Self { entries, ..Self::new(key, now, Action::Create { shared, ttl: check_ttl(ttl)? }) })
    }

    /// Keys that no event sets become the initial state, and a closing patch covers any other
    /// difference between what the events build and the state that was given.
    fn put(
        op::Put { session, expected, only_if_missing }: op::Put,
        now: Timestamp,
    ) -> Result<Self> {
        let Session { key, state, events, updated, omitted_events, .. } = session;
        if omitted_events > 0 {
            return Err(Error::invalid(format!(
                "{key} was read without {omitted_events} of its events, and storing it would drop them"
            )));
        }
        let events = check_events(&key, events)?;
        let mut written = State::new();
        events.iter().for_each(|event| event.entry.envelope().apply_own(&mut written));
        let target = state.scope(Scope::Session);
        let untouched = target.iter().filter(|(key, _)| written.get(key).is_none());
        let initial: State = untouched.map(|(key, value)| (key, value.clone())).collect();
        let built = initial.clone().merged(&written);

        let mut entries = own_entries(Kind::Initial, now, initial.changes())?;
        entries.extend(events);
        entries.extend(own_entries(Kind::Patch, now, built.changes_to(&target).into_iter())?);
        Ok(Self {
            expected,
            entries,
            ..Self::new(key, now, Action::Put { updated, only_if_missing })
        })
    }
}

/// Leaves out partial events, and repeats of one event.
fn check_events(key: &SessionKey, events: Vec<Event>) -> Result<Vec<Checked>> {
    let mut checked = Vec::with_capacity(events.len());
    let mut seen = HashMap::<&str, &Event>::new();
    for event in events.iter().filter(|event| !event.is_partial()) {
        let (_, _, id, invocation_id) = event.entry.head();
        limits::check_id("event id", id)?;
        limits::check_id("invocation id", invocation_id)?;
        limits::check_size("event", event.size_bytes())?;
        if id.is_empty() {
            return Err(Error::invalid("an event's id must not be empty"));
        }
        match if events.len() > 1 { seen.insert(id, event) } else { None } {
            None => checked.push(Checked::new(event.entry.clone())),
            Some(earlier) if earlier == event => {}
            Some(_) => return Err(Error::EventIdReused { key: key.clone(), id: id.into() }),
        }
    }
    Ok(checked)
}

fn check_delta(set: State, remove: Vec<String>) -> Result<Delta> {
    let delta = Delta { set, remove };
    limits::check_size("state", delta.size_bytes())?;
    Ok(delta)
}

fn check_ttl(ttl: Ttl) -> Result<Ttl> {
    if ttl == Ttl::Idle(Duration::ZERO) {
        return Err(Error::invalid("a time to live must be longer than zero"));
    }
    Ok(ttl)
}

/// The entries that make those of `changes` that are in the session's own scope.
fn own_entries<'a>(
    kind: Kind,
    now: Timestamp,
    changes: impl Iterator<Item = Change<'a>>,
) -> Result<Vec<Checked>> {
    let own: Vec<_> = changes.filter(|change| change.scope() == Scope::Session).collect();
    own.iter().try_for_each(|change| limits::check_size("state value", change.size_bytes()))?;
    let parts = super::decide::parts(&own, STATE_ENTRY_BYTES, Change::size_bytes);
    Ok(parts.map(|part| Checked::new(Entry::of_state(kind, now, part.to_vec()))).collect())
}
