//! Chooses one value for each `app:` and `user:` key that an import's documents show.

use std::collections::{BTreeMap, HashMap};

use sessiondb::{Scope, State, Timestamp};

/// An app, and one of its users or the app itself.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub app: String,
    pub user: Option<String>,
}

impl Owner {
    /// How a report names one of the owner's keys.
    pub fn describe(&self, key: &str) -> String {
        let user = self.user.as_ref().map(|user| format!(", user {user:?}")).unwrap_or_default();
        format!("key {key:?} (app {:?}{user})", self.app)
    }
}

#[derive(Default)]
struct Chosen {
    state: State,
    /// For the keys that came from a saved session, when that session was updated.
    shown_at: HashMap<String, Timestamp>,
}

#[derive(Default)]
pub struct SharedKeys(BTreeMap<Owner, Chosen>);

impl SharedKeys {
    /// Takes the shared keys of `state`. `shown_at` is the update time of the session that shows them.
    ///
    /// The newest session counts, and shared state that stands alone counts more than any session.
    /// Only `overwrite` replaces the latter. Returns the keys whose value was refused for that reason.
    pub fn add(
        &mut self,
        app: &str,
        user: &str,
        state: &State,
        shown_at: Option<Timestamp>,
        overwrite: bool,
    ) -> Vec<String> {
        let mut refused = Vec::new();
        for (key, value) in state.iter().filter(|(key, _)| Scope::of(key).is_shared()) {
            let user = (Scope::of(key) == Scope::User).then(|| user.to_owned());
            let owner = Owner { app: app.to_owned(), user };
            let chosen = self.0.entry(owner.clone()).or_default();
            let earlier = chosen.shown_at.get(key).copied();
            if shown_at.is_some() && earlier > shown_at {
                continue;
            }
            if let Some(old) = chosen.state.get(key).filter(|_| earlier.is_none() && !overwrite) {
                refused.extend((!old.same_value(value)).then(|| owner.describe(key)));
                continue;
            }
            chosen.state.set(key, value.clone());
            match shown_at {
                Some(time) => chosen.shown_at.insert(key.to_owned(), time),
                None => chosen.shown_at.remove(key),
            };
        }
        refused
    }

    /// Each owner's chosen keys.
    pub fn into_states(self) -> impl Iterator<Item = (Owner, State)> {
        self.0.into_iter().map(|(owner, chosen)| (owner, chosen.state))
    }
}
