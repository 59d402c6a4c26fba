//! Copies entries into new packs.

use hashbrown::HashMap;

use super::{
    Depth, Pace,
    plan::{Plan, families},
};
use crate::{
    Error, Result, Timestamp,
    files::{Dir, FileKind},
    history::{Home, Shelf, Slot},
    pack::{PackRef, PackWriter},
    projection::{Extent, History, Image, Stored},
};

pub(super) struct Copier<'a> {
    dir: &'a Dir,
    shelf: &'a Shelf,
    /// A pack is ended at this size, which also keeps its slot numbers within 32 bits.
    pack_bytes: u64,
    depth: Depth,
    pace: Pace<'a>,
    /// The numbers of the packs that were begun.
    numbers: std::ops::Range<u64>,
    writer: Option<PackWriter>,
    written: Vec<PackRef>,
    /// How much of the present session has been copied.
    session_bytes: usize,
    /// Where the present family's entries went, so that forks go on sharing them.
    moved: Option<HashMap<Home, Extent>>,
}

impl<'a> Copier<'a> {
    pub fn new(
        dir: &'a Dir,
        shelf: &'a Shelf,
        highest_pack: u64,
        pack_bytes: u64,
        depth: Depth,
        pace: Pace<'a>,
    ) -> Self {
        let numbers = highest_pack + 1..highest_pack + 1;
        Self {
            dir,
            shelf,
            pack_bytes,
            depth,
            pace,
            numbers,
            writer: None,
            written: Vec::new(),
            session_bytes: 0,
            moved: None,
        }
    }

    /// Returns the new history of each session whose entries moved, by incarnation.
    pub fn copy(&mut self, image: &Image, plan: &Plan) -> Result<HashMap<u64, History>> {
        let mut histories = HashMap::new();
        for family in families(image) {
            self.moved = (family.len() > 1).then(HashMap::new);
            for stored in family {
                let moves_any =
                    (0..stored.history.extents.len()).any(|index| plan.moves(stored, index));
                if moves_any || stored.history.logged().next().is_some() {
                    histories.insert(stored.incarnation(), self.copy_session(stored, plan)?);
                }
            }
        }
        Ok(histories)
    }

    fn copy_session(&mut self, stored: &Stored, plan: &Plan) -> Result<History> {
        let (shelf, mut extents) = (self.shelf, Vec::new());
        for (index, &extent) in stored.history.extents.iter().enumerate() {
            let slots = || shelf.slots_of(extent, Timestamp::MIN);
            match plan.moves(stored, index).then(|| self.copy_slots(slots())) {
                None => extent.push_onto(&mut extents),
                Some(Ok(copies)) => {
                    copies.into_iter().for_each(|copy| copy.push_onto(&mut extents))
                }
                // Damage fails reads of its own session. It must not stop compaction for the others.
                Some(Err(error @ Error::Corrupt { .. })) if self.depth != Depth::Purge => {
                    tracing::warn!(%error, key = %stored.key, "leaving damaged entries where they are");
                    extent.push_onto(&mut extents);
                }
                Some(Err(error)) => return Err(error),
            }
        }
        let logged = self.copy_slots(stored.history.logged().map(|logged| Ok(logged.into())))?;
        logged.into_iter().for_each(|copy| copy.push_onto(&mut extents));
        let size_bytes = std::mem::take(&mut self.session_bytes);
        self.writer.as_mut().map(|writer| writer.end_session(size_bytes)).transpose()?;
        Ok(History::packed(extents))
    }

    fn copy_slots<'s>(
        &mut self,
        slots: impl Iterator<Item = Result<Slot<'s>>>,
    ) -> Result<Vec<Extent>> {
        let mut copies = Vec::new();
        for slot in slots {
            let slot = slot?;
            self.pace.step(slot.row.size_bytes as usize)?;
            let earlier = self.moved.as_ref().and_then(|moved| moved.get(&slot.home()).copied());
            earlier.map_or_else(|| self.write(&slot), Ok)?.push_onto(&mut copies);
        }
        Ok(copies)
    }

    fn write(&mut self, slot: &Slot<'_>) -> Result<Extent> {
        let entry = self.shelf.load_bytes(slot)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                self.numbers.end += 1;
                none.insert(PackWriter::create(self.dir, self.numbers.end - 1)?)
            }
        };
        let copy = writer.push(slot.row, &entry)?;
        self.session_bytes += entry.len();
        if writer.size_bytes() >= self.pack_bytes {
            self.end_pack()?;
        }
        if let Some(moved) = &mut self.moved {
            moved.insert(slot.home(), copy);
        }
        Ok(copy)
    }

    fn end_pack(&mut self) -> Result<()> {
        self.written.extend(self.writer.take().map(PackWriter::finish).transpose()?);
        Ok(())
    }

    /// Syncs the new packs, and returns them.
    pub fn finish(&mut self) -> Result<Vec<PackRef>> {
        self.end_pack()?;
        Ok(self.written.clone())
    }

    /// Gives back the space of a failed copy. What cannot be removed now goes with the next one.
    pub fn discard(&mut self) {
        self.writer = None;
        self.numbers
            .clone()
            .for_each(|number| drop(self.dir.remove(FileKind::Pack.numbered(number))));
    }
}
