//! Picks events out of a history, at a cost that follows what is picked.

use hashbrown::HashSet;

use super::{Shelf, Slot};
use crate::{
    Event, Result, Timestamp,
    model::{id_hash, invocation_hash},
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
        let ids: Option<HashSet<&str>> =
            get.ids.as_ref().map(|ids| ids.iter().map(String::as_str).collect());
        let hashes: Option<HashSet<u64>> =
            ids.as_ref().map(|ids| ids.iter().map(|id| id_hash(id)).collect());
        let invocation = get.invocation_id.as_deref().map(invocation_hash);
        let may_be_wanted = |Slot { row, .. }: &Slot<'_>| {
            row.kind.is_event()
                && row.timestamp >= since
                && invocation.is_none_or(|hash| hash == row.invocation_hash)
                && hashes.as_ref().is_none_or(|hashes| hashes.contains(&row.id_hash))
        };
        let is_wanted = |event: &Event| {
            get.invocation_id.as_ref().is_none_or(|id| id == event.invocation_id())
                && ids.as_ref().is_none_or(|ids| ids.contains(event.id()))
        };
        let slots = self
            .slots_in(history, start..end, since)
            .filter(|slot| slot.as_ref().map_or(true, may_be_wanted));
        if ids.is_none() && invocation.is_none() {
            if get.limit == Limit::All && get.since.is_none() {
                history
                    .extents_in(start..end)
                    .into_iter()
                    .for_each(|extent| self.packs[&extent.pack].read_ahead(extent.slots()));
            }
            return self.load_events(&pick(slots, get.limit)?);
        }
        let events = slots
            .map(|slot| self.load_event(&slot?))
            .filter(|event| event.as_ref().map_or(true, is_wanted));
        // Ids are unique and most often recent, so a search for them runs backwards and stops early.
        let most = ids.as_ref().map_or(usize::MAX, HashSet::len);
        let limit = match get.limit {
            Limit::All => Limit::Last(most),
            Limit::First(count) => Limit::First(count.min(most)),
            Limit::Last(count) => Limit::Last(count.min(most)),
        };
        pick(events, limit)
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

    /// The events that have these ids.
    pub fn find<'a>(
        &self,
        stored: &Stored,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Event>> {
        let ids = Some(ids.into_iter().map(String::from).collect());
        self.window(stored, &Get { ids, ..Get::whole(stored.key.clone()) }, stored.history.len())
    }
}

/// The items that `limit` asks for, in order. It looks at no others.
fn pick<T>(mut items: impl DoubleEndedIterator<Item = Result<T>>, limit: Limit) -> Result<Vec<T>> {
    let mut picked = Vec::with_capacity(16);
    let keep = |item: Result<T>| item.map(|item| picked.push(item));
    match limit {
        Limit::All => items.try_for_each(keep)?,
        Limit::First(count) => items.take(count).try_for_each(keep)?,
        Limit::Last(count) => {
            items.rev().take(count).try_for_each(keep)?;
            picked.reverse();
        }
    }
    Ok(picked)
}
