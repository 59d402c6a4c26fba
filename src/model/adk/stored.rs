//! Checks an event that has arrived in the form that the store holds, and not as JSON.

use std::borrow::Cow;

use super::event::{BINARY_FIELD, NANOS_FIELD, PAYLOAD_START, POSITION_FIELD, WRAPPERS};
use crate::{
    Error, Event, Json, Result, Scope,
    model::{Envelope, json},
};

/// The fields that parsing takes out of a payload. In one, they would contradict the envelope.
const ENVELOPE_FIELDS: [&str; 8] = [
    "actions",
    "id",
    "invocation_id",
    "invocationId",
    "timestamp",
    BINARY_FIELD,
    NANOS_FIELD,
    POSITION_FIELD,
];

/// Fails unless the event can be written as valid JSON, in which nothing contradicts its envelope.
///
/// How its fields are spelled is not checked. That does no harm, and 0.1.0 stored any spelling.
pub(crate) fn check_stored_event(event: &Event) -> Result<()> {
    let entry = event.entry();
    let Envelope { timestamp, delta, .. } = entry.envelope();
    timestamp.check_finite()?;
    for change in delta {
        let value = change.value.filter(|_| change.scope() != Scope::Temp);
        Json::check_stored(value.ok_or_else(not_as_stored)?)?;
    }
    if event.is_binary() { Ok(()) } else { check_payload(event.payload()) }
}

fn check_payload(payload: &[u8]) -> Result<()> {
    let text = str::from_utf8(payload).ok().filter(|text| text.starts_with(PAYLOAD_START));
    let text = text.ok_or_else(not_as_stored)?;
    let members = json::members(text)?;
    let ((_, actions), others) = members.split_first().ok_or_else(not_as_stored)?;
    let is_misplaced = |key: &str, value: &str| {
        ENVELOPE_FIELDS.contains(&key) || (key == "partial" && value == "true")
    };
    let is_delta = |key: &str| key == "state_delta" || key == "stateDelta";
    let is_sound = matches!(json::compact(text, WRAPPERS)?.text, Cow::Borrowed(_))
        && !others.iter().any(|(key, value)| is_misplaced(key, value.get()))
        && !json::members(actions.get())?.iter().any(|(key, _)| is_delta(key));
    if is_sound { Ok(()) } else { Err(not_as_stored()) }
}

fn not_as_stored() -> Error {
    Error::invalid("an event is not in the form that the store holds")
}
