//! The requests that read the change feed.

use serde::{Deserialize, Serialize};

use super::reads::Read;
use crate::FeedCursor;

/// Reads the next page of the change feed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Changes {
    /// Only this app's changes.
    pub app: Option<String>,
    /// Where to go on. The default is the consumer's place, or else the beginning.
    pub after: Option<FeedCursor>,
    /// The named consumer whose place that is. Reading does not move it.
    pub consumer: Option<String>,
    /// The most changes to give. A page also ends at about 2 MiB.
    pub limit: Option<usize>,
    /// Whether to go on though a purge has taken the record of a removal. No event is missed.
    #[serde(default)]
    pub allow_missed_removals: bool,
}

impl Read for Changes {
    fn app(&self) -> Option<&str> {
        self.app.as_deref()
    }
}

/// Waits until the change feed may have more after a cursor, but for ten seconds at most.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WatchChanges {
    /// Only this app's changes.
    pub app: Option<String>,
    /// The cursor of the last page.
    pub after: FeedCursor,
}

impl WatchChanges {
    /// The request for one app or for all.
    pub fn new(app: Option<&str>, after: FeedCursor) -> Self {
        Self { app: app.map(String::from), after }
    }
}

impl Read for WatchChanges {
    fn app(&self) -> Option<&str> {
        self.app.as_deref()
    }
}
