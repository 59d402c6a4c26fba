//! The JSON schema of an event: the fields that most programs use, and room for all others.

#![expect(dead_code, reason = "only the schemas of these types are used")]

use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::State;

/// An event, as Google ADK writes it. Fields that are not listed here are kept as they are given.
/// A request may also spell ADK's fields in camelCase.
#[derive(JsonSchema)]
pub(crate) struct EventSchema {
    /// Unique within the session. The default is a new UUID.
    id: Option<String>,
    /// Names one run of an agent, from question to answer.
    invocation_id: Option<String>,
    /// Seconds since the epoch. The default is the present.
    timestamp: Option<f64>,
    /// `user`, or the name of an agent.
    author: Option<String>,
    content: Option<Content>,
    actions: Option<EventActions>,
    /// Marks a fragment of a streamed answer, which is not stored.
    partial: Option<bool>,
    /// In a reply, the event's position in its session.
    sessiondb_position: Option<u64>,
    /// The payload of a binary event, in base64.
    sessiondb_payload: Option<String>,
    /// The timestamp in nanoseconds, where a float would not be exact.
    sessiondb_nanos: Option<String>,
    #[schemars(flatten)]
    others: Map<String, Value>,
}

/// What an event does, beside what it says.
#[derive(JsonSchema)]
struct EventActions {
    /// The keys that the event sets.
    state_delta: Option<State>,
    #[schemars(flatten)]
    others: Map<String, Value>,
}

/// A message.
#[derive(JsonSchema)]
struct Content {
    /// `user` or `model`.
    role: Option<String>,
    parts: Option<Vec<Part>>,
    #[schemars(flatten)]
    others: Map<String, Value>,
}

/// One piece of a message: some text, or else a tool call, a tool's result or a file.
#[derive(JsonSchema)]
struct Part {
    text: Option<String>,
    #[schemars(flatten)]
    others: Map<String, Value>,
}
