//! Records: what the log holds. Each carries its results, so applying one reads no history.
//!
//! The order of fields and variants is the format of the files. A new step goes at the end.

use std::time::Duration;

use crate::{
    FeedCursor, Retention, Timestamp, Ttl,
    model::{
        Change, Incarnation, KeyRef, Position, ReplicaOrder, RequestId,
        codec::{BorrowDecode, Encode},
    },
    storage::stored::Basis,
};

/// Steps that apply together to one session, or to its user, its app or the store.
#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct Record<'a> {
    /// The store's clock.
    pub time: Timestamp,
    pub key: KeyRef<'a>,
    /// How far the session that it changes or forks had got before it. Repair reads this to tell what
    /// the records that were lost had held.
    pub basis: Option<Basis>,
    pub steps: Vec<Step<'a>>,
}

/// An entry's bytes, with the checksum that later reads of it from the log check.
#[derive(Debug, Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct RecordedEntry<'a> {
    pub crc: u32,
    pub bytes: &'a [u8],
}

/// The event that a pop removed, which a retry of the pop is given again.
#[derive(Debug, Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct PoppedEvent<'a> {
    pub entry_bytes: &'a [u8],
    pub position: Position,
}

/// One change to the projections. Every write is made of these.
#[derive(Debug, Clone, Encode, BorrowDecode)]
pub(crate) enum Step<'a> {
    /// Begins an empty session.
    Start { incarnation: Incarnation, ttl: Ttl },
    /// Adds entries to the history, and applies their deltas in every scope. With no entries, it
    /// only restarts the session's idle time.
    Push { entries: Vec<RecordedEntry<'a>> },
    /// Changes `app:` and `user:` keys.
    Share { changes: Vec<Change<'a>> },
    /// Deletes the session.
    Delete,
    /// Begins a session that nobody sees until `Publish`. Its positions follow `position`.
    Stage { incarnation: Incarnation, ttl: Ttl, position: Position },
    /// Adds entries to the staged session, and applies their deltas in its own scope.
    PushStaged { entries: Vec<RecordedEntry<'a>> },
    /// Puts the staged session in place of any with its key.
    Publish { updated: Timestamp },
    /// Keeps the first `entry_count` entries, and changes the state to what it was after them.
    Cut {
        entry_count: u64,
        /// The position of the last of them, for repair.
        last_position: Position,
        event_count: u64,
        updated: Timestamp,
        changes: Vec<Change<'a>>,
    },
    /// Begins a session as a copy of another of the same user.
    Fork { incarnation: Incarnation, source_id: &'a str },
    /// Changes the session's time to live.
    SetTtl { ttl: Ttl },
    /// Changes the time to live of the sessions that have none of their own.
    SetDefaultTtl { ttl: Option<Duration> },
    /// Deletes the sessions and the state of the key's user.
    EraseUser,
    /// Says that no file holds what the first so many removals removed. The purge began at `began`.
    Purged { removal_count: u64, began: Timestamp },
    /// Remembers the write, with the parts of its reply that could not be worked out later.
    Receipt { request_id: RequestId, reply_number: u64, popped: Option<PoppedEvent<'a>> },
    /// Gives the write's number in the order that all replicas follow.
    Ordered { order: ReplicaOrder },
    /// Remembers that a retry of this age stored nothing.
    Declined { request_id: RequestId, age: Duration },
    /// As `Stage`, for a put between whose records other writes come. It has no incarnation yet.
    StageEarly { position: Position },
    /// Gives the session of `StageEarly` what it lacks.
    Adopt { incarnation: Incarnation, ttl: Ttl },
    /// Says that the store's clock has made a step, which moves every deadline by as much.
    ShiftClock { seconds: f64 },
    /// Changes the retention of the key's app.
    SetRetention { retention: Retention },
    /// Deletes the session that has the key's app and id and this other user, if there is one.
    DeleteOfUser { user: &'a str },
    /// As `Delete`, for a session whose time to live has run out.
    Expire,
    /// Changes which state keys the sessions of the key's app are listed by.
    SetIndexedKeys { keys: Vec<String> },
    /// Keeps a named consumer's place in the change feed, or with no cursor, forgets the consumer.
    SaveCursor { app: Option<&'a str>, consumer: &'a str, cursor: Option<FeedCursor> },
}

impl Step<'_> {
    /// Whether it restarts the idle time of the key's user.
    pub(super) fn touches_user(&self) -> bool {
        matches!(
            self,
            Self::Start { .. }
                | Self::Push { .. }
                | Self::Share { .. }
                | Self::Publish { .. }
                | Self::Cut { .. }
                | Self::Fork { .. }
                | Self::SetTtl { .. }
        )
    }

    /// Whether it is a change that a read can show, and so takes a place in the order of all writes.
    pub(super) fn shows_in_reads(&self) -> bool {
        match self {
            Self::Start { .. }
            | Self::Push { .. }
            | Self::Share { .. }
            | Self::Delete
            | Self::Expire
            | Self::Publish { .. }
            | Self::Cut { .. }
            | Self::Fork { .. }
            | Self::SetTtl { .. }
            | Self::SetDefaultTtl { .. }
            | Self::SetRetention { .. }
            | Self::DeleteOfUser { .. }
            | Self::EraseUser => true,
            Self::Stage { .. }
            | Self::StageEarly { .. }
            | Self::PushStaged { .. }
            | Self::Adopt { .. }
            | Self::Purged { .. }
            | Self::Receipt { .. }
            | Self::Ordered { .. }
            | Self::Declined { .. }
            | Self::SetIndexedKeys { .. }
            | Self::SaveCursor { .. }
            | Self::ShiftClock { .. } => false,
        }
    }
}
