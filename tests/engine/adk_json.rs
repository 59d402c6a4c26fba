//! ADK's JSON, in both cases.

use serde_json::{Value, json};
use sessiondb::{
    Event, Json, Store, Timestamp,
    adk::{self, Case},
};

use crate::{ids, key, read};

fn value(event: &Event, case: Case) -> Value {
    serde_json::from_str(&adk::event_json(event, case)).unwrap()
}

#[test]
fn only_adks_own_fields_are_renamed() {
    let data = json!({"myKey": {"inline_data": 1, "functionCall": 2}});
    let camel = json!({
        "id": "e", "invocationId": "i", "timestamp": 1.5, "futureField": data, "customMetadata": data,
        "content": {"parts": [{"functionCall": {"args": data}, "newKind": data}]},
        "actions": {"stateDelta": data, "artifactDelta": {"myFile": 1}, "future_action": data},
    });
    let snake = json!({
        "id": "e", "invocation_id": "i", "timestamp": 1.5, "futureField": data, "custom_metadata": data,
        "content": {"parts": [{"function_call": {"args": data}, "newKind": data}]},
        "actions": {"state_delta": data, "artifact_delta": {"myFile": 1}, "future_action": data},
    });
    for source in [&camel, &snake] {
        let event = adk::parse_event(&format!("{source:#}")).unwrap();
        assert_eq!((&value(&event, Case::Camel), &value(&event, Case::Snake)), (&camel, &snake));
    }
}

#[test]
fn every_fixture_event_survives_both_cases() {
    let sessions: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/adk/sqlite_service.expected.json")).unwrap();
    for expected in sessions.iter().flat_map(|session| session["events"].as_array().unwrap()) {
        let event = adk::parse_event(&expected.to_string()).unwrap();
        let again = adk::parse_event(&adk::event_json(&event, Case::Camel)).unwrap();
        assert_eq!(&value(&again, Case::Snake), expected);
    }
}

#[test]
fn binary_payloads_and_nanoseconds_survive_json() {
    let event =
        Event::binary(&[0, 255]).with_timestamp(Timestamp::from_nanos(1_798_908_412_733_037_701));
    assert_eq!(adk::parse_event(&adk::event_json(&event, Case::Camel)).unwrap(), event);
}

#[test]
fn a_bad_event_is_refused_by_its_cause() {
    for (text, cause) in [
        ("[]", "an object"),
        (r#"{"id": 5}"#, r#""id" must be a string"#),
        (r#"{"timestamp": NaN}"#, r#""timestamp" must be a number"#),
        (r#"{"actions": {"stateDelta": []}}"#, r#""stateDelta" must be an object"#),
        ("{\n\"id\": }", "line 2"),
    ] {
        let error = adk::parse_event(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn partial_events_are_not_stored() {
    let store = Store::in_memory().unwrap();
    let events =
        [r#"{"id": "a", "partial": true, "actions": {"state_delta": {"k": 1}}}"#, r#"{"id": "a"}"#];
    store
        .append_all(&key("s"), events.map(|text| adk::parse_event(text).unwrap()))
        .create_if_missing()
        .wait()
        .unwrap();
    assert_eq!(ids(&read(&store, "s")), ["a"]);
    assert!(read(&store, "s").state.is_empty());
}

#[test]
fn typed_helpers_read_what_they_build() {
    let args = Json::parse(r#"{"city":"北京"}"#).unwrap();
    let call = Event::tool_call("agent", "1", "weather", &args);
    assert_eq!(
        (call.author().unwrap(), call.tool_calls()),
        ("agent".into(), vec![("weather".into(), args.clone())])
    );
    assert_eq!(Event::tool_result("agent", "1", "weather", &args).tool_results()[0].1, args);
    assert_eq!(Event::user("\"quoted\"\n").text().unwrap(), "\"quoted\"\n");
}
