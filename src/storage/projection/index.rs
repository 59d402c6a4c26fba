//! Apps and users: their shared state, and the order of their sessions.

use std::{
    collections::BTreeSet,
    ops::Bound,
    sync::{Arc, OnceLock},
};

use hashbrown::HashMap;

use super::session::IndexedFields;
use crate::{
    Cursor, Scope, SessionKey, State, Timestamp,
    model::{Change, IdHash},
};

type SessionsByTime = BTreeSet<(Timestamp, SessionKey)>;

/// Which sessions to list, and in which direction.
#[derive(Clone, Copy)]
pub(crate) struct ListRange<'a> {
    pub app: &'a str,
    /// `None` for all of the app's users.
    pub user: Option<&'a str>,
    pub newest_first: bool,
    pub after: Option<&'a Cursor>,
}

/// The state of an app or of a user. An app's own state has an empty user.
pub(crate) struct SharedState {
    pub app: Arc<str>,
    pub user: Arc<str>,
    pub state: State,
}

/// An app or a user. It exists only while it has state or sessions.
#[derive(Default)]
pub(super) struct Owner {
    pub state: State,
    /// By update time.
    pub sessions: SessionsByTime,
}

impl Owner {
    fn is_empty(&self) -> bool {
        self.state.is_empty() && self.sessions.is_empty()
    }
}

#[derive(Default)]
struct App {
    own: Owner,
    users: HashMap<Arc<str>, Owner>,
}

#[derive(Default)]
pub(super) struct Index {
    apps: HashMap<Arc<str>, App>,
    /// The sessions that expire, by deadline.
    pub deadlines: SessionsByTime,
    pub event_count: u64,
    /// Every session, by the hash of its id. Few stores are asked, so it is built at the first use.
    by_id: OnceLock<BTreeSet<(IdHash, SessionKey)>>,
}

impl Index {
    pub fn owner(&self, app: &str, user: Option<&str>) -> Option<&Owner> {
        let app = self.apps.get(app)?;
        user.map_or(Some(&app.own), |user| app.users.get(user))
    }

    pub fn apps(&self) -> Vec<String> {
        self.apps.keys().map(|name| name.to_string()).collect()
    }

    pub fn users(&self, app: &str) -> Vec<String> {
        let users = self.apps.get(app).into_iter().flat_map(|app| app.users.keys());
        users.map(|name| name.to_string()).collect()
    }

    /// Every shared state that is not empty.
    pub fn shared_states(&self) -> Vec<SharedState> {
        let no_user = Arc::from("");
        let mut states = Vec::new();
        for (name, app) in &self.apps {
            for (user, owner) in [(&no_user, &app.own)].into_iter().chain(&app.users) {
                if !owner.state.is_empty() {
                    let state = owner.state.clone();
                    states.push(SharedState { app: name.clone(), user: user.clone(), state });
                }
            }
        }
        states
    }

    pub fn list(&self, range: ListRange<'_>) -> impl Iterator<Item = &SessionKey> {
        let ListRange { app, user, newest_first, after } = range;
        let after = after.map_or(Bound::Unbounded, |cursor| {
            Bound::Excluded((cursor.updated, SessionKey::new(app, &cursor.user, &cursor.id)))
        });
        let bounds =
            if newest_first { (Bound::Unbounded, after) } else { (after, Bound::Unbounded) };
        let owner = self.owner(app, user);
        let mut sessions = owner.map(|owner| owner.sessions.range(bounds)).unwrap_or_default();
        let next = move || if newest_first { sessions.next_back() } else { sessions.next() };
        std::iter::from_fn(next).map(|(_, key)| key)
    }

    pub fn has_id_index(&self) -> bool {
        self.by_id.get().is_some()
    }

    /// The sessions with this id. The first call builds its index from `all`.
    pub fn find<'a>(&self, id: &str, all: impl Iterator<Item = &'a SessionKey>) -> Vec<SessionKey> {
        let by_id =
            self.by_id.get_or_init(|| all.map(|key| (IdHash::of(key.id()), key.clone())).collect());
        let wanted = IdHash::of(id);
        let candidates =
            by_id.range((wanted, SessionKey::empty())..).take_while(|(hash, _)| *hash == wanted);
        candidates.filter(|(_, key)| key.id() == id).map(|(_, key)| key.clone()).collect()
    }

    /// Accounts for a session that was added, changed or removed.
    pub fn update(
        &mut self,
        key: &SessionKey,
        before: Option<IndexedFields>,
        after: Option<IndexedFields>,
    ) {
        self.event_count += after.map_or(0, |after| after.event_count);
        self.event_count -= before.map_or(0, |before| before.event_count);
        if let Some(by_id) = self.by_id.get_mut() {
            match (before, after) {
                (None, Some(_)) => drop(by_id.insert((IdHash::of(key.id()), key.clone()))),
                (Some(_), None) => drop(by_id.remove(&(IdHash::of(key.id()), key.clone()))),
                (None, None) | (Some(_), Some(_)) => {}
            }
        }
        let deadline = |fields: Option<IndexedFields>| fields?.deadline;
        reorder(&mut self.deadlines, key, deadline(before), deadline(after));
        let updated = |fields: Option<IndexedFields>| Some(fields?.updated);
        self.edit(key.app(), key.user(), |app, user| {
            reorder(&mut app.sessions, key, updated(before), updated(after));
            reorder(&mut user.sessions, key, updated(before), updated(after));
        });
    }

    /// Applies the `app:` and `user:` keys among `changes`.
    pub fn apply_shared<'a>(
        &mut self,
        app: &str,
        user: &str,
        changes: impl Iterator<Item = Change<'a>> + Clone,
    ) {
        if changes.clone().any(|change| change.scope().is_shared()) {
            self.edit(app, user, |app, user| {
                for (owner, scope) in [(app, Scope::App), (user, Scope::User)] {
                    owner.state.apply(changes.clone().filter(|change| change.scope() == scope));
                }
            });
        }
    }

    /// Drops a user's state, and returns the keys of the user's sessions.
    pub fn forget_state(&mut self, app: &str, user: &str) -> Vec<SessionKey> {
        self.edit(app, user, |_, user| {
            user.state = State::new();
            user.sessions.iter().map(|(_, key)| key.clone()).collect()
        })
    }

    /// Calls `edit` on an app and one of its users. It adds them if they are missing, and removes
    /// them if that leaves them empty.
    fn edit<T>(
        &mut self,
        app: &str,
        user: &str,
        edit: impl FnOnce(&mut Owner, &mut Owner) -> T,
    ) -> T {
        let App { own, users } = get_or_add(&mut self.apps, app);
        let owner = get_or_add(users, user);
        let result = edit(own, owner);
        if owner.is_empty() {
            users.remove(user);
        }
        if own.is_empty() && users.is_empty() {
            self.apps.remove(app);
        }
        result
    }

    /// Panics unless the index is exactly that of these sessions, and keeps no empty owner.
    #[cfg(feature = "testing")]
    pub fn assert_matches<'a>(
        &self,
        sessions: impl Iterator<Item = (&'a SessionKey, IndexedFields)>,
    ) {
        let mut expected = Self::default();
        sessions.for_each(|(key, fields)| expected.update(key, None, Some(fields)));
        assert_eq!(self.deadlines, expected.deadlines, "the deadlines are those of the sessions");
        assert_eq!(self.event_count, expected.event_count, "the count is that of the sessions");
        for (one, other) in [(self, &expected), (&expected, self)] {
            for (name, app) in &one.apps {
                assert!(!app.own.is_empty() || !app.users.is_empty(), "an empty app is kept");
                assert!(app.users.values().all(|user| !user.is_empty()), "an empty user is kept");
                let users = app.users.iter().map(|(user, owner)| (Some(&**user), owner));
                for (user, owner) in users.chain([(None, &app.own)]) {
                    let listed = other.owner(name, user).into_iter().flat_map(|o| &o.sessions);
                    assert!(
                        listed.eq(&owner.sessions),
                        "each session is listed by its update time"
                    );
                }
            }
        }
    }
}

fn get_or_add<'a, T: Default>(map: &'a mut HashMap<Arc<str>, T>, name: &str) -> &'a mut T {
    map.raw_entry_mut().from_key(name).or_insert_with(|| (name.into(), T::default())).1
}

/// Moves a session from one time to another. `None` stands for not being in the set.
fn reorder(
    sessions: &mut SessionsByTime,
    key: &SessionKey,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
) {
    if from != to {
        let removed = from.and_then(|from| sessions.take(&(from, key.clone())));
        if let Some(to) = to {
            sessions.insert((to, removed.map_or_else(|| key.clone(), |(_, key)| key)));
        }
    }
}
