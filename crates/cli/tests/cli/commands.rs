//! The other commands.

use std::fs;

use serde_json::json;

use crate::{Shell, stdout};

fn with_sessions() -> Shell {
    let shell = Shell::new();
    shell.run("import a @/sqlite_service.db");
    shell
}

#[test]
fn a_command_that_needs_a_store_never_creates_one() {
    let shell = Shell::new();
    for line in [
        "ls a",
        "show a s",
        "stats a",
        "verify a",
        "export a",
        "compact a",
        "purge a",
        "backup a b",
        "repair a b",
    ] {
        assert!(shell.fail(line).contains("does not exist"), "{line}");
    }
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 0);
}

#[test]
fn sessions_are_listed_paged_and_shown() {
    let shell = with_sessions();
    assert_eq!(shell.run("ls a").lines().count(), 23);
    let (all, first) = (shell.json("ls a --app helpdesk"), shell.json("ls a --app helpdesk -n 2"));
    assert_eq!(
        shell
            .json(&format!("ls a --app helpdesk --after {}", first[1]["cursor"].as_str().unwrap()))
            [0],
        all[2]
    );
    assert!(shell.fail("show a trip-1").contains(r#"--app "weather" --user "tom""#));
    assert!(shell.run("show a trip-1 --user mei").contains(r#"calls get_weather {"city":"北京"}"#));
    assert_eq!(shell.json("stats a")["events"], 223);
}

#[test]
fn stored_text_cannot_drive_the_terminal() {
    let (shell, hostile) = (Shell::new(), "\u{1b}[2J\r\u{9b}\u{202e}");
    let event = json!({"author": hostile, "content": {"parts": [{"text": hostile}]}});
    shell.write("s.json", json!({"id": "s", "app_name": hostile, "user_id": hostile, "state": {hostile: hostile}, "events": [event]}).to_string());
    let printed = shell.run("import a s.json")
        + &shell.run("ls a")
        + &shell.run("show a s")
        + &shell.run("delete a s");
    assert!(!printed.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}']), "{printed:?}");
}

#[test]
fn history_can_be_saved_rewound_forked_and_restored() {
    let shell = with_sessions();
    let saved = shell.json("show a trip-2");
    shell.write("saved.json", saved.to_string());
    let past = shell.json("show a trip-2 --at 4");
    assert_eq!(shell.json("fork a trip-2 copy --at 4")["event_count"], 4);
    assert_eq!(shell.json("rewind a trip-2 --at 4")["state"], past["state"]);
    assert_eq!(shell.json("pop a copy"), past["events"][3]);
    assert!(shell.fail("rewind a trip-2 --at 99").contains("position 99"));
    shell.run("restore a saved.json");
    assert_eq!(shell.json("show a trip-2"), saved);
    assert!(shell.json("ttl a 30d --session copy")["expire_time"].is_number());
    assert_eq!(shell.json("erase-user a weather mei")["erased_sessions"], 3);
    shell.run("purge a");
}

#[test]
fn damage_is_found_and_repaired_and_a_backup_is_whole() {
    let shell = with_sessions();
    shell.run("compact a");
    shell.run("backup a copy");
    assert_eq!(shell.export("copy"), shell.export("a"));
    let mut pack = fs::read(shell.path("a/pack-0000000001.sdb")).unwrap();
    pack[5000] ^= 1;
    shell.write("a/pack-0000000001.sdb", pack);
    assert!(shell.fail("verify a").contains("pack-0000000001.sdb\" is corrupt at offset"));
    let repaired = shell.json("repair a saved");
    assert!(
        repaired["sessions"] == 22 && (1..223).contains(&repaired["events"].as_u64().unwrap()),
        "{repaired}"
    );
    shell.run("verify saved");
}

#[test]
fn the_benchmark_reports_and_leaves_nothing() {
    let shell = Shell::new();
    let report = shell.json("bench --time 200ms --writers 4 --reads 50 --event-size 300");
    assert!(
        ["appends", "reads", "bare_sync"]
            .iter()
            .all(|row| report[row]["p999_micros"].as_f64().unwrap() > 0.0)
    );
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 0);
}

#[test]
fn killed_writers_lose_no_acknowledged_event() {
    let shell = Shell::new();
    let report = shell.json("crashtest --dir . --crashes 40 --seed 1");
    assert!(report["kills"] == 40 && report["acknowledged_events"].as_u64().unwrap() > 0);
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 0);
    assert_eq!(shell.json("crashtest --seed 5"), shell.json("crashtest --seed 5"));
}

#[test]
fn a_window_of_a_session_is_not_restored() {
    let shell = with_sessions();
    shell.write("window.json", shell.run("show a trip-2 --last 1 --json"));
    assert!(shell.fail("restore a window.json").contains("would drop them"));
}

#[test]
fn a_write_migrates_an_old_store_and_says_so_and_a_read_does_not() {
    let shell = Shell::new();
    shell.copy_format_1("a");
    let warnings = |line| {
        let output = shell.command(line).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let before = shell.export("a");
    assert_eq!(warnings("ls a"), "");
    let told = warnings("compact a");
    assert!(told.starts_with("sessiondb: migrating the store to format 2"), "{told}");
    assert!(told.contains("\nsessiondb: migrated the store"), "{told}");
    assert_eq!(warnings("compact a"), "");
    assert_eq!(shell.export("a"), before);
}

#[test]
fn a_small_memory_budget_makes_a_compaction_due() {
    let shell = Shell::new();
    let state = json!({"notes": "x".repeat(2 << 20)});
    let session = json!({"app_name": "a", "user_id": "u", "id": "s", "state": state, "events": []});
    shell.write("large.json", session.to_string());
    shell.run("import default large.json");
    shell.run("import flag large.json --memory 1000000");
    stdout(
        shell
            .command("import variable large.json")
            .env("SESSIONDB_MEMORY", "1000000")
            .output()
            .unwrap(),
    );
    let is_compacted = |dir| shell.json(&format!("stats {dir}"))["pack_bytes"] != 0;
    assert_eq!(["default", "flag", "variable"].map(is_compacted), [false, true, true]);
}
