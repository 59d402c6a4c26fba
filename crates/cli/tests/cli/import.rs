//! Import and export.

use std::fs;

use serde_json::{Value, json};

use crate::{FIXTURES, Shell};

fn fixture(name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()).unwrap()
}

/// What ADK returns for a database, with events in the order of appending.
fn expected(database: &str) -> Vec<Value> {
    let mut sessions = fixture(&format!("{database}.expected.json")).as_array().unwrap().clone();
    for order in fixture(&format!("{database}.append_order.json")).as_array().unwrap() {
        let is_it = |session: &&mut Value| {
            ["app_name", "user_id", "id"].iter().all(|part| session[part] == order[part])
        };
        let events = sessions.iter_mut().find(is_it).unwrap()["events"].as_array_mut().unwrap();
        events.sort_by_key(|event| {
            order["event_ids"].as_array().unwrap().iter().position(|id| *id == event["id"])
        });
    }
    sessions
}

fn sessions(lines: Vec<Value>) -> Vec<Value> {
    lines.into_iter().filter(|line| line.get("id").is_some()).collect()
}

#[test]
fn both_databases_export_as_adk_reads_them() {
    for database in ["sqlite_service", "database_v1"] {
        let shell = Shell::new();
        assert_eq!(shell.json(&format!("import a @/{database}.db"))["events"], 223);
        assert_eq!(sessions(shell.export("a")), expected(database));
        shell.run("compact a");
        assert_eq!(sessions(shell.export("a")), expected(database));
        for case in ["a", "a --camel-case"] {
            shell.write("export.jsonl", shell.run(&format!("export {case}")));
            shell.run("import b export.jsonl");
            assert_eq!(shell.export("b"), shell.export("a"));
            fs::remove_dir_all(shell.path("b")).unwrap();
        }
    }
}

#[test]
fn a_saved_session_imports_however_it_was_saved_again() {
    for name in ["notebook", "weather", "weather_resumed"]
        .map(|name| format!("saved_sessions/{name}.session.json"))
    {
        let (text, value) =
            (fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap(), fixture(&name));
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            text.clone(),
            format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n")),
            value.to_string(),
            format!("[{text}]"),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let shell = Shell::new();
            shell.write("saved.json", bytes);
            shell.run("import a saved.json");
            assert_eq!(shell.export("a --camel-case"), std::slice::from_ref(&value));
        }
    }
}

#[test]
fn importing_again_finishes_the_job_and_overwrites_nothing_unasked() {
    let shell = Shell::new();
    shell.write("some.json", Value::from(&expected("sqlite_service")[..5]).to_string());
    shell.run("import a some.json");
    let report = shell.json("import a @/sqlite_service.db");
    assert_eq!(
        (&report["sessions"], &report["unchanged"], &report["left"]),
        (&json!(17), &json!(5), &json!([]))
    );

    shell.run("patch a notes --set mine=1 --set user:units=1");
    shell.run("patch a trip-2 --set app:total_queries=0");
    let left = json!([
        r#"key "app:total_queries" (app "weather")"#,
        r#"session "notes" (app "notebook", user "mei")"#
    ]);
    let printed = shell.fail("import a @/sqlite_service.db --json");
    let (report, message) = printed.split_once('\n').unwrap();
    assert_eq!(serde_json::from_str::<Value>(report).unwrap()["left"], left);
    assert!(message.contains("2 items could not be imported"), "{message}");
    assert_eq!(shell.json("show a notes")["state"]["mine"], 1);
    shell.run("import a @/sqlite_service.db --overwrite");
    assert_eq!(shell.json("show a notes")["state"].get("mine"), None);
    assert_eq!(shell.json("show a trip-2")["state"]["app:total_queries"], 8);
}

#[test]
fn state_with_no_session_and_bare_nan_survive_a_round_trip_from_a_wal_database() {
    let shell = Shell::new();
    fs::write(shell.path("adk ?.db"), fs::read(format!("{FIXTURES}/database_v1.db")).unwrap())
        .unwrap();
    let sql = r#"PRAGMA journal_mode = WAL; DELETE FROM sessions; UPDATE app_states SET state = '{"n": NaN}'"#;
    rusqlite::Connection::open(shell.path("adk ?.db")).unwrap().execute_batch(sql).unwrap();
    let source = fs::read(shell.path("adk ?.db")).unwrap();
    crate::stdout(shell.command("import a").arg("adk ?.db").output().unwrap());
    assert!(
        fs::read(shell.path("adk ?.db")).unwrap() == source
            && fs::read_dir(shell.path("")).unwrap().count() == 2
    );

    let export = shell.run("export a");
    assert!(
        export.contains(r#""user:name":"Tom""#) && export.contains(r#"{"app:n":"\u004eaN"}"#),
        "{export}"
    );
    shell.write("export.jsonl", &export);
    shell.run("import b export.jsonl");
    assert_eq!(shell.run("export b"), export);
}

#[test]
fn bad_input_is_named_and_creates_no_store() {
    let shell = Shell::new();
    shell.write("cut.json", "{\n\"id\": \"s\",\n");
    shell.write("other.json", r#"{"name": "package"}"#);
    shell.write("latin1.json", b"{\"id\": \"\xe9\"}");
    for (file, cause) in [
        ("@/database_v0_pickle.db", "adk migrate session"),
        ("missing.db", "No such file"),
        ("cut.json", "line 3"),
        ("other.json", "not an ADK session"),
        ("latin1.json", "line 1 is not UTF-8"),
    ] {
        let message = shell.fail(&format!("import a {file}"));
        assert!(message.contains(cause) && !shell.path("a").exists(), "{message}");
    }
}

#[test]
fn a_bad_line_does_not_keep_the_others_out() {
    let shell = Shell::new();
    let line = |id: &str, events: Value| json!({"id": id, "app_name": "a", "user_id": "u", "events": events});
    shell.write(
        "mixed.jsonl",
        format!(
            "{}\n{}\n{}\n",
            line("1", json!([])),
            line("2", json!([{"id": 5}])),
            line("3", json!([]))
        ),
    );
    assert!(shell.fail("import a mixed.jsonl").contains("from line 2: event 1 of session \"2\""));
    assert_eq!(shell.export("a").len(), 2);
}

#[test]
fn saved_sessions_that_were_joined_without_line_feeds_all_import() {
    let sessions = expected("sqlite_service");
    for separator in ["", "\r"] {
        let shell = Shell::new();
        let texts: Vec<_> = sessions.iter().map(Value::to_string).collect();
        shell.write("joined.json", texts.join(separator));
        assert_eq!(shell.json("import a joined.json")["events"], 223);
    }
}

#[test]
fn an_empty_file_is_not_taken_for_a_finished_export() {
    let shell = Shell::new();
    shell.write("empty.jsonl", "\n");
    assert!(shell.fail("import a empty.jsonl").contains("it is empty"));
}

#[test]
fn the_newest_saved_session_gives_the_shared_state_in_any_order() {
    let shell = Shell::new();
    let [old, new] =
        ["weather", "weather_resumed"].map(|name| format!("@/saved_sessions/{name}.session.json"));
    for (dir, files) in [("a", format!("{old} {new}")), ("b", format!("{new} {old}"))] {
        shell.run(&format!("import {dir} {files}"));
        assert_eq!(shell.json(&format!("import {dir} {files}"))["unchanged"], 2);
        assert_eq!(shell.export(dir)[0]["state"]["app:total_queries"], 3);
    }
}
