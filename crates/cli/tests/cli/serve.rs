//! The server as a process.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::{Shell, stdout};

#[test]
fn a_server_makes_a_private_token_logs_no_secret_and_drains() {
    let shell = Shell::new();
    assert!(shell.fail("serve a --listen 0.0.0.0:0").contains("in the clear"));
    let mut command = shell.command("serve a --listen 127.0.0.1:0 --json --log trace");
    let mut server = command
        .stdout(Stdio::piped())
        .stderr(fs::File::create(shell.path("log")).unwrap())
        .spawn()
        .unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
    let token = fs::read_to_string(shell.path("a/token.sdb")).unwrap();
    let remote = |line: &str| {
        stdout(
            shell
                .command(&line.replace("URL", &url))
                .env("SESSIONDB_TOKEN", &token)
                .output()
                .unwrap(),
        )
    };

    assert_eq!(shell.path("a/token.sdb").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(shell.fail(&format!("ls {url}")).contains("SESSIONDB_TOKEN"));
    remote("import URL @/sqlite_service.db");
    remote("bench URL --time 100ms");
    remote("backup URL copy");
    assert_eq!(
        [remote("export URL"), shell.run("export a")],
        [(); 2].map(|()| shell.run("export copy"))
    );

    stdout(Command::new("kill").arg(server.id().to_string()).output().unwrap());
    assert!(server.wait().unwrap().success());
    let log = fs::read_to_string(shell.path("log")).unwrap();
    assert!(
        log.contains(r#""operation":"put""#)
            && !log.contains(token.trim())
            && !log.contains("Reykjav")
    );
    assert_eq!(shell.json("stats a")["recovery_notes"], serde_json::json!([]));
}

#[test]
fn a_server_logs_its_migration_before_it_serves() {
    let shell = Shell::new();
    shell.copy_format_1("a");
    let mut command = shell.command("serve a --listen 127.0.0.1:0 --memory 8000000");
    let mut server = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
    server.kill().unwrap();
    let log = String::from_utf8(server.wait_with_output().unwrap().stderr).unwrap();
    assert!(line.unwrap().unwrap().starts_with("Serving"));
    assert!(log.contains("migrating the store") && log.contains("migrated the store"), "{log}");
}
