//! The overlay: the sessions and owners that are newer than the catalog's, with their lists.
//!
//! Its maps share their memory with their clones. So a clone costs nothing, and can be read for as
//! long as need be while writes go on.
//!
//! Whenever a session is here, its app and its user are too, and are at least as recent.

use std::{ops::Range, sync::Arc};

use imbl::{GenericHashMap, OrdSet, shared_ptr::DefaultSharedPtr};

use super::journal::Journal;
use crate::{
    Scope, SessionKey, State, Timestamp,
    model::{Change, IdHash, Incarnation, KeyRef, Sequence, WriteMark, feed::Topic},
    storage::stored::{
        Counts, IndexedKeys, Owner, OwnerKey, OwnerRef, SessionMeta, StoreMeta, StoredSession,
        Totals, ValueTag,
    },
};

/// About how much memory a session or an owner takes here, without its name and its state.
const SLOT_BYTES: usize = 640;
/// The same for a session's places in the lists of one tag.
const TAG_BYTES: usize = 192;

/// A place in a list.
pub(super) type Place = (Timestamp, SessionKey);

type Map<K, V> = GenericHashMap<K, V, foldhash::fast::RandomState, DefaultSharedPtr>;

/// What has happened since the last image, which the next compaction has to save.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Backlog {
    /// The size of the records, which the next open would have to replay.
    pub size_bytes: u64,
    /// About how much memory it holds until then.
    pub memory_bytes: u64,
    /// The largest state, which that leaves out. Otherwise each write to a huge one would make a
    /// compaction due.
    largest_state_bytes: usize,
    /// The time of the oldest record.
    pub since: Option<Timestamp>,
}

/// Counts the images that have been taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Generation(u64);

#[derive(Clone)]
pub(super) struct SessionSlot {
    /// `None` for a session that does not exist.
    pub stored: Option<Arc<StoredSession>>,
    pub changed_in: Generation,
}

#[derive(Clone)]
pub(super) struct OwnerSlot {
    pub owner: Owner,
    /// Stands for it in [`Overlay::lists`].
    pub list_number: u64,
    pub changed_in: Generation,
    /// When the user was last erased.
    erased_in: Option<Generation>,
}

#[derive(Clone, Default)]
pub(super) struct Overlay {
    pub sessions: Map<SessionKey, SessionSlot>,
    pub owners: Map<OwnerKey, OwnerSlot>,
    /// Each session by its update time, in its app's list and its user's, and in theirs for each of its tags.
    pub lists: OrdSet<(ListName, Timestamp, SessionKey)>,
    /// What the sessions' tags are made from.
    pub indexed_keys: IndexedKeys,
    pub journal: Journal,
    pub ids: OrdSet<(IdHash, SessionKey)>,
    /// How many of the sessions have a time to live of their own.
    pub own_ttl_count: u64,
    pub backlog: Backlog,
    generation: Generation,
    /// The catalog has every change of the generations before this one.
    first_unsaved: Generation,
    last_list_number: u64,
}

/// An owner's list number, and the tag that all sessions in the list have.
type ListName = (u64, Option<ValueTag>);

/// The fields of a session that it is listed and counted by.
struct Listed {
    updated: Timestamp,
    event_count: u64,
    has_own_ttl: bool,
    tags: Vec<ValueTag>,
}

impl Listed {
    fn of(stored: &StoredSession, indexed_keys: &IndexedKeys) -> Self {
        let SessionMeta { head, updated, event_count, .. } = stored.meta;
        let tags = ValueTag::all_of(indexed_keys, stored.key.app(), &stored.state);
        Self { updated, event_count, has_own_ttl: head.ttl.idle().is_some(), tags }
    }

    /// The tags of the lists that it is in, with `None` for the list of all sessions.
    fn lists(&self) -> impl Iterator<Item = Option<ValueTag>> {
        [None].into_iter().chain(self.tags.iter().copied().map(Some))
    }
}

impl Backlog {
    pub(super) fn add_memory(&mut self, size_bytes: usize) {
        self.memory_bytes += size_bytes as u64;
    }

    fn add_slot(&mut self, name_bytes: usize, state: Option<&State>) {
        let state_bytes = state.map_or(0, State::memory_bytes);
        self.add_memory(SLOT_BYTES + name_bytes + state_bytes.min(self.largest_state_bytes));
        self.largest_state_bytes = self.largest_state_bytes.max(state_bytes);
    }
}

impl Overlay {
    /// The overlay of a store in which nothing has changed since its snapshot.
    pub fn new(store_meta: &StoreMeta) -> Self {
        let journal = Journal::starting_after(store_meta.last_sequence);
        Self { journal, indexed_keys: store_meta.indexed_keys.clone(), ..Self::default() }
    }

    pub fn session(&self, key: KeyRef<'_>) -> Option<&Arc<StoredSession>> {
        self.sessions.get(&key)?.stored.as_ref()
    }

    /// The key with these parts. It shares the memory of the one that is here, if there is one.
    pub fn shared_key(&self, key: KeyRef<'_>) -> SessionKey {
        self.sessions.get_key_value(&key).map_or_else(|| key.into(), |(key, _)| key.clone())
    }

    /// Whether the catalog's sessions of this user are gone, though it still has their rows.
    pub fn is_erased(&self, user: OwnerRef<'_>) -> bool {
        let erased_in = self.owners.get(&user).and_then(|slot| slot.erased_in);
        erased_in.is_some_and(|erased_in| erased_in >= self.first_unsaved)
    }

    /// Whether the catalog's row for this session, if it has one, is out of date.
    pub fn hides(&self, key: KeyRef<'_>) -> bool {
        self.sessions.contains_key(&key) || self.is_erased(OwnerRef::user_of(key))
    }

    /// The places in a range of an owner's list: of the sessions that have a tag, or of all.
    pub fn list(
        &self,
        owner: OwnerRef<'_>,
        tag: Option<ValueTag>,
        Range { start, end }: Range<Place>,
    ) -> impl DoubleEndedIterator<Item = Place> + use<'_> {
        // No owner has the number 0.
        let name = (self.owners.get(&owner).map_or(0, |slot| slot.list_number), tag);
        let places = self.lists.range((name, start.0, start.1)..(name, end.0, end.1));
        places.map(|(_, updated, key)| (*updated, key.clone()))
    }

    /// Lists an app's sessions under the tags that other keys give them.
    pub fn set_indexed_keys(&mut self, app: &str, indexed_keys: IndexedKeys) {
        let old_keys = std::mem::replace(&mut self.indexed_keys, indexed_keys);
        for key in self.keys_of(OwnerRef { app, user: None }) {
            let listed = |keys| self.session(key.parts()).map(|stored| Listed::of(stored, keys));
            let (before, after) = (listed(&old_keys), listed(&self.indexed_keys));
            self.relist(&key, self.list_numbers(&key), before.as_ref(), after.as_ref());
        }
    }

    fn keys_of(&self, owner: OwnerRef<'_>) -> Vec<SessionKey> {
        let [start, end] = [Timestamp::MIN, Timestamp::MAX].map(|time| (time, SessionKey::empty()));
        self.list(owner, None, start..end).map(|(_, key)| key).collect()
    }

    fn list_numbers(&self, key: &SessionKey) -> [u64; 2] {
        let owners = [OwnerRef::user_of(key.parts()), OwnerRef::app_of(key.parts())];
        owners.map(|owner| self.owners[&owner].list_number)
    }

    fn listed(&self, stored: Option<&Arc<StoredSession>>) -> Option<Listed> {
        stored.map(|stored| Listed::of(stored, &self.indexed_keys))
    }

    /// Adds an owner as the catalog has it, unless it is here.
    pub fn load_owner(&mut self, name: OwnerRef<'_>, owner: Owner) {
        if !self.owners.contains_key(&name) {
            self.backlog.add_slot(name.user.unwrap_or(name.app).len(), Some(&owner.state));
            self.last_list_number += 1;
            let (list_number, changed_in) = (self.last_list_number, self.generation);
            let slot = OwnerSlot { owner, list_number, changed_in, erased_in: None };
            self.owners.insert(name.into(), slot);
        }
    }

    /// Adds a session as the catalog has it. Its owners count it already.
    pub fn load_session(&mut self, key: &SessionKey, stored: Option<Arc<StoredSession>>) {
        let list_numbers = self.change_owners(key.parts(), &mut Totals::default(), |_, _| {});
        self.relist(key, list_numbers, None, self.listed(stored.as_ref()).as_ref());
        self.set_slot(key, stored);
    }

    fn set_slot(&mut self, key: &SessionKey, stored: Option<Arc<StoredSession>>) {
        self.backlog.add_slot(key.size_bytes(), stored.as_ref().map(|stored| &stored.state));
        let changed_in = self.generation;
        self.sessions.insert(key.clone(), SessionSlot { stored, changed_in });
    }

    /// Adds, replaces or removes a session. Returns the incarnation that was there.
    pub fn replace(
        &mut self,
        key: &SessionKey,
        stored: Option<StoredSession>,
        totals: &mut Totals,
    ) -> Option<Incarnation> {
        let (stored, generation) = (stored.map(Arc::new), self.generation);
        let old = self.session(key.parts());
        let replaced = old.map(|old| old.incarnation());
        let (before, after) = (self.listed(old), self.listed(stored.as_ref()));
        match self.sessions.get_mut(key) {
            Some(slot) if slot.changed_in == generation => slot.stored = stored,
            Some(_) | None => self.set_slot(key, stored),
        }
        self.account(key, before.as_ref(), after.as_ref(), totals);
        replaced
    }

    /// Changes a session. `None` if it does not exist.
    pub fn edit<T>(
        &mut self,
        key: KeyRef<'_>,
        totals: &mut Totals,
        edit: impl FnOnce(&mut StoredSession, &mut Backlog) -> T,
    ) -> Option<T> {
        let SessionSlot { stored, changed_in } = self.sessions.get_mut(&key)?;
        let stored = Arc::make_mut(stored.as_mut()?);
        if std::mem::replace(changed_in, self.generation) != self.generation {
            self.backlog.add_slot(stored.key.size_bytes(), Some(&stored.state));
        }
        let before = Listed::of(stored, &self.indexed_keys);
        let result = edit(stored, &mut self.backlog);
        let (key, after) = (stored.key.clone(), Listed::of(stored, &self.indexed_keys));
        self.account(&key, Some(&before), Some(&after), totals);
        Some(result)
    }

    /// Keeps the counts and the lists in step with a session that was added, changed or removed.
    fn account(
        &mut self,
        key: &SessionKey,
        before: Option<&Listed>,
        after: Option<&Listed>,
        totals: &mut Totals,
    ) {
        let counts = |listed: Option<&Listed>| Counts {
            sessions: listed.is_some().into(),
            events: listed.map_or(0, |listed| listed.event_count),
            ..Counts::default()
        };
        let list_numbers = self.recount(key.parts(), counts(before), counts(after), totals);
        self.relist(key, list_numbers, before, after);
    }

    fn recount(
        &mut self,
        key: KeyRef<'_>,
        before: Counts,
        after: Counts,
        totals: &mut Totals,
    ) -> [u64; 2] {
        shift(&mut totals.sessions, before.sessions, after.sessions);
        shift(&mut totals.events, before.events, after.events);
        self.change_owners(key, totals, |slot, _| {
            shift(&mut slot.owner.counts.sessions, before.sessions, after.sessions);
            shift(&mut slot.owner.counts.events, before.events, after.events);
        })
    }

    fn relist<'a>(
        &mut self,
        key: &SessionKey,
        list_numbers: [u64; 2],
        before: Option<&'a Listed>,
        after: Option<&'a Listed>,
    ) {
        let own_ttls = |listed: Option<&Listed>| listed.is_some_and(|it| it.has_own_ttl).into();
        shift(&mut self.own_ttl_count, own_ttls(before), own_ttls(after));
        let places =
            |listed: Option<&'a Listed>| listed.map(|listed| (listed.updated, &listed.tags));
        for number in list_numbers.into_iter().filter(|_| places(before) != places(after)) {
            let place = |listed: &Listed, tag| ((number, tag), listed.updated, key.clone());
            if let Some(before) = before {
                before.lists().for_each(|tag| drop(self.lists.remove(&place(before, tag))));
            }
            if let Some(after) = after {
                after.lists().for_each(|tag| drop(self.lists.insert(place(after, tag))));
            }
        }
        let tag_count = |listed: Option<&Listed>| listed.map_or(0, |listed| listed.tags.len());
        self.backlog.add_memory(tag_count(after).saturating_sub(tag_count(before)) * TAG_BYTES);
        match (before, after) {
            (None, Some(_)) => drop(self.ids.insert((IdHash::of(key.id()), key.clone()))),
            (Some(_), None) => drop(self.ids.remove(&(IdHash::of(key.id()), key.clone()))),
            (None, None) | (Some(_), Some(_)) => {}
        }
    }

    /// Calls `change` on the key's user and then on its app. Returns their list numbers.
    fn change_owners(
        &mut self,
        key: KeyRef<'_>,
        totals: &mut Totals,
        mut change: impl FnMut(&mut OwnerSlot, Scope),
    ) -> [u64; 2] {
        let user = self.owner_to_change(OwnerRef::user_of(key));
        let (user_existed, had_state) = (user.owner.exists(), !user.owner.state.is_empty());
        change(user, Scope::User);
        let (user_exists, has_state) = (user.owner.exists(), !user.owner.state.is_empty());
        let user_list = user.list_number;

        let app = self.owner_to_change(OwnerRef::app_of(key));
        let app_existed = app.owner.exists();
        change(app, Scope::App);
        shift(&mut app.owner.counts.users, user_existed.into(), user_exists.into());
        shift(&mut app.owner.counts.users_with_state, had_state.into(), has_state.into());
        shift(&mut totals.apps, app_existed.into(), app.owner.exists().into());
        [user_list, app.list_number]
    }

    fn owner_to_change(&mut self, name: OwnerRef<'_>) -> &mut OwnerSlot {
        let slot = self.owners.get_mut(&name).expect("owners are loaded before they are changed");
        if std::mem::replace(&mut slot.changed_in, self.generation) != self.generation {
            self.backlog.add_slot(0, Some(&slot.owner.state));
        }
        slot
    }

    pub fn touch_owner(&mut self, name: OwnerRef<'_>, touched: Timestamp) {
        self.owner_to_change(name).owner.touched = touched;
    }

    /// Applies the `app:` and `user:` keys among `changes`. Returns those who have lost their last key.
    pub fn apply_shared(
        &mut self,
        key: KeyRef<'_>,
        changes: &[Change<'_>],
        written: WriteMark,
        totals: &mut Totals,
    ) -> Vec<Topic> {
        let (mut growth_bytes, mut emptied) = (0, Vec::new());
        self.change_owners(key, totals, |OwnerSlot { owner, .. }, scope| {
            let own = changes.iter().copied().filter(|change| change.scope() == scope);
            if own.clone().next().is_none() {
                return;
            }
            growth_bytes +=
                own.clone().map(|change| owner.state.growth_bytes(&change)).sum::<usize>();
            let had_state = !owner.state.is_empty();
            owner.state.apply(own);
            owner.state_written = written;
            if had_state && owner.state.is_empty() {
                emptied.push(Topic::owner(key.app, (scope == Scope::User).then_some(key.user)));
            }
        });
        self.backlog.add_memory(growth_bytes);
        emptied
    }

    /// Removes the state and the sessions of the key's user. Those in the catalog are only hidden, so
    /// that this takes no longer however many there are.
    pub fn erase_user(&mut self, key: KeyRef<'_>, totals: &mut Totals) {
        let user = OwnerRef::user_of(key);
        for key in &self.keys_of(user) {
            self.replace(key, None, totals);
        }
        let in_catalog = self.owner_to_change(user).owner.counts;
        self.recount(key, in_catalog, Counts::default(), totals);
        self.change_owners(key, totals, |slot, scope| {
            if scope == Scope::User {
                slot.owner.state = State::new();
                slot.erased_in = Some(slot.changed_in);
            }
        });
    }

    /// Ends the generation that an image has just been taken of, and returns its backlog.
    pub fn end_generation(&mut self) -> Backlog {
        self.generation.0 += 1;
        std::mem::take(&mut self.backlog)
    }

    /// Notes that the catalog now has all of the last image, whose last write this is.
    pub fn note_saved(&mut self, last_write: Sequence) {
        self.journal.note_saved(last_write);
        self.first_unsaved = self.generation;
    }

    /// Drops a session if the catalog has it as it is.
    pub fn unload_session(&mut self, key: &SessionKey) {
        if self.sessions.get(key).is_some_and(|slot| slot.changed_in < self.first_unsaved)
            && let Some(SessionSlot { stored: Some(stored), .. }) = self.sessions.remove(key)
        {
            self.relist(key, self.list_numbers(key), self.listed(Some(&stored)).as_ref(), None);
        }
    }

    /// As [`Overlay::unload_session`], which must have been called for all of the owner's sessions.
    pub fn unload_owner(&mut self, name: &OwnerKey) {
        if self.owners.get(name).is_some_and(|slot| slot.changed_in < self.first_unsaved) {
            self.owners.remove(name);
        }
    }
}

/// Replaces one part of a sum. A damaged store may have wrong counts, which must not overflow.
fn shift(sum: &mut u64, before: u64, after: u64) {
    *sum = sum.saturating_add(after).saturating_sub(before);
}
