//! Reads the SQLite files of ADK's `SqliteSessionService` and `DatabaseSessionService`.
//!
//! Their tables have the same names and columns, but times are floats in one and text in the other.

use std::{fs::File, io::Read, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, Row, Statement, types::ValueRef};
use sessiondb::{
    Scope, Session, SessionKey, State, Timestamp,
    adk::{self, Defaults, Document},
};

use super::Sink;

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The byte of the file's header that is 2 in write-ahead mode.
const JOURNAL_MODE_OFFSET: usize = 18;

/// Row ids rise in the order of appending, which timestamps do not always do.
const EVENTS: &str = "SELECT id, invocation_id, timestamp, event_data FROM events WHERE rowid IN \
    (SELECT rowid FROM events WHERE app_name = ? AND user_id = ? AND session_id = ?) ORDER BY rowid";

pub struct Database(Connection);

impl Database {
    /// Opens the file, unless it is not SQLite's.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if path == "-" {
            return Ok(None);
        }
        let kind = path.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a directory; name the files in it");
        // Looking into a pipe would use its bytes up.
        let mut header = Vec::new();
        if kind.is_file() {
            File::open(path)?.take(100).read_to_end(&mut header)?;
        }
        if !header.starts_with(MAGIC) {
            return Ok(None);
        }
        // Even a reader creates side files in write-ahead mode. With no log beside it, nobody has
        // the database open and the file is all there is.
        let path = path.canonicalize()?;
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        let is_at_rest = header.get(JOURNAL_MODE_OFFSET) == Some(&2) && !Path::new(&log).exists();
        let uri = format!(
            "file:{}?immutable={}",
            percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC),
            u8::from(is_at_rest)
        );
        let database = Self(Connection::open_with_flags(
            uri,
            OpenFlags::SQLITE_OPEN_READ_ONLY
                | OpenFlags::SQLITE_OPEN_URI
                | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?);
        database.check_schema()?;
        Ok(Some(database))
    }

    fn check_schema(&self) -> Result<()> {
        let has = |table: &str, column: &str| self.0.column_exists(None, table, column);
        // This fails with the real cause if the file is damaged or locked.
        self.0.query_row("SELECT count(*) FROM sqlite_master", [], |_| Ok(()))?;
        if has("events", "actions")? && !has("events", "event_data")? {
            bail!(
                "it has ADK's old v0 schema, whose events are Python pickles. Convert it, and import the result:\n  \
                 adk migrate session --source_db_url sqlite:///OLD.db --dest_db_url sqlite:///NEW.db"
            );
        }
        ensure!(
            has("events", "event_data")? && has("sessions", "state")?,
            "it is a SQLite database, but has no ADK sessions"
        );
        if has("adk_internal_metadata", "value")? {
            let query = "SELECT max(value) FROM adk_internal_metadata WHERE key = 'schema_version'";
            let version: Option<String> = self.0.query_row(query, [], |row| row.get(0))?;
            let version = version.unwrap_or("1".into());
            ensure!(
                version == "1",
                "it has version {version:?} of ADK's schema, and only version 1 is known"
            );
        }
        Ok(())
    }

    pub fn read(self, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
        // One transaction gives one consistent view, even while ADK writes.
        self.0.execute_batch("PRAGMA cache_size = -65536; BEGIN")?;
        for (scope, query) in [
            (Scope::App, "SELECT app_name, '', state FROM app_states"),
            (Scope::User, "SELECT app_name, user_id, state FROM user_states"),
        ] {
            self.each_row(query, |row| {
                let document = shared(row, scope);
                sink(Box::new(|| document))
            })?;
        }
        bar.set_length(
            self.0
                .query_row("SELECT count(*) FROM sessions", [], |row| row.get::<_, u32>(0))?
                .into(),
        );
        let mut events = self.0.prepare(EVENTS)?;
        self.each_row(
            "SELECT app_name, user_id, id, state, update_time FROM sessions ORDER BY rowid",
            |row| {
                bar.inc(1);
                let key = SessionKey::new(text(row, 0)?, text(row, 1)?, text(row, 2)?);
                let rows = Rows::read(&key, row, &mut events);
                sink(Box::new(|| rows.and_then(|rows| rows.parse(&key)).context(key)))
            },
        )
    }

    fn each_row(&self, query: &str, mut visit: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let mut statement = self.0.prepare(query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

fn shared(row: &Row<'_>, scope: Scope) -> Result<Document> {
    let (app, user) = (text(row, 0)?.to_owned(), text(row, 1)?.to_owned());
    let bare = State::parse(text(row, 2)?)
        .with_context(|| format!("the state of app {app:?}, user {user:?}"))?;
    let state =
        bare.iter().map(|(key, value)| ([scope.prefix(), key].concat(), value.clone())).collect();
    Ok(Document::Shared { app, user, state })
}

/// What the database has of one session.
struct Rows {
    state: State,
    updated: Timestamp,
    /// Each event's id, invocation id, time and JSON.
    events: Vec<(String, String, Timestamp, String)>,
}

impl Rows {
    fn read(key: &SessionKey, row: &Row<'_>, events: &mut Statement<'_>) -> Result<Self> {
        let events = events.query_and_then([key.app(), key.user(), key.id()], |row| {
            let json = row.get_ref(3)?.as_str_or_null()?.unwrap_or("{}");
            Ok((text(row, 0)?.into(), text(row, 1)?.into(), time(row, 2)?, json.into()))
        });
        let events = events?.collect::<Result<_>>()?;
        Ok(Self { state: State::parse(text(row, 3)?)?, updated: time(row, 4)?, events })
    }

    fn parse(self, key: &SessionKey) -> Result<Document> {
        let events = self.events.into_iter().map(|(id, invocation_id, time, json)| {
            let defaults =
                Defaults { id: Some(&id), invocation_id: &invocation_id, timestamp: Some(time) };
            adk::parse_event_with(&json, defaults).with_context(|| format!("event {id:?}"))
        });
        let mut session = Session::new(key.clone(), self.state, events.collect::<Result<_>>()?);
        session.updated = self.updated;
        Ok(Document::Session(session))
    }
}

fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

/// Seconds since the epoch, or a date and time in UTC.
fn time(row: &Row<'_>, column: usize) -> Result<Timestamp> {
    let seconds = match row.get_ref(column)? {
        ValueRef::Text(_) => {
            let civil: jiff::civil::DateTime = text(row, column)?.parse()?;
            jiff::tz::Offset::UTC.to_timestamp(civil)?.as_microsecond() as f64 / 1e6
        }
        _ => row.get(column)?,
    };
    Ok(Timestamp::from_seconds(seconds)?)
}
