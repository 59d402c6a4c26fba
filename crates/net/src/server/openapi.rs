//! The OpenAPI document.

use serde_json::{Map, Value, json};

use crate::wire;

/// Each operation: its name, what it does, its request's fields, and its reply.
///
/// A field is `name:type`. After a type, `?` makes it optional or null, and `[]` makes it a list.
#[rustfmt::skip]
const OPERATIONS: &[(&str, &str, &str, &str)] = &[
    ("create", "Create a session. A missing id becomes a UUID", "key:NewKey state:State? ttl:Ttl?", "Session"),
    ("append", "Append events and apply their state deltas, all or none", "key:Key events:Event[] expected:Version? create_if_missing:boolean?", "Version"),
    ("put", "Store a whole session as given", "session:Session expected:Version? only_if_missing:boolean?", "Session"),
    ("delete", "Delete a session, and say whether it existed", "key:Key", "boolean"),
    ("patch", "Set and remove keys in any scope, keeping the version", "key:Key set:State? remove:string[]?", "Session"),
    ("patch_shared", "Set and remove app: and user: keys", "app:string user:string set:State? remove:string[]?", "null"),
    ("rewind", "Cut the history back to a point", "key:Key to:Point expected:Version?", "Session"),
    ("pop", "Rewind to just before the last event", "key:Key expected:Version?", "Event?"),
    ("fork", "Branch a session into a new id", "key:Key new_id:string at:Point?", "Session"),
    ("set_ttl", "Set how long a session may be idle", "key:Key ttl:Ttl", "Session"),
    ("set_default_ttl", "Set how long sessions may be idle by default", "ttl:Ttl", "null"),
    ("expire", "Delete a session if its time to live has run out", "key:Key", "boolean"),
    ("erase_user", "Delete a user's sessions and state, and count the sessions", "app:string user:string", "Count"),
    ("get", "Read a session", "key:Key limit:Limit? since:Timestamp? after:Count? before:Count? at:Point? ids:Ids? invocation_id:string?", "Session?"),
    ("list", "List sessions by update time", "app:string user:string? newest_first:boolean? limit:Count? after:string?", "Page"),
    ("shared_state", "Read an app's state, or a user's", "app:string user:string?", "State"),
    ("find", "Find the sessions that have an id", "id:string", "Key[]"),
    ("apps", "List the apps", "", "string[]"),
    ("users", "List an app's users", "app:string", "string[]"),
    ("watch", "Wait up to ten seconds for a session to leave a version", "key:Key version:Version", "null"),
    ("expired", "List some sessions whose time to live has run out", "", "Key[]"),
    ("flush", "Wait until every write is durable", "", "null"),
    ("compact", "Fold the log into packs", "", "null"),
    ("purge", "Remove all that was deleted from every file", "", "null"),
    ("verify", "Check every checksum and cross-reference", "", "object"),
    ("ready", "Fail unless the store takes new data at present", "", "null"),
    ("stats", "Read counts and sizes", "", "object"),
    ("read_backup", "Read the next part of a backup", "id:Count offset:Count", "object"),
    (wire::BATCH, "Make up to 1,024 writes, each on its own", "", "object[]"),
];

fn schema(kind: &str) -> Value {
    if let Some(kind) = kind.strip_suffix('?') {
        return json!({"anyOf": [schema(kind), {"type": "null"}]});
    }
    match kind.strip_suffix("[]") {
        Some(kind) => json!({"type": "array", "items": schema(kind)}),
        None if kind.starts_with(char::is_lowercase) => json!({"type": kind}),
        None => json!({"$ref": format!("#/components/schemas/{kind}")}),
    }
}

fn object(fields: &str) -> Value {
    let fields: Vec<_> =
        fields.split_whitespace().filter_map(|field| field.split_once(':')).collect();
    let required: Vec<_> =
        fields.iter().filter(|(_, kind)| !kind.ends_with('?')).map(|(name, _)| name).collect();
    // A field that has a default may be left out, but may not be null.
    let has_default =
        |kind: &str| ["State?", "Ttl?", "boolean?", "string[]?", "Limit?"].contains(&kind);
    let property = |(name, kind): &(&str, &str)| {
        ((*name).into(), schema(if has_default(kind) { kind.trim_end_matches('?') } else { kind }))
    };
    let properties: Map<_, _> = fields.iter().map(property).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn schemas() -> Value {
    json!({
        "Count": {"type": "integer", "minimum": 0},
        "Ids": schema("string[]"),
        "Key": object("app:string user:string id:string"),
        "NewKey": object("app:string user:string id:string?"),
        "State": {"type": "object", "description": "The prefixes app:, user: and temp: pick a key's scope."},
        "Version": {"type": "string", "pattern": "^[0-9]+\\.[0-9]+$"},
        "Timestamp": {"description": "Seconds since the epoch, or a string of nanoseconds.", "anyOf": [{"type": "number"}, {"type": "string", "pattern": "^-?[0-9]+$"}]},
        "Ttl": {"description": "Seconds without a write.", "anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"enum": ["never", "default"]}]},
        "Point": {"anyOf": [{"enum": ["start"]}, object("position:Count"), object("event:string"), object("before_invocation:string")]},
        "Limit": {"anyOf": [{"enum": ["all"]}, object("first:Count"), object("last:Count")]},
        "Event": {
            "type": "object",
            "description": "An ADK event, in snake_case or camelCase. Unknown fields are kept.",
            "properties": {
                "id": schema("string?"), "invocation_id": schema("string?"), "timestamp": schema("number?"),
                "actions": schema("object?"), "sessiondb_position": schema("Count?"),
            },
        },
        "Session": object("key:Key state:State events:Event[] updated:Timestamp version:Version? omitted_events:Count? expires:Timestamp?"),
        "Page": object("sessions:Session[] next:string?"),
        "Call": object("op:string body:object idempotency_key:string? retry_age_ms:Count?"),
        "Failure": {"type": "object", "required": ["error"], "properties": {"error": {
            "type": "object", "required": ["kind", "message"], "properties": {"kind": schema("string"), "message": schema("string")},
        }}},
    })
}

fn responses(media: &str, reply: Value) -> Value {
    let failure = json!({"description": "An error, with its kind.", "content": {"application/json": {"schema": schema("Failure")}}});
    json!({"200": {"description": "Success.", "content": {media: {"schema": reply}}}, "default": failure})
}

pub(super) fn document() -> Value {
    let parameter = |name: &str, place: &str, kind: &str, description: &str| json!({"name": name, "in": place, "schema": schema(kind), "required": place == "query" && kind == "string", "description": description});
    let retry = [
        parameter(
            wire::REQUEST_ID_HEADER,
            "header",
            "string",
            "Of all the writes with this key, one is applied.",
        ),
        parameter(
            wire::RETRY_AGE_HEADER,
            "header",
            "Count",
            "On a retry, the time since the first attempt.",
        ),
    ];
    let mut paths = Map::new();
    for &(name, summary, fields, reply) in OPERATIONS {
        let request = if name == wire::BATCH { schema("Call[]") } else { object(fields) };
        let post = json!({
            "operationId": name, "summary": summary, "parameters": retry,
            "requestBody": {"required": !fields.is_empty() || name == wire::BATCH, "content": {"application/json": {"schema": request}}},
            "responses": responses("application/json", schema(reply)),
        });
        paths.insert(format!("/v1/{name}"), json!({"post": post}));
    }
    let case = json!({"name": "case", "in": "query", "schema": {"enum": ["snake", "camel"]}, "description": "How ADK's fields in events are spelled."});
    paths["/v1/get"]["post"]["parameters"] = json!([case]);
    let mut subscription = ["app", "user", "id"]
        .map(|name| parameter(name, "query", "string", "Part of the session's key."))
        .to_vec();
    subscription.push(parameter(
        "after",
        "query",
        "Count",
        "The position of the last event that was seen.",
    ));
    subscription.push(parameter(
        "incarnation",
        "query",
        "Count",
        "The first part of the version that it was seen at.",
    ));
    let get = |summary: &str, media: &str, kind: &str| json!({"get": {"summary": summary, "responses": responses(media, schema(kind))}});
    paths.insert(
        "/v1/follow".into(),
        get("Follow a session: event, rewound, deleted", "text/event-stream", "string"),
    );
    paths["/v1/follow"]["get"]["parameters"] = subscription.into();
    paths.insert(
        "/metrics".into(),
        get("Metrics for Prometheus", "application/openmetrics-text", "string"),
    );
    for (path, summary) in
        [("/healthz", "Whether the server runs"), ("/readyz", "Whether it takes writes")]
    {
        paths.insert(path.into(), get(summary, "application/json", "object"));
        paths[path]["get"]["security"] = json!([]);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "sessiondb", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas(), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_operation_is_described() {
        let paths = &super::document()["paths"];
        for name in sessiondb::transport::Request::NAMES.iter().filter(|name| **name != "close") {
            assert!(paths[format!("/v1/{name}")].is_object(), "{name}");
        }
    }
}
