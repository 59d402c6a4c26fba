//! Reads the files of the OpenAI Agents SDK's `SQLiteSession`.

use anyhow::Result;
use indicatif::ProgressBar;
use rusqlite::{Connection, Row};
use sessiondb::{Event, Session, SessionKey, State, adk::Document};
use sessiondb_langgraph::fit_id;

use super::{
    live_file::LiveFile,
    names::Names,
    rows::{all_rows, read_sessions, text, time},
};
use crate::input::{ParseDocument, Sink};

/// The app that `sessiondb.openai_agents.Session` uses by default.
const DEFAULT_APP: &str = "openai-agents";

/// Reads the items in one table, whose name the SDK's user has chosen.
pub fn read(
    file: &mut LiveFile,
    table: &str,
    names: &Names,
    bar: &ProgressBar,
    sink: Sink<'_>,
) -> Result<()> {
    let table = format!("\"{}\"", table.replace('"', "\"\""));
    let sessions = format!("SELECT DISTINCT session_id FROM {table}");
    let items = format!(
        "SELECT id, message_data, created_at FROM {table} WHERE session_id = ? ORDER BY id"
    );
    let ids = file
        .read(|connection| all_rows(connection, &sessions, |row| Ok(text(row, 0)?.to_owned())))?;
    let (app, user) =
        (names.app.as_deref().unwrap_or(DEFAULT_APP), names.user.as_deref().unwrap_or_default());
    let read_one = |connection: &Connection, id: &String| {
        let events: Vec<_> = connection
            .prepare_cached(&items)?
            .query_and_then([id], read_item)?
            .collect::<Result<_>>()?;
        let session = Session::new(SessionKey::new(app, user, &fit_id(id)), State::new(), events);
        Ok((!session.events.is_empty())
            .then(|| Box::new(|| Ok(Document::Session(session))) as ParseDocument))
    };
    read_sessions(file, &ids, |id| format!("session {id:?}"), read_one, (bar, sink))
}

fn read_item(row: &Row<'_>) -> Result<Event> {
    let id = format!("imported-{}", row.get::<_, i64>(0)?);
    Ok(Event::binary_with_fields(
        &id,
        "",
        time(row, 2, "created_at")?,
        &State::new(),
        row.get_ref(1)?.as_bytes()?,
    ))
}
