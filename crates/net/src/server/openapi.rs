//! The OpenAPI document. Its schemas and descriptions are generated from the types of the requests
//! and replies, so a new operation appears in it by itself.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};
use sessiondb::transport::{Effect, OperationSchema, Request};

use super::{changes::ChangesQuery, follow::FollowQuery};
use crate::wire::{self, BatchCall, ErrorBody, Outcome};

const JSON: &str = "application/json";

/// The body of any response that is not a success.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Failure {
    error: ErrorBody,
}

pub(super) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let generator = &mut settings.into_generator();
    let mut paths = Map::new();
    for operation in Request::schemas(generator).into_iter().chain([batch(generator)]) {
        if operation.name != wire::CLOSE {
            paths.insert(format!("/v1/{}", operation.name), post(operation, generator));
        }
    }

    let mut follow = get("Follows a session.", "text/event-stream", generator);
    follow["parameters"] = query_parameters::<FollowQuery>(generator);
    paths.insert("/v1/follow".into(), json!({"get": follow}));
    let mut changes = get("Follows the change feed.", "text/event-stream", generator);
    changes["parameters"] = query_parameters::<ChangesQuery>(generator);
    paths["/v1/changes"]["get"] = changes;
    let metrics = get("Gives metrics for Prometheus.", "application/openmetrics-text", generator);
    paths.insert("/metrics".into(), json!({"get": metrics}));
    for (path, description) in [
        ("/healthz", "Succeeds while the server runs."),
        ("/readyz", "Succeeds while the store takes new data."),
    ] {
        let mut probe = get(description, JSON, generator);
        probe["security"] = json!([]);
        paths.insert(path.into(), json!({"get": probe}));
    }

    json!({
        "openapi": "3.1.0",
        "info": {"title": "sessiondb", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": generator.definitions(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn batch(generator: &mut SchemaGenerator) -> OperationSchema {
    let mut request = generator.subschema_for::<Vec<BatchCall<'_>>>();
    let description = format!(
        "Makes up to {} writes. Each succeeds or fails on its own.",
        wire::MOST_BATCH_CALLS
    );
    request.insert("description".into(), description.into());
    let reply = generator.subschema_for::<Vec<Outcome<'_>>>();
    OperationSchema { name: wire::BATCH, effect: Effect::Write, request, reply }
}

fn post(operation: OperationSchema, generator: &mut SchemaGenerator) -> Value {
    let OperationSchema { name, effect, mut request, reply } = operation;
    let description = request.remove("description");
    let parameters = match name {
        "get" => json!([{
            "name": "case",
            "in": "query",
            "schema": {"type": "string", "enum": ["snake", "camel"]},
            "description": "How ADK's fields in events are spelled.",
        }]),
        _ if effect == Effect::Write && name != wire::BATCH => retry_headers(),
        _ => json!([]),
    };
    let is_required = request.get("required").is_some() || name == wire::BATCH;
    json!({"post": {
        "operationId": name,
        "description": description,
        "parameters": parameters,
        "requestBody": {"required": is_required, "content": {JSON: {"schema": request}}},
        "responses": responses(JSON, reply, generator),
    }})
}

fn retry_headers() -> Value {
    json!([
        {
            "name": wire::REQUEST_ID_HEADER,
            "in": "header",
            "schema": {"type": "string"},
            "description": "Of all the attempts that have this key, one is applied.",
        },
        {
            "name": wire::RETRY_AGE_HEADER,
            "in": "header",
            "schema": {"type": "integer", "minimum": 0},
            "description": "On a retry, the milliseconds since the first attempt was sent.",
        },
    ])
}

/// A path that gives a JSON object, or else text of the type `media`.
fn get(description: &str, media: &str, generator: &mut SchemaGenerator) -> Value {
    let reply = match media {
        JSON => generator.subschema_for::<Map<String, Value>>(),
        _ => generator.subschema_for::<String>(),
    };
    json!({"description": description, "responses": responses(media, reply, generator)})
}

/// A parameter for each field of `Query`.
fn query_parameters<Query: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    let query = Query::json_schema(generator).to_value();
    let required = query["required"].as_array().into_iter().flatten();
    let parameter = |(name, schema): (&String, &Value)| {
        let is_required = required.clone().any(|required| required == name);
        json!({"name": name, "in": "query", "required": is_required, "schema": schema})
    };
    query["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

fn responses(media: &str, reply: Schema, generator: &mut SchemaGenerator) -> Value {
    let failure = generator.subschema_for::<Failure>();
    json!({
        "200": {"description": "Success.", "content": {media: {"schema": reply}}},
        "default": {"description": "An error.", "content": {JSON: {"schema": failure}}},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_is_described() {
        let paths = &document()["paths"];
        for name in Request::NAMES.iter().filter(|name| **name != wire::CLOSE) {
            assert!(paths[format!("/v1/{name}")]["post"]["description"].is_string(), "{name}");
        }
    }

    /// Unless a schema says that an object may have other properties, generators of clients give it
    /// a type that can hold none.
    #[test]
    fn a_generated_client_can_fill_and_read_state_and_events() {
        let schemas = &document()["components"]["schemas"];
        for open in ["State", "Event", "EventActions", "Content", "Part"] {
            assert_eq!(schemas[open]["additionalProperties"], true, "{open}");
        }
        for field in ["id", "author", "content", "actions", "timestamp"] {
            assert!(schemas["Event"]["properties"][field].is_object(), "{field}");
        }
    }
}
