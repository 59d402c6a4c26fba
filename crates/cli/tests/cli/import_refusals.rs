//! Input that is not what it seems.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};

use crate::{FIXTURES, Shell};

fn session(events: Value) -> Value {
    json!({"id": "s", "appName": "a", "userId": "u", "state": {"k": 1}, "events": events, "lastUpdateTime": 1_800_000_009.5})
}

fn whole() -> Value {
    session(
        json!([{"id": "e1", "timestamp": 1_800_000_000.5}, {"id": "e2", "timestamp": 1_800_000_009.5}]),
    )
}

fn assert_refused(shell: &Shell, line: &str, cause: &str) {
    let message = shell.fail(line);
    assert!(message.contains(cause), "{line}: {message}");
}

#[test]
fn a_list_of_sessions_never_replaces_their_events() {
    let (shell, listed) = (Shell::new(), session(json!([])));
    shell.write("whole.json", whole().to_string());
    shell.run("import a whole.json");
    let before = shell.export("a");
    let mut bare = listed.clone();
    bare.as_object_mut().unwrap().retain(|key, _| key != "events" && key != "lastUpdateTime");
    let mut whole_seconds = listed.clone();
    whole_seconds["lastUpdateTime"] = json!(1_800_000_000);
    whole_seconds["state"]["app:k"] = json!(1);
    let ours = shell.json("ls a");
    for (list, cause) in [
        (json!([listed]), "without their events"),
        (json!({"sessions": [listed]}), "without their events"),
        (listed, "would drop the 2 events"),
        (bare, "would drop the 2 events"),
        (whole_seconds, "would drop the 2 events"),
        (ours[0].clone(), "sessiondb ls --json"),
        (ours, "sessiondb ls --json"),
        (shell.json("show a s --last 0"), "would drop them"),
    ] {
        shell.write("list.json", list.to_string());
        for command in
            ["import a list.json", "import a list.json --overwrite", "restore a list.json"]
        {
            assert_refused(&shell, command, cause);
        }
        assert_eq!(shell.export("a"), before);
    }
}

#[test]
fn the_whole_session_completes_one_that_came_from_a_list() {
    let shell = Shell::new();
    shell.write("listed.json", session(json!([])).to_string());
    shell.write("whole.json", whole().to_string());
    assert_eq!(shell.json("import a listed.json")["without_events"], 1);
    assert_eq!(shell.json("import a whole.json")["events"], 2);

    // A session that was emptied on purpose is other content.
    shell.run("rewind a s --at-start");
    shell.run("patch a s --set k=2");
    assert_refused(&shell, "import a whole.json", "other content");
}

#[test]
fn a_session_that_was_saved_before_its_first_event_can_be_put_back() {
    let (shell, mut empty) = (Shell::new(), session(json!([])));
    empty["lastUpdateTime"] = json!(1_800_000_000.25);
    shell.write("empty.json", empty.to_string());
    shell.write("whole.json", whole().to_string());
    shell.run("import a empty.json");
    shell.write("saved.json", shell.run("export a"));
    for command in ["restore a saved.json", "import a saved.json --overwrite"] {
        shell.run("restore a whole.json");
        shell.run(command);
        assert_eq!(shell.export("a --camel-case"), [empty.clone()]);
    }
}

#[test]
fn a_file_of_another_kind_is_named_from_a_path_or_a_pipe() {
    let shell = Shell::new();
    shell.run("import a @/sqlite_service.db");
    let tar = [&[0; 257][..], b"ustar"].concat();
    let segment = fs::read(shell.path("a/segment-0000000001.sdb")).unwrap();
    let files: [(&[u8], &str); 12] = [
        (b"\x1f\x8b\x08\x00", "gzip -dk"),
        (b"\x28\xb5\x2f\xfd\x24", "zstd -d"),
        (b"BZh91AY&SY", "bzip2 -dk"),
        (b"\xfd7zXZ\0\0", "xz -dk"),
        (b"PK\x03\x04\x0a\0", "unzip"),
        (&tar, "tar -xf"),
        (b"PGDMP\x01\x0f", "PostgreSQL dump"),
        (b"--\n-- PostgreSQL database dump\n--\n", "PostgreSQL dump"),
        (b"\x37\x7f\x06\x82\0\x2d", "write-ahead log"),
        (&segment[..100], "sessiondb export"),
        (b"\x7fELF\x02\x01\x01\0", "binary file"),
        (b"[]", "no sessions"),
    ];
    for (bytes, cause) in files {
        shell.write("file.json", bytes);
        assert_refused(&shell, "import b file.json", cause);
        assert_refused(&shell, "restore a file.json", cause);
        let mut command = shell.command("import b -");
        let mut piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        piped.stdin.take().unwrap().write_all(bytes).unwrap();
        let output = piped.wait_with_output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause)
        );
    }
    shell.write("adk.db-wal", "");
    shell.write("export.jsonl", shell.run("export a"));
    assert_refused(&shell, "import b adk.db-wal", "-wal file of a SQLite database");
    assert_refused(&shell, "import b a/lock.sdb", "one file of a sessiondb store");
    assert_refused(&shell, "import b a", "directory of a sessiondb store");
    assert_refused(&shell, "restore a @/sqlite_service.db", "sessiondb import");
    assert_refused(&shell, "restore a export.jsonl", "more than one session");
    assert!(!shell.path("b").exists());
}

#[test]
fn another_products_database_is_named() {
    for (tables, product) in [
        ("events (id TEXT, invocation_id TEXT, llm_response TEXT, actions TEXT)", "adk-rust"),
        ("events (id TEXT, actions TEXT)", "has no sessions of ADK"),
        ("one (message_data TEXT); CREATE TABLE two (message_data TEXT)", "several tables"),
    ] {
        let shell = Shell::new();
        let database = rusqlite::Connection::open(shell.path("other.db")).unwrap();
        database.execute_batch(&format!("CREATE TABLE {tables}")).unwrap();
        let message = shell.fail("import a other.db");
        assert!(message.contains(product) && !message.contains("pickle"), "{message}");
    }
}

#[test]
fn a_file_that_fails_half_way_leaves_the_others_whole() {
    let shell = Shell::new();
    shell.write("latin1.json", b"{\"id\": \"\xe9\"}");
    let saved = format!("{FIXTURES}/saved_sessions/weather.session.json");
    assert_refused(&shell, &format!("import a {saved} latin1.json"), "Imported 1 session");
    shell.run(&format!("import b {saved}"));
    assert_eq!(shell.export("a"), shell.export("b"));
}
