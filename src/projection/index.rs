//! Apps and users: their shared state, and the order of their sessions.

use std::{
    collections::BTreeSet,
    ops::Bound,
    sync::{Arc, OnceLock},
};

use hashbrown::HashMap;

use super::session::Standing;
use crate::{
    Scope, SessionKey, State, Timestamp,
    model::{Change, id_hash},
    op::List,
};

type Order = BTreeSet<(Timestamp, SessionKey)>;

/// An app or a user. It exists only while it has state or sessions.
#[derive(Default)]
pub(super) struct Owner {
    pub state: State,
    /// Its sessions by update time.
    pub order: Order,
}

impl Owner {
    fn is_empty(&self) -> bool {
        self.state.is_empty() && self.order.is_empty()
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
    pub deadlines: Order,
    pub event_count: u64,
    /// Every session, by the hash of its id. Few stores are asked, so it is built at the first use.
    by_id: OnceLock<BTreeSet<(u64, SessionKey)>>,
}

impl Index {
    pub fn owner(&self, app: &str, user: Option<&str>) -> Option<&Owner> {
        let app = self.apps.get(app)?;
        user.map_or(Some(&app.own), |user| app.users.get(user))
    }

    /// The apps, or one app's users.
    pub fn names(&self, app: Option<&str>) -> Vec<String> {
        match app {
            None => self.apps.keys().map(|name| name.to_string()).collect(),
            Some(app) => {
                let users = self.apps.get(app).into_iter().flat_map(|app| app.users.keys());
                users.map(|name| name.to_string()).collect()
            }
        }
    }

    /// Each app, user and state that is not empty. An app's own state has an empty user.
    pub fn shared_states(&self) -> Vec<(Arc<str>, Arc<str>, State)> {
        let mut states = Vec::new();
        for (name, app) in &self.apps {
            let nobody = Arc::from("");
            let owners = [(&nobody, &app.own)].into_iter().chain(&app.users);
            let stateful = owners.filter(|(_, owner)| !owner.state.is_empty());
            states.extend(stateful.map(|(user, o)| (name.clone(), user.clone(), o.state.clone())));
        }
        states
    }

    pub fn list(&self, list: &List) -> impl Iterator<Item = &SessionKey> {
        let after = list.after.as_ref().map_or(Bound::Unbounded, |cursor| {
            Bound::Excluded((cursor.updated, SessionKey::new(&list.app, &cursor.user, &cursor.id)))
        });
        let newest_first = list.newest_first;
        let bounds =
            if newest_first { (Bound::Unbounded, after) } else { (after, Bound::Unbounded) };
        let owner = self.owner(&list.app, list.user.as_deref());
        let mut range = owner.map(|owner| owner.order.range(bounds)).unwrap_or_default();
        let next = move || if newest_first { range.next_back() } else { range.next() };
        std::iter::from_fn(next).map(|(_, key)| key)
    }

    /// Whether [`Index::find`] has been used, and so is quick.
    pub fn finds_quickly(&self) -> bool {
        self.by_id.get().is_some()
    }

    pub fn find<'a>(&self, id: &str, all: impl Iterator<Item = &'a SessionKey>) -> Vec<SessionKey> {
        let by_id =
            self.by_id.get_or_init(|| all.map(|key| (id_hash(key.id()), key.clone())).collect());
        let hash = id_hash(id);
        let alike =
            by_id.range((hash, SessionKey::new("", "", ""))..).take_while(|(own, _)| *own == hash);
        alike.filter(|(_, key)| key.id() == id).map(|(_, key)| key.clone()).collect()
    }

    /// Accounts for a session that was added, changed or removed.
    pub fn update(&mut self, key: &SessionKey, before: Option<Standing>, after: Option<Standing>) {
        self.event_count += after.map_or(0, |after| after.event_count);
        self.event_count -= before.map_or(0, |before| before.event_count);
        if let Some(by_id) = self.by_id.get_mut().filter(|_| before.is_some() != after.is_some()) {
            let entry = (id_hash(key.id()), key.clone());
            if after.is_some() {
                by_id.insert(entry)
            } else {
                by_id.remove(&entry)
            };
        }
        let deadline = |standing: Option<Standing>| standing?.deadline;
        reorder(&mut self.deadlines, key, deadline(before), deadline(after));
        let (from, to) = (before.map(|s| s.updated), after.map(|s| s.updated));
        self.edit(key.app(), key.user(), |app, user| {
            reorder(&mut app.order, key, from, to);
            reorder(&mut user.order, key, from, to);
        });
    }

    /// Applies the `app:` and `user:` keys among `changes`.
    pub fn share<'a>(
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
            user.order.iter().map(|(_, key)| key.clone()).collect()
        })
    }

    fn edit<T>(
        &mut self,
        app: &str,
        user: &str,
        edit: impl FnOnce(&mut Owner, &mut Owner) -> T,
    ) -> T {
        let App { own, users } = named(&mut self.apps, app);
        let owner = named(users, user);
        let result = edit(own, owner);
        if owner.is_empty() {
            users.remove(user);
        }
        if own.is_empty() && users.is_empty() {
            self.apps.remove(app);
        }
        result
    }
}

fn named<'a, T: Default>(map: &'a mut HashMap<Arc<str>, T>, name: &str) -> &'a mut T {
    map.raw_entry_mut().from_key(name).or_insert_with(|| (name.into(), T::default())).1
}

fn reorder(order: &mut Order, key: &SessionKey, from: Option<Timestamp>, to: Option<Timestamp>) {
    if from != to {
        let removed = from.and_then(|from| order.take(&(from, key.clone())));
        if let Some(to) = to {
            order.insert((to, removed.map_or_else(|| key.clone(), |(_, key)| key)));
        }
    }
}
