//! Copies entries into new packs.

use hashbrown::HashMap;

use super::{CompactionKind, Pace, Pass, plan::Plan};
use crate::{
    Error, Result, Timestamp,
    files::{
        Dir, PackNumber,
        pack::{Extent, PackRef, PackWriter},
    },
    model::Incarnation,
    storage::{
        history::{EntryAddress, EntryRef, FileSet},
        projection::{History, Image, StoredSession},
    },
};

pub(super) struct Copier<'a> {
    dir: &'a Dir,
    files: &'a FileSet,
    pass: Pass,
    pace: Pace<'a>,
    block_bytes: usize,
    highest_pack: PackNumber,
    begun_packs: Vec<PackNumber>,
    finished_packs: Vec<PackRef>,
    writer: Option<PackWriter>,
    /// How much of the present session has been copied.
    session_bytes: usize,
    /// Where the present family's entries went, so that forks go on sharing them. `None` for a
    /// session that has no forks.
    moved: Option<HashMap<EntryAddress, Extent>>,
}

impl<'a> Copier<'a> {
    pub fn new(
        dir: &'a Dir,
        files: &'a FileSet,
        highest_pack: PackNumber,
        pass: Pass,
        pace: Pace<'a>,
        block_bytes: usize,
    ) -> Self {
        Self {
            dir,
            files,
            pass,
            pace,
            block_bytes,
            highest_pack,
            begun_packs: Vec::new(),
            finished_packs: Vec::new(),
            writer: None,
            session_bytes: 0,
            moved: None,
        }
    }

    /// Returns the new history of each session whose entries moved.
    pub fn copy(&mut self, image: &Image, plan: &Plan) -> Result<HashMap<Incarnation, History>> {
        let mut histories = HashMap::new();
        for family in image.families() {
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

    fn copy_session(&mut self, stored: &StoredSession, plan: &Plan) -> Result<History> {
        let mut extents = Vec::new();
        for (index, &extent) in stored.history.extents.iter().enumerate() {
            if !plan.moves(stored, index) {
                extent.push_onto(&mut extents);
                continue;
            }
            match self.copy_entries(self.files.entries_of_extent(extent, Timestamp::MIN)) {
                Ok(copies) => copies.into_iter().for_each(|copy| copy.push_onto(&mut extents)),
                // Damage fails reads of its own session. It must not stop compaction for the others.
                Err(error @ Error::Corrupt { .. }) if self.pass.kind != CompactionKind::Purge => {
                    tracing::warn!(%error, key = %stored.key, "leaving damaged entries where they are");
                    extent.push_onto(&mut extents);
                }
                Err(error) => return Err(error),
            }
        }
        let copies = self.copy_entries(stored.history.logged().map(|logged| Ok(logged.into())))?;
        copies.into_iter().for_each(|copy| copy.push_onto(&mut extents));
        let size_bytes = std::mem::take(&mut self.session_bytes);
        if let Some(writer) = &mut self.writer {
            writer.end_session(size_bytes)?;
        }
        Ok(History::packed(extents))
    }

    fn copy_entries<'e>(
        &mut self,
        entries: impl Iterator<Item = Result<EntryRef<'e>>>,
    ) -> Result<Vec<Extent>> {
        let mut copies = Vec::new();
        for entry in entries {
            let entry = entry?;
            self.pace.before_copying(entry.summary.size_bytes as usize)?;
            let copy = match self.moved.as_ref().and_then(|moved| moved.get(&entry.address())) {
                Some(&earlier_copy) => earlier_copy,
                None => self.write(&entry)?,
            };
            copy.push_onto(&mut copies);
        }
        Ok(copies)
    }

    fn write(&mut self, entry: &EntryRef<'_>) -> Result<Extent> {
        let bytes = self.files.load_bytes(entry)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                self.highest_pack = self.highest_pack.next();
                self.begun_packs.push(self.highest_pack);
                none.insert(PackWriter::create(self.dir, self.highest_pack, self.block_bytes)?)
            }
        };
        let copy = writer.push(entry.summary, &bytes)?;
        self.session_bytes += bytes.len();
        if writer.size_bytes() >= self.pass.pack_bytes {
            self.end_pack()?;
        }
        if let Some(moved) = &mut self.moved {
            moved.insert(entry.address(), copy);
        }
        Ok(copy)
    }

    fn end_pack(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            self.finished_packs.push(writer.finish()?);
        }
        Ok(())
    }

    /// Syncs the new packs, and returns them.
    pub fn finish(&mut self) -> Result<Vec<PackRef>> {
        self.end_pack()?;
        Ok(self.finished_packs.clone())
    }

    /// Gives back the space of a failed copy. What cannot be removed now goes with the next one.
    pub fn discard(&mut self) {
        self.writer = None;
        self.begun_packs.iter().for_each(|&number| drop(self.dir.remove(number)));
    }
}
