//! The projections' fields, and how sessions get from the catalog into them.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Backlog, Lookup, Moment, lookup::Loaded, overlay::Overlay, receipts::Receipts};
use crate::{
    Event, Result, Session, SessionKey, State, Timestamp,
    files::{SegmentNumber, tree::Reach},
    model::{Incarnation, KeyRef, Position, RequestId, Sizes, WriteMark},
    storage::{
        catalog::Catalog,
        history::FileSet,
        stored::{Owner, OwnerRef, Receipt, SessionView, StoreMeta, StoredSession},
    },
};

/// A fork that was made since the last image, so that a running compaction does not know of it.
pub(super) struct NewFork {
    pub key: SessionKey,
    pub incarnation: Incarnation,
    pub parent: Incarnation,
}

/// The session that the records of a put are building.
pub(super) struct Staged {
    pub stored: StoredSession,
    /// The position that its entries follow.
    pub start: Position,
}

#[derive(Default)]
pub(crate) struct Projections {
    pub sizes: Sizes,
    pub store_meta: StoreMeta,
    pub(super) overlay: Overlay,
    pub(super) receipts: Receipts,
    pub(super) staged: HashMap<SessionKey, Staged>,
    pub(super) new_forks: Vec<NewFork>,
    /// The segment of the last write that has been applied.
    pub(super) last_segment: Option<SegmentNumber>,
}

impl Projections {
    /// The projections of a store in which nothing has changed since its snapshot.
    pub fn new(sizes: Sizes, store_meta: StoreMeta) -> Self {
        Self { sizes, overlay: Overlay::new(&store_meta), store_meta, ..Self::default() }
    }

    pub fn backlog(&self) -> Backlog {
        self.overlay.backlog
    }

    /// `files` must be those of the snapshot that the projections follow.
    pub fn lookup<'a>(&'a self, files: &'a FileSet, reach: Reach) -> Lookup<'a> {
        let Self { overlay, store_meta, .. } = self;
        Lookup { overlay, store_meta, catalog: Catalog::new(files, reach) }
    }

    pub fn moment(&self, files: Arc<FileSet>) -> Moment {
        Moment { overlay: self.overlay.clone(), store_meta: self.store_meta.clone(), files }
    }

    /// `None` if it has not been loaded, and `Some(None)` if it is known not to exist.
    pub fn loaded_session(&self, key: KeyRef<'_>) -> Option<Option<&Arc<StoredSession>>> {
        self.overlay.sessions.get(&key).map(|slot| slot.stored.as_ref())
    }

    /// A session that has been loaded, if it exists.
    pub fn session(&self, key: &SessionKey) -> Option<&Arc<StoredSession>> {
        self.overlay.session(key.parts())
    }

    /// A session that has been loaded, with its merged state and no events.
    pub fn session_without_events(&self, key: &SessionKey) -> Option<Session> {
        let stored = self.session(key)?.clone();
        let state_of = |owner| self.owner(owner).state.clone();
        let view = SessionView {
            app_state: state_of(OwnerRef::app_of(key.parts())),
            user_state: state_of(OwnerRef::user_of(key.parts())),
            expires: stored.meta.head.deadline(key.app(), &self.store_meta),
            stored,
        };
        Some(view.without_events())
    }

    /// How far a put has got: the position that its entries follow, and how many it has staged.
    pub fn staged(&self, key: &SessionKey) -> Option<(Position, u64)> {
        self.staged.get(key).map(|Staged { stored, start }| (*start, stored.history.len()))
    }

    /// Keeps what [`Lookup::load`] has read, so that records can change it.
    pub fn add_loaded(&mut self, key: &SessionKey, Loaded { owners, stored, .. }: Loaded) {
        for (name, owner) in owners {
            self.overlay.load_owner(name.parts(), owner);
        }
        self.overlay.load_session(key, stored);
    }

    /// Adds a session, in place of any with its key. Only for projections that have no catalog.
    pub fn insert(&mut self, stored: StoredSession) {
        let key = stored.key.clone();
        self.add_owners(key.parts());
        self.overlay.replace(&key, Some(stored), &mut self.store_meta.totals);
    }

    /// Sets the `app:` and `user:` keys of `state`. Only for projections that have no catalog.
    pub fn insert_shared(&mut self, app: &str, user: &str, state: &State) {
        let (key, changes) = (KeyRef { app, user, id: "" }, state.changes().collect::<Vec<_>>());
        self.add_owners(key);
        self.overlay.apply_shared(key, &changes, WriteMark::UNKNOWN, &mut self.store_meta.totals);
    }

    /// Sets when an owner that has been added was last written to.
    pub fn set_touched(&mut self, name: OwnerRef<'_>, touched: Timestamp) {
        self.overlay.touch_owner(name, touched);
    }

    /// An owner that has been loaded.
    pub fn owner(&self, name: OwnerRef<'_>) -> &Owner {
        &self.overlay.owners[&name].owner
    }

    fn add_owners(&mut self, key: KeyRef<'_>) {
        self.overlay.load_owner(OwnerRef::app_of(key), Owner::default());
        self.overlay.load_owner(OwnerRef::user_of(key), Owner::default());
    }

    /// Keeps a receipt that already has its time on the receipt clock.
    pub fn insert_receipt(&mut self, receipt: Receipt) {
        self.overlay.backlog.add_memory(2 * size_of::<Receipt>());
        self.receipts.insert(receipt);
    }

    /// The receipt of a write, unless there is none or it has been forgotten.
    pub fn receipt(&self, request_id: RequestId, files: &FileSet) -> Result<Option<Receipt>> {
        let horizon_millis = self.store_meta.receipt_clock.horizon_millis(self.sizes.retry_window);
        let receipt = match self.receipts.get(request_id) {
            Some(receipt) => Some(receipt),
            None => files.find_receipt(request_id, horizon_millis)?,
        };
        Ok(receipt.filter(|receipt| receipt.clock_millis >= horizon_millis))
    }

    /// The event that a write has popped, unless that has been dropped from memory.
    pub fn popped_event(&self, request_id: RequestId) -> Option<&Event> {
        self.receipts.popped(request_id)
    }
}
