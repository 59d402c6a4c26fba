//! JSON schemas for the values whose JSON `serialize.rs` writes by hand. The others are derived.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{
    Cursor, Event, FeedChange, FeedCursor, Hit, SessionKey, State, Timestamp, Ttl, Version,
    adk::EventSchema, feed::ChangeFields, hit::HitFields,
};

/// Names a session. Each part is any text of up to 1 KiB.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct Key {
    app: String,
    user: String,
    id: String,
}

/// Names a session that is to be created. Without an id, it gets a new UUID.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct NewKey {
    app: String,
    user: String,
    id: Option<String>,
}

/// Stands for an event that was read from a session, and so has an id, a time and a position.
pub(crate) enum StoredEvent {}

macro_rules! schemas {
    ($($value:ty as $name:literal: $schema:expr;)*) => {$(
        impl JsonSchema for $value {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let make: fn(&mut SchemaGenerator) -> Schema = $schema;
                make(generator)
            }
        }
    )*};
}

schemas! {
    SessionKey as "Key": Key::json_schema;
    Event as "Event": EventSchema::json_schema;
    StoredEvent as "StoredEvent": |generator| json_schema!({
        "description": "An event that was read from a session.",
        "allOf": [generator.subschema_for::<Event>(), {
            "type": "object",
            "properties": {
                "id": {"type": "string"},
                "timestamp": {"type": "number"},
                "sessiondb_position": {"type": "integer"},
            },
            "required": ["id", "timestamp", "sessiondb_position"],
        }],
    });
    State as "State": |_| json_schema!({
        "description": "JSON values by key. The prefixes app:, user: and temp: pick a key's scope.",
        "type": "object",
        "additionalProperties": true,
    });
    Version as "Version": |_| json_schema!({
        "description": "A session's incarnation and revision, joined by a dot.",
        "type": "string",
        "pattern": "^[0-9]+\\.[0-9]+$",
    });
    Cursor as "Cursor": |_| json_schema!({
        "description": "Where a page of a list ended.",
        "type": "string",
    });
    FeedCursor as "FeedCursor": |_| json_schema!({
        "description": "A place in the change feed.",
        "type": "string",
    });
    FeedChange as "Change": ChangeFields::json_schema;
    Hit as "Hit": HitFields::json_schema;
    Timestamp as "Timestamp": |_| json_schema!({
        "description": "Seconds since the epoch. A time that a float cannot hold exactly, as from a Go client, is a string of nanoseconds.",
        "anyOf": [{"type": "number"}, {"type": "string", "pattern": "^-?[0-9]+$"}],
    });
    Ttl as "Ttl": |_| json_schema!({
        "description": "How many seconds a session may go without a write.",
        "anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "enum": ["never", "default"]}],
    });
}
