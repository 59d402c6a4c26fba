//! Events: what happened in a session.

use std::{borrow::Cow, fmt, sync::Arc};

use super::{
    Change, Entry, EntryKind, Envelope, Json, Position, SharedValues, State, Timestamp, ValueParts,
    json,
};

/// One step of a session: an id, an invocation id, a timestamp, a state delta and a payload.
///
/// The payload is an ADK event (see [`Event::user`] and [`adk::parse_event`](crate::adk)) or any
/// bytes ([`Event::binary`]). A new event has a random id and the present time. Cheap to clone.
///
/// ```
/// use sessiondb::Event;
///
/// let event = Event::model("forecaster", "Sunny.").with_state("last_city", "Leeds");
/// assert_eq!(event.text().as_deref(), Some("Sunny."));
/// assert_eq!(event.state_delta().get("last_city"), Some(&"Leeds".into()));
/// ```
#[derive(Clone)]
pub struct Event {
    /// It lacks the `shared_values`.
    entry: Entry,
    shared_values: Option<Arc<SharedValues>>,
    pub(crate) position: Position,
    pub(crate) partial: bool,
}

impl Event {
    /// An event whose payload the store does not look into.
    pub fn binary(payload: &[u8]) -> Self {
        Self::with_new_id(EntryKind::BinaryEvent, payload)
    }

    /// A binary event with all of its fields given, which is faster than setting them one by one.
    #[cfg(feature = "transport")]
    pub fn binary_with_fields(
        id: &str,
        invocation_id: &str,
        timestamp: Timestamp,
        state_delta: &State,
        payload: &[u8],
    ) -> Self {
        let (kind, delta) = (EntryKind::BinaryEvent, state_delta.changes().collect());
        let envelope = Envelope { kind, timestamp, id, invocation_id, delta };
        Self::stored(Entry::new(envelope, payload), Position::START)
    }

    pub(crate) fn with_new_id(kind: EntryKind, payload: &[u8]) -> Self {
        let (id, timestamp) = (&super::new_id(), Timestamp::now());
        let envelope = Envelope { kind, timestamp, id, invocation_id: "", delta: Vec::new() };
        Self::stored(Entry::new(envelope, payload), Position::START)
    }

    pub(crate) fn stored(entry: Entry, position: Position) -> Self {
        Self { entry, shared_values: None, position, partial: false }
    }

    /// A stored event whose large state values share memory with others of the same read.
    pub(crate) fn sharing(entry: Entry, position: Position, parts: &mut ValueParts) -> Self {
        match parts.take_values(&entry) {
            Some((rest, values)) => {
                Self { shared_values: Some(values.into()), ..Self::stored(rest, position) }
            }
            None => Self::stored(entry, position),
        }
    }

    /// The whole entry.
    pub(crate) fn entry(&self) -> Cow<'_, Entry> {
        match &self.shared_values {
            Some(values) => Cow::Owned(values.put_back(&self.entry)),
            None => Cow::Borrowed(&self.entry),
        }
    }

    /// This event with another id. Appending one event twice stores it once.
    #[must_use]
    pub fn with_id(&self, id: &str) -> Self {
        self.rebuilt(Envelope { id, ..self.entry().envelope() })
    }

    /// This event as part of an invocation: one run of an agent, from question to answer.
    #[must_use]
    pub fn with_invocation_id(&self, invocation_id: &str) -> Self {
        self.rebuilt(Envelope { invocation_id, ..self.entry().envelope() })
    }

    /// This event with another timestamp.
    #[must_use]
    pub fn with_timestamp(&self, timestamp: Timestamp) -> Self {
        self.rebuilt(Envelope { timestamp, ..self.entry().envelope() })
    }

    /// This event with one more key in its state delta. A `temp:` key is left out.
    #[must_use]
    pub fn with_state(&self, key: &str, value: impl Into<Json>) -> Self {
        self.with_state_delta(&self.state_delta().with(key, value))
    }

    /// This event with another state delta. `temp:` keys are left out.
    #[must_use]
    pub fn with_state_delta(&self, delta: &State) -> Self {
        self.rebuilt(Envelope { delta: delta.changes().collect(), ..self.entry().envelope() })
    }

    /// This event as a binary one, with this payload.
    #[must_use]
    pub fn with_binary_payload(&self, payload: &[u8]) -> Self {
        Self {
            entry: Entry::new(
                Envelope { kind: EntryKind::BinaryEvent, ..self.entry().envelope() },
                payload,
            ),
            shared_values: None,
            ..*self
        }
    }

    fn rebuilt(&self, envelope: Envelope<'_>) -> Self {
        Self { entry: Entry::new(envelope, self.payload()), shared_values: None, ..*self }
    }

    /// The id, which is unique within the session.
    pub fn id(&self) -> &str {
        self.entry.header().id
    }

    /// The id of the invocation that the event is part of. It may be empty.
    pub fn invocation_id(&self) -> &str {
        self.entry.header().invocation_id
    }

    /// When the event happened, by its writer's clock. It has no effect on the order of events.
    pub fn timestamp(&self) -> Timestamp {
        self.entry.header().timestamp
    }

    /// The keys that the event sets.
    pub fn state_delta(&self) -> State {
        let mut state = State::new();
        state.apply(self.entry().envelope().delta);
        state
    }

    /// The bytes of a binary event, or the JSON fields of an ADK event that have no getter here.
    pub fn payload(&self) -> &[u8] {
        self.entry.payload()
    }

    /// Whether the event was made by [`Event::binary`].
    pub fn is_binary(&self) -> bool {
        self.entry.kind() == EntryKind::BinaryEvent
    }

    /// Whether this is a fragment of a streamed answer. Such events are never stored.
    pub fn is_partial(&self) -> bool {
        self.partial
    }

    /// Where the event is in the session that it was read from, or 0 if it was not read.
    ///
    /// Positions rise in the order of appending. They are never renumbered, and may have gaps.
    pub fn position(&self) -> u64 {
        self.position.0
    }

    /// The event as the store's files hold it.
    #[cfg(feature = "transport")]
    pub fn stored_bytes(&self) -> bytes::Bytes {
        self.entry().into_owned().into_bytes()
    }

    /// The reverse of [`Event::stored_bytes`]. It trusts the JSON in them, as reading a file does.
    #[cfg(feature = "transport")]
    pub fn from_stored_bytes(bytes: bytes::Bytes) -> Option<Self> {
        let entry = Entry::decode(bytes).ok().filter(|entry| entry.kind().is_event())?;
        Some(Self::stored(entry, Position::START))
    }

    /// The space that the event takes before compression.
    pub fn size_bytes(&self) -> usize {
        self.shared_values.as_ref().map_or(self.entry.bytes().len(), |values| values.entry_bytes)
    }
}

/// Equal events have the same content, however their JSON is spelled. Positions do not count.
impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        let (own_entry, other_entry) = (self.entry(), other.entry());
        if own_entry == other_entry {
            return true;
        }
        let same_payload =
            || match (str::from_utf8(self.payload()), str::from_utf8(other.payload())) {
                (Ok(a), Ok(b)) if !self.is_binary() => json::same_value(a, b),
                _ => self.payload() == other.payload(),
            };
        let sorted_delta = |event| {
            let mut delta = Entry::envelope(event).delta;
            delta.sort_by_key(|change: &Change<'_>| change.key);
            delta
        };
        let (a, b) = (sorted_delta(&*own_entry), sorted_delta(&*other_entry));
        let same_change = |(a, b): (&Change<'_>, &Change<'_>)| {
            a.key == b.key && json::same_value(a.value.unwrap_or(""), b.value.unwrap_or(""))
        };
        self.entry.header() == other.entry.header()
            && a.len() == b.len()
            && a.iter().zip(&b).all(same_change)
            && same_payload()
    }
}

/// Leaves out the payload and the delta, which can hold credentials.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("position", &self.position.0)
            .field("id", &self.id())
            .field("timestamp", &self.timestamp().seconds())
            .finish_non_exhaustive()
    }
}
