//! The command that searches conversations.

use std::{
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use sessiondb::{Hit, Hits, Store, op};

use crate::{
    format::{table, time},
    output::{self, Output, progress_bar},
    target::{OwnerFilter, StoreArg, TimeFilter},
};

const PROGRESS_PAUSE: Duration = Duration::from_millis(250);
const PROGRESS_STEPS: u64 = 1000;

/// Find what was said, and tool calls and their results, the best match first
///
/// A hit has all of the words, in any case and with or without accents. Words between double
/// quotes are a phrase, as in '"late delivery" refund'. The first search builds an index.
#[derive(Args)]
pub struct Search {
    #[command(flatten)]
    store: StoreArg,

    /// Any text. With none, it finds all that passes the filters, the newest first
    #[arg(allow_hyphen_values = true)]
    words: Option<String>,

    #[arg(hide = true)]
    more_words: Vec<String>,

    #[command(flatten)]
    owner: OwnerFilter,

    /// Only what this author said or did: `user`, or the name of an agent or a node
    #[arg(long)]
    author: Option<String>,

    /// Only the calls and results of this tool
    #[arg(long)]
    tool: Option<String>,

    #[command(flatten)]
    time: TimeFilter,

    /// At most this many hits [default: 20]
    #[arg(long, short = 'n')]
    limit: Option<usize>,

    /// Pass over so many of the best hits
    #[arg(long, default_value_t = 0)]
    offset: usize,
}

impl Search {
    pub fn run(self, output: Output) -> Result<()> {
        let words = Vec::from_iter(self.words.into_iter().chain(self.more_words));
        let mut search = op::Search::new(&words.join(" "));
        (search.app, search.user) = (self.owner.app, self.owner.user);
        (search.author, search.tool) = (self.author, self.tool);
        (search.since, search.until) = (self.time.since, self.time.until);
        (search.limit, search.offset) = (self.limit, self.offset);
        let store = self.store.open_to_read()?;
        let Hits { hits, next } = search_with_progress(&store, search)?;
        output.print(&hits, || match hits.is_empty() {
            true => "Nothing was found.".into(),
            false => table(
                ["APP", "USER", "SESSION", "#", "TIME", "AUTHOR", "MATCH"],
                hits.iter().map(hit_row),
            ),
        })?;
        if let Some(offset) = next.filter(|_| output == Output::Text) {
            output::warn(&format!("there are more hits; add --offset {offset} to see them"));
        }
        Ok(())
    }
}

fn search_with_progress(store: &Store, search: op::Search) -> sessiondb::Result<Hits> {
    let (searching, ended) = channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut bar = None;
            while ended.recv_timeout(PROGRESS_PAUSE) == Err(RecvTimeoutError::Timeout) {
                // A token for one app may not read the stats.
                if let Some(share) =
                    store.stats().wait().ok().and_then(|stats| stats.search_progress)
                {
                    let bar = bar.get_or_insert_with(|| progress_bar("Building the search index"));
                    bar.set_length(PROGRESS_STEPS);
                    bar.set_position((share * PROGRESS_STEPS as f64) as u64);
                }
            }
        });
        let hits = store.call(search).wait();
        drop(searching);
        hits
    })
}

fn hit_row(Hit { key, event, author, snippet }: &Hit) -> [String; 7] {
    let (position, time) = (event.position().to_string(), time(event.timestamp()));
    [
        key.app().into(),
        key.user().into(),
        key.id().into(),
        position,
        time,
        author.clone(),
        snippet.to_string(),
    ]
}
