//! Copies the entries of an image from the log into packs, each session's together.

use hashbrown::HashMap;

use super::{Work, merging::merged_count, packer::Packer};
use crate::{
    Result, Timestamp,
    files::{log::LogAddress, pack::Extent},
    model::Incarnation,
    storage::{
        projection::Image,
        stored::{History, OwnerRef, StoredSession},
    },
};

/// Returns the new history of each session whose entries have moved.
pub(super) fn pack(
    work: &Work<'_>,
    image: &Image,
    packer: &mut Packer<'_>,
) -> Result<HashMap<Incarnation, History>> {
    let sessions = image.sessions.iter().filter_map(|(_, stored)| stored.as_deref());
    let mut sessions: Vec<_> =
        sessions.filter(|stored| stored.history.logged().next().is_some()).collect();
    // A user's sessions stay neighbours, so that erasing the user touches few blocks.
    let have_one_user = |a: &&StoredSession, b: &&StoredSession| {
        OwnerRef::user_of(a.key.parts()) == OwnerRef::user_of(b.key.parts())
    };
    for of_user in sessions.chunk_by_mut(have_one_user) {
        of_user.sort_unstable_by_key(|stored| (stored.meta.family, stored.incarnation()));
    }
    let mut histories = HashMap::with_capacity(sessions.len());
    for family in sessions.chunk_by(|a, b| a.meta.family == b.meta.family) {
        let mut copier = Copier { work, packer, moved: (family.len() > 1).then(HashMap::new) };
        for stored in family {
            histories.insert(stored.incarnation(), copier.copy_session(stored)?);
        }
    }
    Ok(histories)
}

struct Copier<'a, 'b> {
    work: &'a Work<'a>,
    packer: &'a mut Packer<'b>,
    /// Where the family's entries went, so that forks go on sharing them. `None` if it has no forks.
    moved: Option<HashMap<LogAddress, Extent>>,
}

impl Copier<'_, '_> {
    fn copy_session(&mut self, stored: &StoredSession) -> Result<History> {
        let old = &stored.history.extents;
        let (kept, merged) = old.split_at(old.len() - self.merged_extent_count(stored));
        let mut extents = kept.to_vec();
        for &extent in merged {
            match self.copy_extent(extent) {
                Ok(copies) => copies.into_iter().for_each(|copy| copy.push_onto(&mut extents)),
                // Damage fails reads of its own session. It must not stop compaction for the others.
                Err(error) if error.is_damage() => {
                    tracing::warn!(%error, key = %stored.key, "leaving damaged entries where they are");
                    extent.push_onto(&mut extents);
                }
                Err(error) => return Err(error),
            }
        }
        for logged in stored.history.logged() {
            let copy = match self.moved.as_ref().and_then(|moved| moved.get(&logged.address)) {
                Some(&earlier_copy) => earlier_copy,
                None => {
                    let entry = self.work.files.load_stored(&logged.into())?;
                    self.packer.push_entry(
                        OwnerRef::user_of(stored.key.parts()),
                        logged.summary,
                        &entry,
                    )?
                }
            };
            if let Some(moved) = &mut self.moved {
                moved.insert(logged.address, copy);
            }
            copy.push_onto(&mut extents);
        }
        self.packer.end_session()?;
        Ok(History::packed(extents))
    }

    /// How many of a session's last extents are small enough to be joined with its new entries.
    fn merged_extent_count(&self, StoredSession { meta, history, .. }: &StoredSession) -> usize {
        let Work { files, sizes, pass, .. } = self.work;
        let mut start = history.len() - history.logged().count() as u64;
        let mergeable_bytes = |extent: &Extent| {
            start -= u64::from(extent.slot_count);
            if pass.is_tight || start < meta.shared_entry_count {
                return None;
            }
            let size_bytes = files.packs[&extent.pack].plain_bytes(extent.slots()).ok()?;
            (size_bytes < sizes.large_extent_bytes).then_some(size_bytes)
        };
        // What is stored apart, as pieces, does not count.
        let packed_bytes =
            |size_bytes: u32| u64::from(size_bytes).min(sizes.large_value_bytes as u64);
        let logged_bytes =
            history.logged().map(|logged| packed_bytes(logged.summary.size_bytes)).sum();
        merged_count(history.extents.iter().rev().map_while(mergeable_bytes), logged_bytes)
    }

    fn copy_extent(&mut self, extent: Extent) -> Result<Vec<Extent>> {
        let (files, mut copies) = (self.work.files, Vec::new());
        for entry in files.entries_of_extent(extent, Timestamp::MIN) {
            let entry = entry?;
            self.packer
                .push_stored(entry.content(), &files.load_stored(&entry)?)?
                .push_onto(&mut copies);
        }
        Ok(copies)
    }
}
