//! ADK's JSON, in both cases.

use serde_json::{Value, json};
use sessiondb::{
    Event, Json, Session, Store, Timestamp,
    adk::{self, Case},
};

use crate::{at, ids, key, read};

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

fn refusal(event: Value) -> String {
    adk::parse_event(&event.to_string()).unwrap_err().to_string()
}

fn saved(events: Value, updated: Value) -> sessiondb::Result<Session> {
    let session = json!({"id": "s", "appName": "a", "userId": "u", "events": events, "lastUpdateTime": updated});
    adk::parse_session(&session.to_string())
}

#[test]
fn a_time_that_is_not_in_seconds_is_refused_with_its_unit() {
    for (time, cause) in [
        (json!(1_800_000_000_123_u64), "milliseconds"),
        (json!(1_800_000_000_123.5), "milliseconds"),
        (json!(1_800_000_000_123_456_u64), "microseconds"),
        (json!(1_800_000_000_123_456_789_u64), "nanoseconds"),
        (json!(1e300), "years 0 to 9999"),
        (json!("2027-01-15T08:00:00Z"), "not a date"),
        (json!("1800000000"), "not the text"),
    ] {
        let message = refusal(json!({"timestamp": time}));
        assert!(message.contains(cause), "{message}");
    }
    for seconds in [-62_135_596_800.0, 0.0, 253_402_300_799.0] {
        let event = adk::parse_event(&json!({"timestamp": seconds}).to_string()).unwrap();
        assert_eq!(event.timestamp(), at(seconds));
    }
}

#[test]
fn a_stored_time_of_any_size_can_be_read_back() {
    for seconds in [1_800_000_000_123.037, 1.8e18, 1e300, -1e300] {
        let event = Event::user("").with_timestamp(at(seconds));
        assert_eq!(adk::parse_event(&adk::event_json(&event, Case::Snake)).unwrap(), event);
    }
    let old_reply = r#"{"id":"e","invocation_id":"","timestamp":1800000000123.0,"actions":{"state_delta":{}},"sessiondb_position":1}"#;
    assert_eq!(adk::parse_event(old_reply).unwrap().timestamp(), at(1_800_000_000_123.0));
}

#[test]
fn a_saved_session_in_smaller_units_is_read_in_seconds() {
    for time in [1_800_000_000_500_u64, 1_800_000_000_500_000, 1_800_000_000_500_000_000] {
        let compaction = json!({"startTimestamp": time, "compactedContent": {"parts": []}});
        let events = json!([{"timestamp": time, "actions": {"compaction": compaction}}]);
        let session = saved(events, json!(time)).unwrap();
        assert_eq!([session.updated, session.events[0].timestamp()], [at(1_800_000_000.5); 2]);
        assert_eq!(
            value(&session.events[0], Case::Snake)["actions"]["compaction"],
            json!({"start_timestamp": 1_800_000_000.5, "compacted_content": {"parts": []}})
        );
    }
    let put =
        r#"{"key":{"app":"a","user":"u","id":"s"},"state":{},"events":[],"updated":1800000000500}"#;
    assert_eq!(serde_json::from_str::<Session>(put).unwrap().updated, at(1_800_000_000.5));
}

#[test]
fn a_saved_session_never_gets_the_present_time() {
    let events = json!([{}, {"timestamp": 5}, {}, {"timestamp": 7}]);
    let session = saved(events, Value::Null).unwrap();
    let times: Vec<_> = session.events.iter().map(|event| event.timestamp().seconds()).collect();
    assert_eq!((times, session.updated), (vec![5.0, 5.0, 5.0, 7.0], at(7.0)));
    assert_eq!(saved(json!([{}]), json!(9)).unwrap().events[0].timestamp(), at(9.0));
    assert_eq!(saved(json!([]), Value::Null).unwrap().updated, at(0.0));
    let error = saved(json!([{"timestamp": null}]), json!(9)).unwrap_err().to_string();
    assert!(error.contains("event 1") && error.contains("not null"), "{error}");
}

#[test]
fn another_languages_field_names_are_refused_and_unknown_ones_kept() {
    for (event, field) in [
        (json!({"ID": "e"}), "ID"),
        (json!({"id": "e", "invocationID": "i"}), "invocationID"),
        (json!({"id": "e", "Author": "me"}), "Author"),
        (json!({"Actions": {"StateDelta": {"k": 1}}}), "Actions"),
        (json!({"actions": {"StateDelta": {"k": 1}}}), "StateDelta"),
        (json!({"invocationId": "i", "time": 1_800_000_000}), "time"),
        (json!({"llm_response": {"content": {}}}), "llm_response"),
    ] {
        let message = refusal(event);
        assert!(message.contains(&format!("{field:?} in place of")), "{message}");
    }
    let error = adk::parse_session(r#"{"AppName": "a", "UserID": "u"}"#).unwrap_err().to_string();
    assert!(error.contains(r#""AppName" in place of "app_name""#), "{error}");

    let event = adk::parse_event(r#"{"id": "e", "ID": 7, "Mood": 8, "time": 9}"#).unwrap();
    let kept = value(&event, Case::Snake);
    assert_eq!([&kept["ID"], &kept["Mood"], &kept["time"]], [7, 8, 9]);
}
