//! Records: what the log holds. Each carries its results, so applying one reads no history.

use std::time::Duration;

use crate::{
    Timestamp, Ttl,
    codec::{BorrowDecode, Encode},
    model::{Change, KeyRef},
};

/// Steps that apply together to one session, or to its user, its app or the store.
#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct Record<'a> {
    /// The store's clock.
    pub time: Timestamp,
    pub key: KeyRef<'a>,
    /// The incarnation and last position of the session that the record changes or forks. Repair
    /// tells from it what lost records held.
    pub basis: Option<(u64, u64)>,
    pub steps: Vec<Step<'a>>,
}

/// An entry's bytes, with the checksum that later reads of it from the log check.
#[derive(Debug, Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct Item<'a> {
    pub crc: u32,
    pub bytes: &'a [u8],
}

#[derive(Debug, Encode, BorrowDecode)]
pub(crate) enum Step<'a> {
    /// Begins an empty session.
    Start {
        incarnation: u64,
        ttl: Ttl,
    },
    /// Adds entries to the history, and applies their deltas in every scope.
    Push {
        items: Vec<Item<'a>>,
    },
    /// Changes `app:` and `user:` keys.
    Share {
        changes: Vec<Change<'a>>,
    },
    Delete,
    /// Begins a session that nobody sees until `Publish`. Its positions follow `position`.
    Stage {
        incarnation: u64,
        ttl: Ttl,
        position: u64,
    },
    /// Adds entries to the staged session, and applies their deltas in its own scope.
    PushStaged {
        items: Vec<Item<'a>>,
    },
    /// Puts the staged session in place of any with its key.
    Publish {
        updated: Timestamp,
    },
    /// Keeps the first `entry_count` entries, and changes the state to what it was after them.
    Cut {
        entry_count: u64,
        /// The position of the last of them, for repair.
        last_position: u64,
        event_count: u64,
        updated: Timestamp,
        changes: Vec<Change<'a>>,
    },
    /// Begins a session as a copy of another of the same user.
    Fork {
        incarnation: u64,
        source_id: &'a str,
    },
    SetTtl {
        ttl: Ttl,
    },
    SetDefaultTtl {
        ttl: Option<Duration>,
    },
    EraseUser,
    /// No file holds what the first so many removals removed. The purge began at `began`.
    Purged {
        removals: u64,
        began: Timestamp,
    },
    /// Remembers the write: how many sessions it erased, and the event and position it popped.
    Receipt {
        request_id: u128,
        count: u64,
        popped: Option<(&'a [u8], u64)>,
    },
    /// The write's place in an outside order.
    Ordered {
        order: u64,
    },
    /// Remembers that a retry of this age stored nothing.
    Declined {
        request_id: u128,
        age: Duration,
    },
}
