//! Turns the events of the change feed into rows.

use std::{
    fs::{File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{self, Path},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sessiondb::{Event, FeedAction, FeedChange, FeedCursor, Store};
use sessiondb_conversation::{Entry, FeedReader, Part, event_of, runs_of};

use super::columns::{Cell, Kind, Table};
use crate::{output::spinner, target::OwnerFilter};

/// The key of the file's metadata that has the cursor to go on from.
const CURSOR_KEY: &str = "sessiondb.cursor";
/// As for any new file, the umask takes rights away from these.
const FILE_MODE: u32 = 0o666;

/// [`push_row`] has the cells in the same order.
const COLUMNS: [(&str, Kind); 18] = [
    ("app_name", Kind::Text),
    ("user_id", Kind::Text),
    ("session_id", Kind::Text),
    ("incarnation", Kind::Integer),
    ("position", Kind::Integer),
    ("event_id", Kind::Text),
    ("invocation_id", Kind::Text),
    ("time", Kind::Time),
    ("author", Kind::Text),
    ("text", Kind::Text),
    ("tool", Kind::Text),
    ("tool_calls", Kind::Texts),
    ("tool_results", Kind::Texts),
    ("failed_tools", Kind::Texts),
    ("input_tokens", Kind::Integer),
    ("output_tokens", Kind::Integer),
    ("error", Kind::Text),
    ("is_inherited", Kind::Flag),
];

#[derive(Serialize)]
pub struct Written {
    pub rows: u64,
    /// An export of one user has none, since it has passed over the others' events.
    pub cursor: Option<FeedCursor>,
}

/// Writes the events after a cursor, or all of them. The file gets its name only once it is whole.
pub fn write_events(
    store: &Store,
    owner: &OwnerFilter,
    after: Option<FeedCursor>,
    path: &Path,
) -> Result<Written> {
    let cannot_write = || format!("cannot write {path:?}");
    let is_replaceable = path.metadata().map_or(true, |present| present.is_file());
    ensure!(is_replaceable, "{path:?} is there already, and is not a plain file");
    let absolute = path::absolute(path).with_context(cannot_write)?;
    let folder = absolute.parent().with_context(cannot_write)?;
    let draft = tempfile::Builder::new()
        .prefix("unfinished-export-")
        .permissions(Permissions::from_mode(FILE_MODE))
        .tempfile_in(folder);
    let draft = draft.with_context(cannot_write)?;
    let mut table = Table::new(draft.reopen()?, &COLUMNS).with_context(cannot_write)?;

    let _spinner = spinner("Exporting");
    let mut feed = store.changes().app(owner.app.as_deref()).after(after).allow_missed_removals();
    let (mut reader, mut rows) = (FeedReader::new(store.clone()), 0);
    let is_wanted =
        |run: &&[FeedChange]| owner.user.as_ref().is_none_or(|user| user == run[0].key.user());
    while let page = pollster::block_on(feed.next_page())?
        && !page.is_empty()
    {
        for run in runs_of(&page).filter(is_wanted) {
            for entry in reader.read(run)?.entries {
                let position_of = |change: &FeedChange| event_of(change).map(Event::position);
                if let Ok(index) = run.binary_search_by_key(&Some(entry.position), position_of) {
                    push_row(&mut table, &run[index], &entry).with_context(cannot_write)?;
                    rows += 1;
                }
            }
        }
    }
    let cursor = feed.cursor().filter(|_| owner.user.is_none()).cloned();
    table
        .finish(CURSOR_KEY, cursor.as_ref().map(FeedCursor::to_string))
        .with_context(cannot_write)?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    draft.persist(path).with_context(cannot_write)?;
    File::open(folder)?.sync_all().with_context(cannot_write)?;
    Ok(Written { rows, cursor })
}

fn push_row(table: &mut Table, change: &FeedChange, entry: &Entry) -> Result<()> {
    let FeedAction::Append { event, is_inherited } = &change.action else { return Ok(()) };
    let (mut texts, mut calls, mut results, mut failed, mut error) =
        (vec![], vec![], vec![], vec![], None);
    for part in &entry.parts {
        let failure = part.error();
        match part {
            Part::Text { text } => texts.push(text.as_str()),
            Part::ToolCall { name, .. } => calls.push(name.as_str()),
            Part::ToolResult { name, .. } => {
                results.push(name.as_str());
                failed.extend(failure.as_ref().map(|_| name.as_str()));
            }
            // LangChain says beside a tool's one result that the tool has failed.
            Part::Error { .. } if results.len() == 1 => failed.clone_from(&results),
            _ => {}
        }
        error = error.or(failure);
    }
    let text = texts.join("\n");
    let unless_empty = |text| Cell::Text(Some(text).filter(|text: &&str| !text.is_empty()));
    let integer =
        |number: Option<u64>| Cell::Integer(number.and_then(|number| number.try_into().ok()));
    let row: [_; COLUMNS.len()] = [
        Cell::Text(Some(change.key.app())),
        Cell::Text(Some(change.key.user())),
        Cell::Text(Some(change.key.id())),
        integer(Some(change.incarnation)),
        integer(Some(entry.position)),
        Cell::Text(Some(event.id())),
        unless_empty(event.invocation_id()),
        Cell::Integer(
            (entry.timestamp.nanos().saturating_add(500).div_euclid(1000)).try_into().ok(),
        ),
        unless_empty(&entry.author),
        unless_empty(&text),
        Cell::Text(entry.tools().next()),
        Cell::Texts(calls),
        Cell::Texts(results),
        Cell::Texts(failed),
        integer(entry.usage.map(|usage| usage.input_tokens)),
        integer(entry.usage.map(|usage| usage.output_tokens)),
        Cell::Text(error.as_deref()),
        Cell::Flag(*is_inherited),
    ];
    Ok(table.push(row)?)
}
