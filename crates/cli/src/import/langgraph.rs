//! Reads the files of LangGraph's `SqliteSaver` and `AsyncSqliteSaver`.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::ProgressBar;
use rusqlite::{Connection, Row};
use sessiondb::adk::Document;
use sessiondb_langgraph::{
    DEFAULT_APP, Serialized, StoredCheckpoint, WholeThread, Write, WriteBatch,
};

use super::{
    live_file::LiveFile,
    names::Names,
    rows::{all_rows, read_sessions, text},
};
use crate::input::{ParseDocument, Sink};

const THREADS: &str = "SELECT thread_id FROM checkpoints UNION SELECT thread_id FROM writes";
/// Sorting the row ids alone keeps SQLite from sorting the values too.
const CHECKPOINT_ROWS: &str =
    "SELECT rowid FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id, checkpoint_ns";
const CHECKPOINT: &str = "SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints WHERE rowid = ?";
/// The last of the columns is `task_path`, which older files lack.
const WRITES: &str = "SELECT checkpoint_ns, checkpoint_id, task_id, idx, channel, type, value, * FROM writes WHERE thread_id = ? ORDER BY rowid";

pub fn read(file: &mut LiveFile, names: &Names, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
    let ids =
        file.read(|connection| all_rows(connection, THREADS, |row| Ok(text(row, 0)?.to_owned())))?;
    let read_one = |connection: &Connection, id: &String| {
        let session = read_thread(connection, id, &names.thread_owner.user_key)?
            .into_session(names.app.as_deref().unwrap_or(DEFAULT_APP));
        Ok((!session.events.is_empty())
            .then(|| Box::new(|| Ok(Document::Session(session))) as ParseDocument))
    };
    read_sessions(file, &ids, |id| format!("thread {id:?}"), read_one, (bar, sink))
}

fn read_thread(connection: &Connection, thread_id: &str, user_key: &str) -> Result<WholeThread> {
    let mut writes = read_writes(connection, thread_id)?;
    let mut thread = WholeThread::new(thread_id, user_key);
    let add_writes = |thread: &mut WholeThread, ((id, namespace), writes)| {
        thread.add_writes(WriteBatch::new(namespace, id, writes))
    };
    for row_id in connection
        .prepare_cached(CHECKPOINT_ROWS)?
        .query_map([thread_id], |row| row.get::<_, i64>(0))?
    {
        let checkpoint = connection.query_row_and_then(CHECKPOINT, [row_id?], read_checkpoint)?;
        let own_writes =
            writes.remove_entry(&(checkpoint.id.clone(), checkpoint.namespace.clone()));
        thread.add_checkpoint_with_values(checkpoint);
        own_writes.into_iter().for_each(|writes| add_writes(&mut thread, writes));
    }
    writes.into_iter().for_each(|writes| add_writes(&mut thread, writes));
    Ok(thread)
}

fn read_checkpoint(row: &Row<'_>) -> Result<StoredCheckpoint> {
    let metadata = row.get_ref(5)?.as_bytes_or_null()?.unwrap_or(b"{}");
    Ok(StoredCheckpoint {
        namespace: row.get(0)?,
        id: row.get(1)?,
        parent_id: row.get::<_, Option<String>>(2)?.filter(|id| !id.is_empty()),
        checkpoint: serialized(row, 3)?,
        metadata: Serialized::of_text(str::from_utf8(metadata)?),
        channels: Vec::new(),
        holds_values: true,
    })
}

/// By checkpoint id and namespace.
fn read_writes(
    connection: &Connection,
    thread_id: &str,
) -> Result<BTreeMap<(String, String), Vec<Write>>> {
    let mut writes = BTreeMap::<_, Vec<_>>::new();
    let mut query = connection.prepare_cached(WRITES)?;
    let mut rows = query.query([thread_id])?;
    while let Some(row) = rows.next()? {
        writes.entry((row.get(1)?, row.get(0)?)).or_default().push(Write {
            task_path: row.get("task_path").unwrap_or_default(),
            task_id: row.get(2)?,
            number: row.get(3)?,
            channel: row.get(4)?,
            value: serialized(row, 5)?,
        });
    }
    Ok(writes)
}

/// A format, and the bytes in the next column.
fn serialized(row: &Row<'_>, column: usize) -> Result<Serialized> {
    let bytes = row.get_ref(column + 1)?.as_bytes_or_null()?.unwrap_or_default();
    Ok(Serialized { format: row.get(column)?, bytes: bytes.to_vec().into() })
}
