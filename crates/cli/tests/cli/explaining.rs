//! Explaining state: the values that were set, patches, `blame`, and points in time.

use serde_json::json;
use sessiondb::{Event, SessionKey, State, Store, Timestamp};

use crate::Shell;

/// Two sessions of one user. The events are at 00:01:40, 00:03:20 and 00:05:00 of 1 January 1970.
fn shell_with_store() -> Shell {
    let shell = Shell::new();
    let store = Store::open(shell.path("a")).unwrap();
    let [trip, other] = ["trip", "other"].map(|id| SessionKey::new("app", "mei", id));
    let at = |seconds: f64, event: Event| {
        event.with_timestamp(Timestamp::from_seconds(seconds + 0.5).unwrap())
    };
    store.create(&trip).state(State::new().with("city", "Leeds")).wait().unwrap();
    store
        .append(
            &trip,
            at(100.0, Event::user("Go").with_state("city", "Oslo").with_state("user:units", "C")),
        )
        .wait()
        .unwrap();
    store
        .append(&other, at(200.0, Event::model("helper", "").with_state("user:units", "F")))
        .create_if_missing()
        .wait()
        .unwrap();
    store
        .append(&trip, at(300.0, Event::model("planner", "").with_state("city", "Rome")))
        .wait()
        .unwrap();
    store.patch(&trip).remove("city").wait().unwrap();
    shell
}

fn blamed(shell: &Shell, key: &str) -> Vec<serde_json::Value> {
    let changes = shell.json(&format!("blame a trip {key}"));
    let brief = |change: &serde_json::Value| {
        json!([change["author"], change["from"]["json"], change["to"]["json"]])
    };
    changes.as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn blame_gives_each_change_with_its_author_and_the_value_before() {
    let shell = shell_with_store();
    assert_eq!(
        json!(blamed(&shell, "city")),
        json!([
            ["(start)", null, "Leeds"],
            ["user", "Leeds", "Oslo"],
            ["planner", "Oslo", "Rome"],
            ["(patch)", "Rome", null]
        ])
    );
    assert_eq!(
        json!(blamed(&shell, "user:units")),
        json!([["user", null, "C"], ["helper", "C", "F"]])
    );
    assert!(shell.run("blame a trip user:units").contains("1 in other"));
    assert!(shell.fail("blame a trip town").contains("nothing has set"));

    shell.run("patch a trip --set user:units=0");
    let output = shell.command("blame a trip user:units").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("user:units is 0 today"));
}

#[test]
fn show_full_has_values_and_patches() {
    let shell = shell_with_store();
    let shown = shell.run("show a trip --full");
    for words in
        [r#"[sets city = "Leeds"]"#, r#"[sets city = "Oslo", user:units = "C"]"#, "[removes city]"]
    {
        assert!(shown.contains(words), "{shown}");
    }
    let last = shell.run("show a trip --full -n 1");
    assert!(last.contains("(patch)") && !last.contains("Leeds"), "{last}");
    assert!(!shell.run("show a trip").contains("(patch)"));
}

#[test]
fn a_time_is_a_point() {
    let shell = shell_with_store();
    let past = shell.run("show a trip --full --at 1970-01-01T00:01:40Z");
    assert!(past.contains("Oslo") && past.contains("user:units (today's)"), "{past}");
    assert!(!past.contains("Rome") && !past.contains("(patch)"), "{past}");
    assert_eq!(shell.json("rewind a trip --at 1970-01-01T01:04:00+01:00")["state"]["city"], "Oslo");
    assert_eq!(shell.json("rewind a trip --at 1970-01-01")["state"]["city"], "Leeds");
}

#[test]
fn an_apps_retention_is_set_and_shown() {
    let shell = shell_with_store();
    shell.run("ttl a 30d --app app --user-keys");
    assert!(shell.json("ls a")[0]["expire_time"].is_f64());
    assert!(shell.run("stats a").contains("sessions and idle users' keys expire after 2592000 s"));
    shell.run("ttl a default --app app");
    assert!(shell.json("ls a")[0]["expire_time"].is_null());
}
