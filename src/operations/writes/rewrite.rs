//! Stores a session again without some of its events, or under another user.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Session, SessionKey, State, Timestamp, Version,
    files::WhenFull,
    model::EntryKind,
    operations::{
        NewEntry,
        retry::FirstAttempt,
        transaction::Transaction,
        whole_history,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Stores a session again, as a new incarnation, without some of its events or under another user. It is
/// one atomic write, for which no event has to be sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rewrite {
    /// The session.
    pub key: SessionKey,
    /// The version that it must have.
    pub expected: Option<Version>,
    /// The positions of the events to leave out, as ranges in rising order. Their changes of state go too.
    #[serde(default)]
    pub without: Vec<Range<u64>>,
    /// The user to move it to, who must have no session with its id.
    pub new_user: Option<String>,
    /// Keys to set in the session's own state.
    #[serde(default)]
    pub set: State,
}

impl Rewrite {
    /// A rewrite that changes nothing yet.
    pub fn new(key: SessionKey) -> Self {
        Self { key, expected: None, without: Vec::new(), new_user: None, set: State::new() }
    }
}

impl Write for Rewrite {
    type Reply = Session;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        if !self.without.iter().flat_map(|range| [range.start, range.end]).is_sorted() {
            return Err(Error::invalid("the ranges of positions must be in rising order"));
        }
        let user = self.new_user.as_deref().unwrap_or(self.key.user());
        let key = SessionKey::new(self.key.app(), user, self.key.id());
        let size_bytes = self.set.size_bytes() + size_of_val(&self.without[..]);
        Ok(Checked { key, when_full: WhenFull::Refuse, size_bytes, details: self })
    }

    fn decide(rewrite: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        let source = &rewrite.key;
        let head = transaction.head_of(source)?;
        if let Some(expected) = rewrite.expected.filter(|expected| *expected != head.version()) {
            return Err(Error::Conflict { key: source.clone(), expected, found: head.version() });
        }
        let is_moved = transaction.key() != source;
        if is_moved {
            transaction.check_is_missing()?;
        }
        let without = rewrite.without.clone();
        let is_left_out = move |position| {
            let index = without.partition_point(|range| range.end <= position);
            without.get(index).is_some_and(|range| range.contains(&position))
        };
        let mut copied = whole_history::copy(transaction, source, None, is_left_out)?;
        copied.entries.extend(NewEntry::of_state(
            EntryKind::Patch,
            transaction.now(),
            rewrite.set.changes(),
        )?);
        // An event may have any timestamp, which must not make a session that is in use look idle.
        let last_used = transaction.store_meta().shifted(head.put_update.unwrap_or(head.touched));
        let deletion = is_moved.then_some(Step::DeleteOfUser { user: source.user() });
        whole_history::record(
            transaction,
            &copied.entries,
            head.ttl,
            copied.updated.max(last_used),
            deletion,
        )?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}
