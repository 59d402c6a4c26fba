//! The commands that look at a store.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use sessiondb::{Json, Session, State, Store, op};

use crate::{
    format::{bytes, count, labelled, number, retention, table, time},
    output::{self, Output, SessionSummary},
    target::{OwnerFilter, StoreArg, TimeFilter},
    threads::warn_of_old_threads,
};

/// List sessions, most recently updated first
#[derive(Args)]
pub struct Ls {
    #[command(flatten)]
    store: StoreArg,

    #[command(flatten)]
    owner: OwnerFilter,

    #[command(flatten)]
    updated: TimeFilter,

    /// Only if this key of the state has this value, or is a list that has it. Text needs no quotes
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = parse_condition)]
    conditions: Vec<(String, Json)>,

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

fn parse_condition(text: &str) -> Result<(String, Json)> {
    let (key, value) = text.split_once('=').context("it must be KEY=VALUE")?;
    Ok((key.into(), Json::parse(value).unwrap_or_else(|_| value.into())))
}

impl Ls {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_to_read()?;
        let sessions = self.list(&store)?;
        warn_of_old_threads(&store);
        let is_first_page = self.after.is_none() && self.limit != Some(0);
        let has_filters =
            !self.conditions.is_empty() || self.updated.since.or(self.updated.until).is_some();
        if sessions.is_empty()
            && !has_filters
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
        let state = State::from_iter(self.conditions.iter().cloned());
        ensure!(state.len() == self.conditions.len(), "--where can name each key only once");
        let mut sessions = Vec::new();
        for app in self.owner.apps(store)? {
            let mut list = self.owner.list(&app);
            list.limit = self.limit;
            list.newest_first = !self.oldest_first;
            list.after = self.after.clone();
            (list.since, list.until) = (self.updated.since, self.updated.until);
            list.state = state.clone();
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

/// Choose the keys of an app's sessions by which `ls --where` is fast
///
/// The keys replace those that were chosen before. `stats` shows them.
#[derive(Args)]
pub struct IndexKeys {
    #[command(flatten)]
    store: StoreArg,

    /// The app
    #[arg(long)]
    app: String,

    /// The keys, of the sessions' own state
    #[arg(value_name = "KEY", required_unless_present = "none")]
    keys: Vec<String>,

    /// Have no key indexed
    #[arg(long, conflicts_with = "keys")]
    none: bool,
}

impl IndexKeys {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_to_write()?;
        store.call(op::SetIndexedKeys::new(&self.app, self.keys.clone())).wait()?;
        output.print(&json!({"app_name": self.app, "keys": self.keys}), || {
            format!("The app {:?} has {}.", self.app, count(self.keys.len() as u64, "indexed key"))
        })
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
            ("  search index", bytes(stats.search_bytes)),
            ("To replay", bytes(stats.replay_bytes)),
        ];
        lines.extend(
            stats.default_ttl_seconds.map(|seconds| ("Default ttl", format!("{seconds} s"))),
        );
        lines.extend(
            stats
                .retentions
                .iter()
                .map(|(app, set)| ("Retention", format!("{app:?}: {}", retention(*set)))),
        );
        let indexed_keys = stats.indexed_keys.iter();
        lines
            .extend(indexed_keys.map(|(app, keys)| ("Indexed keys", format!("{app:?}: {keys:?}"))));
        lines.extend(stats.consumers.iter().map(|consumer| {
            let app = consumer.app.as_ref().map(|app| format!(" of {app:?}")).unwrap_or_default();
            ("Consumer", format!("{:?}{app}, last moved {}", consumer.name, time(consumer.saved)))
        }));
        lines.extend(stats.write_failure.iter().map(|failure| ("Not writing", failure.clone())));
        lines.extend(stats.recovery_notes.iter().map(|note| ("Recovery", note.clone())));
        output.print(&stats, || labelled(lines))
    }
}
