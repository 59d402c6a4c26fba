//! Images: frozen copies of the projections for a compaction, and the way back for its results.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Backlog, Moment, Projections, projections::NewFork, receipts::ReceiptsById};
use crate::{
    SessionKey,
    files::{SegmentNumber, pack::Extent},
    model::{Incarnation, Sizes, feed::Topic},
    storage::{
        history::FileSet,
        stored::{History, Marker, Owner, OwnerKey, Receipt, StoreMeta, StoredSession},
    },
};

/// The projections at one point in the log. It shares their memory until they change.
pub(crate) struct FrozenProjections {
    moment: Moment,
    sizes: Sizes,
    receipts: Vec<Arc<ReceiptsById>>,
    pub backlog: Backlog,
}

/// All that a compaction has to save, in an order that is the same on every run.
pub(crate) struct Image {
    pub sizes: Sizes,
    pub store_meta: StoreMeta,
    /// By key. `None` stands for a session that does not exist.
    pub sessions: Vec<(SessionKey, Option<Arc<StoredSession>>)>,
    /// By key.
    pub owners: Vec<(OwnerKey, Owner)>,
    /// The users of whose sessions in the catalog only those in `sessions` are left.
    pub erased_users: Vec<OwnerKey>,
    /// Those that the catalog does not have yet.
    pub markers: Vec<(Topic, Marker)>,
    receipts: Vec<Arc<ReceiptsById>>,
}

impl FrozenProjections {
    /// The image, and the files that it refers to. This is slow, so no lock should be held.
    pub fn into_image(self) -> (Image, Arc<FileSet>) {
        let Self { moment: Moment { overlay, store_meta, files }, sizes, receipts, .. } = self;
        let sessions =
            overlay.sessions.iter().map(|(key, slot)| (key.clone(), slot.stored.clone()));
        let mut sessions: Vec<_> = sessions.collect();
        sessions.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let owners = overlay.owners.iter().map(|(name, slot)| (name.clone(), slot.owner.clone()));
        let mut owners: Vec<_> = owners.collect();
        owners.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let names = owners.iter().map(|(name, _)| name);
        let erased_users = names.filter(|name| overlay.is_erased(name.parts())).cloned().collect();
        let markers = overlay.journal.markers().cloned().collect();
        (Image { sizes, store_meta, sessions, owners, erased_users, markers, receipts }, files)
    }
}

impl Image {
    /// Whether it says what has become of a session.
    pub fn has_session(&self, key: &SessionKey) -> bool {
        self.sessions.binary_search_by(|(other, _)| other.cmp(key)).is_ok()
    }

    /// Of two receipts with one request id, the newer comes later.
    pub fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.receipts.iter().flat_map(|receipts| receipts.values())
    }
}

impl Projections {
    /// Begins a compaction of all that has happened so far. It takes no time.
    pub fn freeze(&mut self, files: Arc<FileSet>) -> FrozenProjections {
        self.new_forks.clear();
        self.abandon_puts();
        let (moment, receipts) = (self.moment(files), self.receipts.freeze());
        FrozenProjections {
            moment,
            sizes: self.sizes,
            receipts,
            backlog: self.overlay.end_generation(),
        }
    }

    /// Takes back the backlog of a compaction that failed.
    pub fn restore_backlog(&mut self, earlier: Backlog) {
        let backlog = &mut self.overlay.backlog;
        backlog.size_bytes += earlier.size_bytes;
        backlog.memory_bytes += earlier.memory_bytes;
        backlog.since = earlier.since.or(backlog.since);
    }

    /// Notes that the files have all of the last image from now on.
    pub fn note_saved(&mut self, image: &Image) {
        self.overlay.note_saved(image.store_meta.last_sequence);
        self.receipts.note_saved();
    }

    /// Lets go of a session of the image. If it has changed since, it stays, and is pointed at the
    /// packs that now hold its entries. `packed` has the new history of each incarnation.
    pub fn settle_session(
        &mut self,
        key: &SessionKey,
        packed: &HashMap<Incarnation, History>,
        first_segment: SegmentNumber,
    ) {
        self.overlay.unload_session(key);
        if let Some(packed) = self.session(key).and_then(|stored| packed.get(&stored.incarnation()))
        {
            self.relocate(key, packed, first_segment);
        }
    }

    /// Lets go of an owner of the image unless it has changed since. Settle all sessions first.
    pub fn settle_owner(&mut self, name: &OwnerKey) {
        self.overlay.unload_owner(name);
    }

    /// Relocates the forks that were made since the image, each as its ancestor in the image was.
    pub fn relocate_forks(
        &mut self,
        packed: &HashMap<Incarnation, History>,
        first_segment: SegmentNumber,
    ) {
        let mut ancestors = HashMap::<Incarnation, Incarnation>::new();
        for NewFork { key, incarnation, parent } in std::mem::take(&mut self.new_forks) {
            let ancestor = ancestors.get(&parent).copied().unwrap_or(parent);
            ancestors.insert(incarnation, ancestor);
            if let Some(packed) = packed.get(&ancestor)
                && self.session(&key).is_some_and(|stored| stored.incarnation() == incarnation)
            {
                self.relocate(&key, packed, first_segment);
            }
        }
    }

    fn relocate(&mut self, key: &SessionKey, packed: &History, first_segment: SegmentNumber) {
        let sizes = self.sizes;
        if let Some(history) = self.history_mut(key) {
            history.relocate(packed, first_segment, &sizes);
        }
    }

    /// The keys of the forks that were made since the last call, or since the last image was settled.
    pub fn take_new_forks(&mut self) -> Vec<SessionKey> {
        self.new_forks.drain(..).map(|fork| fork.key).collect()
    }

    /// Points a session at other slots, which hold the same entries. `moved` gives `None` for extents
    /// that stay as they are.
    pub fn move_extents(
        &mut self,
        key: &SessionKey,
        moved: impl Fn(&[Extent]) -> Option<Vec<Extent>>,
    ) {
        if let Some(extents) = self.session(key).and_then(|stored| moved(&stored.history.extents))
            && let Some(history) = self.history_mut(key)
        {
            history.extents = extents;
        }
    }

    fn history_mut(&mut self, key: &SessionKey) -> Option<&mut History> {
        let stored = self.overlay.sessions.get_mut(key)?.stored.as_mut()?;
        Some(&mut Arc::make_mut(stored).history)
    }
}

impl Moment {
    /// The sessions that are in memory, in no order.
    pub fn loaded_sessions(&self) -> impl Iterator<Item = &StoredSession> {
        self.overlay.sessions.values().filter_map(|slot| slot.stored.as_deref())
    }
}
