//! Finds out which slots of the packs, and which pieces, the catalog still refers to.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use hashbrown::HashSet;

use super::{Catalog, StoredKeys, StoredState, StoredValue};
use crate::{
    Error, Result,
    files::{
        PackNumber,
        pack::{Block, Content, Extent, Pack},
        tree::Direction,
    },
    storage::{
        keys::{self, Subject},
        piece::{LargeEntry, PieceId},
    },
};

pub(crate) struct Marks {
    /// The slots in use of each pack that has some, or else why they are unknown.
    pub packs: BTreeMap<PackNumber, Result<FixedBitSet>>,
    pieces: HashSet<PieceId>,
    /// The first damage that may hide references to pieces. All of those then count as in use.
    pub damage: Option<Error>,
    pub has_unused_pieces: bool,
}

impl Marks {
    pub fn is_in_use(&self, piece: &PieceId) -> bool {
        self.damage.is_some() || self.pieces.contains(piece)
    }

    /// The blocks of a pack, each with how many of its slots are in use.
    pub fn blocks<'a>(&self, pack: &'a Pack) -> Result<Vec<(&'a Block, u32)>> {
        let slots = self.packs.get(&pack.reference.number).map(Result::as_ref);
        let slots = slots.transpose().map_err(Error::clone)?;
        let count = |block: &Block| {
            let range = block.slots().start as usize..block.slots().end as usize;
            slots.map_or(0, |slots| slots.count_ones(range)) as u32
        };
        Ok(pack.blocks()?.iter().map(|block| (block, count(block))).collect())
    }

    pub fn has_slot(&self, pack: PackNumber, slot: u32) -> bool {
        matches!(self.packs.get(&pack), Some(Ok(slots)) if slots[slot as usize])
    }
}

impl Catalog<'_> {
    /// Reads every session and owner, and every entry that has large values. `on_read` is told the
    /// size of each, and can stop the work by failing.
    pub fn marks(&self, on_read: &dyn Fn(usize) -> Result<()>) -> Result<Marks> {
        let (packs, pieces) = Default::default();
        let marks = Marks { packs, pieces, damage: None, has_unused_pieces: false };
        let mut marker = Marker { catalog: *self, marks, large_states: HashSet::new() };
        let rows = |keys| self.rows(keys, Direction::Forwards);
        for row in rows(keys::all_owners()).chain(rows(keys::all_sessions())) {
            let (subject, row) = row?;
            on_read(row.key.len() + row.value.len())?;
            let state = match subject {
                Subject::Session(_) => {
                    let session = self.session_row(&row)?;
                    session.extents.iter().try_for_each(|extent| marker.mark_slots(extent))?;
                    session.state
                }
                Subject::Owner(_) => self.owner_row(&row)?.state,
                Subject::Mention(..) | Subject::Piece(_) | Subject::Marker(_) => continue,
            };
            marker.despite_damage(|marker| marker.mark_state(state))?;
        }
        for pack in self.files.packs.values() {
            for (block, used_count) in marker.marks.blocks(pack).unwrap_or_default() {
                if block.has_large_entries && used_count > 0 {
                    on_read(block.plain_bytes as usize)?;
                    marker.despite_damage(|marker| marker.mark_large_entries(pack, block))?;
                }
            }
        }
        for row in rows(keys::pieces().all()) {
            match row? {
                (Subject::Piece(id), row) if marker.marks.is_in_use(&id) => {
                    marker.mark_slots(&self.files.slot_of_piece(&row)?)?;
                }
                _ => marker.marks.has_unused_pieces = true,
            }
        }
        Ok(marker.marks)
    }
}

struct Marker<'a> {
    catalog: Catalog<'a>,
    marks: Marks,
    /// Those that have been read. Forks share theirs.
    large_states: HashSet<PieceId>,
}

impl Marker<'_> {
    /// Damage fails reads of its own sessions. It must not keep the others from being compacted.
    fn despite_damage(&mut self, mark: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match mark(self) {
            Err(damage) if damage.is_damage() => drop(self.marks.damage.get_or_insert(damage)),
            result => result?,
        }
        Ok(())
    }

    fn mark_slots(&mut self, extent: &Extent) -> Result<()> {
        let pack = &self.catalog.files.packs[&extent.pack];
        if let Err(damage) = pack.blocks_of(extent.slots()) {
            // Its other slots may be found later, and must not pass for all that are in use.
            self.marks.packs.insert(extent.pack, Err(damage.clone()));
            return self.despite_damage(|_| Err(damage));
        }
        let slot_count = pack.blocks()?.last().map_or(0, |last| last.slots().end) as usize;
        let none = || Ok(FixedBitSet::with_capacity(slot_count));
        if let Ok(slots) = self.marks.packs.entry(extent.pack).or_insert_with(none) {
            slots.insert_range(extent.slots().start as usize..extent.slots().end as usize);
        }
        Ok(())
    }

    fn mark_state(&mut self, state: StoredState<'_>) -> Result<()> {
        match state {
            StoredState::Small(keys) => self.mark_values(keys),
            StoredState::Large(large) if !self.large_states.insert(large.root) => Ok(()),
            StoredState::Large(large) => {
                self.mark_piece(large.root)?;
                self.mark_values(self.catalog.keys_in(&self.catalog.files.read_value(&large)?)?)
            }
        }
    }

    fn mark_values(&mut self, keys: StoredKeys<'_>) -> Result<()> {
        keys.into_iter().try_for_each(|(_, value)| match value {
            StoredValue::Small(_) => Ok(()),
            StoredValue::Large(large) => self.mark_piece(large.root),
        })
    }

    fn mark_large_entries(&mut self, pack: &Pack, block: &Block) -> Result<()> {
        for (slot, content, bytes) in pack.read_block(block)? {
            if matches!(content, Content::LargeEntry(_))
                && self.marks.has_slot(pack.reference.number, slot)
            {
                let entry = LargeEntry::decode(&bytes);
                let entry = entry.map_err(|why| pack.corrupt(why, block.contents_offset()))?;
                entry.values.iter().try_for_each(|(_, value)| self.mark_piece(value.root))?;
            }
        }
        Ok(())
    }

    fn mark_piece(&mut self, root: PieceId) -> Result<()> {
        let mut unmarked = vec![root];
        while let Some(id) = unmarked.pop() {
            if self.marks.pieces.insert(id) {
                unmarked.extend(self.catalog.files.parts_of_piece(&id)?);
            }
        }
        Ok(())
    }
}
