//! Finds what has expired, in the overlay and in the catalog.

use super::Lookup;
use crate::{
    Result, SessionKey, Timestamp,
    files::tree::Direction,
    storage::{
        keys::{self, Key},
        stored::OwnerRef,
    },
};

/// Something that has expired, and when. A key with an empty id may stand for its user's state.
type Due = (Timestamp, SessionKey);

impl Lookup<'_> {
    /// Up to `most` of the sessions and users whose time has run out at `now`, the most overdue first.
    pub fn expired(self, now: Timestamp, most: usize) -> Result<Vec<SessionKey>> {
        let mut due = self.due_in_overlay(now);
        let is_current = |key: &SessionKey| !self.overlay.hides(key.parts());
        let is_user_current =
            |key: &SessionKey| !self.overlay.owners.contains_key(&OwnerRef::user_of(key.parts()));
        let mut search = |keys: Key,
                          deadline_of: &dyn Fn(Timestamp) -> Option<Timestamp>,
                          is_current: &dyn Fn(&SessionKey) -> bool| {
            let end = due.len() + most;
            for mention in self.catalog.mentions(keys.all(), Direction::Forwards) {
                let (time, key) = mention?;
                let deadline = deadline_of(time).map(|deadline| self.store_meta.shifted(deadline));
                match deadline.filter(|deadline| *deadline <= now && due.len() < end) {
                    Some(deadline) => due.extend(is_current(&key).then_some((deadline, key))),
                    None => break,
                }
            }
            Result::<()>::Ok(())
        };
        search(keys::deadlines(), &Some, &is_current)?;
        for app in self.apps_that_may_expire()? {
            let Some(rule) = self.store_meta.expiry_rule(&app) else { continue };
            let deadline_of = |time| Some(rule.session_deadline(time, None));
            search(keys::idle_times(&app), &deadline_of, &is_current)?;
            if rule.retention.from_update {
                search(keys::put_updates(&app), &deadline_of, &is_current)?;
            }
            search(keys::idle_users(&app), &|time| rule.user_deadline(time), &is_user_current)?;
        }
        due.sort_unstable();
        let mut seen = std::collections::BTreeSet::new();
        let keys = due.into_iter().map(|(_, key)| key);
        Ok(keys.filter(|key| seen.insert(key.clone())).take(most).collect())
    }

    fn apps_that_may_expire(self) -> Result<Vec<String>> {
        Ok(match self.store_meta.default_ttl {
            Some(_) => {
                self.catalog.owners(None)?.iter().map(|app| app.parts().app.into()).collect()
            }
            None => self.store_meta.retentions.keys().cloned().collect(),
        })
    }

    fn due_in_overlay(self, now: Timestamp) -> Vec<Due> {
        let Self { overlay, store_meta, .. } = self;
        // This runs every second, and most stores have no time to live at all.
        if store_meta.default_ttl.is_none()
            && store_meta.retentions.is_empty()
            && overlay.own_ttl_count == 0
        {
            return Vec::new();
        }
        let is_due = |deadline: &Timestamp| *deadline <= now;
        let sessions = overlay.sessions.values().filter_map(|slot| {
            let stored = slot.stored.as_ref()?;
            let deadline =
                stored.meta.head.deadline(stored.key.app(), store_meta).filter(is_due)?;
            Some((deadline, stored.key.clone()))
        });
        let users = overlay.owners.iter().filter_map(|(name, slot)| {
            let OwnerRef { app, user } = name.parts();
            let deadline = slot.owner.deadline(app, store_meta).filter(is_due)?;
            Some((deadline, SessionKey::of_user(app, user?)))
        });
        sessions.chain(users).collect()
    }
}
