//! The commands that look at a store.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use sessiondb::{
    Event, Json, Session, SessionKey, Store, Update,
    adk::{self, Case},
    op::{self, Limit},
};

use crate::{
    format::{bytes, labelled, number, printable, table, time},
    output::{self, Output, Reader, SessionSummary},
    target::{OpenSession, OwnerFilter, PointArg, SessionArg, StoreArg},
};

/// Tables cut an event or a value to this many characters.
const CELL_CHARS: usize = 100;

/// List sessions, most recently updated first
#[derive(Args)]
pub struct Ls {
    #[command(flatten)]
    store: StoreArg,

    #[command(flatten)]
    owner: OwnerFilter,

    /// At most this many
    #[arg(long, short = 'n')]
    limit: Option<usize>,

    /// Least recently updated first
    #[arg(long)]
    oldest_first: bool,

    /// Go on after a page, from the `cursor` of its last session in --json
    #[arg(long, value_name = "CURSOR", requires = "app")]
    after: Option<sessiondb::Cursor>,
}

impl Ls {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_to_read()?;
        let sessions = self.list(&store)?;
        let is_first_page = self.after.is_none() && self.limit != Some(0);
        if sessions.is_empty()
            && is_first_page
            && let Some(flags) = self.owner.as_flags()
        {
            output::warn(&format!("there is no session for {flags}"));
        }
        let summaries = match output {
            Output::Json => sessions.iter().map(SessionSummary::from).collect(),
            Output::Text => Vec::new(),
        };
        output.print(&summaries, || {
            table(["APP", "USER", "SESSION", "EVENTS", "UPDATED"], sessions.iter().map(session_row))
        })
    }

    /// The store lists one app at a time, so this merges the lists.
    fn list(&self, store: &Store) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        for app in self.owner.apps(store)? {
            let mut list = self.owner.list(&app);
            list.limit = self.limit;
            list.newest_first = !self.oldest_first;
            list.after = self.after.clone();
            sessions.extend(store.call(list).wait()?.sessions);
        }
        if self.oldest_first {
            sessions.sort_by_key(|session| session.updated);
        } else {
            sessions.sort_by_key(|session| Reverse(session.updated));
        }
        sessions.truncate(self.limit.unwrap_or(usize::MAX));
        Ok(sessions)
    }
}

fn session_row(session: &Session) -> [String; 5] {
    let key = &session.key;
    let event_count = number(session.event_count());
    [key.app().into(), key.user().into(), key.id().into(), event_count, time(session.updated)]
}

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

    /// Do not cut long text
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    point: PointArg,
}

impl Show {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, key } = self.session.open_to_read()?;
        let mut get = op::Get::new(key);
        get.limit = self.last.map_or(Limit::All, Limit::Last);
        get.at = self.point.point();
        get.before = self.before;
        let session = store.call(get).wait()?.context("the session has just been deleted")?;
        match output {
            Output::Json => output::print_line(&adk::session_json(&session, Case::Snake)).map(drop),
            Output::Text => output.print(&(), || self.tables(&session)),
        }
    }

    fn tables(&self, session: &Session) -> String {
        let mut heading = vec![
            ("App", session.key.app().into()),
            ("User", session.key.user().into()),
            ("Session", session.key.id().into()),
            ("Updated", time(session.updated)),
            ("Events", number(session.event_count())),
        ];
        heading.extend(session.expires.map(|expires| ("Expires", time(expires))));
        let state =
            session.state.iter().map(|(key, value)| [key.into(), self.fit(readable(value))]);
        let events = session.events.iter().map(|event| event_row(event, self.fit(describe(event))));
        let tables = [
            labelled(heading),
            table(["KEY", "VALUE"], state),
            table(["POSITION", "TIME", "AUTHOR", "EVENT"], events),
        ];
        tables.join("\n\n")
    }

    /// Cuts text that is too long for a cell, unless `--full` was given.
    fn fit(&self, text: String) -> String {
        match text.char_indices().nth(CELL_CHARS) {
            Some((end, _)) if !self.full => format!("{}…", &text[..end]),
            _ => text,
        }
    }
}

/// The value's JSON, with characters in place of `\u` escapes. A value that has an object in it is
/// left as it is, because parsing it would reorder the keys.
fn readable(value: &Json) -> String {
    let text = value.to_python_text();
    if text.contains("\\u")
        && !text.contains('{')
        && let Ok(parsed) = serde_json::from_str::<serde_json::Value>(&text)
    {
        return parsed.to_string();
    }
    text.to_string()
}

fn event_row(event: &Event, description: String) -> [String; 4] {
    let author = event.author().unwrap_or_default();
    [event.position().to_string(), time(event.timestamp()), author, description]
}

/// One line with the event's text, its tool calls and results, and the state keys that it sets.
fn describe(event: &Event) -> String {
    let mut parts = Vec::from_iter(event.text());
    for (tool, arguments) in event.tool_calls() {
        parts.push(format!("calls {tool} {arguments}"));
    }
    for (tool, result) in event.tool_results() {
        parts.push(format!("{tool} returns {result}"));
    }
    if event.is_binary() {
        parts.push(bytes(event.payload().len() as u64));
    }
    let keys: Vec<_> = event.state_delta().iter().map(|(key, _)| key.to_owned()).collect();
    if !keys.is_empty() {
        parts.push(format!("[sets {}]", keys.join(", ")));
    }
    parts.join(" ")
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
        let OpenSession { store, key } = self.session.open_to_read()?;
        let mut follow = store.follow(&key, self.start_position(&store, &key)?);
        while let Some(update) = follow.wait()? {
            if output::print_line(&update_line(update, output)?)? == Reader::Gone {
                break;
            }
        }
        Ok(())
    }

    /// The position of the event just before the first one to print, or 0 if there is none.
    fn start_position(&self, store: &Store, key: &SessionKey) -> Result<u64> {
        let session = store.get(key).last(self.last.saturating_add(1)).wait()?;
        let events = session.map(|session| session.events).unwrap_or_default();
        Ok(if events.len() > self.last { events[0].position() } else { 0 })
    }
}

fn update_line(update: Update, output: Output) -> Result<String> {
    match update {
        Update::Event(event) if output == Output::Json => {
            let json = adk::event_json(&event, Case::Snake);
            Ok(format!(r#"{{"position":{},"event":{json}}}"#, event.position()))
        }
        Update::Event(event) => Ok(printable(&event_row(&event, describe(&event)).join("  "))),
        Update::Rewound(position) => output
            .render(&json!({"rewound": position}), || format!("Rewound to position {position}.")),
        _ => output.render(&json!({"deleted": true}), || "Deleted.".into()),
    }
}

/// Show how much a store holds, and the space that it takes
#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    store: StoreArg,
}

impl Stats {
    pub fn run(self, output: Output) -> Result<()> {
        let stats = self.store.open_to_read()?.stats().wait()?;
        let mut lines = vec![
            ("Apps", number(stats.apps)),
            ("Sessions", number(stats.sessions)),
            ("Events", number(stats.events)),
            ("On disk", bytes(stats.disk_bytes())),
            ("  log", bytes(stats.log_bytes)),
            ("  packs", bytes(stats.pack_bytes)),
            ("  catalog", bytes(stats.snapshot_bytes)),
            ("To replay", bytes(stats.replay_bytes)),
        ];
        lines.extend(
            stats.default_ttl_seconds.map(|seconds| ("Default ttl", format!("{seconds} s"))),
        );
        lines.extend(stats.write_failure.iter().map(|failure| ("Not writing", failure.clone())));
        lines.extend(stats.recovery_notes.iter().map(|note| ("Recovery", note.clone())));
        output.print(&stats, || labelled(lines))
    }
}
