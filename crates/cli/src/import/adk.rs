//! Reads the SQLite files of ADK's `SqliteSessionService` and `DatabaseSessionService`, and those of ADK Go.
//!
//! Their tables have the same names. Times are floats in the first and text in the others, and only ADK Go has
//! more than one column for an event's content.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rusqlite::{Connection, Row};
use sessiondb::{
    Scope, Session, SessionKey, State, Timestamp,
    adk::{self, Defaults, Document},
};

use super::{
    adk_go,
    live_file::LiveFile,
    rows::{self, all_rows, read_sessions, text},
    schema::Language,
};
use crate::input::{ParseDocument, Sink};

const KEYS: &str = "SELECT app_name, user_id, id FROM sessions ORDER BY rowid";
const SESSION: &str =
    "SELECT state, update_time FROM sessions WHERE app_name = ? AND user_id = ? AND id = ?";
/// Row ids rise in the order of appending, which timestamps do not always do.
const EVENTS: &str = "SELECT id, invocation_id, timestamp, * FROM events WHERE rowid IN \
    (SELECT rowid FROM events WHERE app_name = ? AND user_id = ? AND session_id = ?) ORDER BY rowid";
const APP_STATES: &str = "SELECT app_name, '', state FROM app_states";
const USER_STATES: &str = "SELECT app_name, user_id, state FROM user_states";

pub fn read(
    file: &mut LiveFile,
    language: Language,
    bar: &ProgressBar,
    sink: Sink<'_>,
) -> Result<()> {
    let key = |row: &Row<'_>| Ok(SessionKey::new(text(row, 0)?, text(row, 1)?, text(row, 2)?));
    let keys = file.read(|connection| all_rows(connection, KEYS, key))?;
    let read_one = |connection: &Connection, key: &SessionKey| {
        let (rows, key) = (SessionRows::read(connection, key, language)?, key.clone());
        Ok(rows.map(|rows| Box::new(move || rows.parse(&key)) as ParseDocument))
    };
    read_sessions(file, &keys, SessionKey::to_string, read_one, (bar, &mut *sink))?;
    // Shared state comes last, so that it has the deltas of all the events that were read.
    for (scope, query) in [(Scope::App, APP_STATES), (Scope::User, USER_STATES)] {
        let read = |connection: &Connection| {
            all_rows(connection, query, |row| Ok(shared_state(row, scope)))
        };
        for document in file.read(read)? {
            sink(Box::new(|| document))?;
        }
    }
    Ok(())
}

fn shared_state(row: &Row<'_>, scope: Scope) -> Result<Document> {
    let app = text(row, 0)?.to_owned();
    let user = text(row, 1)?.to_owned();
    // These tables have the keys without their `app:` or `user:` prefix.
    let unprefixed = State::parse(json_text(row, 2)?)
        .with_context(|| format!("the state of app {app:?}, user {user:?}"))?;
    let state = unprefixed
        .iter()
        .map(|(key, value)| ([scope.prefix(), key].concat(), value.clone()))
        .collect();
    Ok(Document::Shared { app, user, state })
}

/// What the database has of one session.
struct SessionRows {
    state: State,
    updated: Timestamp,
    events: Vec<EventRow>,
}

struct EventRow {
    id: String,
    invocation_id: String,
    time: Timestamp,
    json: String,
}

impl SessionRows {
    fn read(connection: &Connection, key: &SessionKey, language: Language) -> Result<Option<Self>> {
        let time = |row: &Row<'_>, column, name| match language {
            Language::Python => rows::time(row, column, name),
            Language::Go => adk_go::time(row, column),
        };
        let key = [key.app(), key.user(), key.id()];
        let mut session = connection.prepare_cached(SESSION)?;
        let mut rows = session.query(key)?;
        let Some(row) = rows.next()? else { return Ok(None) };
        let mut events = connection.prepare_cached(EVENTS)?;
        let events = events.query_and_then(key, |row| {
            Ok(EventRow {
                id: text(row, 0)?.into(),
                invocation_id: text(row, 1)?.into(),
                time: time(row, 2, "timestamp")?,
                json: match language {
                    Language::Python => {
                        row.get_ref("event_data")?.as_str_or_null()?.unwrap_or("{}").into()
                    }
                    Language::Go => adk_go::event_json(row)?,
                },
            })
        });
        let events = events?.collect::<Result<_>>()?;
        Ok(Some(Self {
            state: State::parse(json_text(row, 0)?)?,
            updated: time(row, 1, "update_time")?,
            events,
        }))
    }

    fn parse(self, key: &SessionKey) -> Result<Document> {
        let events = self.events.into_iter().map(|EventRow { id, invocation_id, time, json }| {
            let defaults =
                Defaults { id: Some(&id), invocation_id: &invocation_id, timestamp: Some(time) };
            adk::parse_saved_event(&json, defaults).with_context(|| format!("event {id:?}"))
        });
        let mut session = Session::new(key.clone(), self.state, events.collect::<Result<_>>()?);
        session.updated = self.updated;
        Ok(Document::Session(session))
    }
}

/// ADK Go stores JSON as bytes.
fn json_text<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a str> {
    Ok(str::from_utf8(row.get_ref(column)?.as_bytes()?)?)
}
