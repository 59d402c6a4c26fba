//! The request of a search, and what the engine needs of whatever serves it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Backend, reads::Read};
use crate::{Hits, Result, Timestamp, files::IndexFiles};

/// Finds what was said, and tool calls and their results. Hits have all of the words, the best first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Search {
    /// Any text. Words between double quotes are a phrase. If it is blank, all that passes the
    /// filters is found, the newest first.
    pub words: String,
    /// Only in this app.
    pub app: Option<String>,
    /// Only in this user's sessions.
    pub user: Option<String>,
    /// Only what this author said or did: `user`, or the name of an agent or a node.
    pub author: Option<String>,
    /// Only the calls and results of this tool.
    pub tool: Option<String>,
    /// Only what happened at this time or later.
    pub since: Option<Timestamp>,
    /// Only what happened at this time or earlier.
    pub until: Option<Timestamp>,
    /// The size of the page. The default is 20.
    pub limit: Option<usize>,
    /// How many of the best hits to pass over.
    pub offset: usize,
}

impl Search {
    /// Searches the whole store.
    pub fn new(words: &str) -> Self {
        Self { words: words.into(), ..Self::default() }
    }
}

impl Read for Search {
    fn app(&self) -> Option<&str> {
        self.app.as_deref()
    }
}

/// A search index, which follows the change feed. The engine has none of its own, so that it stays light.
pub trait SearchIndex: Send + Sync {
    /// Serves a search, which sees every write so far.
    fn search(&self, search: &Search) -> Result<Hits>;

    /// Reads the feed to its end, and leaves nothing in its files that has been removed. If it fails,
    /// the purge does too.
    fn purge(&self) -> Result<()>;

    /// The share of the store's events that it has, while it is being built.
    fn progress(&self) -> Option<f64>;

    /// Saves what it can, and ends its threads. Calls that are under way fail.
    fn close(&self);
}

/// Makes the index of a store as that opens. It should read no file until it is used.
pub type OpenSearchIndex = fn(store: Arc<dyn Backend>, files: IndexFiles) -> Box<dyn SearchIndex>;
