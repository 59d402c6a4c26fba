//! Reads the SQLite files of ADK's `SqliteSessionService` and `DatabaseSessionService`.
//!
//! Their tables have the same names and columns, but times are floats in one and text in the other.
//!
//! ADK cannot commit while the file is being read. So sessions are read into memory a few at a time,
//! each within one transaction, and no transaction is open while the import waits for the store.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rusqlite::{Connection, Row, types::ValueRef};
use sessiondb::{
    Scope, Session, SessionKey, State, Timestamp,
    adk::{self, Defaults, Document},
};

use super::{live_file::LiveFile, schema};
use crate::input::Sink;

/// Once a transaction has been open for this long, it reads no further session.
const TRANSACTION_TIME: Duration = Duration::from_millis(5);

/// Gives SQLite 64 MiB of cache. A negative size is in KiB.
const ENLARGE_CACHE: &str = "PRAGMA cache_size = -65536";
const KEYS: &str = "SELECT app_name, user_id, id FROM sessions ORDER BY rowid";
const SESSION: &str =
    "SELECT state, update_time FROM sessions WHERE app_name = ? AND user_id = ? AND id = ?";
/// Row ids rise in the order of appending, which timestamps do not always do.
const EVENTS: &str = "SELECT id, invocation_id, timestamp, event_data FROM events WHERE rowid IN \
    (SELECT rowid FROM events WHERE app_name = ? AND user_id = ? AND session_id = ?) ORDER BY rowid";
const APP_STATES: &str = "SELECT app_name, '', state FROM app_states";
const USER_STATES: &str = "SELECT app_name, user_id, state FROM user_states";

pub struct Database(LiveFile);

impl Database {
    /// Opens a SQLite file that starts with `head`, if it is ADK's.
    pub fn open(path: &Path, head: &[u8]) -> Result<Self> {
        let mut file = LiveFile::open(path, head)?;
        file.read(schema::check)?;
        Ok(Self(file))
    }

    pub fn read(mut self, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
        let keys = self.0.read(|connection| {
            connection.execute_batch(ENLARGE_CACHE)?;
            let key =
                |row: &Row<'_>| Ok(SessionKey::new(text(row, 0)?, text(row, 1)?, text(row, 2)?));
            all_rows(connection, KEYS, key)
        })?;
        bar.set_length(keys.len() as u64);
        let mut unread_keys = &keys[..];
        while !unread_keys.is_empty() {
            let batch = self.0.read(|connection| Ok(read_some(connection, unread_keys)))?;
            let (batch_keys, rest) = unread_keys.split_at(batch.len());
            unread_keys = rest;
            bar.inc(batch.len() as u64);
            for (key, rows) in batch_keys.iter().cloned().zip(batch) {
                // A session that ADK has deleted since the keys were read is left out.
                let Some(rows) = rows.transpose() else { continue };
                sink(Box::new(|| rows.and_then(|rows| rows.parse(&key)).context(key)))?;
            }
        }
        // Shared state comes last, so that it has the deltas of all the events that were read.
        for (scope, query) in [(Scope::App, APP_STATES), (Scope::User, USER_STATES)] {
            let read = |connection: &Connection| {
                all_rows(connection, query, |row| Ok(shared_state(row, scope)))
            };
            for document in self.0.read(read)? {
                sink(Box::new(|| document))?;
            }
        }
        Ok(())
    }
}

fn all_rows<T>(
    connection: &Connection,
    query: &str,
    read: impl Fn(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare(query)?.query_and_then([], read)?.collect()
}

/// Reads the first of these sessions, and as many more as [`TRANSACTION_TIME`] allows.
fn read_some(connection: &Connection, keys: &[SessionKey]) -> Vec<Result<Option<SessionRows>>> {
    let start = Instant::now();
    let mut batch = Vec::new();
    for key in keys {
        batch.push(SessionRows::read(connection, key));
        if start.elapsed() > TRANSACTION_TIME {
            break;
        }
    }
    batch
}

fn shared_state(row: &Row<'_>, scope: Scope) -> Result<Document> {
    let app = text(row, 0)?.to_owned();
    let user = text(row, 1)?.to_owned();
    // These tables have the keys without their `app:` or `user:` prefix.
    let unprefixed = State::parse(text(row, 2)?)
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
    fn read(connection: &Connection, key: &SessionKey) -> Result<Option<Self>> {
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
                json: row.get_ref(3)?.as_str_or_null()?.unwrap_or("{}").into(),
            })
        });
        let events = events?.collect::<Result<_>>()?;
        Ok(Some(Self {
            state: State::parse(text(row, 0)?)?,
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

fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

/// A number since the epoch, or a date and time, which is in UTC unless it has an offset.
fn time(row: &Row<'_>, column: usize, name: &str) -> Result<Timestamp> {
    let ValueRef::Text(_) = row.get_ref(column)? else {
        return Ok(adk::saved_time(name, row.get(column)?)?);
    };
    let date = text(row, column)?;
    // The hyphens of the date itself are not the sign of an offset.
    let time_of_day = date.get("YYYY-MM-DD".len()..).unwrap_or_default();
    let has_offset = date.ends_with('Z') || time_of_day.contains(['+', '-']);
    let instant = if has_offset {
        date.parse()?
    } else {
        jiff::tz::Offset::UTC.to_timestamp(date.parse()?)?
    };
    Ok(Timestamp::from_seconds(instant.as_microsecond() as f64 / 1e6)?)
}
