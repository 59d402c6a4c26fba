//! Folds records into the projections. Live writes and replay both come through here.

use std::sync::Arc;

use super::{Head, Index, Item, Logged, Projections, Receipt, Record, Step, Stored};
use crate::{
    Event, SessionKey, Timestamp, codec,
    error::Malformed,
    log::Place,
    model::{Entry, Envelope, KeyRef},
};

const NO_SESSION: Malformed = Malformed("a record refers to a session that does not exist");

/// A record's bytes and their place, from which the place of each entry in it follows.
#[derive(Clone, Copy)]
struct Origin<'a> {
    bytes: &'a [u8],
    place: Place,
}

impl Origin<'_> {
    fn place_of(&self, part: &[u8]) -> Place {
        let distance = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        Place { offset: self.place.offset + distance as u32, ..self.place }
    }
}

impl Projections {
    /// Applies the record that lies at `place`.
    pub fn apply(&mut self, bytes: &[u8], place: Place) -> Result<(), Malformed> {
        self.apply_decoded(codec::decode(bytes)?, bytes, place)
    }

    /// As [`Projections::apply`], for a record that was decoded from `bytes`.
    pub fn apply_decoded(
        &mut self,
        record: Record<'_>,
        bytes: &[u8],
        place: Place,
    ) -> Result<(), Malformed> {
        let Record { time, key, steps, .. } = record;
        self.backlog.size_bytes += bytes.len() as u64;
        self.backlog.since.get_or_insert(time);
        let origin = Origin { bytes, place };
        steps.into_iter().try_for_each(|step| self.step(step, key, time, origin))
    }

    fn step(
        &mut self,
        step: Step<'_>,
        key: KeyRef<'_>,
        time: Timestamp,
        origin: Origin<'_>,
    ) -> Result<(), Malformed> {
        match step {
            Step::Start { incarnation, ttl } => {
                self.begin(Stored::new(key.into(), Head::new(incarnation, 0, time, ttl)));
            }
            Step::Push { items } => {
                self.edit(key, time, |stored, index| push(stored, &items, origin, Some(index)))??;
            }
            Step::Share { changes } => {
                if changes.iter().any(|change| change.value.is_none()) {
                    self.note_removal(time);
                }
                self.index.share(key.app, key.user, changes.into_iter());
            }
            Step::Delete => {
                self.remove(key).ok_or(NO_SESSION)?;
                self.note_removal(time);
            }
            Step::Stage { incarnation, ttl, position } => {
                self.staged =
                    Some(Stored::new(key.into(), Head::new(incarnation, position, time, ttl)));
            }
            Step::PushStaged { items } => {
                let staged = self.staged.as_mut().filter(|staged| staged.key.parts() == key);
                push(staged.ok_or(NO_SESSION)?, &items, origin, None)?;
            }
            Step::Publish { updated } => {
                let mut stored =
                    self.staged.take_if(|staged| staged.key.parts() == key).ok_or(NO_SESSION)?;
                stored.facts.updated = updated;
                if self.sessions.contains_key(&key) {
                    self.note_removal(time);
                }
                self.begin(stored);
            }
            Step::Cut { entry_count, event_count, updated, changes, .. } => {
                self.edit(key, time, |Stored { facts, state, history, .. }, _| {
                    history.truncate(entry_count);
                    state.apply(changes);
                    (facts.event_count, facts.updated) = (event_count, updated);
                    facts.head.position += 1;
                    facts.head.version.revision = facts.head.position;
                })?;
                self.note_removal(time);
            }
            Step::Fork { incarnation, source_id } => {
                self.fork(key, source_id, incarnation, time)?
            }
            Step::SetTtl { ttl } => {
                self.edit(key, time, |stored, _| stored.facts.head.ttl = ttl)?
            }
            Step::SetDefaultTtl { ttl } => {
                self.globals.default_ttl = ttl.map(|ttl| (ttl, time));
                let deadline = |stored: &Arc<Stored>| {
                    Some((stored.facts.head.deadline(&self.globals)?, stored.key.clone()))
                };
                self.index.deadlines = self.sessions.values().filter_map(deadline).collect();
            }
            Step::EraseUser => {
                for key in self.index.forget_state(key.app, key.user) {
                    self.remove(key.parts());
                }
                self.note_removal(time);
            }
            Step::Receipt { request_id, count, popped } => {
                let version =
                    self.sessions.get(&key).map(|s| s.facts.head.version).unwrap_or_default();
                self.remember(Receipt { request_id, time, version, count, declined: None });
                if let Some((bytes, position)) = popped {
                    let entry = Entry::decode(bytes.to_vec().into())?;
                    self.receipts.keep_popped(request_id, Event::stored(entry, position));
                }
            }
            Step::Declined { request_id, age } => {
                self.remember(Receipt {
                    request_id,
                    time,
                    version: Default::default(),
                    count: 0,
                    declined: Some(age),
                });
            }
            Step::Ordered { order } => self.globals.order = order,
            Step::Purged { removals, began } => {
                self.globals.unpurged_since = (self.globals.removals > removals).then_some(began);
            }
        }
        Ok(())
    }

    fn remember(&mut self, receipt: Receipt) {
        let forgotten = self.receipts.insert(receipt);
        self.globals.receipts_forgotten = forgotten.or(self.globals.receipts_forgotten);
    }

    fn begin(&mut self, stored: Stored) {
        self.globals.last_incarnation = stored.incarnation();
        self.insert(stored);
    }

    fn fork(
        &mut self,
        key: KeyRef<'_>,
        source_id: &str,
        incarnation: u64,
        time: Timestamp,
    ) -> Result<(), Malformed> {
        let source = self.sessions.get(&KeyRef { id: source_id, ..key }).ok_or(NO_SESSION)?;
        let mut fork = Stored { key: SessionKey::from(key), ..Stored::clone(source) };
        self.forks.push((fork.key.clone(), incarnation, source.incarnation()));
        let facts = &mut fork.facts;
        facts.head.version.incarnation = incarnation;
        (facts.head.touched, facts.created, facts.updated) = (time, time, time);
        self.begin(fork);
        Ok(())
    }

    /// Changes a session, and keeps the index in step.
    fn edit<T>(
        &mut self,
        key: KeyRef<'_>,
        time: Timestamp,
        edit: impl FnOnce(&mut Stored, &mut Index) -> T,
    ) -> Result<T, Malformed> {
        let stored = Arc::make_mut(self.sessions.get_mut(&key).ok_or(NO_SESSION)?);
        let before = stored.standing(&self.globals);
        stored.facts.head.touched = time;
        let result = edit(stored, &mut self.index);
        self.index.update(&stored.key, Some(before), Some(stored.standing(&self.globals)));
        Ok(result)
    }

    fn remove(&mut self, key: KeyRef<'_>) -> Option<()> {
        let stored = self.sessions.remove(&key)?;
        self.index.update(&stored.key, Some(stored.standing(&self.globals)), None);
        Some(())
    }

    fn note_removal(&mut self, time: Timestamp) {
        self.globals.removals += 1;
        self.globals.unpurged_since.get_or_insert(time);
    }
}

/// Adds entries to a session. Their shared keys are applied only if there is an `index`.
fn push(
    stored: &mut Stored,
    items: &[Item<'_>],
    origin: Origin<'_>,
    mut index: Option<&mut Index>,
) -> Result<(), Malformed> {
    let Stored { key, facts, state, history } = stored;
    for &Item { crc, bytes } in items {
        let (envelope, payload) = Envelope::split(bytes)?;
        let payload_start = (bytes.len() - payload.len()) as u32;
        facts.head.push(envelope.kind);
        let row = envelope.row(facts.head.position, bytes.len());
        history.push(Logged { row, place: origin.place_of(bytes), crc, payload_start });
        envelope.apply_own(state);
        if let Some(index) = &mut index {
            index.share(key.app(), key.user(), envelope.delta.iter().copied());
        }
        if envelope.kind.is_event() {
            facts.event_count += 1;
            facts.updated = envelope.timestamp;
        }
    }
    Ok(())
}
