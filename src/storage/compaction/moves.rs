//! Where a sweep has moved slots to.

use std::collections::BTreeMap;

use crate::files::{PackNumber, pack::Extent};

/// Each run of slots that has moved, by its old pack and its old first slot.
#[derive(Default)]
pub(crate) struct Moves(BTreeMap<(PackNumber, u32), Extent>);

impl Moves {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that one slot has moved. Those of one pack must be added in order.
    pub(super) fn add(&mut self, pack: PackNumber, slot: u32, copy: Extent) {
        if let Some((&(old_pack, old_first), last)) = self.0.range_mut(..(pack, slot)).next_back()
            && (old_pack, old_first + last.slot_count) == (pack, slot)
            && (last.pack, last.slots().end) == (copy.pack, copy.first_slot)
        {
            last.slot_count += 1;
        } else {
            self.0.insert((pack, slot), copy);
        }
    }

    /// The extents that now hold what `extents` held. `None` if nothing of them has moved.
    pub fn apply(&self, extents: &[Extent]) -> Option<Vec<Extent>> {
        if extents.iter().all(|extent| self.overlapping(extent).next().is_none()) {
            return None;
        }
        let mut result = Vec::with_capacity(extents.len());
        let mut push = |pack, first_slot, slot_count| {
            if slot_count > 0 {
                Extent { pack, first_slot, slot_count }.push_onto(&mut result);
            }
        };
        for extent in extents {
            let (mut next, end) = (extent.first_slot, extent.slots().end);
            for (old_first, copy) in self.overlapping(extent) {
                let (from, to) = (old_first.max(next), end.min(old_first + copy.slot_count));
                push(extent.pack, next, from - next);
                push(copy.pack, copy.first_slot + (from - old_first), to - from);
                next = to;
            }
            push(extent.pack, next, end - next);
        }
        Some(result)
    }

    /// The moved runs that have some of an extent's slots, in order, each after its old first slot.
    fn overlapping(&self, extent: &Extent) -> impl Iterator<Item = (u32, &Extent)> {
        let Extent { pack, first_slot, .. } = *extent;
        let before = self.0.range((pack, 0)..(pack, first_slot)).next_back();
        let before =
            before.filter(|((_, old_first), copy)| old_first + copy.slot_count > first_slot);
        let within = self.0.range((pack, first_slot)..(pack, extent.slots().end));
        before.into_iter().chain(within).map(|((_, old_first), copy)| (*old_first, copy))
    }
}
