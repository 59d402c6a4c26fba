//! Stores documents beside what the store already has.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    fmt,
    task::{Context, Poll, Waker},
};

use anyhow::Result;
use serde::Serialize;
use sessiondb::{
    Error, Event, Scope, Session, State, Store, Timestamp, adk::Document, op::Pending,
};

use crate::output::count;

/// Puts are queued without waiting, so that many share a sync, up to these bounds.
const QUEUED_PUTS: usize = 512;
const QUEUED_BYTES: usize = 32 << 20;

#[derive(Default, Serialize)]
pub struct Report {
    /// Sessions that were stored, and their events.
    sessions: u64,
    events: u64,
    shared_keys: u64,
    /// Sessions that the store had already, with the same content.
    unchanged: u64,
    /// What the store has with other content.
    left: BTreeSet<String>,
    pub failed: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sessions, events) = (count(self.sessions, "session"), count(self.events, "event"));
        write!(
            f,
            "Imported {sessions} with {events}, and {}.",
            count(self.shared_keys, "shared key")
        )?;
        if self.unchanged > 0 {
            write!(f, "\nThe store had {} already.", count(self.unchanged, "session"))?;
        }
        if !self.left.is_empty() {
            write!(
                f,
                "\nLeft as they are, since the store has other content (--overwrite replaces them):"
            )?;
        }
        self.left.iter().try_for_each(|left| write!(f, "\n  {left}"))?;
        self.failed.iter().try_for_each(|failure| write!(f, "\nFailed: {failure}"))
    }
}

/// An app, and one of its users or the app itself.
type Owner = (String, Option<String>);

/// A write that has been queued.
struct Queued {
    /// `None` for shared keys.
    session: Option<Session>,
    size_bytes: usize,
    outcome: Pending<()>,
}

pub struct Merge<'a> {
    /// The store is opened at the first good document, so that bad input creates none.
    open: &'a dyn Fn() -> Result<Store>,
    store: Option<Store>,
    overwrite: bool,
    /// The shared states, with the queued writes applied, by app and user.
    shared: HashMap<Owner, State>,
    /// The keys that this import took from saved sessions, of which the newest counts.
    seen: HashMap<(Owner, String), Timestamp>,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    report: Report,
}

impl<'a> Merge<'a> {
    pub fn new(open: &'a dyn Fn() -> Result<Store>, overwrite: bool) -> Self {
        let (shared, seen, queue, report) = Default::default();
        Self { open, store: None, overwrite, shared, seen, queue, queued_bytes: 0, report }
    }

    fn store(&mut self) -> Result<Store> {
        let store = self.store.take().map_or_else(self.open, Ok)?;
        Ok(self.store.insert(store).clone())
    }

    pub fn add(&mut self, document: Result<Document>) -> Result<()> {
        match document {
            Ok(Document::Session(session)) => {
                self.share(
                    session.key.app(),
                    session.key.user(),
                    &session.state,
                    Some(session.updated),
                )?;
                if self
                    .queue
                    .iter()
                    .any(|queued| queued.session.as_ref().is_some_and(|s| s.key == session.key))
                {
                    self.settle(0)?;
                }
                let put = self.store()?.put(session.clone()).only_if_missing();
                let size_bytes = session.events.iter().map(Event::size_bytes).sum();
                self.enqueue(Some(session), size_bytes, Box::pin(async { put.await.map(drop) }))
            }
            Ok(Document::Shared { app, user, state }) => self.share(&app, &user, &state, None),
            Err(error) => {
                self.report.failed.push(format!("{error:#}"));
                Ok(())
            }
        }
    }

    /// `seen` is when the session that shows the state was updated.
    fn share(
        &mut self,
        app: &str,
        user: &str,
        state: &State,
        seen: Option<Timestamp>,
    ) -> Result<()> {
        let (store, mut changed, mut replaces) = (self.store()?, State::new(), false);
        for (key, value) in state.iter().filter(|(key, _)| Scope::of(key).is_shared()) {
            let user = (Scope::of(key) == Scope::User).then(|| user.to_owned());
            let owner = (app.to_owned(), user.clone());
            if !self.shared.contains_key(&owner) {
                let stored =
                    store.call(sessiondb::op::SharedState { app: app.into(), user }).wait()?;
                self.shared.insert(owner.clone(), stored);
            }
            let known = self.shared.entry(owner.clone()).or_default();
            let source = (owner.clone(), key.to_owned());
            let earlier = self.seen.get(&source).copied();
            if seen.is_some() && earlier > seen {
                continue;
            }
            let may_set = known.get(key).is_none() || self.overwrite || earlier.is_some();
            match seen.filter(|_| may_set) {
                Some(seen) => self.seen.insert(source, seen),
                None => self.seen.remove(&source),
            };
            match known.get(key) {
                Some(old) if old.same_value(value) => {}
                Some(_) if !may_set => {
                    let user = owner.1.map(|user| format!(", user {user:?}")).unwrap_or_default();
                    self.report.left.insert(format!("key {key:?} (app {app:?}{user})"));
                }
                old => {
                    replaces |= old.is_some();
                    known.set(key, value.clone());
                    changed.set(key, value.clone());
                }
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        if replaces {
            // A server need not take queued writes in order.
            self.settle(0)?;
        }
        self.report.shared_keys += changed.len() as u64;
        self.enqueue(None, 0, store.patch_shared(app, user).set_all(&changed).into_future())
    }

    fn enqueue(
        &mut self,
        session: Option<Session>,
        size_bytes: usize,
        mut outcome: Pending<()>,
    ) -> Result<()> {
        // The first poll is what hands a write to the store.
        if let Poll::Ready(ready) = outcome.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            outcome = Box::pin(std::future::ready(ready));
        }
        self.queued_bytes += size_bytes;
        self.queue.push_back(Queued { session, size_bytes, outcome });
        self.settle(QUEUED_PUTS)
    }

    /// Waits for the oldest writes until at most `most` are queued.
    fn settle(&mut self, most: usize) -> Result<()> {
        while (self.queue.len() > most || self.queued_bytes > QUEUED_BYTES)
            && let Some(Queued { session, size_bytes, outcome }) = self.queue.pop_front()
        {
            self.queued_bytes -= size_bytes;
            match (pollster::block_on(outcome), session) {
                (Ok(()), session) => session.iter().for_each(|session| self.stored(session)),
                (Err(Error::AlreadyExists(_)), Some(session)) => self.meet(session)?,
                (Err(error @ (Error::InvalidInput(_) | Error::EventIdReused { .. })), session) => {
                    let what =
                        session.map_or("shared state".into(), |session| session.key.to_string());
                    self.report.failed.push(format!("{what}: {error}"));
                }
                (Err(error), _) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Deals with a session whose key the store has.
    fn meet(&mut self, session: Session) -> Result<()> {
        let store = self.store()?;
        if store.get(&session.key).wait()?.is_some_and(|stored| is_same(&stored, &session)) {
            self.report.unchanged += 1;
        } else if self.overwrite {
            store.put(session.clone()).wait()?;
            self.stored(&session);
        } else {
            self.report.left.insert(session.key.to_string());
        }
        Ok(())
    }

    fn stored(&mut self, session: &Session) {
        self.report.sessions += 1;
        self.report.events += kept_events(session).count() as u64;
    }

    pub fn finish(mut self) -> Result<Report> {
        self.settle(0)?;
        self.report.failed.dedup();
        if self.report.failed.is_empty() {
            self.store()?.flush().wait()?;
        }
        Ok(self.report)
    }
}

/// The events that a put keeps: no partial ones, and none twice.
fn kept_events(session: &Session) -> impl Iterator<Item = &Event> {
    let mut ids = std::collections::HashSet::new();
    session.events.iter().filter(move |event| !event.is_partial() && ids.insert(event.id()))
}

fn is_same(stored: &Session, new: &Session) -> bool {
    let own = |session: &Session| session.state.scope(Scope::Session).to_json();
    stored.events.iter().eq(kept_events(new)) && own(stored).same_value(&own(new))
}
