//! The commands that look at a store.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use sessiondb::{
    Event, Session, Update,
    adk::{self, Case},
    op::{self, Limit},
};

use crate::{
    output::{self, Listed, Output, bytes, facts, number, table, time},
    target::{Owner, PointArg, SessionArg, StoreArg},
};

/// Tables cut an event or a value to this many characters.
const CELL_CHARS: usize = 100;

/// List sessions, most recently updated first
#[derive(Args)]
pub struct Ls {
    #[command(flatten)]
    store: StoreArg,

    #[command(flatten)]
    owner: Owner,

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
    pub fn run(self, output: &Output) -> Result<()> {
        let (store, mut sessions) = (self.store.read()?, Vec::new());
        for app in self.owner.apps(&store)? {
            let (limit, newest_first, after) = (self.limit, !self.oldest_first, self.after.clone());
            sessions.extend(
                store
                    .call(op::List { limit, newest_first, after, ..self.owner.list(&app) })
                    .wait()?
                    .sessions,
            );
        }
        sessions.sort_by(|a, b| {
            if self.oldest_first { a.updated.cmp(&b.updated) } else { b.updated.cmp(&a.updated) }
        });
        sessions.truncate(self.limit.unwrap_or(usize::MAX));
        if sessions.is_empty()
            && self.after.is_none()
            && self.limit != Some(0)
            && let Some(filter) = output::owner_filter(&self.owner)
        {
            output::warn(&format!("there is no session for {filter}"));
        }
        let row = |session: &Session| {
            let (key, events) = (&session.key, number(session.event_count()));
            [key.app().into(), key.user().into(), key.id().into(), events, time(session.updated)]
        };
        let listed: Vec<_> = sessions.iter().filter(|_| output.json).map(Listed::from).collect();
        output.print(&listed, || {
            table(["APP", "USER", "SESSION", "EVENTS", "UPDATED"], sessions.iter().map(row))
        })
    }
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
    pub fn run(self, output: &Output) -> Result<()> {
        let (store, key) = self.session.read()?;
        let (limit, at) = (self.last.map_or(Limit::All, Limit::Last), self.point.point());
        let get = op::Get { limit, at, before: self.before, ..op::Get::new(key) };
        let session = store.call(get).wait()?.context("the session has just been deleted")?;
        if output.json {
            return output::print_line(&adk::session_json(&session, Case::Snake)).map(drop);
        }
        let cut = |text: String| if self.full { text } else { shortened(text) };
        let head = [
            ("App", session.key.app().into()),
            ("User", session.key.user().into()),
            ("Session", session.key.id().into()),
            ("Updated", time(session.updated)),
            ("Events", number(session.event_count())),
        ];
        let state = session.state.iter().map(|(key, value)| [key.into(), cut(readable(value))]);
        let events = session.events.iter().map(row).map(|[a, b, c, what]| [a, b, c, cut(what)]);
        let parts = [
            facts(
                head.into_iter().chain(session.expires.map(|expires| ("Expires", time(expires)))),
            ),
            table(["KEY", "VALUE"], state),
            table(["POSITION", "TIME", "AUTHOR", "EVENT"], events),
        ];
        output.print(&(), || parts.join("\n\n"))
    }
}

fn shortened(text: String) -> String {
    match text.char_indices().nth(CELL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// JSON with its `\u` escapes spelled out, if that changes nothing else.
fn readable(value: &sessiondb::Json) -> String {
    let text = value.to_python_text();
    let is_escaped = text.contains("\\u") && !text.contains('{');
    let plain = serde_json::from_str::<serde_json::Value>(&text).ok().filter(|_| is_escaped);
    plain.map_or_else(|| text.to_string(), |plain| plain.to_string())
}

fn row(event: &Event) -> [String; 4] {
    let calls = event.tool_calls().into_iter().map(|(tool, args)| format!("calls {tool} {args}"));
    let results =
        event.tool_results().into_iter().map(|(tool, result)| format!("{tool} returns {result}"));
    let binary = event.is_binary().then(|| bytes(event.payload().len() as u64));
    let keys: Vec<_> = event.state_delta().iter().map(|(key, _)| key.to_owned()).collect();
    let delta = (!keys.is_empty()).then(|| format!("[sets {}]", keys.join(", ")));
    let parts: Vec<_> =
        event.text().into_iter().chain(calls).chain(results).chain(binary).chain(delta).collect();
    [
        event.position().to_string(),
        time(event.timestamp()),
        event.author().unwrap_or_default(),
        parts.join(" "),
    ]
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
    pub fn run(self, output: &Output) -> Result<()> {
        let (store, key) = self.session.read()?;
        let recent = store
            .get(&key)
            .last(self.last.saturating_add(1))
            .wait()?
            .map(|s| s.events)
            .unwrap_or_default();
        let seen = recent.first().filter(|_| recent.len() > self.last).map_or(0, Event::position);
        let mut follow = store.follow(&key, seen);
        while let Some(update) = follow.wait()? {
            let line = match update {
                Update::Event(event) if output.json => {
                    let (position, event) =
                        (event.position(), adk::event_json(&event, Case::Snake));
                    format!(r#"{{"position":{position},"event":{event}}}"#)
                }
                Update::Event(event) => output::printable(&row(&event).join("  ")),
                Update::Rewound(position) => output.line(&json!({"rewound": position}), || {
                    format!("Rewound to position {position}.")
                })?,
                _ => output.line(&json!({"deleted": true}), || "Deleted.".into())?,
            };
            if !output::print_line(&line)? {
                break;
            }
        }
        Ok(())
    }
}

/// Show how much a store holds, and the space that it takes
#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    store: StoreArg,
}

impl Stats {
    pub fn run(self, output: &Output) -> Result<()> {
        let stats = self.store.read()?.stats().wait()?;
        let mut lines = vec![
            ("Apps", number(stats.apps)),
            ("Sessions", number(stats.sessions)),
            ("Events", number(stats.events)),
            ("On disk", bytes(stats.disk_bytes())),
            ("  log", bytes(stats.log_bytes)),
            ("  packs", bytes(stats.pack_bytes)),
            ("  snapshots", bytes(stats.snapshot_bytes)),
            ("To replay", bytes(stats.replay_bytes)),
        ];
        lines.extend(
            stats.default_ttl_seconds.map(|seconds| ("Default ttl", format!("{seconds} s"))),
        );
        lines.extend(stats.write_failure.iter().map(|failure| ("Not writing", failure.clone())));
        lines.extend(stats.recovery_notes.iter().map(|note| ("Recovery", note.clone())));
        output.print(&stats, || facts(lines))
    }
}
