//! Finds each change of one key.

use serde::Serialize;
use sessiondb::{Result, Scope, SessionKey, Store, Timestamp};

use crate::{
    entry::{Action, Value},
    reader::{Reader, with_patches},
};

/// One change of a key.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct KeyChange {
    /// The session whose event or patch made it.
    pub session: SessionKey,
    /// The position of that.
    pub position: u64,
    /// When it was made.
    pub timestamp: Timestamp,
    /// Who made it.
    pub author: String,
    /// What it did.
    pub action: Action,
    /// The value before it, if the key had one.
    pub from: Option<Value>,
    /// The value after it. For [`Action::Write`] it is what was written.
    pub to: Option<Value>,
}

/// Each change of a key that a session sees, the oldest first. For a LangGraph thread, the key is a channel of the
/// root graph.
///
/// A `user:` or `app:` key is looked for in the events of all the sessions that share it. No history has the
/// patches of such a key, or the events of a session that has been deleted.
pub fn blame(store: &Store, session: &SessionKey, key: &str) -> Result<Vec<KeyChange>> {
    let list = store.list(session.app());
    let sharing = match Scope::of(key) {
        Scope::User => list.user(session.user()).wait()?.sessions,
        Scope::App => list.wait()?.sessions,
        _ => Vec::new(),
    };
    let others = sharing.iter().map(|other| &other.key).filter(|other| *other != session);
    let mut found = Vec::new();
    for session in others.chain([session]) {
        found.extend(changes_in(store, session, key)?);
    }
    if sharing.len() > 1 {
        found.sort_by_key(|found| found.change.timestamp);
    }
    let mut value = None;
    let changes = found.into_iter().map(|Found { mut change, knows_from }| {
        let before = std::mem::replace(&mut value, change.to.clone());
        if !knows_from {
            change.from = before;
        }
        change
    });
    Ok(changes.collect())
}

struct Found {
    change: KeyChange,
    /// A thread may have branches, so there the value before a change is not always that of the change before.
    knows_from: bool,
}

fn changes_in(store: &Store, session: &SessionKey, key: &str) -> Result<Vec<Found>> {
    let Some(stored) = store.get(session).wait()? else { return Ok(Vec::new()) };
    let patches =
        if Scope::of(key) == Scope::Session { store.patches(session).wait()? } else { Vec::new() };
    let mut reader = Reader::default();
    let mut found = Vec::new();
    for entry in with_patches(reader.read(&stored.events), &patches) {
        for change in
            entry.changes.iter().filter(|change| change.key == key && entry.subgraph.is_none())
        {
            let around = reader.thread.values_around(entry.position, key);
            let knows_from = around.is_some();
            let [from, to] = around
                .filter(|_| change.action != Action::Write)
                .unwrap_or([None, change.value.clone()]);
            let (session, author) = (session.clone(), entry.author.clone());
            let (position, timestamp, action) = (entry.position, entry.timestamp, change.action);
            found.push(Found {
                change: KeyChange { session, position, timestamp, author, action, from, to },
                knows_from,
            });
        }
    }
    Ok(found)
}
