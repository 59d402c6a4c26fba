//! Reads a session of 100,000 events, from the engine itself and from a server in another process.

#![allow(missing_docs, clippy::unwrap_used)]

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use sessiondb::{Result, Session, SessionKey, State, Store};
use sessiondb_net::{Connect, server::Token};
use sessiondb_workload::conversation;

const EVENT_COUNT: usize = 100_000;
const ROUNDS: usize = 9;

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (key, token) = (SessionKey::new("app", "user", "s"), Token::generate());
    let embedded = Store::open(folder.path().join("embedded"))?;
    let session = Session::new(key.clone(), State::new(), conversation(1, EVENT_COUNT, 1000));
    embedded.put(session).wait()?;
    embedded.compact().wait()?;
    let served = folder.path().join("served");
    embedded.backup(&served)?;

    let mut server = Command::new(env!("CARGO_BIN_EXE_sessiondb"))
        .args(["serve", "--json", "--listen", "127.0.0.1:0", "--log", "warn"])
        .arg(&served)
        .env("SESSIONDB_TOKEN", &token.secret)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let first_line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let started: serde_json::Value = serde_json::from_str(&first_line).unwrap();
    let timed = time_reads(&embedded, &served, started["url"].as_str().unwrap(), &token, &key);
    server.kill().unwrap();
    server.wait().unwrap();
    timed
}

fn time_reads(
    embedded: &Store,
    served: &Path,
    url: &str,
    token: &Token,
    key: &SessionKey,
) -> Result<()> {
    let client = Connect::new().token(&token.secret).open(url)?;
    let guest = sessiondb_net::open(served)?;

    for _ in 0..ROUNDS {
        for (name, store) in [("embedded", embedded), ("guest", &guest), ("server", &client)] {
            let start = Instant::now();
            let session = store.get(key).wait()?.unwrap();
            let millis = start.elapsed().as_secs_f64() * 1e3;
            assert_eq!(session.events.len(), EVENT_COUNT);
            let table = "Reading 100,000 events from Rust: ms";
            println!("{}", serde_json::json!({"table": table, "name": name, "value": millis}));
        }
    }
    Ok(())
}
