//! An adk-rust event as the payload of a binary event.
//!
//! The payload is the event's own JSON. That would spell each inline byte as a number, so an event that
//! has such bytes is stored in sections instead: a zero byte, the JSON with its byte fields empty, and
//! then the bytes of each field in order. Before each section is its length, as a little-endian `u64`.

use adk_core::{EmbeddedResource, Event, Part};
use serde::Deserialize;
use sessiondb::{Error, Json};

/// The first byte of a payload in sections. No JSON starts with it.
const HAS_SECTIONS: u8 = 0;

/// The copies of the whole prompt and of the response that an agent attaches for tracing.
const TRACE_KEYS: [&str; 2] = ["gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"];

pub fn encode(mut event: Event) -> sessiondb::Result<Vec<u8>> {
    // With the prompt in each event, a session would grow with the square of its length.
    event.llm_request = None;
    event.provider_metadata.retain(|key, _| !TRACE_KEYS.contains(&key.as_str()));
    let fields: Vec<_> = byte_fields(&mut event).into_iter().map(std::mem::take).collect();
    // Going through a `Value` sorts the keys of its maps, so that a retry has the same bytes.
    let mut value =
        serde_json::to_value(&event).map_err(|error| Error::InvalidInput(error.to_string()))?;
    value.sort_all_objects();
    let json = Json::new(&value)?;
    let json = json.as_str().as_bytes();
    if fields.is_empty() {
        return Ok(json.into());
    }
    let mut payload = vec![HAS_SECTIONS];
    for section in [json].into_iter().chain(fields.iter().map(Vec::as_slice)) {
        payload.extend_from_slice(&(section.len() as u64).to_le_bytes());
        payload.extend_from_slice(section);
    }
    Ok(payload)
}

/// The error says what is wrong with the payload.
pub fn decode(payload: &[u8]) -> Result<Event, String> {
    let Some(mut sections) = payload.strip_prefix(&[HAS_SECTIONS]) else {
        return from_json(payload);
    };
    let mut next_section = || take_section(&mut sections).ok_or("it ends too early");
    let mut event = from_json(next_section()?)?;
    for field in byte_fields(&mut event) {
        *field = next_section()?.into();
    }
    Ok(event)
}

fn take_section<'a>(sections: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = sections.split_first_chunk()?;
    let (section, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    *sections = rest;
    Some(section)
}

fn from_json(json: &[u8]) -> Result<Event, String> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    // The depth was checked when it was stored.
    reader.disable_recursion_limit();
    Event::deserialize(&mut reader).map_err(|error| error.to_string())
}

/// The fields of an event that hold bytes. Stored payloads depend on which these are, and on their order.
fn byte_fields(event: &mut Event) -> Vec<&mut Vec<u8>> {
    let summary =
        event.actions.compaction.as_mut().map(|compaction| &mut compaction.compacted_content);
    let contents = event.llm_response.content.iter_mut().chain(summary);
    let mut fields = Vec::new();
    for part in contents.flat_map(|content| &mut content.parts) {
        match part {
            Part::InlineData { data, .. } => fields.push(data),
            Part::EmbeddedResource { resource: EmbeddedResource::Blob(blob) } => {
                fields.push(&mut blob.data);
            }
            Part::FunctionResponse { function_response, .. } => {
                fields.extend(function_response.inline_data.iter_mut().map(|part| &mut part.data));
            }
            _ => {}
        }
    }
    fields
}
