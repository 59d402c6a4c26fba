//! The idle sessions in SQLite. It does less than sessiondb: it keeps no order for lists and no
//! shared scopes, checks no event's id, and returns state as text.

use anyhow::Result;
use sessiondb::{Event, Scope, SessionKey, State, adk};

use super::sessions;
use crate::{peers::connect_sqlite, steps::Job, usage::DiskUse};

const SCHEMA: &str = "
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY, app TEXT NOT NULL, user TEXT NOT NULL, id TEXT NOT NULL,
        state TEXT NOT NULL, revision INTEGER NOT NULL, updated REAL NOT NULL);
    CREATE TABLE events (key INTEGER PRIMARY KEY, json TEXT NOT NULL)";
const INDEX: &str = "CREATE UNIQUE INDEX by_key ON sessions (app, user, id)";
const INSERT_SESSION: &str = "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, 0, unixepoch())";
const SELECT_SESSION: &str =
    "SELECT number, state FROM sessions WHERE app = ? AND user = ? AND id = ?";
/// An event's key is its session's number, followed by 16 bits of revision.
const SELECT_EVENTS: &str =
    "SELECT json FROM events WHERE key >= ?1 << 16 AND key < (?1 + 1) << 16 ORDER BY key";
const UPDATE_SESSION: &str = "
    UPDATE sessions
    SET state = iif(?4 = '{}', state, json_patch(state, ?4)), revision = revision + 1, updated = ?5
    WHERE app = ?1 AND user = ?2 AND id = ?3
    RETURNING number << 16 | revision";
const INSERT_EVENT: &str = "INSERT INTO events VALUES (?, ?)";

struct Session {
    state: String,
    _events: Vec<String>,
}

struct NewEvent {
    json: String,
    state_delta: String,
    seconds: f64,
}

impl NewEvent {
    fn new(event: &Event) -> Self {
        Self {
            json: adk::event_json(event, adk::Case::Snake),
            state_delta: event.state_delta().scope(Scope::Session).to_json().as_str().into(),
            seconds: event.timestamp().seconds(),
        }
    }
}

pub fn fill(job: &Job) -> Result<()> {
    let mut connection = connect_sqlite(&job.dir)?;
    // The next connection turns the journal on again.
    connection.execute_batch("PRAGMA journal_mode = OFF")?;
    let transaction = connection.transaction()?;
    transaction.execute_batch(SCHEMA)?;
    for index in 0..job.size {
        let (key, state) = (sessions::key(job, index), sessions::state(index).to_json());
        let row = (key.app(), key.user(), key.id(), state.as_str());
        transaction.prepare_cached(INSERT_SESSION)?.execute(row)?;
    }
    transaction.execute_batch(INDEX)?;
    transaction.commit()?;
    job.sample("disk, MB", DiskUse::of(&job.dir)?.megabytes);
    Ok(())
}

pub fn open(job: &Job) -> Result<()> {
    let connection = sessions::time_open(job, || connect_sqlite(&job.dir))?;
    let get = |key: &SessionKey| {
        let (number, state): (i64, String) = connection
            .prepare_cached(SELECT_SESSION)?
            .query_row((key.app(), key.user(), key.id()), |row| row.try_into())?;
        let mut select = connection.prepare_cached(SELECT_EVENTS)?;
        let events = select.query_map([number], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(Session { state, _events: events })
    };
    sessions::time_gets(job, get, |session| Ok(State::parse(&session.state)?))
}

pub fn change(job: &Job) -> Result<()> {
    let mut connection = connect_sqlite(&job.dir)?;
    sessions::time_appends(job, NewEvent::new, |key, event| {
        let transaction = connection.transaction()?;
        let change = (key.app(), key.user(), key.id(), event.state_delta, event.seconds);
        let event_key: i64 =
            transaction.prepare_cached(UPDATE_SESSION)?.query_row(change, |row| row.get(0))?;
        transaction.prepare_cached(INSERT_EVENT)?.execute((event_key, event.json))?;
        Ok(transaction.commit()?)
    })
}
