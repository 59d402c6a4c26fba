//! Tells whether a session may already have an event id, without reading its history.

use hashbrown::HashSet;

use crate::{
    Event, Result,
    model::{EntryHeader, IdHash, Incarnation},
    operations::{NewEntry, SessionHistory},
    primitives::{Cache, Weigh},
    storage::projection::{Record, Step},
};

/// The hashes of all of a session's event ids, those in the open group too. It may also hold some
/// that are gone, so a match is only a reason to look.
pub(super) type IdHashes = HashSet<IdHash>;

impl Weigh for IdHashes {
    fn weight_bytes(&self) -> usize {
        128 + self.capacity() * 10
    }
}

/// The id hashes of the sessions that were appended to lately.
pub(super) struct EventIds(Cache<Incarnation, IdHashes>);

impl EventIds {
    pub fn new(budget_bytes: usize) -> Self {
        Self(Cache::new(budget_bytes))
    }

    /// The ids among `entries` that the session may have. `None` if its hashes are not loaded.
    pub fn possible_repeats<'a>(
        &mut self,
        incarnation: Incarnation,
        entries: &'a [NewEntry],
    ) -> Option<Vec<&'a str>> {
        self.0.with(incarnation, |hashes| {
            entries.iter().filter(|new| hashes.contains(&new.id_hash)).map(NewEntry::id).collect()
        })
    }

    pub fn insert(&mut self, incarnation: Incarnation, hashes: IdHashes) {
        self.0.insert(incarnation, hashes);
    }

    /// Follows one command's records. `session` is the incarnation that the command found.
    pub fn note(&mut self, mut session: Option<Incarnation>, records: &[Record<'_>]) {
        for step in records.iter().flat_map(|record| &record.steps) {
            match step {
                &Step::Start { incarnation, .. } => {
                    self.0.insert(incarnation, IdHashes::new());
                    session = Some(incarnation);
                }
                Step::Push { entries } => {
                    let ids = entries.iter().map(|entry| EntryHeader::of(entry.bytes).id);
                    if let Some(session) = session {
                        self.0.with(session, |hashes| hashes.extend(ids.map(IdHash::of)));
                    }
                }
                // If a new session takes the key, its hashes are loaded when they are needed.
                Step::Delete
                | Step::Expire
                | Step::Stage { .. }
                | Step::Adopt { .. }
                | Step::Fork { .. } => {
                    if let Some(ended) = session.take() {
                        self.0.remove(ended);
                    }
                }
                Step::Share { .. }
                | Step::StageEarly { .. }
                | Step::ShiftClock { .. }
                | Step::PushStaged { .. }
                | Step::Publish { .. }
                | Step::Cut { .. }
                | Step::SetTtl { .. }
                | Step::SetDefaultTtl { .. }
                | Step::SetRetention { .. }
                | Step::SetIndexedKeys { .. }
                | Step::SaveCursor { .. }
                | Step::DeleteOfUser { .. }
                | Step::EraseUser
                | Step::Purged { .. }
                | Step::Receipt { .. }
                | Step::Ordered { .. }
                | Step::Declined { .. } => {}
            }
        }
    }

    /// Drops the hashes of idle sessions, if the budget is used up.
    pub fn evict(&mut self) {
        self.0.trim();
    }
}

/// What a session's history shows about some ids.
pub(super) struct Found {
    /// The events that have them.
    pub events: Vec<Event>,
    /// The hashes of all of the session's ids, unless the caller had those.
    pub hashes: Option<IdHashes>,
}

pub(super) fn find(history: &SessionHistory, ids: &[String], has_hashes: bool) -> Result<Found> {
    let SessionHistory { stored, files } = history;
    let mut ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let mut hashes = None;
    if !has_hashes {
        let entry_count = if stored.meta.event_count == 0 { 0 } else { stored.history.len() };
        let entries = files.entries(&stored.history, 0..entry_count);
        let all: IdHashes =
            entries.map(|entry| Ok(entry?.summary.id_hash)).collect::<Result<_>>()?;
        ids.retain(|id| all.contains(&IdHash::of(id)));
        hashes = Some(all);
    }
    let events = if ids.is_empty() { Vec::new() } else { files.events_with_ids(stored, ids)? };
    Ok(Found { events, hashes })
}
