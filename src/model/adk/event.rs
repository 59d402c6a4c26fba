//! ADK's JSON for one event.
//!
//! The envelope takes `id`, `invocation_id`, `timestamp` and `actions.state_delta`. The payload is
//! the rest, with `actions` first, so that writing puts the two together without parsing.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::value::RawValue;

use super::{
    case::{self, Case},
    foreign,
    time::{self, LargeTimes},
};
use crate::{
    Error, Event, Result, Timestamp, limits,
    model::{Change, Entry, EntryKind, Envelope, Position, json, new_id, write_object},
};

pub(super) const PAYLOAD_START: &str = r#"{"actions":{"#;
/// The field that carries a binary event's payload, in base64.
pub(super) const BINARY_FIELD: &str = "sessiondb_payload";
/// The field that carries a timestamp which a float cannot hold, or which would be taken for
/// milliseconds.
pub(super) const NANOS_FIELD: &str = "sessiondb_nanos";
/// The field that carries an event's position in a reply.
pub(super) const POSITION_FIELD: &str = "sessiondb_position";
/// A state value lies inside the event, its `actions` and their `state_delta`.
pub(super) const WRAPPERS: usize = 3;

/// What an event gets for the fields that its JSON lacks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Defaults<'a> {
    /// The default is a new UUID.
    pub id: Option<&'a str>,
    /// The default is empty.
    pub invocation_id: &'a str,
    /// The default is the present.
    pub timestamp: Option<Timestamp>,
}

/// Reads an event, in either case. `temp:` keys are left out of its delta.
///
/// It refuses a timestamp that is not in seconds, and ADK's fields under another language's names.
pub fn parse_event(text: &str) -> Result<Event> {
    parse_event_with(text, Defaults::default())
}

/// As [`parse_event`], for a source that keeps some fields outside the JSON.
pub fn parse_event_with(text: &str, defaults: Defaults<'_>) -> Result<Event> {
    parse_text(text, defaults, LargeTimes::Refuse)
}

/// As [`parse_event_with`], but times in milli-, micro- or nanoseconds are converted to seconds.
pub fn parse_saved_event(text: &str, defaults: Defaults<'_>) -> Result<Event> {
    parse_text(text, defaults, LargeTimes::Convert)
}

fn parse_text(text: &str, defaults: Defaults<'_>, large_times: LargeTimes) -> Result<Event> {
    // White space can make the text much longer than the event, whose own size is checked later.
    limits::check_size("event", text.len() / 4)?;
    parse_quoted(&json::quote_non_finite(text), defaults, large_times)
}

/// Reads an event that has no bare `NaN`.
pub(super) fn parse_quoted(
    text: &str,
    defaults: Defaults<'_>,
    large_times: LargeTimes,
) -> Result<Event> {
    let members = json::members(text)?;
    let compacted = json::compact(text, WRAPPERS)?;
    let case = compacted.may_have_camel_keys.then_some(Case::Snake);
    match &compacted.text {
        Cow::Borrowed(_) => from_members(&members, text.len(), case, defaults, large_times),
        Cow::Owned(text) => {
            from_members(&json::members(text)?, text.len(), case, defaults, large_times)
        }
    }
}

fn from_members(
    members: &[(Cow<'_, str>, &RawValue)],
    size_bytes: usize,
    case: Option<Case>,
    defaults: Defaults<'_>,
    large_times: LargeTimes,
) -> Result<Event> {
    let mut payload = Vec::with_capacity(size_bytes + PAYLOAD_START.len());
    payload.extend_from_slice(PAYLOAD_START.as_bytes());
    let actions = members.iter().rfind(|(key, _)| key == "actions");
    let actions = actions.map_or(Ok(Vec::new()), |(key, value)| object(key, value))?;
    foreign::check_event(members, &actions)?;
    let mut delta = Vec::new();
    for (key, value) in actions {
        if key == "state_delta" || key == "stateDelta" {
            delta = object(&key, value)?;
        } else if large_times == LargeTimes::Convert
            && key == "compaction"
            && value.get().starts_with('{')
        {
            case::separate(&mut payload);
            time::write_compaction(object(&key, value)?, &mut payload)?;
        } else {
            case::separate(&mut payload);
            case::write_member(&key, value, case, &mut payload)?;
        }
    }
    payload.push(b'}');

    let (mut id, mut invocation_id, mut timestamp, mut binary) = (None, None, None, None);
    let (mut partial, mut nanos, mut position) = (false, None, None);
    for (key, value) in members {
        match &**key {
            "actions" => {}
            "id" => id = field::<String>(key, value, "a string")?.filter(|id| !id.is_empty()),
            "invocation_id" | "invocationId" => {
                invocation_id = field::<String>(key, value, "a string")?
            }
            "timestamp" => timestamp = Some(*value),
            NANOS_FIELD => nanos = field::<Timestamp>(key, value, "a string of nanoseconds")?,
            POSITION_FIELD => position = field(key, value, "a whole number")?,
            BINARY_FIELD => binary = field::<String>(key, value, "a string")?,
            _ => {
                partial |= key == "partial" && value.get() == "true";
                payload.push(b',');
                case::write_member(key, value, case, &mut payload)?;
            }
        }
    }
    payload.push(b'}');

    let mut kind = EntryKind::AdkEvent;
    if let Some(encoded) = binary {
        let not_base64 = |error| Error::invalid(format!("{BINARY_FIELD:?} is not base64: {error}"));
        (kind, payload) =
            (EntryKind::BinaryEvent, BASE64_STANDARD.decode(encoded).map_err(not_base64)?);
    }
    let timestamp = event_time(timestamp, nanos, position.is_some(), large_times)?;
    let envelope = Envelope {
        kind,
        timestamp: timestamp.or(defaults.timestamp).unwrap_or_else(Timestamp::now),
        id: &id.or(defaults.id.map(String::from)).unwrap_or_else(new_id),
        invocation_id: invocation_id.as_deref().unwrap_or(defaults.invocation_id),
        delta: delta.iter().map(|(key, value)| Change { key, value: Some(value.get()) }).collect(),
    };
    let mut event = Event::stored(Entry::new(envelope, &payload), Position(position.unwrap_or(0)));
    event.partial = partial;
    Ok(event)
}

/// The time that an event's `timestamp` and [`NANOS_FIELD`] give.
fn event_time(
    timestamp: Option<&RawValue>,
    nanos: Option<Timestamp>,
    has_position: bool,
    large_times: LargeTimes,
) -> Result<Option<Timestamp>> {
    let Some(text) = timestamp else { return Ok(nanos) };
    let Some(seconds) = time::parse("timestamp", text)? else { return Ok(nanos) };
    match nanos {
        // These nanoseconds only confirm the unit, and cannot hold the largest floats.
        Some(nanos) if !nanos.is_in_calendar() && !nanos.needs_nanos() => Ok(Some(seconds)),
        Some(nanos) => Ok(Some(nanos)),
        // A server of release 0.1.0 does not confirm the unit. It replies with a position and a float.
        None if has_position && text.get().contains(['.', 'e']) => Ok(Some(seconds)),
        None => large_times.apply("timestamp", seconds).map(Some),
    }
}

/// A field's value, or `None` for null.
pub(super) fn field<'a, T: serde::Deserialize<'a>>(
    key: &str,
    value: &'a RawValue,
    kind: &str,
) -> Result<Option<T>> {
    json::deserialize(value.get()).map_err(|_| Error::invalid(format!("{key:?} must be {kind}")))
}

/// The members of a field's object. Null has none.
pub(super) fn object<'a>(key: &str, value: &'a RawValue) -> Result<json::Members<'a>> {
    match value.get() {
        "null" => Ok(Vec::new()),
        text if text.starts_with('{') => json::members(text),
        _ => Err(Error::invalid(format!("{key:?} must be an object"))),
    }
}

/// What will read an event's JSON, which matters for a time that looks like milliseconds.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    /// [`parse_event`] accepts such a time only with [`NANOS_FIELD`] beside it.
    Parser,
    /// An import recognizes an export as a whole, and keeps its times.
    Import,
}

/// An event as one line of JSON.
pub fn event_json(event: &Event, case: Case) -> String {
    let mut out = Vec::with_capacity(event.size_bytes() + 128);
    write_event(event, case, &mut out);
    json::into_text(out)
}

/// As [`write_event`], with the event's position if it has one.
pub(crate) fn write_event_with_position(event: &Event, case: Case, out: &mut Vec<u8>) {
    write_event(event, case, out);
    if event.position() > 0 {
        out.pop();
        out.extend_from_slice(format!(r#","{POSITION_FIELD}":{}}}"#, event.position()).as_bytes());
    }
}

/// Appends events with their positions, and with commas between them.
pub(crate) fn write_events(events: &[Event], case: Case, out: &mut Vec<u8>) {
    for (index, event) in events.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write_event_with_position(event, case, out);
    }
}

/// Appends the JSON of an event that has this one's id, invocation id, timestamp and state delta.
#[cfg(feature = "transport")]
pub fn write_envelope(event: &Event, case: Case, out: &mut Vec<u8>) {
    open_envelope(event, case, Reader::Parser, out);
    out.extend_from_slice(b"}}");
}

/// Leaves the event and its `actions` open.
fn open_envelope(event: &Event, case: Case, reader: Reader, out: &mut Vec<u8>) {
    let entry = event.entry();
    let Envelope { timestamp, id, invocation_id, delta, .. } = entry.envelope();
    out.extend_from_slice(br#"{"id":"#);
    json::write_value(id, out);
    out.extend_from_slice(case.pick(r#","invocation_id":"#, r#","invocationId":"#).as_bytes());
    json::write_value(invocation_id, out);
    out.extend_from_slice(br#","timestamp":"#);
    json::write_value(&timestamp.seconds(), out);
    if timestamp.needs_nanos() || (reader == Reader::Parser && !timestamp.is_in_calendar()) {
        out.extend_from_slice(format!(r#","{NANOS_FIELD}":"{}""#, timestamp.nanos()).as_bytes());
    }
    out.extend_from_slice(
        case.pick(r#","actions":{"state_delta":"#, r#","actions":{"stateDelta":"#).as_bytes(),
    );
    write_object(delta.into_iter(), out);
}

/// Appends [`event_json`] to `out`.
pub fn write_event(event: &Event, case: Case, out: &mut Vec<u8>) {
    write_whole(event, case, Reader::Parser, out);
}

/// Appends an event of a saved session.
pub(super) fn write_saved_event(event: &Event, case: Case, out: &mut Vec<u8>) {
    write_whole(event, case, Reader::Import, out);
}

fn write_whole(event: &Event, case: Case, reader: Reader, out: &mut Vec<u8>) {
    open_envelope(event, case, reader, out);
    if event.is_binary() {
        let encoded = BASE64_STANDARD.encode(event.payload());
        return out.extend_from_slice(format!(r#"}},"{BINARY_FIELD}":"{encoded}"}}"#).as_bytes());
    }
    let mut camel = Vec::new();
    let is_respelled = case == Case::Camel
        && str::from_utf8(event.payload())
            .is_ok_and(|text| case::write_fields(text, case, &mut camel).is_ok());
    let payload = if is_respelled { &camel } else { event.payload() };
    let rest = payload.strip_prefix(PAYLOAD_START.as_bytes()).unwrap_or(b"}}");
    if !rest.starts_with(b"}") {
        out.push(b',');
    }
    out.extend_from_slice(rest);
}
