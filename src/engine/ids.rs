//! Tells whether a session may already have an event id, without reading its history.

use hashbrown::HashSet;

use crate::{
    Result,
    cache::{Cache, Weigh},
    command::Checked,
    history::Shelf,
    projection::Stored,
};

/// The hashes of a session's event ids. It may also hold some that are gone: a match is only a
/// reason to look.
type Filter = HashSet<u64>;

impl Weigh for Filter {
    fn weight_bytes(&self) -> usize {
        128 + self.capacity() * 10
    }
}

/// Filters by incarnation.
pub(super) struct IdFilters(Cache<u64, Filter>);

impl IdFilters {
    pub fn new(budget_bytes: usize) -> Self {
        Self(Cache::new(budget_bytes))
    }

    /// Those of `entries` whose ids a filter has. `None` if it is not loaded.
    pub fn matches<'a>(
        &mut self,
        incarnation: u64,
        entries: &'a [Checked],
    ) -> Option<Vec<&'a Checked>> {
        self.0.with(incarnation, |filter| {
            entries.iter().filter(|new| filter.contains(&new.id_hash)).collect()
        })
    }

    pub fn add(&mut self, incarnation: u64, hashes: impl Iterator<Item = u64>) {
        self.0.with(incarnation, |filter| filter.extend(hashes));
    }

    pub fn start(&mut self, incarnation: u64, hashes: impl Iterator<Item = u64>) {
        self.0.insert(incarnation, hashes.collect());
    }

    pub fn load(&mut self, stored: &Stored, shelf: &Shelf) -> Result<()> {
        let slots = shelf.slots(&stored.history, 0..stored.history.len());
        let filter = slots.map(|slot| Ok(slot?.row.id_hash)).collect::<Result<_>>()?;
        self.0.insert(stored.incarnation(), filter);
        Ok(())
    }

    pub fn forget(&mut self, incarnation: u64) {
        self.0.remove(incarnation);
    }

    /// Evicts. Call it only between groups, when the history has every id that a filter has.
    pub fn trim(&mut self) {
        self.0.trim();
    }
}
