//! What a store should do, written as plainly as possible: no log, no index, no sharing.

mod reads;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sessiondb::{Error, Event, Json, Result, Scope, SessionKey, State, Timestamp, Ttl, Version};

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
    state: OrderedState,
}

#[derive(Debug, Clone, PartialEq)]
struct ModelSession {
    version: Version,
    position: u64,
    ttl: Ttl,
    created: Timestamp,
    updated: Timestamp,
    touched: Timestamp,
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

    fn push(&mut self, event: Option<&Event>, state: OrderedState) {
        self.position += 1;
        if let Some(event) = event {
            (self.version.revision, self.updated) = (self.position, event.timestamp());
        }
        self.entries.push(ModelEntry { position: self.position, event: event.cloned(), state });
    }

    fn push_event(&mut self, event: &Event) {
        let mut state = self.state().clone();
        state.change(Scope::Session, &event.state_delta(), &[]);
        self.push(Some(event), state);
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
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Model {
    sessions: BTreeMap<SessionKey, ModelSession>,
    /// By app, and by user or `None` for the app's own.
    shared: BTreeMap<(String, Option<String>), OrderedState>,
    incarnations: u64,
    default_ttl: Option<(Duration, Timestamp)>,
    /// The request ids of the writes that changed something, oldest first.
    applied: Vec<u128>,
}

impl Model {
    /// A session's version, and its events with their positions.
    pub fn peek(&self, key: &SessionKey) -> Option<(Version, Vec<(u64, &Event)>)> {
        self.sessions.get(key).map(|stored| (stored.version, stored.events().collect()))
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

    fn deadline(&self, stored: &ModelSession) -> Option<Timestamp> {
        match (stored.ttl, self.default_ttl) {
            (Ttl::Idle(idle), _) => Some(stored.touched + idle),
            (Ttl::Default, Some((idle, since))) => Some(stored.touched.max(since) + idle),
            _ => None,
        }
    }
}

fn not_found() -> Error {
    Error::NotFound(String::new())
}
