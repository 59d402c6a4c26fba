//! Picks events out of a history, at a cost that follows what is picked.

use hashbrown::HashMap;

use super::{Shelf, Slot};
use crate::{
    Event, Result, Timestamp,
    model::id_hash,
    op::{Get, Limit},
    projection::{History, Stored},
};

impl Shelf {
    /// The events that `get` asks for, among the first `entry_count` entries.
    pub fn window(&self, stored: &Stored, get: &Get, entry_count: u64) -> Result<Vec<Event>> {
        let history = &stored.history;
        let start = match get.after {
            Some(after) if after >= stored.facts.head.version.revision => return Ok(Vec::new()),
            Some(after) => self.count_through(history, after)?,
            None => 0,
        };
        let end = match get.before {
            Some(before) => self.count_through(history, before.saturating_sub(1))?.min(entry_count),
            None => entry_count,
        };
        let since = get.since.unwrap_or(Timestamp::MIN);
        let is_wanted = |slot: &Slot<'_>| slot.row.kind.is_event() && slot.row.timestamp >= since;
        let slots = self.slots_in(history, start..end, since);
        let slots = slots.filter(|slot| slot.as_ref().map_or(true, is_wanted));
        let load = |slot: Result<Slot<'_>>| self.load_event(&slot?);
        match get.limit {
            Limit::All => slots.map(load).collect(),
            Limit::First(count) => slots.take(count).map(load).collect(),
            Limit::Last(count) => {
                let mut events = slots.rev().take(count).map(load).collect::<Result<Vec<_>>>()?;
                events.reverse();
                Ok(events)
            }
        }
    }

    /// How many entries have `position` or an earlier one.
    pub fn count_through(&self, history: &History, position: u64) -> Result<u64> {
        let (mut low, mut high) = (0, history.len());
        while low < high {
            let middle = low.midpoint(high);
            let slot = self.slots(history, middle..middle + 1).next().transpose()?;
            if slot.is_some_and(|slot| slot.row.position <= position) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// The events that have these ids. It searches rows from the newest, and reads only matches.
    pub fn find<'a>(
        &self,
        history: &History,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<HashMap<&'a str, Event>> {
        let (mut missing, mut found) = (HashMap::<u64, Vec<&str>>::new(), HashMap::new());
        ids.into_iter().for_each(|id| missing.entry(id_hash(id)).or_default().push(id));
        let mut slots = self.slots(history, 0..history.len()).rev();
        while !missing.is_empty()
            && let Some(slot) = slots.next().transpose()?
        {
            if let Some(ids) =
                missing.get_mut(&slot.row.id_hash).filter(|_| slot.row.kind.is_event())
            {
                let event = self.load_event(&slot)?;
                found.extend(
                    ids.extract_if(.., |id| *id == event.id()).map(|id| (id, event.clone())),
                );
                if ids.is_empty() {
                    missing.remove(&slot.row.id_hash);
                }
            }
        }
        Ok(found)
    }
}
