//! Recognizes ADK's fields under the names that other languages give them.
//!
//! Unknown fields are kept. But an event whose id is under `ID` would get a new id and lose its
//! state delta, so it is refused.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::{Error, Result};

type Members<'a> = [(Cow<'a, str>, &'a RawValue)];

/// A field's two spellings.
struct Name {
    snake: &'static str,
    camel: &'static str,
}

const fn name(snake: &'static str, camel: &'static str) -> Name {
    Name { snake, camel }
}

const EVENT: &[Name] = &[
    name("id", "id"),
    name("invocation_id", "invocationId"),
    name("timestamp", "timestamp"),
    name("author", "author"),
    name("content", "content"),
    name("actions", "actions"),
    name("partial", "partial"),
    name("branch", "branch"),
];
const ACTIONS: &[Name] = &[name("state_delta", "stateDelta")];
const SESSION: &[Name] = &[
    name("id", "id"),
    name("app_name", "appName"),
    name("user_id", "userId"),
    name("state", "state"),
    name("events", "events"),
    name("last_update_time", "lastUpdateTime"),
];

/// Refuses an event that has one of ADK's main fields only under another name.
pub(super) fn check_event(event: &Members<'_>, actions: &Members<'_>) -> Result<()> {
    // Release 0.1.0 stored such events, and what a store holds must stay readable.
    if is_from_a_store(event, actions) {
        return Ok(());
    }
    check_capitals("event", event, EVENT)?;
    check_capitals("event", actions, ACTIONS)?;
    for (key, _) in event {
        let meant = match &**key {
            "time" if has(event, "invocationId") => "timestamp",
            "LLMResponse" | "llmResponse" | "llm_response" => "content",
            _ => continue,
        };
        if !has(event, meant) {
            return Err(misnamed("event", key, meant));
        }
    }
    Ok(())
}

/// Refuses a session that has one of ADK's fields only under another name.
pub(super) fn check_session(session: &Members<'_>) -> Result<()> {
    check_capitals("session", session, SESSION)
}

/// A store writes these fields for every event, and in this order.
fn is_from_a_store(event: &Members<'_>, actions: &Members<'_>) -> bool {
    let starts_with = |members: &Members<'_>, names: &[Name]| {
        members.len() >= names.len()
            && names.iter().zip(members).all(|(name, (key, _))| name.is(key))
    };
    starts_with(event, &EVENT[..3]) && starts_with(actions, ACTIONS)
}

fn check_capitals(what: &str, members: &Members<'_>, names: &[Name]) -> Result<()> {
    for (key, _) in members {
        let resembles = |name: &&Name| {
            key.eq_ignore_ascii_case(name.snake) || key.eq_ignore_ascii_case(name.camel)
        };
        if key.bytes().any(|byte| byte.is_ascii_uppercase())
            && let Some(name) = names.iter().find(resembles)
            && !members.iter().any(|(key, _)| name.is(key))
        {
            return Err(misnamed(what, key, name.snake));
        }
    }
    Ok(())
}

impl Name {
    fn is(&self, key: &str) -> bool {
        key == self.snake || key == self.camel
    }
}

fn has(members: &Members<'_>, name: &str) -> bool {
    members.iter().any(|(key, _)| key == name)
}

fn misnamed(what: &str, key: &str, meant: &str) -> Error {
    Error::invalid(format!(
        "the {what} has the field {key:?} in place of {meant:?}. These are the field names of \
         another language's ADK, such as Go's; use those of ADK's JSON, in snake_case or camelCase"
    ))
}
