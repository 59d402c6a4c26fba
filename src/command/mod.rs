//! Commands: writes that have been checked and encoded, and the rules that decide them.
//!
//! A command carries its own time and ids. Nothing here reads a clock or a disk, so every run and
//! every replica decides it the same way.

#![deny(clippy::disallowed_methods)]

mod decide;
mod prepare;
mod retry;

use std::time::Duration;

pub(crate) use decide::{After, Answer, Context, Decision, Found};

use crate::{
    Event, Point, Scope, SessionKey, State, Timestamp, Ttl, Version,
    files::Purpose,
    model::{Change, Entry, Kind, id_hash},
    op::Stamp,
    projection::{Head, Item},
};

pub(crate) struct Command {
    /// The session. For a command on a user, an app or the store, the other parts are empty.
    pub key: SessionKey,
    pub now: Timestamp,
    pub stamp: Stamp,
    pub expected: Option<Version>,
    /// What the command adds to the session's history.
    pub entries: Vec<Checked>,
    pub action: Action,
}

pub(crate) enum Action {
    Create {
        shared: Delta,
        ttl: Ttl,
    },
    Append {
        create_if_missing: bool,
    },
    Put {
        updated: Timestamp,
        only_if_missing: bool,
    },
    Delete,
    Patch {
        shared: Delta,
    },
    PatchShared {
        shared: Delta,
    },
    Rewind {
        to: Point,
    },
    Pop,
    /// The command's key is that of the new session.
    Fork {
        source: SessionKey,
        at: Option<Point>,
    },
    SetTtl {
        ttl: Ttl,
    },
    SetDefaultTtl {
        ttl: Option<Duration>,
    },
    /// Deletes the session if its deadline has passed.
    Expire,
    EraseUser,
    Purged {
        removals: u64,
        began: Timestamp,
    },
    Flush,
    /// Makes the command's time that of the session's last write, when the store's clock is reset.
    Touch,
    /// Likewise for the time at which the default time to live was set.
    TouchDefaultTtl,
}

/// An entry with the hashes that the caller computes, to keep that work off the committer.
pub(crate) struct Checked {
    pub entry: Entry,
    pub id_hash: u64,
    kind: Kind,
    crc: u32,
}

impl Checked {
    fn new(entry: Entry) -> Self {
        let (kind, _, id, _) = entry.head();
        Self { id_hash: id_hash(id), kind, crc: crc32fast::hash(entry.bytes()), entry }
    }

    pub fn id(&self) -> &str {
        self.entry.head().2
    }

    fn item(&self) -> Item<'_> {
        Item { crc: self.crc, bytes: self.entry.bytes() }
    }

    fn is_same_as(&self, event: &Event) -> bool {
        Event::stored(self.entry.clone(), 0) == *event
    }
}

/// Keys to remove, and then keys to set.
pub(crate) struct Delta {
    set: State,
    remove: Vec<String>,
}

impl Delta {
    fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.remove.iter().map(|key| Change { key, value: None }).chain(self.set.changes())
    }

    pub fn only_removes_user_keys(&self) -> bool {
        self.changes().all(|change| change.value.is_none() && change.scope() == Scope::User)
    }

    fn size_bytes(&self) -> usize {
        self.changes().map(|change| change.size_bytes()).sum()
    }
}

impl Command {
    pub fn new(key: SessionKey, now: Timestamp, action: Action) -> Self {
        Self { key, now, stamp: Stamp::default(), expected: None, entries: Vec::new(), action }
    }

    /// A command on the store as a whole.
    pub fn global(now: Timestamp, action: Action) -> Self {
        Self::new(SessionKey::new("", "", ""), now, action)
    }

    /// Whether the command expects another version than the session has.
    pub fn is_stale(&self, head: &Head) -> bool {
        self.expected.is_some_and(|expected| expected != head.version)
    }

    /// Whether the command may still be applied when the disk is full.
    pub fn purpose(&self) -> Purpose {
        match &self.action {
            // Other replicas will apply it, so this one may not refuse while it has any space.
            _ if self.stamp.order.is_some() => Purpose::Upkeep,
            Action::Patch { shared } | Action::PatchShared { shared } if shared.set.is_empty() => {
                Purpose::Upkeep
            }
            Action::Create { .. }
            | Action::Append { .. }
            | Action::Put { .. }
            | Action::Fork { .. }
            | Action::Patch { .. }
            | Action::PatchShared { .. } => Purpose::Growth,
            Action::Delete
            | Action::Rewind { .. }
            | Action::Pop
            | Action::SetTtl { .. }
            | Action::SetDefaultTtl { .. }
            | Action::Expire
            | Action::EraseUser
            | Action::Purged { .. }
            | Action::Flush
            | Action::Touch
            | Action::TouchDefaultTtl => Purpose::Upkeep,
        }
    }

    /// About how much memory the command holds.
    pub fn size_bytes(&self) -> usize {
        let shared_bytes = match &self.action {
            Action::Create { shared, .. }
            | Action::Patch { shared }
            | Action::PatchShared { shared } => shared.size_bytes(),
            _ => 0,
        };
        256 + shared_bytes + self.entries.iter().map(|e| e.entry.bytes().len()).sum::<usize>()
    }
}
