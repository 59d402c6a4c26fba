//! A command that did not do what was asked says so.

use std::{fs::File, process::Stdio};

use crate::Shell;

fn with_sessions() -> Shell {
    let shell = Shell::new();
    shell.run("import a @/sqlite_service.db");
    shell
}

/// A pipe whose reader has left.
fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

#[test]
fn a_request_that_cannot_take_effect_fails_and_changes_nothing() {
    let shell = with_sessions();
    let before = shell.export("a");
    for (line, cause) in [
        ("export a --app wether", r#"no session or state for --app "wether""#),
        ("export a --app weather --user nobody", r#"--user "nobody""#),
        ("export a --user nobody", r#"--user "nobody""#),
        ("patch a trip-2 --set k=1 --set temp:k=1", "never stored"),
        ("patch a trip-2 --set last_city=1 --remove last_city", "both set and removed"),
        ("ttl a default", "needs --session"),
        ("bench --no-batching", "needs a server's URL"),
    ] {
        let message = shell.fail(line);
        assert!(message.contains(cause), "{line}: {message}");
    }
    assert_eq!(shell.export("a"), before);
    // A key that is gone already is as it was asked to be, so a script can be run again.
    for _ in 0..2 {
        assert_eq!(shell.json("patch a trip-2 --remove last_city")["state"].get("last_city"), None);
    }
}

#[test]
fn an_empty_list_names_the_filter_that_matched_nothing() {
    let output = with_sessions().command("ls a --app wether --json").output().unwrap();
    assert!(output.status.success() && output.stdout == b"[]\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains(r#"no session for --app "wether""#));
}

#[test]
fn an_export_that_is_cut_short_fails() {
    let shell = with_sessions();
    let mut outputs = vec![closed_pipe(), File::open("/dev/null").unwrap().into()];
    outputs.extend(File::options().write(true).open("/dev/full").map(Stdio::from));
    for output in outputs {
        let output = shell.command("export a").stdout(output).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("the export is incomplete"));
    }
}

#[test]
fn a_reader_that_leaves_hides_no_failure_and_causes_none() {
    let shell = with_sessions();
    shell.write("bad.json", "{}");
    for (line, code) in
        [("ls a", 0), ("show a trip-2 --json", 0), ("tail a trip-2", 0), ("import a bad.json", 1)]
    {
        let output = shell.command(line).stdout(closed_pipe()).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr.is_empty()),
            (Some(code), code == 0),
            "{line}"
        );
    }
}
