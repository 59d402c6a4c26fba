//! Applies records to the projections. Live writes and replay both come through here.

use std::sync::Arc;

use super::{
    Backlog, Projections, Record, RecordedEntry, Step,
    projections::{NewFork, Staged},
};
use crate::{
    Event, Result, SessionKey, Timestamp, Ttl, Version,
    files::{
        log::{LogAddress, RecordError},
        tree::Reach,
    },
    model::{
        Change, Entry, Envelope, Incarnation, KeyRef, Malformed, Position, RequestId, Sequence,
        Sizes, WriteMark, codec,
        feed::{RunId, Topic},
    },
    storage::{
        history::FileSet,
        stored::{
            AppRetention, Consumer, DefaultTtl, LoggedEntry, Marker, MarkerKind, OwnerRef, Receipt,
            SessionHead, StoredSession,
        },
    },
};

const NO_SESSION: Malformed = Malformed("a record refers to a session that does not exist");

/// What all steps of a record share.
#[derive(Clone, Copy)]
struct LoggedRecord<'a> {
    bytes: &'a [u8],
    address: LogAddress,
    key: KeyRef<'a>,
    time: Timestamp,
    sequence: Sequence,
}

impl LoggedRecord<'_> {
    fn mark(&self) -> WriteMark {
        WriteMark::new(self.sequence, self.time)
    }

    /// `part` must be a slice of the record's bytes.
    fn address_of(&self, part: &[u8]) -> LogAddress {
        let distance = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        debug_assert!(distance + part.len() <= self.bytes.len());
        LogAddress { offset: self.address.offset + distance as u32, ..self.address }
    }
}

impl Projections {
    /// Applies the record that lies at `address`. The sessions that it needs must have been loaded.
    pub fn apply(&mut self, bytes: &[u8], address: LogAddress) -> Result<(), Malformed> {
        self.apply_decoded(codec::decode(bytes)?, bytes, address)
    }

    /// As [`Projections::apply`], loading what the record needs from `files`.
    pub fn replay(
        &mut self,
        bytes: &[u8],
        address: LogAddress,
        files: &FileSet,
    ) -> Result<(), RecordError> {
        let record = codec::decode(bytes)?;
        self.load_for(&record, files)?;
        Ok(self.apply_decoded(record, bytes, address)?)
    }

    /// Loads the sessions that a record needs.
    pub fn load_for(&mut self, record: &Record<'_>, files: &FileSet) -> Result<()> {
        let is_new = matches!(record.steps.first(), Some(Step::Start { .. } | Step::Fork { .. }));
        let sources = record.steps.iter().filter_map(|step| match *step {
            Step::Fork { source_id, .. } => Some((KeyRef { id: source_id, ..record.key }, false)),
            Step::DeleteOfUser { user } => Some((KeyRef { user, ..record.key }, false)),
            _ => None,
        });
        for (key, is_new) in sources.chain([(record.key, is_new)]) {
            if self.loaded_session(key).is_none() {
                let (key, lookup) = (SessionKey::from(key), self.lookup(files, Reach::Disk));
                let loaded =
                    if is_new { lookup.load_as_missing(&key)? } else { lookup.load(&key)? };
                self.add_loaded(&key, loaded);
            }
        }
        Ok(())
    }

    /// As [`Projections::apply`], for a record that was decoded from `bytes`.
    pub fn apply_decoded(
        &mut self,
        record: Record<'_>,
        bytes: &[u8],
        address: LogAddress,
    ) -> Result<(), Malformed> {
        let Record { time, key, steps, .. } = record;
        self.overlay.backlog.size_bytes += bytes.len() as u64;
        self.overlay.backlog.since.get_or_insert(time);
        // Replicas that have migrated at different moments agree on the order, and so on this.
        let order = if let Some(Step::Ordered { order }) = steps.last() { order.0 } else { 0 };
        let sequence = Sequence(self.store_meta.last_sequence.0.saturating_add(1).max(order));
        let logged = LoggedRecord { bytes, address, key, time, sequence };
        if steps.iter().any(Step::shows_in_reads) {
            self.note_write(logged, order > 0);
        }
        if steps.iter().any(Step::touches_user) {
            self.overlay.touch_owner(OwnerRef::user_of(key), self.store_meta.unshifted(time));
        }
        steps.into_iter().try_for_each(|step| self.apply_step(step, logged))
    }

    fn note_write(&mut self, record: LoggedRecord<'_>, is_ordered: bool) {
        let LoggedRecord { key, time, sequence, address, .. } = record;
        self.store_meta.last_sequence = sequence;
        let key = self.overlay.shared_key(key);
        self.overlay.journal.note_write(sequence, key, self.sizes.recent_writes);
        if is_ordered {
            // A cluster loses no write, and each of its nodes has segments of its own.
            self.store_meta.runs.begin(sequence, RunId::default());
        } else if self.last_segment.replace(address.segment) != Some(address.segment) {
            self.store_meta.runs.begin(sequence, RunId::of(time));
        }
    }

    fn apply_step(&mut self, step: Step<'_>, record: LoggedRecord<'_>) -> Result<(), Malformed> {
        let (LoggedRecord { key, time, .. }, sizes) = (record, self.sizes);
        match step {
            Step::Start { incarnation, ttl } => {
                let stored = self.empty_session(record, incarnation, Position::START, ttl);
                self.begin_incarnation(stored, record);
            }
            Step::Push { entries } => {
                let pushed = |stored: &mut _, backlog: &mut _| {
                    push(stored, &entries, record, backlog, &sizes)
                };
                let shared = self.edit(record, pushed)??;
                if !shared.is_empty() {
                    self.apply_shared(record, &shared);
                }
            }
            Step::Share { changes } => {
                if changes.iter().any(|change| change.value.is_none()) {
                    self.note_removal(time);
                }
                self.apply_shared(record, &changes);
            }
            Step::Delete => self.delete(key, record, MarkerKind::Deleted).ok_or(NO_SESSION)?,
            Step::Expire => self.delete(key, record, MarkerKind::Expired).ok_or(NO_SESSION)?,
            Step::DeleteOfUser { user } => {
                _ = self.delete(KeyRef { user, ..key }, record, MarkerKind::Deleted)
            }
            Step::Stage { incarnation, ttl, position } => {
                self.stage(record, incarnation, position, ttl)
            }
            Step::StageEarly { position } => {
                self.stage(record, Incarnation::default(), position, Ttl::Default)
            }
            Step::PushStaged { entries } => {
                let staged = &mut self.staged.get_mut(&key).ok_or(NO_SESSION)?.stored;
                push(staged, &entries, record, &mut self.overlay.backlog, &sizes)?;
            }
            Step::Adopt { incarnation, ttl } => {
                let meta = &mut self.staged.get_mut(&key).ok_or(NO_SESSION)?.stored.meta;
                meta.head = SessionHead {
                    incarnation,
                    ttl,
                    touched: self.store_meta.unshifted(time),
                    ..meta.head
                };
                meta.family = incarnation;
            }
            Step::Publish { updated } => {
                let mut stored = self.staged.remove(&key).ok_or(NO_SESSION)?.stored;
                stored.meta.updated = updated;
                let head = &mut stored.meta.head;
                head.put_update =
                    Some(self.store_meta.unshifted(updated)).filter(|time| *time < head.touched);
                self.begin_incarnation(stored, record);
            }
            Step::Cut { entry_count, last_position: kept, event_count, updated, changes } => {
                let meta =
                    self.edit(record, |StoredSession { meta, state, history, .. }, backlog| {
                        history.truncate(entry_count);
                        backlog.add_memory(
                            changes.iter().map(|change| state.growth_bytes(change)).sum(),
                        );
                        state.apply(changes);
                        meta.event_count = event_count;
                        meta.shared_entry_count = meta.shared_entry_count.min(entry_count);
                        meta.updated = updated;
                        // The cut takes a position of its own, so that it changes the version.
                        meta.head.position = meta.head.position.next();
                        meta.head.revision = meta.head.position;
                        meta.head.last_cut = meta.head.position;
                        *meta
                    })?;
                // The cut of a fork at a point removes nothing that the feed has given for the fork.
                if meta.first_write != record.sequence {
                    let SessionHead { incarnation, position, .. } = meta.head;
                    let rewound = MarkerKind::Rewound { incarnation, position, kept };
                    self.add_marker(Topic::session(self.overlay.shared_key(key)), record, rewound);
                }
                self.note_removal(time);
            }
            Step::Fork { incarnation, source_id } => self.fork(record, source_id, incarnation)?,
            Step::SetTtl { ttl } => self.edit(record, |stored, _| stored.meta.head.ttl = ttl)?,
            Step::SetDefaultTtl { ttl } => {
                let set_at = self.store_meta.unshifted(time);
                self.store_meta.default_ttl = ttl.map(|idle| DefaultTtl { idle, set_at });
            }
            Step::SetRetention { retention } => {
                let set_at = self.store_meta.unshifted(time);
                Arc::make_mut(&mut self.store_meta.retentions)
                    .insert(key.app.into(), AppRetention { retention, set_at });
            }
            Step::ShiftClock { seconds } => self.store_meta.clock_shift_seconds += seconds,
            Step::EraseUser => {
                self.overlay.erase_user(key, &mut self.store_meta.totals);
                self.add_marker(Topic::owner(key.app, Some(key.user)), record, MarkerKind::Erased);
                self.note_removal(time);
            }
            Step::SetIndexedKeys { keys } => {
                let by_app = Arc::make_mut(&mut self.store_meta.indexed_keys);
                by_app.insert(key.app.into(), keys);
                by_app.retain(|_, keys| !keys.is_empty());
                self.overlay.set_indexed_keys(key.app, self.store_meta.indexed_keys.clone());
            }
            Step::SaveCursor { app, consumer, cursor } => {
                let consumers = Arc::make_mut(&mut self.store_meta.consumers);
                let name = (app.map(String::from), consumer.into());
                match cursor {
                    Some(_) => consumers.insert(name, Consumer { cursor, saved: time }),
                    None => consumers.remove(&name),
                };
            }
            Step::Receipt { request_id, reply_number, popped } => {
                let version = self.overlay.session(key).map(|stored| stored.meta.head.version());
                let receipt = self.new_receipt(request_id, time);
                self.insert_receipt(Receipt {
                    version: version.unwrap_or_default(),
                    reply_number,
                    ..receipt
                });
                if let Some(popped) = popped {
                    let entry = Entry::decode(popped.entry_bytes.to_vec().into())?;
                    self.receipts.keep_popped(request_id, Event::stored(entry, popped.position));
                }
            }
            Step::Declined { request_id, age } => {
                let receipt = self.new_receipt(request_id, time);
                self.insert_receipt(Receipt { declined: Some(age), ..receipt });
            }
            Step::Ordered { order } => self.store_meta.order = order,
            Step::Purged { removal_count, began } => {
                let has_later_removals = self.store_meta.removal_count > removal_count;
                self.store_meta.unpurged_since = has_later_removals.then_some(began);
            }
        }
        Ok(())
    }

    /// `None` if the session does not exist.
    fn delete(
        &mut self,
        key: KeyRef<'_>,
        record: LoggedRecord<'_>,
        marker_kind: fn(Incarnation) -> MarkerKind,
    ) -> Option<()> {
        let key = self.overlay.session(key)?.key.clone();
        let deleted = self.overlay.replace(&key, None, &mut self.store_meta.totals)?;
        self.add_marker(Topic::session(key), record, marker_kind(deleted));
        self.note_removal(record.time);
        Some(())
    }

    fn apply_shared(&mut self, record: LoggedRecord<'_>, changes: &[Change<'_>]) {
        let (written, totals) = (record.mark(), &mut self.store_meta.totals);
        for emptied in self.overlay.apply_shared(record.key, changes, written, totals) {
            self.add_marker(emptied, record, MarkerKind::Emptied);
            self.store_meta.unpurged_since.get_or_insert(record.time);
        }
    }

    fn add_marker(&mut self, topic: Topic, record: LoggedRecord<'_>, kind: MarkerKind) {
        self.overlay.backlog.add_memory(size_of::<(Topic, Marker)>() + topic.key.size_bytes());
        let LoggedRecord { sequence, time, .. } = record;
        self.overlay.journal.add_marker(topic, Marker { sequence, time, kind });
    }

    fn new_receipt(&mut self, request_id: RequestId, time: Timestamp) -> Receipt {
        let clock_millis = self.store_meta.receipt_clock.advance(time);
        let version = Version::default();
        Receipt { request_id, time, clock_millis, version, reply_number: 0, declined: None }
    }

    fn empty_session(
        &self,
        LoggedRecord { key, time, .. }: LoggedRecord<'_>,
        incarnation: Incarnation,
        position: Position,
        ttl: Ttl,
    ) -> StoredSession {
        let head = SessionHead::new(incarnation, position, self.store_meta.unshifted(time), ttl);
        StoredSession::new(self.overlay.shared_key(key), head, time)
    }

    fn stage(
        &mut self,
        record: LoggedRecord<'_>,
        incarnation: Incarnation,
        position: Position,
        ttl: Ttl,
    ) {
        let stored = self.empty_session(record, incarnation, position, ttl);
        if self.staged.insert(stored.key.clone(), Staged { stored, start: position }).is_some() {
            self.note_removal(record.time);
        }
    }

    fn begin_incarnation(&mut self, mut stored: StoredSession, record: LoggedRecord<'_>) {
        self.store_meta.last_incarnation = stored.incarnation();
        stored.meta.first_write = record.sequence;
        stored.meta.last_write = record.sequence;
        let key = stored.key.clone();
        if let Some(old) = self.overlay.replace(&key, Some(stored), &mut self.store_meta.totals) {
            self.add_marker(Topic::session(key), record, MarkerKind::Deleted(old));
            self.note_removal(record.time);
        }
    }

    fn fork(
        &mut self,
        record: LoggedRecord<'_>,
        source_id: &str,
        incarnation: Incarnation,
    ) -> Result<(), Malformed> {
        let LoggedRecord { key, time, .. } = record;
        let share = |source: &mut StoredSession, _: &mut Backlog| {
            source.meta.shared_entry_count = source.history.len();
            source.clone()
        };
        let source =
            self.overlay.edit(KeyRef { id: source_id, ..key }, &mut self.store_meta.totals, share);
        let mut fork =
            StoredSession { key: self.overlay.shared_key(key), ..source.ok_or(NO_SESSION)? };
        self.new_forks.push(NewFork {
            key: fork.key.clone(),
            incarnation,
            parent: fork.incarnation(),
        });
        fork.meta.head.incarnation = incarnation;
        fork.meta.head.touch(self.store_meta.unshifted(time));
        fork.meta.created = time;
        fork.meta.updated = time;
        let forked = MarkerKind::Forked { incarnation, source_id: source_id.into() };
        self.add_marker(Topic::session(fork.key.clone()), record, forked);
        self.begin_incarnation(fork, record);
        Ok(())
    }

    /// Changes the record's session, and restarts its idle time.
    fn edit<T>(
        &mut self,
        record: LoggedRecord<'_>,
        edit: impl FnOnce(&mut StoredSession, &mut Backlog) -> T,
    ) -> Result<T, Malformed> {
        let touched = self.store_meta.unshifted(record.time);
        let edited =
            self.overlay.edit(record.key, &mut self.store_meta.totals, |stored, backlog| {
                stored.meta.head.touch(touched);
                stored.meta.last_write = record.sequence;
                edit(stored, backlog)
            });
        edited.ok_or(NO_SESSION)
    }

    /// Drops what puts have staged and not published. The log still has that, until a purge.
    pub fn abandon_puts(&mut self) {
        let began = self.staged.drain().map(|(_, staged)| staged.stored.meta.created).min();
        began.into_iter().for_each(|time| self.note_removal(time));
    }

    /// Notes that the files hold something that a purge has to remove.
    fn note_removal(&mut self, time: Timestamp) {
        self.store_meta.removal_count += 1;
        self.store_meta.unpurged_since.get_or_insert(time);
    }
}

/// Adds entries to a session, and returns their changes of `app:` and `user:` keys.
fn push<'a>(
    StoredSession { meta, state, history, .. }: &mut StoredSession,
    entries: &[RecordedEntry<'a>],
    record: LoggedRecord<'_>,
    backlog: &mut Backlog,
    sizes: &Sizes,
) -> Result<Vec<Change<'a>>, Malformed> {
    let written = record.mark();
    let mut shared = Vec::new();
    for &RecordedEntry { crc, bytes } in entries {
        let (envelope, payload) = Envelope::split(bytes)?;
        meta.head.push(envelope.kind);
        let logged = LoggedEntry {
            summary: envelope.summary(meta.head.position, bytes.len(), written),
            address: record.address_of(bytes),
            crc,
            payload_start: (bytes.len() - payload.len()) as u32,
        };
        history.push(logged, sizes);
        let growth_bytes = envelope.own_changes().map(|change| state.growth_bytes(&change));
        backlog.add_memory(size_of::<LoggedEntry>() + growth_bytes.sum::<usize>());
        envelope.apply_own(state);
        shared.extend(envelope.delta.iter().filter(|change| change.scope().is_shared()));
        if envelope.kind.is_event() {
            meta.event_count += 1;
            meta.updated = envelope.timestamp;
        }
    }
    Ok(shared)
}
