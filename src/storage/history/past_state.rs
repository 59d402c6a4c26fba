//! Rebuilds what a session was at a point in its history.

use hashbrown::HashSet;

use super::{EntryRef, FileSet};
use crate::{
    Error, Event, Point, Result, State, StoredPatch, Timestamp,
    model::{Change, EntryKind, EntrySummary, InvocationHash, KeyBits, Position},
    storage::stored::{History, StoredSession},
};

/// A session as it was after its first `entry_count` entries.
pub(crate) struct PastState {
    pub entry_count: u64,
    pub event_count: u64,
    /// The position of the last of those entries.
    pub last_position: Position,
    /// The position of the last event among them.
    pub revision: Position,
    pub updated: Timestamp,
    /// The session's own state then.
    pub state: State,
    /// Its own state now.
    pub present_state: State,
}

impl FileSet {
    pub fn past_state(&self, stored: &StoredSession, point: &Point) -> Result<PastState> {
        self.state_after(stored, self.entry_count_at(stored, point)?)
    }

    /// The session's initial state and its patches, in order, up to a point or else up to the present.
    pub fn patches(&self, stored: &StoredSession, at: Option<&Point>) -> Result<Vec<StoredPatch>> {
        let mut patches = Vec::new();
        for found in self.entries_before(stored, at)? {
            let found = found?;
            if !found.summary.kind.is_event() {
                patches.push(self.load_patch(&found)?);
            }
        }
        Ok(patches)
    }

    /// Reads an entry that is no event.
    pub fn load_patch(&self, found: &EntryRef<'_>) -> Result<StoredPatch> {
        let EntrySummary { kind, position, timestamp, .. } = found.summary;
        let entry = self.load(found)?;
        let (envelope, mut set) = (entry.envelope(), State::new());
        envelope.apply_own(&mut set);
        let removals = envelope.own_changes().filter(|change| change.value.is_none());
        let removed = removals.map(|change| change.key.into()).collect();
        let is_initial = kind == EntryKind::Initial;
        Ok(StoredPatch { position: position.0, timestamp, is_initial, removed, set })
    }

    /// The last event, and the session as it was just before that.
    pub fn last_event(&self, stored: &StoredSession) -> Result<Option<(Event, PastState)>> {
        let indexes = 0..stored.history.len();
        let entries = self.entries(&stored.history, indexes.clone());
        for (index, entry) in indexes.rev().zip(entries.rev()) {
            let entry = entry?;
            if entry.summary.kind.is_event() {
                return Ok(Some((self.load_event(&entry)?, self.state_after(stored, index)?)));
            }
        }
        Ok(None)
    }

    /// The entries before a point, or all of them.
    pub fn entries_before<'a>(
        &'a self,
        stored: &'a StoredSession,
        point: Option<&Point>,
    ) -> Result<impl Iterator<Item = Result<EntryRef<'a>>> + use<'a>> {
        let count =
            point.map_or(Ok(stored.history.len()), |point| self.entry_count_at(stored, point))?;
        Ok(self.entries(&stored.history, 0..count))
    }

    /// How many entries come before `point`.
    fn entry_count_at(&self, stored: &StoredSession, point: &Point) -> Result<u64> {
        let history = &stored.history;
        let not_found = |what: String| Error::NotFound(format!("{what} in {}", stored.key));
        match point {
            Point::Start => {
                self.count_before(history, |entry| Ok(entry.summary.kind != EntryKind::Initial))
            }
            Point::Time(time) => self.count_before(history, |EntryRef { summary, .. }| {
                Ok(summary.kind != EntryKind::Initial && summary.timestamp > *time)
            }),
            &Point::AfterPosition(position) => {
                let count = self.count_through(history, Position(position))?;
                let last = self.entries(history, 0..count).next_back().transpose()?;
                let is_there = last.is_some_and(|EntryRef { summary, .. }| {
                    summary.kind.is_event() && summary.position == Position(position)
                });
                if !is_there {
                    return Err(not_found(format!("an event at position {position}")));
                }
                Ok(count)
            }
            Point::AfterEvent(id) => {
                let event = self.events_with_ids(stored, [id.as_str()])?.pop();
                let event = event.ok_or_else(|| not_found(format!("event {id:?}")))?;
                self.count_through(history, event.position)
            }
            Point::BeforeInvocation(id) => {
                let hash = InvocationHash::of(id);
                let count = self.count_before(history, |entry| {
                    Ok(entry.summary.kind.is_event()
                        && entry.summary.invocation_hash == hash
                        && self.load_event(entry)?.invocation_id() == id)
                })?;
                if count == history.len() {
                    return Err(not_found(format!("invocation {id:?}")));
                }
                Ok(count)
            }
        }
    }

    /// How many entries come before the first that `is_end`.
    fn count_before(
        &self,
        history: &History,
        is_end: impl Fn(&EntryRef<'_>) -> Result<bool>,
    ) -> Result<u64> {
        for (index, entry) in (0..).zip(self.entries(history, 0..history.len())) {
            if is_end(&entry?)? {
                return Ok(index);
            }
        }
        Ok(history.len())
    }

    fn state_after(&self, stored: &StoredSession, entry_count: u64) -> Result<PastState> {
        let StoredSession { meta, history, .. } = stored;
        // Going back is cheaper than building anew only if there is less to undo than to keep.
        let is_near = history.len() - entry_count <= entry_count;
        let mut event_count = meta.event_count;
        let mut changed_keys = HashSet::new();
        let mut has_removals = false;
        for later in self.entries(history, entry_count..history.len()) {
            let later = later?;
            event_count = event_count.saturating_sub(later.summary.kind.is_event().into());
            if is_near && !later.summary.own_keys.is_empty() {
                for change in self.load(&later)?.envelope().own_changes() {
                    has_removals |= change.value.is_none();
                    changed_keys.insert(change.key.to_owned());
                }
            }
        }
        // Only the whole history tells where a removed key stood among the others.
        let state = if is_near && !has_removals {
            self.undo_changes(stored, entry_count, changed_keys)?
        } else {
            self.build_state(history, entry_count)?
        };
        let kept = || self.entries(history, 0..entry_count);
        let last_entry = kept().next_back().transpose()?;
        let last_event = kept()
            .rfind(|entry| entry.as_ref().map_or(true, |entry| entry.summary.kind.is_event()))
            .transpose()?;
        Ok(PastState {
            entry_count,
            event_count,
            last_position: last_entry.map_or(Position::START, |entry| entry.summary.position),
            revision: last_event.map_or(Position::START, |event| event.summary.position),
            updated: last_event.map_or(meta.created, |event| event.summary.timestamp),
            state,
            present_state: stored.state.clone(),
        })
    }

    /// The present state, with `keys` as the first `entry_count` entries left them.
    fn undo_changes(
        &self,
        stored: &StoredSession,
        entry_count: u64,
        mut keys: HashSet<String>,
    ) -> Result<State> {
        let mut state = stored.state.clone();
        let mut kept = self.entries(&stored.history, 0..entry_count);
        let wanted = KeyBits::of(keys.iter().map(String::as_str));
        // Going backwards, the first change of each key is the one that counts.
        while !keys.is_empty()
            && let Some(entry) = kept.next_back().transpose()?
        {
            if entry.summary.own_keys.may_overlap(wanted) {
                let entry = self.load(&entry)?;
                let envelope = entry.envelope();
                state.apply(envelope.own_changes().rev().filter(|change| keys.remove(change.key)));
            }
        }
        // The keys that are left did not exist yet.
        state.apply(keys.iter().map(|key| Change { key, value: None }));
        Ok(state)
    }

    /// The state that the first `entry_count` entries build.
    fn build_state(&self, history: &History, entry_count: u64) -> Result<State> {
        let mut state = State::new();
        for entry in self.entries(history, 0..entry_count) {
            let entry = entry?;
            if !entry.summary.own_keys.is_empty() {
                self.load(&entry)?.envelope().apply_own(&mut state);
            }
        }
        Ok(state)
    }
}
