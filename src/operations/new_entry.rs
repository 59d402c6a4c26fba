//! Entries on their way into a session's history.

use hashbrown::HashMap;

use crate::{
    Error, Event, Result, Scope, SessionKey, Timestamp,
    model::{Change, Entry, EntryKind, IdHash, Position, limits},
    primitives::split_by_size,
    storage::projection::RecordedEntry,
};

/// A state larger than this is spread over several entries.
const STATE_ENTRY_BYTES: usize = 1 << 20;

/// An entry with its hashes, which the caller computes to keep that work off the committer.
pub(crate) struct NewEntry {
    pub entry: Entry,
    pub id_hash: IdHash,
    crc: u32,
}

impl NewEntry {
    pub(super) fn new(entry: Entry) -> Self {
        Self { id_hash: IdHash::of(entry.header().id), crc: crc32fast::hash(entry.bytes()), entry }
    }

    /// Checks events, and leaves out partial ones and repeats.
    pub(super) fn of_events(key: &SessionKey, events: &[Event]) -> Result<Vec<Self>> {
        let mut entries = Vec::with_capacity(events.len());
        let mut seen = HashMap::<&str, &Event>::new();
        for event in events.iter().filter(|event| !event.is_partial()) {
            let (id, invocation_id) = (event.id(), event.invocation_id());
            limits::check_id("event id", id)?;
            limits::check_id("invocation id", invocation_id)?;
            limits::check_size("event", event.size_bytes())?;
            if id.is_empty() {
                return Err(Error::invalid("an event's id must not be empty"));
            }
            // Most appends have one event, and then the map is never allocated.
            let earlier = if events.len() > 1 { seen.insert(id, event) } else { None };
            match earlier {
                None => entries.push(Self::new(event.entry().into_owned())),
                Some(earlier) if earlier == event => {}
                Some(_) => return Err(Error::EventIdReused { key: key.clone(), id: id.into() }),
            }
        }
        Ok(entries)
    }

    /// The entries that make those of `changes` that are in the session's own scope.
    pub(super) fn of_state<'a>(
        kind: EntryKind,
        now: Timestamp,
        changes: impl IntoIterator<Item = Change<'a>>,
    ) -> Result<Vec<Self>> {
        let own: Vec<_> = changes.into_iter().filter(|c| c.scope() == Scope::Session).collect();
        own.iter().try_for_each(|change| limits::check_size("state value", change.size_bytes()))?;
        let parts = split_by_size(&own, STATE_ENTRY_BYTES, Change::size_bytes);
        Ok(parts.map(|part| Self::new(Entry::of_state(kind, now, part.to_vec()))).collect())
    }

    pub fn id(&self) -> &str {
        self.entry.header().id
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.entry.bytes().len()
    }

    /// The entry as a step holds it.
    pub(super) fn recorded(&self) -> RecordedEntry<'_> {
        RecordedEntry { crc: self.crc, bytes: self.entry.bytes() }
    }

    pub(super) fn is_same_as(&self, event: &Event) -> bool {
        Event::stored(self.entry.clone(), Position::START) == *event
    }
}

pub(super) fn total_bytes(entries: &[NewEntry]) -> usize {
    entries.iter().map(NewEntry::size_bytes).sum()
}

/// The entries as a step holds them.
pub(super) fn recorded(entries: &[NewEntry]) -> Vec<RecordedEntry<'_>> {
    entries.iter().map(NewEntry::recorded).collect()
}
