//! Answers questions about sessions and owners: from the overlay, or else from the catalog.

use std::sync::Arc;

use super::overlay::Overlay;
use crate::{
    Result, SessionKey, State, Version,
    files::tree::{Direction, PageRef, Reach},
    model::IdHash,
    storage::{
        catalog::Catalog,
        history::FileSet,
        keys::{self, Subject},
        stored::{Owner, OwnerKey, OwnerRef, SessionView, StoreMeta, StoredSession},
    },
};

/// The whole store at one moment. It costs nothing to take, and later writes do not change it.
pub(crate) struct Moment {
    pub(super) overlay: Overlay,
    pub store_meta: StoreMeta,
    pub files: Arc<FileSet>,
}

impl Moment {
    pub fn lookup(&self, reach: Reach) -> Lookup<'_> {
        let Self { overlay, store_meta, files } = self;
        Lookup { overlay, store_meta, catalog: Catalog::new(files, reach) }
    }

    /// The same moment, for a scan that should not evict what readers use from the caches.
    pub fn for_scan(self) -> Self {
        Self { files: self.files.for_scan().into(), ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub(super) overlay: &'a Overlay,
    pub(super) store_meta: &'a StoreMeta,
    pub(super) catalog: Catalog<'a>,
}

/// What a write needs of the catalog, and the overlay lacks.
pub(crate) struct Loaded {
    catalog_root: Option<PageRef>,
    pub(super) owners: Vec<(OwnerKey, Owner)>,
    pub(super) stored: Option<Arc<StoredSession>>,
}

impl<'a> Lookup<'a> {
    pub fn session(&self, key: &SessionKey) -> Result<Option<Arc<StoredSession>>> {
        if let Some(slot) = self.overlay.sessions.get(key) {
            return Ok(slot.stored.clone());
        }
        if self.overlay.is_erased(OwnerRef::user_of(key.parts())) {
            return Ok(None);
        }
        Ok(self.catalog.session(key)?.map(Arc::new))
    }

    /// A session's version, which takes less reading than the session.
    pub fn version(&self, key: &SessionKey) -> Result<Option<Version>> {
        if self.overlay.hides(key.parts()) {
            return Ok(self.overlay.session(key.parts()).map(|stored| stored.meta.head.version()));
        }
        let row = self.catalog.row_of_session(key.parts())?;
        row.map(|row| Ok(self.catalog.session_row(&row)?.meta.head.version())).transpose()
    }

    pub fn owner(&self, owner: OwnerRef<'_>) -> Result<Owner> {
        match self.overlay.owners.get(&owner) {
            Some(slot) => Ok(slot.owner.clone()),
            None => self.catalog.owner(owner),
        }
    }

    pub fn view(&self, key: &SessionKey) -> Result<Option<SessionView>> {
        let Some(stored) = self.session(key)? else { return Ok(None) };
        let app = self.owner(OwnerRef::app_of(key.parts()))?;
        let user_state = self.user_state(&app, key)?;
        Ok(Some(self.view_of(stored, app.state, user_state)))
    }

    /// The state of a session's user, in this `app`.
    pub(super) fn user_state(&self, app: &Owner, key: &SessionKey) -> Result<State> {
        match app.counts.users_with_state {
            0 => Ok(State::new()),
            _ => Ok(self.owner(OwnerRef::user_of(key.parts()))?.state),
        }
    }

    pub(super) fn view_of(
        &self,
        stored: Arc<StoredSession>,
        app_state: State,
        user_state: State,
    ) -> SessionView {
        let expires = stored.meta.head.deadline(stored.key.app(), self.store_meta);
        SessionView { stored, app_state, user_state, expires }
    }

    /// Reads what a write to this session will need.
    pub fn load(&self, key: &SessionKey) -> Result<Loaded> {
        Ok(Loaded { stored: self.session(key)?, ..self.load_as_missing(key)? })
    }

    /// As [`Lookup::load`], for a session that is known not to exist.
    pub(super) fn load_as_missing(&self, key: &SessionKey) -> Result<Loaded> {
        let missing = self.owners_to_load(key);
        let owners = missing.map(|name| Ok((name.into(), self.catalog.owner(name)?)));
        let catalog_root = self.catalog.tree.root;
        Ok(Loaded { catalog_root, owners: owners.collect::<Result<_>>()?, stored: None })
    }

    fn owners_to_load<'k>(&self, key: &'k SessionKey) -> impl Iterator<Item = OwnerRef<'k>> {
        let names = [OwnerRef::app_of(key.parts()), OwnerRef::user_of(key.parts())].into_iter();
        names.filter(|name| !self.overlay.owners.contains_key(name))
    }

    /// Whether what [`Lookup::load`] gave at an earlier moment is still right, and enough.
    pub fn is_current(&self, key: &SessionKey, loaded: &Loaded) -> bool {
        let is_loaded = |name| loaded.owners.iter().any(|(owner, _)| owner.parts() == name);
        loaded.catalog_root == self.catalog.tree.root
            && !self.overlay.hides(key.parts())
            && self.owners_to_load(key).all(is_loaded)
    }

    /// The sessions with this id, ordered by app and user.
    pub fn find(&self, id: &str) -> Result<Vec<SessionKey>> {
        let wanted = IdHash::of(id);
        let candidates = self.overlay.ids.range((wanted, SessionKey::empty())..);
        let recent = candidates.take_while(|(hash, _)| *hash == wanted).map(|(_, key)| key);
        let mut found: Vec<_> = recent.filter(|key| key.id() == id).cloned().collect();
        for mention in self.mentions(keys::with_id(id).all(), Direction::Forwards) {
            found.push(mention?.1);
        }
        found.sort_unstable();
        Ok(found)
    }

    /// The names of the apps, or with an app, of its users, in order.
    pub fn names(&self, app: Option<&str>) -> Result<Vec<String>> {
        let saved = self.catalog.owners(app)?;
        let unchanged = saved.iter().filter(|name| !self.overlay.owners.contains_key(*name));
        let recent = self.overlay.owners.iter().filter(|(_, slot)| slot.owner.exists());
        let names = unchanged.chain(recent.map(|(name, _)| name)).filter_map(|name| {
            let owner = name.parts();
            match app {
                None => owner.user.is_none().then_some(owner.app),
                Some(app) => owner.user.filter(|_| owner.app == app),
            }
        });
        let mut names: Vec<String> = names.map(String::from).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Every session, one at a time. A part of the catalog that cannot be read gives one error.
    pub fn sessions(self) -> impl Iterator<Item = Result<Arc<StoredSession>>> + use<'a> {
        let slots = self.overlay.sessions.values();
        let mut recent: Vec<_> = slots.filter_map(|slot| slot.stored.clone()).collect();
        recent.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let rows = self.catalog.rows(keys::all_sessions(), Direction::Forwards);
        let saved = rows.filter_map(move |row| match row {
            Ok((Subject::Session(key), row)) if !self.overlay.hides(key.parts()) => {
                Some(self.catalog.session_in(key, &row).map(Arc::new))
            }
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        });
        saved.chain(recent.into_iter().map(Ok))
    }
}
