//! What the readers of all kinds of SQLite database share.
//!
//! A program may be unable to commit while its file is being read. So sessions are read into memory a few at a
//! time, each within one transaction, and no transaction is open while the import waits for the store.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rusqlite::{Connection, Row, types::ValueRef};
use sessiondb::{Timestamp, adk};

use super::live_file::LiveFile;
use crate::{
    duration::parse_date,
    input::{ParseDocument, Sink},
};

/// Once a transaction has been open for this long, it reads no further session.
const TRANSACTION_TIME: Duration = Duration::from_millis(5);
/// Gives SQLite 64 MiB of cache. A negative size is in KiB.
const ENLARGE_CACHE: &str = "PRAGMA cache_size = -65536";

/// Gives `sink` the session that `read_one` finds for each name. That gives `None` for a session that has been
/// deleted since the names were read. An error names the session with `describe`.
pub fn read_sessions<Name>(
    file: &mut LiveFile,
    names: &[Name],
    describe: impl Fn(&Name) -> String,
    read_one: impl Fn(&Connection, &Name) -> Result<Option<ParseDocument>>,
    (bar, sink): (&ProgressBar, Sink<'_>),
) -> Result<()> {
    file.read(|connection| Ok(connection.execute_batch(ENLARGE_CACHE)?))?;
    bar.inc_length(names.len() as u64);
    let mut unread = names;
    while !unread.is_empty() {
        let batch = file.read(|connection| {
            let (start, mut batch) = (Instant::now(), Vec::new());
            while let Some(name) = unread.get(batch.len())
                && (batch.is_empty() || start.elapsed() < TRANSACTION_TIME)
            {
                batch.push(read_one(connection, name));
            }
            Ok(batch)
        })?;
        let batch_names;
        (batch_names, unread) = unread.split_at(batch.len());
        bar.inc(batch.len() as u64);
        for (name, found) in batch_names.iter().map(&describe).zip(batch) {
            if let Some(parse) = found.transpose() {
                sink(Box::new(|| parse.and_then(|parse| parse()).context(name)))?;
            }
        }
    }
    Ok(())
}

pub fn all_rows<T>(
    connection: &Connection,
    query: &str,
    read: impl Fn(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare(query)?.query_and_then([], read)?.collect()
}

pub fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

/// A number since the epoch, or a date and time, which is in UTC unless it has an offset.
pub fn time(row: &Row<'_>, column: usize, name: &str) -> Result<Timestamp> {
    let ValueRef::Text(_) = row.get_ref(column)? else {
        return Ok(adk::saved_time(name, row.get(column)?)?);
    };
    Ok(Timestamp::from_seconds(parse_date(text(row, column)?)?.as_microsecond() as f64 / 1e6)?)
}
