//! Applies records to the projections. Live writes and replay both come through here.

use std::sync::Arc;

use super::{
    DefaultTtl, LoggedEntry, Projections, Receipt, Record, RecordedEntry, SessionHead, Step,
    StoredSession, index::Index, projections::NewFork,
};
use crate::{
    Event, SessionKey, Timestamp, Version,
    files::log::LogAddress,
    model::{Entry, Envelope, Incarnation, KeyRef, Malformed, Position, Sizes, codec},
};

const NO_SESSION: Malformed = Malformed("a record refers to a session that does not exist");

/// A record's bytes and their address, from which the address of each entry in it follows.
#[derive(Clone, Copy)]
struct LoggedRecord<'a> {
    bytes: &'a [u8],
    address: LogAddress,
}

impl LoggedRecord<'_> {
    /// `part` must be a slice of the record's bytes.
    fn address_of(&self, part: &[u8]) -> LogAddress {
        let distance = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        debug_assert!(distance + part.len() <= self.bytes.len());
        LogAddress { offset: self.address.offset + distance as u32, ..self.address }
    }
}

impl Projections {
    /// Applies the record that lies at `address`.
    pub fn apply(&mut self, bytes: &[u8], address: LogAddress) -> Result<(), Malformed> {
        self.apply_decoded(codec::decode(bytes)?, bytes, address)
    }

    /// As [`Projections::apply`], for a record that was decoded from `bytes`.
    pub fn apply_decoded(
        &mut self,
        record: Record<'_>,
        bytes: &[u8],
        address: LogAddress,
    ) -> Result<(), Malformed> {
        let Record { time, key, steps, .. } = record;
        self.backlog.size_bytes += bytes.len() as u64;
        self.backlog.since.get_or_insert(time);
        let logged = LoggedRecord { bytes, address };
        steps.into_iter().try_for_each(|step| self.apply_step(step, key, time, logged))
    }

    fn apply_step(
        &mut self,
        step: Step<'_>,
        key: KeyRef<'_>,
        time: Timestamp,
        record: LoggedRecord<'_>,
    ) -> Result<(), Malformed> {
        match step {
            Step::Start { incarnation, ttl } => {
                let head = SessionHead::new(incarnation, Position::START, time, ttl);
                self.begin_incarnation(StoredSession::new(key.into(), head));
            }
            Step::Push { entries } => {
                let sizes = self.sizes;
                self.edit(key, time, |stored, index| {
                    push(stored, &entries, record, Some(index), &sizes)
                })??;
            }
            Step::Share { changes } => {
                if changes.iter().any(|change| change.value.is_none()) {
                    self.note_removal(time);
                }
                self.index.apply_shared(key.app, key.user, changes.into_iter());
            }
            Step::Delete => {
                self.remove(key).ok_or(NO_SESSION)?;
                self.note_removal(time);
            }
            Step::Stage { incarnation, ttl, position } => {
                let head = SessionHead::new(incarnation, position, time, ttl);
                self.staged = Some(StoredSession::new(key.into(), head));
            }
            Step::PushStaged { entries } => {
                let staged = self.staged.as_mut().filter(|staged| staged.key.parts() == key);
                push(staged.ok_or(NO_SESSION)?, &entries, record, None, &self.sizes)?;
            }
            Step::Publish { updated } => {
                let staged = self.staged.take_if(|staged| staged.key.parts() == key);
                let mut stored = staged.ok_or(NO_SESSION)?;
                stored.meta.updated = updated;
                if self.sessions.contains_key(&key) {
                    self.note_removal(time);
                }
                self.begin_incarnation(stored);
            }
            Step::Cut { entry_count, event_count, updated, changes, .. } => {
                self.edit(key, time, |StoredSession { meta, state, history, .. }, _| {
                    history.truncate(entry_count);
                    state.apply(changes);
                    meta.event_count = event_count;
                    meta.updated = updated;
                    // The cut takes a position of its own, so that it changes the version.
                    meta.head.position = meta.head.position.next();
                    meta.head.revision = meta.head.position;
                })?;
                self.note_removal(time);
            }
            Step::Fork { incarnation, source_id } => {
                self.fork(key, source_id, incarnation, time)?
            }
            Step::SetTtl { ttl } => self.edit(key, time, |stored, _| stored.meta.head.ttl = ttl)?,
            Step::SetDefaultTtl { ttl } => {
                self.store_meta.default_ttl = ttl.map(|idle| DefaultTtl { idle, set_at: time });
                let deadline = |stored: &Arc<StoredSession>| {
                    Some((stored.meta.head.deadline(&self.store_meta)?, stored.key.clone()))
                };
                self.index.deadlines = self.sessions.values().filter_map(deadline).collect();
            }
            Step::EraseUser => {
                for key in self.index.forget_state(key.app, key.user) {
                    self.remove(key.parts());
                }
                self.note_removal(time);
            }
            Step::Receipt { request_id, reply_number, popped } => {
                let head = self.sessions.get(&key).map(|stored| stored.meta.head);
                let version = head.map(|head| head.version()).unwrap_or_default();
                self.remember(Receipt { request_id, time, version, reply_number, declined: None });
                if let Some(popped) = popped {
                    let entry = Entry::decode(popped.entry_bytes.to_vec().into())?;
                    self.receipts.keep_popped(request_id, Event::stored(entry, popped.position));
                }
            }
            Step::Declined { request_id, age } => {
                let (version, declined) = (Version::default(), Some(age));
                self.remember(Receipt { request_id, time, version, reply_number: 0, declined });
            }
            Step::Ordered { order } => self.store_meta.order = order,
            Step::Purged { removal_count, began } => {
                let has_later_removals = self.store_meta.removal_count > removal_count;
                self.store_meta.unpurged_since = has_later_removals.then_some(began);
            }
        }
        Ok(())
    }

    /// Keeps a receipt, and notes the time of any that has to go for it.
    pub fn remember(&mut self, receipt: Receipt) {
        if let Some(forgotten) = self.receipts.insert(receipt, &self.sizes) {
            self.store_meta.receipts_forgotten = Some(forgotten);
        }
    }

    fn begin_incarnation(&mut self, stored: StoredSession) {
        self.store_meta.last_incarnation = stored.incarnation();
        self.insert(stored);
    }

    fn fork(
        &mut self,
        key: KeyRef<'_>,
        source_id: &str,
        incarnation: Incarnation,
        time: Timestamp,
    ) -> Result<(), Malformed> {
        let source = self.sessions.get(&KeyRef { id: source_id, ..key }).ok_or(NO_SESSION)?;
        let mut fork = StoredSession { key: SessionKey::from(key), ..StoredSession::clone(source) };
        let parent = source.incarnation();
        self.new_forks.push(NewFork { key: fork.key.clone(), incarnation, parent });
        fork.meta.head.incarnation = incarnation;
        fork.meta.head.touched = time;
        fork.meta.created = time;
        fork.meta.updated = time;
        self.begin_incarnation(fork);
        Ok(())
    }

    /// Changes a session, restarts its idle time, and keeps the index in step.
    fn edit<T>(
        &mut self,
        key: KeyRef<'_>,
        time: Timestamp,
        edit: impl FnOnce(&mut StoredSession, &mut Index) -> T,
    ) -> Result<T, Malformed> {
        let stored = Arc::make_mut(self.sessions.get_mut(&key).ok_or(NO_SESSION)?);
        let before = stored.indexed_fields(&self.store_meta);
        stored.meta.head.touched = time;
        let result = edit(stored, &mut self.index);
        let after = stored.indexed_fields(&self.store_meta);
        self.index.update(&stored.key, Some(before), Some(after));
        Ok(result)
    }

    fn remove(&mut self, key: KeyRef<'_>) -> Option<()> {
        let stored = self.sessions.remove(&key)?;
        self.index.update(&stored.key, Some(stored.indexed_fields(&self.store_meta)), None);
        Some(())
    }

    /// Notes that the files hold something that a purge has to remove.
    fn note_removal(&mut self, time: Timestamp) {
        self.store_meta.removal_count += 1;
        self.store_meta.unpurged_since.get_or_insert(time);
    }
}

/// Adds entries to a session. Their shared keys are applied only if there is an `index`.
fn push(
    stored: &mut StoredSession,
    entries: &[RecordedEntry<'_>],
    record: LoggedRecord<'_>,
    mut index: Option<&mut Index>,
    sizes: &Sizes,
) -> Result<(), Malformed> {
    let StoredSession { key, meta, state, history } = stored;
    for &RecordedEntry { crc, bytes } in entries {
        let (envelope, payload) = Envelope::split(bytes)?;
        meta.head.push(envelope.kind);
        let logged = LoggedEntry {
            summary: envelope.summary(meta.head.position, bytes.len()),
            address: record.address_of(bytes),
            crc,
            payload_start: (bytes.len() - payload.len()) as u32,
        };
        history.push(logged, sizes);
        envelope.apply_own(state);
        if let Some(index) = &mut index {
            index.apply_shared(key.app(), key.user(), envelope.delta.iter().copied());
        }
        if envelope.kind.is_event() {
            meta.event_count += 1;
            meta.updated = envelope.timestamp;
        }
    }
    Ok(())
}
