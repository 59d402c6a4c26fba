//! What a store should do, written as plainly as possible: no log, no index, no sharing.

mod reads;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sessiondb::{
    Error, Event, Json, Result, Retention, Scope, SessionKey, State, Timestamp, Ttl, Version,
};

use crate::large_values::topics_in;

/// State, in the order in which its keys were first set.
#[derive(Debug, Clone, Default, PartialEq)]
struct OrderedState(Vec<(String, Json)>);

impl OrderedState {
    /// Removes keys and then sets keys, in one scope.
    fn change(&mut self, scope: Scope, set: &State, remove: &[String]) {
        self.0.retain(|(key, _)| !remove.contains(key));
        for (key, value) in set.iter().filter(|(key, _)| Scope::of(key) == scope) {
            match self.0.iter_mut().find(|(own, _)| own == key) {
                Some((_, own)) => *own = value.clone(),
                None => self.0.push((key.into(), value.clone())),
            }
        }
    }

    fn of(state: &State) -> Self {
        let mut pairs = Self::default();
        pairs.change(Scope::Session, state, &[]);
        pairs
    }
}

/// An event or a patch, with the whole of the session's own state after it.
#[derive(Debug, Clone, PartialEq)]
struct ModelEntry {
    position: u64,
    event: Option<Event>,
    /// What a patch set and removed. It is empty for an event.
    patch: ModelPatch,
    timestamp: Timestamp,
    state: OrderedState,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct ModelPatch {
    set: State,
    remove: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
struct ModelSession {
    version: Version,
    position: u64,
    ttl: Ttl,
    created: Timestamp,
    updated: Timestamp,
    touched: Timestamp,
    /// When it was last used, by its own account. Only a put makes that earlier than `touched`.
    used: Timestamp,
    last_cut: u64,
    initial: OrderedState,
    entries: Vec<ModelEntry>,
}

impl ModelSession {
    fn state(&self) -> &OrderedState {
        self.entries.last().map_or(&self.initial, |entry| &entry.state)
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = (u64, &Event)> {
        self.entries.iter().filter_map(|entry| Some((entry.position, entry.event.as_ref()?)))
    }

    fn push(&mut self, event: Option<&Event>, patch: ModelPatch, timestamp: Timestamp) {
        self.position += 1;
        let mut state = self.state().clone();
        state.change(Scope::Session, &patch.set, &patch.remove);
        if let Some(event) = event {
            state.change(Scope::Session, &event.state_delta(), &[]);
            (self.version.revision, self.updated) = (self.position, timestamp);
        }
        let (position, event) = (self.position, event.cloned());
        self.entries.push(ModelEntry { position, event, patch, timestamp, state });
    }

    fn push_event(&mut self, event: &Event) {
        self.push(Some(event), ModelPatch::default(), event.timestamp());
    }

    /// Adds a patch, unless it has no key of the session's own.
    fn push_patch(&mut self, set: &State, remove: &[String], now: Timestamp) {
        let remove =
            remove.iter().filter(|key| Scope::of(key) == Scope::Session).cloned().collect();
        let patch = ModelPatch { set: set.scope(Scope::Session), remove };
        if patch != ModelPatch::default() {
            self.push(None, patch, now);
        }
    }

    /// Stores another session's initial state, and these of its entries, again.
    fn copy<'a>(&mut self, source: &Self, entries: impl Iterator<Item = &'a ModelEntry>) {
        self.initial = source.initial.clone();
        entries.for_each(|entry| {
            self.push(entry.event.as_ref(), entry.patch.clone(), entry.timestamp)
        });
    }

    /// How many entries come before `point`.
    fn entry_count_at(&self, point: &sessiondb::Point) -> Result<usize> {
        use sessiondb::Point;
        let find = |is_it: &dyn Fn(u64, &Event) -> bool| {
            let is_entry =
                |entry: &ModelEntry| entry.event.as_ref().is_some_and(|e| is_it(entry.position, e));
            self.entries.iter().position(is_entry).ok_or_else(not_found)
        };
        match point {
            Point::AfterPosition(wanted) => Ok(find(&|position, _| position == *wanted)? + 1),
            Point::AfterEvent(id) => Ok(find(&|_, event| event.id() == id)? + 1),
            Point::BeforeInvocation(id) => find(&|_, event| event.invocation_id() == id),
            Point::Start => Ok(0),
            Point::Time(time) => {
                Ok(self.entries.iter().take_while(|entry| entry.timestamp <= *time).count())
            }
            other => panic!("the model does not know the point {other:?}"),
        }
    }

    /// Keeps so many entries, as a rewind does.
    fn cut(&mut self, count: usize) {
        self.entries.truncate(count);
        let last = self.events().next_back().map(|(_, event)| event.timestamp());
        self.updated = last.unwrap_or(self.created);
        self.position += 1;
        self.version.revision = self.position;
        self.last_cut = self.position;
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Model {
    sessions: BTreeMap<SessionKey, ModelSession>,
    /// By app, and by user or `None` for the app's own.
    shared: BTreeMap<(String, Option<String>), OrderedState>,
    incarnations: u64,
    default_ttl: Option<(Duration, Timestamp)>,
    /// By app, each with when it was set.
    retentions: BTreeMap<String, (Retention, Timestamp)>,
    /// By app. They change no reply.
    indexed_keys: BTreeMap<String, BTreeSet<String>>,
    /// When each user who has sessions or state was last written to, by app and user.
    users_touched: BTreeMap<(String, String), Timestamp>,
    /// The request ids of the writes that changed something, oldest first.
    applied: Vec<u128>,
}

impl Model {
    /// A session's version, and its events with their positions.
    pub fn peek(&self, key: &SessionKey) -> Option<(Version, Vec<(u64, &Event)>)> {
        self.sessions.get(key).map(|stored| (stored.version, stored.events().collect()))
    }

    /// The keys of a session's own state, each with its value.
    pub fn own_state(&self, key: &SessionKey) -> &[(String, Json)] {
        self.sessions.get(key).map_or(&[], |stored| &stored.state().0)
    }

    /// The request ids of the writes that changed something, oldest first.
    pub fn applied_request_ids(&self) -> &[u128] {
        &self.applied
    }

    /// The topics of the large values that it holds, in any state or event.
    pub fn topics(&self) -> BTreeSet<char> {
        let mut states = Vec::from_iter(self.shared.values());
        let mut topics = BTreeSet::new();
        for stored in self.sessions.values() {
            states.push(&stored.initial);
            states.extend(stored.entries.iter().map(|entry| &entry.state));
            stored.events().for_each(|(_, event)| topics.extend(topics_in(&event.stored_bytes())));
        }
        let values = states.into_iter().flat_map(|state| &state.0);
        topics.extend(values.flat_map(|(_, value)| topics_in(value.as_str().as_bytes())));
        topics
    }

    /// An app's retention, with its time to live and when that began to count, if it has one.
    fn retention(&self, app: &str) -> Option<(Retention, Duration, Timestamp)> {
        let (retention, set_at) = self.retentions.get(app).copied().unwrap_or_default();
        match (retention.ttl, self.default_ttl) {
            (Ttl::Idle(idle), _) => Some((retention, idle, set_at)),
            (Ttl::Default, Some((idle, since))) => Some((retention, idle, since.max(set_at))),
            _ => None,
        }
    }

    fn deadline(&self, app: &str, stored: &ModelSession) -> Option<Timestamp> {
        match (stored.ttl, self.retention(app)) {
            (Ttl::Idle(idle), _) => Some(stored.touched + idle),
            (Ttl::Default, Some((retention, idle, _))) if retention.from_update => {
                Some(stored.used + idle)
            }
            (Ttl::Default, Some((_, idle, since))) => Some(stored.touched.max(since) + idle),
            _ => None,
        }
    }

    /// When a user's keys expire, if they do.
    fn user_deadline(&self, app: &str, user: &str) -> Option<Timestamp> {
        let (retention, idle, since) = self.retention(app)?;
        let has_sessions = self.sessions.keys().any(|key| (key.app(), key.user()) == (app, user));
        let has_keys = self.shared.contains_key(&(app.into(), Some(user.into())));
        let touched = *self.users_touched.get(&(app.into(), user.into()))?;
        (retention.user_keys && has_keys && !has_sessions).then(|| touched.max(since) + idle)
    }
}

fn not_found() -> Error {
    Error::NotFound(String::new())
}
