//! Chooses one value for each `app:` and `user:` key in an import.
//!
//! Every saved session has a copy of the shared keys as they were when it was saved, so the
//! documents can disagree.

use std::collections::{BTreeMap, HashMap};

use sessiondb::{Scope, State, Timestamp};

use super::on_conflict::OnConflict;

/// Whose shared keys they are: a user of an app, or the app itself if `user` is `None`.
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

/// The kind of document that a value comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    Session {
        updated: Timestamp,
    },
    /// Shared state that is saved apart from any session.
    SharedState,
}

/// One owner's keys, with the value that counts so far for each.
#[derive(Default)]
struct Chosen {
    state: State,
    origins: HashMap<String, Origin>,
}

pub struct SharedKeys {
    by_owner: BTreeMap<Owner, Chosen>,
    on_conflict: OnConflict,
}

impl SharedKeys {
    pub fn new(on_conflict: OnConflict) -> Self {
        Self { by_owner: BTreeMap::new(), on_conflict }
    }

    /// Takes the shared keys of `state`.
    ///
    /// A value from a session is replaced by one from a newer session, or from shared state. A value
    /// from shared state is replaced only with `--overwrite`. Without it, a different value is a
    /// conflict. Returns the names of the keys that had a conflict.
    pub fn add(&mut self, app: &str, user: &str, state: &State, origin: Origin) -> Vec<String> {
        let mut conflicts = Vec::new();
        for (key, value) in state.iter().filter(|(key, _)| Scope::of(key).is_shared()) {
            let user = (Scope::of(key) == Scope::User).then(|| user.to_owned());
            let owner = Owner { app: app.to_owned(), user };
            let chosen = self.by_owner.entry(owner.clone()).or_default();
            match (chosen.origins.get(key), origin) {
                (Some(Origin::Session { updated: chosen_time }), Origin::Session { updated })
                    if *chosen_time > updated => {}
                (Some(Origin::SharedState), _) if self.on_conflict == OnConflict::Keep => {
                    if chosen.state.get(key).is_some_and(|old| !old.same_value(value)) {
                        conflicts.push(owner.describe(key));
                    }
                }
                _ => {
                    chosen.state.set(key, value.clone());
                    chosen.origins.insert(key.to_owned(), origin);
                }
            }
        }
        conflicts
    }

    /// Takes out each owner's chosen keys.
    pub fn take_states(&mut self) -> impl Iterator<Item = (Owner, State)> + use<> {
        std::mem::take(&mut self.by_owner).into_iter().map(|(owner, chosen)| (owner, chosen.state))
    }
}
