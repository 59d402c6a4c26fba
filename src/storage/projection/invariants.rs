//! What must be true of the projections after any record. The simulator checks it after each action.

use std::collections::BTreeSet;

use hashbrown::HashSet;

use super::Projections;
use crate::{
    Scope,
    model::{IdHash, Position},
    storage::{
        history::FileSet,
        stored::{OwnerRef, StoredSession, ValueTag},
    },
};

impl Projections {
    /// Panics unless every invariant holds. It looks at every session that is in memory.
    pub fn assert_invariants(&self, files: &FileSet) {
        let overlay = &self.overlay;
        let (mut incarnations, mut lists, mut ids) =
            (HashSet::new(), BTreeSet::new(), BTreeSet::new());
        for (key, slot) in &overlay.sessions {
            let owners = [OwnerRef::app_of(key.parts()), OwnerRef::user_of(key.parts())];
            let owners =
                owners.map(|owner| overlay.owners.get(&owner).expect("its owners are loaded"));
            assert!(
                owners.iter().all(|owner| owner.changed_in >= slot.changed_in),
                "an owner of {key} would be let go before it"
            );
            let Some(stored) = &slot.stored else { continue };
            assert_eq!(*key, stored.key, "a session is kept under its own key");
            assert!(incarnations.insert(stored.incarnation()), "{key} shares its incarnation");
            assert!(
                stored.incarnation() <= self.store_meta.last_incarnation,
                "the incarnation of {key} would be given out again"
            );
            assert_is_sound(stored);
            files.assert_holds(&stored.history);
            let tags = ValueTag::all_of(&self.store_meta.indexed_keys, key.app(), &stored.state);
            for tag in tags.into_iter().map(Some).chain([None]) {
                let names = owners.map(|owner| (owner.list_number, tag));
                lists.extend(names.map(|name| (name, stored.meta.updated, key.clone())));
            }
            ids.insert((IdHash::of(key.id()), key.clone()));
        }
        assert!(overlay.lists.iter().eq(&lists), "each session is listed by its update time");
        assert!(overlay.ids.iter().eq(&ids), "each session can be found by its id");
        let sessions = overlay.sessions.values().filter_map(|slot| slot.stored.as_ref());
        let with_own_ttl = sessions.filter(|stored| stored.meta.head.ttl.idle().is_some());
        assert_eq!(overlay.own_ttl_count, with_own_ttl.count() as u64, "expiry would miss one");
    }
}

fn assert_is_sound(StoredSession { key, meta, state, history }: &StoredSession) {
    assert!(meta.head.revision <= meta.head.position, "{key} has a revision from the future");
    assert!(meta.event_count <= history.len(), "{key} counts more events than it has entries");
    assert!(meta.shared_entry_count <= history.len(), "{key} shares more entries than it has");
    assert!(
        state.iter().all(|(name, _)| Scope::of(name) == Scope::Session),
        "the own state of {key} has a shared or temporary key"
    );
    let mut previous = Position::START;
    for summary in history.logged().map(|logged| logged.summary) {
        assert!(
            summary.position >= summary.kind.position_after(previous),
            "the positions of {key} do not rise"
        );
        previous = summary.position;
    }
    assert!(previous <= meta.head.position, "a position of {key} would be given out again");
}
