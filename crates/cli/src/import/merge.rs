//! Stores documents beside what the store already has.

use std::{
    collections::{HashSet, VecDeque},
    task::{Context, Poll, Waker},
};

use anyhow::Result;
use sessiondb::{
    Error, Event, Scope, Session, State, Store,
    adk::Document,
    op::{self, Pending},
};

use super::{
    listed,
    report::Report,
    shared::{Owner, SharedKeys},
};

/// Puts are queued without waiting, so that many share a sync, up to these bounds.
const QUEUED_PUTS: usize = 512;
const QUEUED_BYTES: usize = 32 << 20;

enum Write {
    Session(Session),
    SharedKeys { count: u64 },
}

/// A write that has been queued.
struct Queued {
    write: Write,
    size_bytes: usize,
    outcome: Pending<()>,
}

pub struct Merge<'a> {
    /// The store is opened at the first good document, so that bad input creates none.
    open: &'a dyn Fn() -> Result<Store>,
    store: Option<Store>,
    overwrite: bool,
    /// These are stored at the end, when it is known which value of each counts.
    shared: SharedKeys,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    report: Report,
}

impl<'a> Merge<'a> {
    pub fn new(open: &'a dyn Fn() -> Result<Store>, overwrite: bool) -> Self {
        let (shared, queue, report) = Default::default();
        Self { open, store: None, overwrite, shared, queue, queued_bytes: 0, report }
    }

    fn store(&mut self) -> Result<Store> {
        let store = self.store.take().map_or_else(self.open, Ok)?;
        Ok(self.store.insert(store).clone())
    }

    pub fn add(&mut self, document: Result<Document>) -> Result<()> {
        match document {
            Ok(Document::Session(session)) => self.add_session(session)?,
            Ok(Document::Shared { app, user, state }) => {
                self.report.left.extend(self.shared.add(&app, &user, &state, None, self.overwrite));
            }
            Err(error) => self.report.failed.push(format!("{error:#}")),
        }
        Ok(())
    }

    fn add_session(&mut self, session: Session) -> Result<()> {
        let has_same_key = |queued: &Queued| matches!(&queued.write, Write::Session(other) if other.key == session.key);
        if self.queue.iter().any(has_same_key) {
            self.settle(0)?;
        }
        let put = self.store()?.put(session.clone()).only_if_missing();
        let size_bytes = session.events.iter().map(Event::size_bytes).sum();
        self.enqueue(Write::Session(session), size_bytes, Box::pin(async { put.await.map(drop) }))
    }

    fn add_shared(&mut self, owner: Owner, state: &State) -> Result<()> {
        let (store, Owner { app, user }) = (self.store()?, owner.clone());
        let stored = store.call(op::SharedState { app, user }).wait()?;
        let mut changed = State::new();
        for (key, value) in state.iter() {
            match stored.get(key) {
                Some(old) if old.same_value(value) => {}
                Some(_) if !self.overwrite => drop(self.report.left.insert(owner.describe(key))),
                _ => changed.set(key, value.clone()),
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let patch =
            store.patch_shared(&owner.app, &owner.user.unwrap_or_default()).set_all(&changed);
        self.enqueue(Write::SharedKeys { count: changed.len() as u64 }, 0, patch.into_future())
    }

    fn enqueue(&mut self, write: Write, size_bytes: usize, mut outcome: Pending<()>) -> Result<()> {
        // The first poll is what hands a write to the store.
        if let Poll::Ready(ready) = outcome.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            outcome = Box::pin(std::future::ready(ready));
        }
        self.queued_bytes += size_bytes;
        self.queue.push_back(Queued { write, size_bytes, outcome });
        self.settle(QUEUED_PUTS)
    }

    /// Waits for the oldest writes until at most `most` are queued.
    fn settle(&mut self, most: usize) -> Result<()> {
        while (self.queue.len() > most || self.queued_bytes > QUEUED_BYTES)
            && let Some(Queued { write, size_bytes, outcome }) = self.queue.pop_front()
        {
            self.queued_bytes -= size_bytes;
            match (pollster::block_on(outcome), write) {
                (Ok(()), Write::Session(session)) => self.stored(&session),
                (Ok(()), Write::SharedKeys { count }) => self.report.shared_keys += count,
                (Err(Error::AlreadyExists(_)), Write::Session(session)) => self.meet(session)?,
                (Err(error @ (Error::InvalidInput(_) | Error::EventIdReused { .. })), write) => {
                    let what = match write {
                        Write::Session(session) => session.key.to_string(),
                        Write::SharedKeys { .. } => "shared state".into(),
                    };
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
        let Some(stored) = store.get(&session.key).wait()? else {
            // It has been deleted since the put.
            store.put(session.clone()).only_if_missing().wait()?;
            self.stored(&session);
            return Ok(());
        };
        let has_same_state = own_state(&stored).same_value(&own_state(&session));
        // The store has this very session from a list, so adding its events loses nothing.
        let completes =
            stored.events.is_empty() && has_same_state && stored.updated == session.updated;
        if has_same_state && stored.events.iter().eq(kept_events(&session)) {
            self.report.unchanged += 1;
            self.take_shared_keys(&session);
        } else if let Err(error) = listed::check_keeps_history(&session, &stored) {
            self.report.failed.push(error.to_string());
        } else if self.overwrite || completes {
            let expected = (!self.overwrite).then_some(stored.version);
            store
                .call(op::Put { session: session.clone(), expected, only_if_missing: false })
                .wait()?;
            self.stored(&session);
        } else {
            self.report.left.insert(session.key.to_string());
            self.take_shared_keys(&session);
        }
        Ok(())
    }

    fn stored(&mut self, session: &Session) {
        let event_count = kept_events(session).count() as u64;
        self.report.sessions += 1;
        self.report.events += event_count;
        self.report.without_events += u64::from(event_count == 0);
        self.take_shared_keys(session);
    }

    /// A session that is refused gives no shared keys.
    fn take_shared_keys(&mut self, session: &Session) {
        let Session { key, state, updated, .. } = session;
        let refused = self.shared.add(key.app(), key.user(), state, Some(*updated), self.overwrite);
        self.report.left.extend(refused);
    }

    pub fn finish(mut self) -> Result<Report> {
        self.settle(0)?;
        for (owner, state) in std::mem::take(&mut self.shared).into_states() {
            self.add_shared(owner, &state)?;
        }
        self.settle(0)?;
        self.report.failed.dedup();
        if self.store.is_some() || self.report.failed.is_empty() {
            self.store()?.flush().wait()?;
        }
        Ok(self.report)
    }
}

/// The events that a put keeps: no partial ones, and none twice.
fn kept_events(session: &Session) -> impl Iterator<Item = &Event> {
    let mut ids = HashSet::new();
    session.events.iter().filter(move |event| !event.is_partial() && ids.insert(event.id()))
}

fn own_state(session: &Session) -> sessiondb::Json {
    session.state.scope(Scope::Session).to_json()
}
