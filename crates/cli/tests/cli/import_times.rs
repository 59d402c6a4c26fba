//! Times in other units, and what release 0.1.0 stored of them.

use std::fs;

use serde_json::json;
use sessiondb_net::Connect;

use crate::{FIXTURES, Shell};

/// What release 0.1.0 exported after it was given milliseconds, and an event with Go's field names.
const OLD_EXPORT: &str = concat!(
    r#"{"id":"s","app_name":"a","user_id":"u","state":{},"events":["#,
    r#"{"id":"e1","invocation_id":"","timestamp":1800000000.5,"actions":{"state_delta":{}},"ID":"x","Author":"me"},"#,
    r#"{"id":"e2","invocation_id":"","timestamp":1800000000123.0,"actions":{"state_delta":{}}}"#,
    r#"],"last_update_time":1800000000123.0}"#,
    "\n"
);

#[test]
fn an_old_export_imports_exactly_directly_and_through_another_process() {
    let shell = Shell::new();
    shell.write("old.jsonl", OLD_EXPORT);
    shell.run("import a old.jsonl");
    assert_eq!(shell.run("export a"), OLD_EXPORT);

    shell.write("camel.jsonl", shell.run("export a --camel-case"));
    let _holder = Connect::new().open(shell.path("b")).unwrap();
    shell.run("import b camel.jsonl");
    assert_eq!(shell.run("export b"), OLD_EXPORT);
    shell.run("restore b old.jsonl");
    assert_eq!(shell.json("pop b s")["timestamp"], 1_800_000_000_123.0);
}

#[test]
fn a_database_in_milliseconds_imports_in_seconds() {
    let shell = Shell::new();
    shell.write("adk.db", fs::read(format!("{FIXTURES}/sqlite_service.db")).unwrap());
    let sql = "UPDATE sessions SET update_time = 1800000002500;
        UPDATE events SET timestamp = 1800000001500, event_data = iif(rowid % 2,
            json_set(event_data, '$.timestamp', 1800000001500), json_remove(event_data, '$.timestamp'));
        UPDATE sessions SET update_time = '2027-01-15 10:00:02.5+02:00' WHERE id = 'trip-2'";
    rusqlite::Connection::open(shell.path("adk.db")).unwrap().execute_batch(sql).unwrap();
    shell.run("import a adk.db");
    for session in shell.export("a --app weather") {
        assert_eq!(session["last_update_time"], 1_800_000_002.5);
        let events = session["events"].as_array().unwrap();
        assert!(events.iter().all(|event| event["timestamp"] == 1_800_000_001.5));
    }
}

#[test]
fn events_with_no_time_or_id_import_the_same_twice() {
    let shell = Shell::new();
    let events = json!([{"author": "user"}, {"author": "user"}]);
    let session =
        json!({"id": "s", "appName": "a", "userId": "u", "events": events, "lastUpdateTime": 7});
    shell.write("s.json", session.to_string());
    assert_eq!(shell.json("import a s.json")["events"], 2);
    assert_eq!(shell.json("import a s.json")["unchanged"], 1);
}
