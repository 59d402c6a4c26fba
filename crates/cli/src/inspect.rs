//! The commands that look at a store.

use std::cmp::Reverse;

use anyhow::Result;
use clap::Args;
use sessiondb::{Session, Store};

use crate::{
    format::{bytes, labelled, number, retention, table, time},
    output::{self, Output, SessionSummary},
    target::{OwnerFilter, StoreArg},
    threads::warn_of_old_threads,
};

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
        warn_of_old_threads(&store);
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
        lines.extend(
            stats
                .retentions
                .iter()
                .map(|(app, set)| ("Retention", format!("{app:?}: {}", retention(*set)))),
        );
        lines.extend(stats.write_failure.iter().map(|failure| ("Not writing", failure.clone())));
        lines.extend(stats.recovery_notes.iter().map(|note| ("Recovery", note.clone())));
        output.print(&stats, || labelled(lines))
    }
}
