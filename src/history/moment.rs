//! Rebuilds what a session was at a point in its history.

use hashbrown::HashSet;

use super::{Shelf, Slot};
use crate::{
    Error, Event, Point, Result, State, Timestamp,
    model::{Change, Kind, invocation_hash, key_bits},
    projection::{History, Stored},
};

/// A session as it was after its first `entry_count` entries.
pub(crate) struct Moment {
    pub entry_count: u64,
    pub event_count: u64,
    /// The position of the last of those entries, or 0.
    pub last_position: u64,
    /// The position of the last event among them, or 0.
    pub position: u64,
    pub updated: Timestamp,
    /// The session's own state then.
    pub state: State,
    /// Its own state now.
    pub present_state: State,
}

impl Shelf {
    pub fn moment(&self, stored: &Stored, point: &Point) -> Result<Moment> {
        let history = &stored.history;
        let unknown = |what: String| Error::NotFound(format!("{what} in {}", stored.key));
        let entry_count = match point {
            Point::Start => {
                self.count_before(history, |slot| Ok(slot.row.kind != Kind::Initial))?
            }
            Point::AfterPosition(position) => {
                let count = self.count_through(history, *position)?;
                let last = self.slots(history, 0..count).next_back().transpose()?;
                let is_there =
                    |slot: Slot<'_>| slot.row.kind.is_event() && slot.row.position == *position;
                if !last.is_some_and(is_there) {
                    return Err(unknown(format!("an event at position {position}")));
                }
                count
            }
            Point::AfterEvent(id) => {
                let event = self.find(stored, [id.as_str()])?.pop();
                let event = event.ok_or_else(|| unknown(format!("event {id:?}")))?;
                self.count_through(history, event.position())?
            }
            Point::BeforeInvocation(id) => {
                let count = self.count_before(history, |slot| {
                    Ok(slot.row.kind.is_event()
                        && slot.row.invocation_hash == invocation_hash(id)
                        && self.load_event(slot)?.invocation_id() == id)
                })?;
                if count == history.len() {
                    return Err(unknown(format!("invocation {id:?}")));
                }
                count
            }
        };
        self.moment_after(stored, entry_count)
    }

    /// The last event, and the moment just before it.
    pub fn before_last(&self, stored: &Stored) -> Result<Option<(Event, Moment)>> {
        let count = stored.history.len();
        for (index, slot) in (0..count).rev().zip(self.slots(&stored.history, 0..count).rev()) {
            let slot = slot?;
            if slot.row.kind.is_event() {
                return Ok(Some((self.load_event(&slot)?, self.moment_after(stored, index)?)));
            }
        }
        Ok(None)
    }

    /// How many entries come before the first that `is_end`.
    fn count_before(
        &self,
        history: &History,
        is_end: impl Fn(&Slot<'_>) -> Result<bool>,
    ) -> Result<u64> {
        for (index, slot) in (0..).zip(self.slots(history, 0..history.len())) {
            if is_end(&slot?)? {
                return Ok(index);
            }
        }
        Ok(history.len())
    }

    fn moment_after(&self, stored: &Stored, entry_count: u64) -> Result<Moment> {
        let Stored { facts, history, state: present, .. } = stored;
        let (mut event_count, mut changed, mut has_removals) =
            (facts.event_count, HashSet::new(), false);
        // Going back is cheaper than building anew only if there is less to undo than to keep.
        let is_near = history.len() - entry_count <= entry_count;
        for slot in self.slots(history, entry_count..history.len()) {
            let slot = slot?;
            event_count = event_count.saturating_sub(slot.row.kind.is_event().into());
            if is_near && slot.row.key_bits != 0 {
                for change in self.load(&slot)?.envelope().own() {
                    has_removals |= change.value.is_none();
                    changed.insert(change.key.to_owned());
                }
            }
        }
        // Only the whole history tells where a removed key stood among the others.
        let state = if is_near && !has_removals {
            self.undo(stored, entry_count, changed)?
        } else {
            self.fold(history, entry_count)?
        };
        let is_event =
            |slot: &Result<Slot<'_>>| slot.as_ref().map_or(true, |s| s.row.kind.is_event());
        let last = self.slots(history, 0..entry_count).rfind(is_event).transpose()?;
        let (position, updated) =
            last.map_or((0, facts.created), |s| (s.row.position, s.row.timestamp));
        let last_position = self
            .slots(history, 0..entry_count)
            .next_back()
            .transpose()?
            .map_or(0, |s| s.row.position);
        Ok(Moment {
            last_position,
            entry_count,
            event_count,
            position,
            updated,
            state,
            present_state: present.clone(),
        })
    }

    /// The present state, with the `changed` keys as the first `entry_count` entries left them.
    fn undo(
        &self,
        stored: &Stored,
        entry_count: u64,
        mut changed: HashSet<String>,
    ) -> Result<State> {
        let (mut state, mut slots) =
            (stored.state.clone(), self.slots(&stored.history, 0..entry_count));
        let wanted = key_bits(changed.iter().map(String::as_str));
        while !changed.is_empty()
            && let Some(slot) = slots.next_back().transpose()?
        {
            if slot.row.key_bits & wanted != 0 {
                state.apply(
                    self.load(&slot)?
                        .envelope()
                        .own()
                        .rev()
                        .filter(|change| changed.remove(change.key)),
                );
            }
        }
        state.apply(changed.iter().map(|key| Change { key, value: None }));
        Ok(state)
    }

    /// The state that the first `entry_count` entries build.
    fn fold(&self, history: &History, entry_count: u64) -> Result<State> {
        let mut state = State::new();
        for slot in self.slots(history, 0..entry_count) {
            let slot = slot?;
            if slot.row.key_bits != 0 {
                self.load(&slot)?.envelope().apply_own(&mut state);
            }
        }
        Ok(state)
    }
}
