//! Tells whether a session may already have an event id, without reading its history.

use hashbrown::HashSet;

use crate::{
    Result,
    model::{EntryHeader, IdHash, Incarnation},
    operations::{NewEntry, SessionHistory},
    primitives::{Cache, Weigh},
    storage::projection::{Record, Step},
};

/// The hashes of all of a session's event ids, those in the open group too. It may also hold some
/// that are gone, so a match is only a reason to look.
type IdHashes = HashSet<IdHash>;

impl Weigh for IdHashes {
    fn weight_bytes(&self) -> usize {
        128 + self.capacity() * 10
    }
}

/// The id hashes of the sessions that were appended to lately.
pub(super) struct EventIds(Cache<Incarnation, IdHashes>);

impl EventIds {
    pub fn new(budget_bytes: usize) -> Self {
        Self(Cache::new(budget_bytes))
    }

    /// The ids among `entries` that the session may have. `None` if its hashes are not loaded.
    pub fn possible_repeats<'a>(
        &mut self,
        incarnation: Incarnation,
        entries: &'a [NewEntry],
    ) -> Option<Vec<&'a str>> {
        self.0.with(incarnation, |hashes| {
            entries.iter().filter(|new| hashes.contains(&new.id_hash)).map(NewEntry::id).collect()
        })
    }

    /// Reads a session's hashes, unless they are loaded.
    pub fn load(&mut self, SessionHistory { stored, files }: &SessionHistory) -> Result<()> {
        if self.0.with(stored.incarnation(), |_| ()).is_none() {
            let entries = files.entries(&stored.history, 0..stored.history.len());
            let hashes = entries.map(|entry| Ok(entry?.summary.id_hash)).collect::<Result<_>>()?;
            self.0.insert(stored.incarnation(), hashes);
        }
        Ok(())
    }

    /// Follows one command's records. `session` is the incarnation that the command found.
    pub fn note(&mut self, mut session: Option<Incarnation>, records: &[Record<'_>]) {
        for step in records.iter().flat_map(|record| &record.steps) {
            match step {
                &Step::Start { incarnation, .. } => {
                    self.0.insert(incarnation, IdHashes::new());
                    session = Some(incarnation);
                }
                Step::Push { entries } => {
                    let ids = entries.iter().map(|entry| EntryHeader::of(entry.bytes).id);
                    if let Some(session) = session {
                        self.0.with(session, |hashes| hashes.extend(ids.map(IdHash::of)));
                    }
                }
                // If a new session takes the key, its hashes are loaded when they are needed.
                Step::Delete | Step::Stage { .. } | Step::Fork { .. } => {
                    if let Some(ended) = session.take() {
                        self.0.remove(ended);
                    }
                }
                Step::Share { .. }
                | Step::PushStaged { .. }
                | Step::Publish { .. }
                | Step::Cut { .. }
                | Step::SetTtl { .. }
                | Step::SetDefaultTtl { .. }
                | Step::EraseUser
                | Step::Purged { .. }
                | Step::Receipt { .. }
                | Step::Ordered { .. }
                | Step::Declined { .. } => {}
            }
        }
    }

    /// Drops the hashes of idle sessions, if the budget is used up.
    pub fn evict(&mut self) {
        self.0.trim();
    }
}
