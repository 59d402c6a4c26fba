//! Stores documents beside what the store already has.

use std::collections::HashSet;

use anyhow::Result;
use sessiondb::{Error, Event, Json, Scope, Session, SessionKey, State, Store, adk::Document, op};
use sessiondb_langgraph::is_thread;

use super::{
    on_conflict::OnConflict,
    report::Report,
    shared_keys::{Origin, Owner, SharedKeys},
    write_queue::{FinishedWrite, Write, WriteQueue},
};
use crate::{input::listed, target::StoreArg, threads::other_owners_session};

pub struct Merge<'a> {
    target: &'a StoreArg,
    /// It is opened at the first good document, so that bad input creates no store.
    store: Option<Store>,
    on_conflict: OnConflict,
    /// These are stored at the end, when it is known which value of each counts.
    shared_keys: SharedKeys,
    writes: WriteQueue,
    /// The ids of the LangGraph threads so far.
    thread_ids: HashSet<String>,
    report: Report,
}

impl<'a> Merge<'a> {
    pub fn new(target: &'a StoreArg, on_conflict: OnConflict) -> Self {
        Self {
            target,
            store: None,
            on_conflict,
            shared_keys: SharedKeys::new(on_conflict),
            writes: WriteQueue::default(),
            thread_ids: HashSet::new(),
            report: Report::default(),
        }
    }

    /// Fails only if the store does. A document that cannot be stored goes in the report.
    pub fn add(&mut self, document: Document) -> Result<()> {
        match document {
            Document::Session(session) => self.add_session(session),
            Document::Shared { app, user, state } => {
                let refused = self.shared_keys.add(&app, &user, &state, Origin::SharedState);
                self.report.conflicts.extend(refused);
                Ok(())
            }
        }
    }

    /// Reports a document or a file that cannot be read.
    pub fn add_failure(&mut self, error: &anyhow::Error) {
        self.report.failed.push(format!("{error:#}"));
    }

    /// Stores the shared keys, and waits until everything is durable.
    pub fn finish(mut self) -> Result<Report> {
        self.finish_all_writes()?;
        for (owner, state) in self.shared_keys.take_states() {
            self.store_shared_keys(owner, &state)?;
        }
        self.finish_all_writes()?;
        self.report.failed.dedup();
        // Good input with no documents still creates the store.
        if self.store.is_some() || self.report.failed.is_empty() {
            self.store()?.flush().wait()?;
        }
        Ok(self.report)
    }

    fn store(&mut self) -> Result<Store> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        Ok(self.store.insert(self.target.open_or_create()?).clone())
    }

    fn add_session(&mut self, session: Session) -> Result<()> {
        // If the input has a session twice, the first is dealt with before the second starts.
        if self.writes.has_session(&session.key) {
            self.finish_all_writes()?;
        }
        let store = self.store()?;
        if is_thread(&session) && !self.thread_ids.insert(session.key.id().into()) {
            self.finish_all_writes()?;
        }
        if let Some(other) = other_owners_session(&store, &session)? {
            return self.replace_other_owners(session, &other);
        }
        let put = store.put(session.clone()).only_if_missing();
        self.writes.start(Write::Session(session), Box::pin(async { put.await.map(drop) }));
        self.finish_writes_over_limit()
    }

    /// Deals with a thread whose id the store has under another owner.
    fn replace_other_owners(&mut self, session: Session, other: &SessionKey) -> Result<()> {
        if self.on_conflict == OnConflict::Keep {
            self.report.conflicts.insert(other.to_string());
            return Ok(());
        }
        let store = self.store()?;
        store.put(session.clone()).wait()?;
        store.delete(other).wait()?;
        self.count_as_stored(&session);
        Ok(())
    }

    fn store_shared_keys(&mut self, owner: Owner, state: &State) -> Result<()> {
        let store = self.store()?;
        let stored = store.call(op::SharedState::new(&owner.app, owner.user.as_deref())).wait()?;
        let mut changed = State::new();
        for (key, value) in state.iter() {
            match stored.get(key) {
                Some(old) if old.same_value(value) => {}
                Some(_) if self.on_conflict == OnConflict::Keep => {
                    self.report.conflicts.insert(owner.describe(key));
                }
                _ => changed.set(key, value.clone()),
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let patch =
            store.patch_shared(&owner.app, &owner.user.unwrap_or_default()).set_all(&changed);
        self.writes.start(Write::SharedKeys { count: changed.len() as u64 }, patch.into_future());
        self.finish_writes_over_limit()
    }

    fn finish_writes_over_limit(&mut self) -> Result<()> {
        while self.writes.is_over_limit()
            && let Some(finished) = self.writes.finish_oldest()
        {
            self.handle_finished(finished)?;
        }
        Ok(())
    }

    fn finish_all_writes(&mut self) -> Result<()> {
        while let Some(finished) = self.writes.finish_oldest() {
            self.handle_finished(finished)?;
        }
        Ok(())
    }

    fn handle_finished(&mut self, finished: FinishedWrite) -> Result<()> {
        match (finished.result, finished.write) {
            (Ok(()), Write::Session(session)) => self.count_as_stored(&session),
            (Ok(()), Write::SharedKeys { count }) => self.report.shared_keys += count,
            (Err(Error::AlreadyExists(_)), Write::Session(session)) => {
                self.merge_existing(session)?
            }
            (Err(error @ (Error::InvalidInput(_) | Error::EventIdReused { .. })), write) => {
                let what = match write {
                    Write::Session(session) => session.key.to_string(),
                    Write::SharedKeys { .. } => "shared state".into(),
                };
                self.report.failed.push(format!("{what}: {error}"));
            }
            (Err(error), _) => return Err(error.into()),
        }
        Ok(())
    }

    /// Deals with a session whose key the store already has.
    fn merge_existing(&mut self, session: Session) -> Result<()> {
        let store = self.store()?;
        let Some(stored) = store.get(&session.key).wait()? else {
            // It has been deleted since the first put.
            store.put(session.clone()).only_if_missing().wait()?;
            self.count_as_stored(&session);
            return Ok(());
        };
        let has_same_state = own_state(&stored).same_value(&own_state(&session));
        // An earlier import took this same session from a list, which leaves events out.
        let only_adds_events =
            stored.events.is_empty() && has_same_state && stored.updated == session.updated;
        if has_same_state && stored.events.iter().eq(kept_events(&session)) {
            self.report.unchanged += 1;
            self.collect_shared_keys(&session);
        } else if let Err(error) = listed::check_keeps_history(&session, &stored) {
            self.report.failed.push(error.to_string());
        } else if self.on_conflict == OnConflict::Overwrite || only_adds_events {
            let expected = match self.on_conflict {
                OnConflict::Keep => Some(stored.version),
                OnConflict::Overwrite => None,
            };
            let mut put = op::Put::new(session.clone());
            put.expected = expected;
            store.call(put).wait()?;
            self.count_as_stored(&session);
        } else {
            self.report.conflicts.insert(session.key.to_string());
            self.collect_shared_keys(&session);
        }
        Ok(())
    }

    fn count_as_stored(&mut self, session: &Session) {
        let event_count = kept_events(session).count() as u64;
        self.report.sessions += 1;
        self.report.events += event_count;
        if event_count == 0 {
            self.report.without_events += 1;
        }
        self.collect_shared_keys(session);
    }

    /// It is called for every session except those that are reported as failed.
    fn collect_shared_keys(&mut self, session: &Session) {
        let Session { key, state, updated, .. } = session;
        let origin = Origin::Session { updated: *updated };
        let refused = self.shared_keys.add(key.app(), key.user(), state, origin);
        self.report.conflicts.extend(refused);
    }
}

/// The events that a put keeps: no partial ones, and none twice.
fn kept_events(session: &Session) -> impl Iterator<Item = &Event> {
    let mut ids = HashSet::new();
    session.events.iter().filter(move |event| !event.is_partial() && ids.insert(event.id()))
}

fn own_state(session: &Session) -> Json {
    session.state.scope(Scope::Session).to_json()
}
