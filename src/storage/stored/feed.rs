//! What the store keeps for the change feed, beside the sessions themselves.

use std::sync::Arc;

use crate::{
    FeedCursor, Timestamp,
    model::{
        Incarnation, Position, Sequence,
        codec::{Decode, Encode},
        feed::{RunId, Topic},
    },
};

/// A cursor that is older than this many runs is taken on trust.
const MOST_RUNS: usize = 256;

/// Tells the feed of a change that leaves no trace in any session. A purge removes it.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) struct Marker {
    pub sequence: Sequence,
    pub time: Timestamp,
    pub kind: MarkerKind,
}

#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) enum MarkerKind {
    Deleted(Incarnation),
    Expired(Incarnation),
    /// The rewind took `position`, and kept the entries up to `kept`.
    Rewound {
        incarnation: Incarnation,
        position: Position,
        kept: Position,
    },
    Forked {
        incarnation: Incarnation,
        source_id: String,
    },
    Erased,
    /// An app or a user lost the last key of their state.
    Emptied,
}

impl Marker {
    /// Whether a reader who misses it keeps something that the store has removed.
    pub fn is_removal(&self) -> bool {
        !matches!(self.kind, MarkerKind::Forked { .. })
    }
}

/// The app whose changes a consumer reads, if only one's, and the consumer's own name.
pub(crate) type ConsumerName = (Option<String>, String);

/// A named consumer's place in the feed.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) struct Consumer {
    /// `None` if a purge has taken it, because it had the id of something that was removed.
    pub cursor: Option<FeedCursor>,
    pub saved: Timestamp,
}

impl Consumer {
    /// The app, user or session whose id the cursor has, if it has any.
    pub fn topic(&self) -> Option<&Topic> {
        Some(&self.cursor.as_ref()?.progress.as_ref()?.topic)
    }
}

/// The latest runs, each with its first write. A run is the writes in one segment of the log.
///
/// Every open starts a segment. So if writes are lost, as when a backup is put back, the writes that
/// take their numbers again are in another run, and the feed can refuse a cursor from before.
#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
pub(crate) struct Runs(Arc<Vec<(Sequence, RunId)>>);

impl Runs {
    /// Runs that no cursor so far belongs to.
    pub fn replacing_all(id: RunId) -> Self {
        Self(vec![(Sequence::default(), id)].into())
    }

    pub fn begin(&mut self, first: Sequence, id: RunId) {
        if self.0.last().map(|(_, last)| *last).unwrap_or_default() != id {
            let runs = Arc::make_mut(&mut self.0);
            runs.drain(..runs.len().saturating_sub(MOST_RUNS - 1));
            runs.push((first, id));
        }
    }

    /// The run of a write, if that is known.
    pub fn of(&self, write: Sequence) -> Option<RunId> {
        self.0.iter().rfind(|(first, _)| *first <= write).map(|(_, id)| *id)
    }
}
