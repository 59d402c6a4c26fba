//! The commands that read one conversation.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use sessiondb::{
    Event, Scope, Session, SessionKey, Store, Update,
    adk::{self, Case},
    op::{self, Limit},
};
use sessiondb_conversation::{Action, Entry, KeyChange, Reader, Value, blame, with_patches};
use sessiondb_langgraph::{Caller, get_at, is_thread};

use crate::{
    describe::{Detail, describe_value, entry_row, is_worth_showing, write_saved_session},
    format::{labelled, number, printable, table, time},
    output::{self, Output},
    target::{OpenSession, PointArg, SessionArg},
    threads::has_thread,
};

const JUST_DELETED: &str = "the session has just been deleted";

/// Show a session's state and events, now or as they were at some point
///
/// With --json it prints the session as ADK saves it, which `restore` and `import` read.
#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    session: SessionArg,

    /// Only the last so many events
    #[arg(long, short = 'n', value_name = "COUNT")]
    last: Option<usize>,

    /// Only events before this position. With --last, it pages backwards
    #[arg(long, value_name = "POSITION")]
    before: Option<u64>,

    /// Also show the values that were set, patches, thoughts and token use, and do not cut long text
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    point: PointArg,
}

impl Show {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, key } = self.session.open_to_read()?;
        let mut reader = Reader::default();
        let (session, entries) = match has_thread(&store, &key)? {
            true => self.read_thread(&store, &key, &mut reader)?,
            false => {
                let mut get = op::Get::new(key);
                get.at = self.point.point();
                get.limit = self.last.map_or(Limit::All, Limit::Last);
                get.before = self.before;
                let session = store.call(get).wait()?.context(JUST_DELETED)?;
                let entries = reader.read(&session.events);
                (session, entries)
            }
        };
        if output == Output::Json {
            let mut line = Vec::new();
            write_saved_session(&session, &entries, Case::Snake, &mut line);
            return output::print_line(&String::from_utf8_lossy(&line)).map(drop);
        }
        let (state, entries) = match is_thread(&session) {
            true => (reader.thread_state(), self.last_entries(entries)),
            false => (self.labelled_state(&session), self.with_patches(&store, &session, entries)?),
        };
        output.print(&(), || self.tables(&session, &state, &entries))
    }

    /// The thread with the events that were asked for, and the entries of all its events up to the point.
    fn read_thread(
        &self,
        store: &Store,
        key: &SessionKey,
        reader: &mut Reader,
    ) -> Result<(Session, Vec<Entry>)> {
        let thread = match self.point.point() {
            Some(point) => {
                Caller::block_on(store.clone(), async |caller| get_at(&caller, key, &point).await)
            }
            None => store.get(key).wait(),
        };
        let mut thread = thread?.context(JUST_DELETED)?;
        let (entries, event_count) = (reader.read(&thread.events), thread.event_count());
        thread.events.retain(|event| self.before.is_none_or(|before| event.position() < before));
        thread.events.drain(..thread.events.len().saturating_sub(self.last.unwrap_or(usize::MAX)));
        thread.omitted_events = event_count - thread.events.len() as u64;
        Ok((thread, entries))
    }

    /// Most events of a thread show nothing, so `--last` counts its entries.
    fn last_entries(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        entries.retain(|entry| {
            is_worth_showing(entry) && self.before.is_none_or(|before| entry.position < before)
        });
        entries.split_off(entries.len().saturating_sub(self.last.unwrap_or(usize::MAX)))
    }

    fn labelled_state(&self, session: &Session) -> Vec<(String, Value)> {
        let is_past = self.point.point().is_some();
        let label = |key: &str| {
            if is_past && Scope::of(key).is_shared() {
                format!("{key} (today's)")
            } else {
                key.into()
            }
        };
        session.state.iter().map(|(key, value)| (label(key), Value::Json(value.clone()))).collect()
    }

    fn with_patches(
        &self,
        store: &Store,
        session: &Session,
        entries: Vec<Entry>,
    ) -> Result<Vec<Entry>> {
        if !self.full {
            return Ok(entries);
        }
        let mut request = op::Patches::new(session.key.clone());
        request.at = self.point.point();
        let mut patches = store.call(request).wait()?;
        let is_cut =
            self.last.is_some_and(|last| last == entries.len()) && session.omitted_events > 0;
        let start =
            if is_cut { entries.first().map_or(u64::MAX, |entry| entry.position) } else { 0 };
        patches.retain(|patch| (start..self.before.unwrap_or(u64::MAX)).contains(&patch.position));
        Ok(with_patches(entries, &patches))
    }

    fn tables(&self, session: &Session, state: &[(String, Value)], entries: &[Entry]) -> String {
        let detail = Detail::of_flag(self.full);
        let mut heading = vec![
            ("App", session.key.app().into()),
            ("User", session.key.user().into()),
            ("Session", session.key.id().into()),
            ("Updated", time(session.updated)),
            ("Events", number(session.event_count())),
        ];
        heading.extend(session.expires.map(|expires| ("Expires", time(expires))));
        let state =
            state.iter().map(|(key, value)| [key.clone(), detail.fit(describe_value(value))]);
        let rows = entries.iter().map(|entry| {
            let [position, time, author, description] = entry_row(entry, detail);
            [position, time, author, detail.fit(description)]
        });
        [
            labelled(heading),
            table(["KEY", "VALUE"], state),
            table(["POSITION", "TIME", "AUTHOR", "EVENT"], rows),
        ]
        .join("\n\n")
    }
}

/// Print a session's last events, and then each new one as it is stored
#[derive(Args)]
pub struct Tail {
    #[command(flatten)]
    session: SessionArg,

    /// How many stored events to start with
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 10)]
    last: usize,
}

impl Tail {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, mut key } = self.session.open_to_read()?;
        let start =
            store.get(&key).last(self.last.saturating_add(1)).wait()?.context(JUST_DELETED)?;
        let mut position =
            if start.events.len() > self.last { start.events[0].position() } else { 0 };
        let (mut reader, mut seen_ids) = (Reader::default(), HashSet::new());
        if is_thread(&start) {
            position = if output == Output::Json { position } else { start.version.revision };
            let mut earlier = read_through(&store, &key, position, &mut reader, &mut seen_ids)?;
            earlier.retain(|entry| output == Output::Text && is_worth_showing(entry));
            for entry in &earlier[earlier.len().saturating_sub(self.last)..] {
                output::print_line(&entry_line(entry))?;
            }
        }
        let mut follow = store.follow(&key, position);
        while let Some(update) = follow.wait()? {
            let lines = match update {
                Update::Event(event) => {
                    let lines = event_lines(&event, &mut reader, output)?;
                    let is_new = !is_thread(&start) || seen_ids.insert(event.id().into());
                    if is_new { lines } else { continue }
                }
                // A thread that is pruned comes again from its start.
                Update::Rewound(0)
                    if is_thread(&start) && output == Output::Text && has_thread(&store, &key)? =>
                {
                    reader = Reader::default();
                    continue;
                }
                Update::Rewound(position) => {
                    reader = Reader::default();
                    if is_thread(&start) {
                        read_through(&store, &key, position, &mut reader, &mut seen_ids)?;
                    }
                    vec![output.render(&json!({"rewound": position}), || {
                        format!("Rewound to position {position}.")
                    })?]
                }
                // A thread moves to another key when it gets its owner.
                _ if is_thread(&start)
                    && let Some(found) = store
                        .find(key.id())
                        .wait()?
                        .into_iter()
                        .find(|found| found.app() == key.app()) =>
                {
                    (follow, reader) = (store.follow(&found, 0), Reader::default());
                    key = found;
                    continue;
                }
                _ => vec![output.render(&json!({"deleted": true}), || "Deleted.".into())?],
            };
            if !lines.is_empty() && output::print_line(&lines.join("\n"))? == output::Reader::Gone {
                break;
            }
        }
        Ok(())
    }
}

/// Reads a session's events up to and including a position. `seen_ids` become theirs.
fn read_through(
    store: &Store,
    key: &SessionKey,
    position: u64,
    reader: &mut Reader,
    seen_ids: &mut HashSet<String>,
) -> Result<Vec<Entry>> {
    let session = store.get(key).before(position + 1).wait()?;
    let events = session.map(|session| session.events).unwrap_or_default();
    *seen_ids = events.iter().map(|event| event.id().into()).collect();
    Ok(reader.read(&events))
}

fn event_lines(event: &Event, reader: &mut Reader, output: Output) -> Result<Vec<String>> {
    let entries = reader.read(std::slice::from_ref(event));
    if output == Output::Text {
        return Ok(entries
            .iter()
            .filter(|entry| is_worth_showing(entry))
            .map(entry_line)
            .collect());
    }
    let (json, reading) = (adk::event_json(event, Case::Snake), serde_json::to_string(&entries)?);
    Ok(vec![format!(r#"{{"position":{},"event":{json},"reading":{reading}}}"#, event.position())])
}

fn entry_line(entry: &Entry) -> String {
    printable(&entry_row(entry, Detail::Brief).join("  "))
}

/// Show each change of a key: when it was made, by whom, and from what
#[derive(Args)]
pub struct Blame {
    #[command(flatten)]
    session: SessionArg,

    /// A key of the state, or a LangGraph channel
    key: String,

    /// Do not cut long values
    #[arg(long)]
    full: bool,
}

impl Blame {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, key } = self.session.open_to_read()?;
        let changes = blame(&store, &key, &self.key)?;
        let now = store.get(&key).last(0).wait()?.context(JUST_DELETED)?;
        let present = now.state.get(&self.key).cloned().map(Value::Json);
        ensure!(
            !changes.is_empty() || present.is_some(),
            "nothing has set {:?} in {key}; `sessiondb show` lists the keys",
            self.key
        );
        let is_shared = Scope::of(&self.key).is_shared() && !is_thread(&now);
        if is_shared && changes.last().and_then(|change| change.to.as_ref()) != present.as_ref() {
            let value = present.as_ref().map_or("unset".into(), describe_value);
            output::warn(&format!(
                "{} is {} today. No stored event did that, so it was a patch, an initial state, or an event that is gone",
                self.key,
                Detail::of_flag(self.full).fit(value)
            ));
        }
        output.print(&changes, || {
            table(
                ["POSITION", "TIME", "AUTHOR", "FROM", "TO"],
                changes.iter().map(|change| self.row(change, &key)),
            )
        })
    }

    fn row(&self, change: &KeyChange, own: &SessionKey) -> [String; 5] {
        let cell = |value: &Option<Value>| {
            Detail::of_flag(self.full).fit(value.as_ref().map_or("(unset)".into(), describe_value))
        };
        let KeyChange { session, position, timestamp, author, action, from, to } = change;
        let place = match (session == own, session.user() == own.user()) {
            (true, _) => position.to_string(),
            (false, true) => format!("{position} in {}", session.id()),
            (false, false) => format!("{position} in {} of {}", session.id(), session.user()),
        };
        let [from, to] = match action {
            Action::Write => [String::new(), format!("(written) {}", cell(to))],
            _ => [cell(from), cell(to)],
        };
        [place, time(*timestamp), author.clone(), from, to]
    }
}
