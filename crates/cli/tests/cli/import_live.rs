//! Importing a database that its application is writing.

use std::{
    io::{self, BufRead, BufReader},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use rusqlite::Connection;
use serde_json::Value;

use crate::{FIXTURES, Shell, stdout};

/// More than an import reads ahead of what it has stored.
const SESSION_COUNT: usize = 3000;

/// ADK's tables, with sessions whose state counts their events.
fn create_database(path: &Path, journal_mode: &str) {
    std::fs::write(path, std::fs::read(format!("{FIXTURES}/sqlite_service.db")).unwrap()).unwrap();
    let sql = format!(
        r#"PRAGMA journal_mode = {journal_mode}; DELETE FROM events; DELETE FROM sessions;
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < {SESSION_COUNT})
        INSERT INTO sessions SELECT 'live', 'u', n, '{{"count":0}}', 1, 1 FROM numbers"#
    );
    Connection::open(path).unwrap().execute_batch(&sql).unwrap();
}

/// Appends an event to every session. As ADK does, it connects for each write and waits 5 s for a lock.
fn append_to_all(path: &Path, count: usize) {
    let connection = Connection::open(path).unwrap();
    connection.busy_timeout(Duration::from_secs(5)).unwrap();
    let sql = format!(
        r#"BEGIN; INSERT INTO events SELECT 'e{count}', app_name, user_id, id, 'i', 2, '{{}}' FROM sessions;
        UPDATE sessions SET state = '{{"count":{count}}}'; COMMIT"#
    );
    connection.execute_batch(&sql).unwrap();
}

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(shell: &Shell) -> Self {
        let mut command = shell.command("serve a --listen 127.0.0.1:0 --json");
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].take();
        Self { process, address: url.as_str().unwrap().replace("http://", "") }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn forward(client: TcpStream, address: &str) {
    let server = TcpStream::connect(address).unwrap();
    for (from, to) in [(&client, &server), (&server, &client)] {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
    }
}

#[test]
fn the_application_goes_on_writing_and_each_session_is_consistent() {
    for journal_mode in ["DELETE", "WAL"] {
        let shell = Shell::new();
        let (database, server) = (shell.path("adk.db"), Server::start(&shell));
        create_database(&database, journal_mode);

        // The import is held up in the middle, for as long as its requests are not forwarded.
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut import =
            shell.command(&format!("import http://{} adk.db", proxy.local_addr().unwrap()));
        import.env("SESSIONDB_TOKEN", std::fs::read_to_string(shell.path("a/token.sdb")).unwrap());
        let import = import.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (first, address) = (proxy.accept().unwrap().0, server.address.clone());
        append_to_all(&database, 1);
        Connection::open(&database)
            .unwrap()
            .execute("DELETE FROM sessions WHERE rowid = (SELECT max(rowid) FROM sessions)", [])
            .unwrap();
        forward(first, &address);
        thread::spawn(move || {
            proxy.incoming().for_each(|client| forward(client.unwrap(), &address))
        });
        (2..=6).for_each(|count| append_to_all(&database, count));
        stdout(import.wait_with_output().unwrap());

        let sessions = shell.export("a --app live");
        assert_eq!(sessions.len(), SESSION_COUNT - 1);
        for session in &sessions {
            assert_eq!(session["state"]["count"], session["events"].as_array().unwrap().len());
        }
        let saw_writes = |session: &Value| session["state"]["count"] != 0;
        assert!(sessions.iter().any(saw_writes) && !sessions.iter().all(saw_writes));
    }
}
