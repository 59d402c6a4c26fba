//! The commands by which the engine stores a large put in several turns. No caller can send them.
//!
//! All but the last only stage entries, which nobody sees. The last is the put itself, and does all
//! that they have left undone.

use std::{ops::Range, sync::Arc};

use super::put::{self, Details, Put};
use crate::{
    Error, Result, Session, SessionKey, Timestamp,
    files::WhenFull,
    model::Sizes,
    operations::{
        NewEntry, Stamp,
        command::Command,
        new_entry,
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    primitives::split_by_size,
    storage::projection::Step,
};

/// A put that has passed its checks. It is dropped by its caller, since that takes a while.
#[derive(Clone)]
pub(crate) struct LargePut {
    key: SessionKey,
    details: Arc<Details>,
}

impl LargePut {
    pub fn new(put: Put, now: Timestamp) -> Result<Self> {
        let Checked { key, details, .. } = put.check(now)?;
        Ok(Self { key, details: details.into() })
    }

    /// The indexes of the entries of each record.
    pub fn parts(&self, sizes: &Sizes) -> impl Iterator<Item = Range<usize>> {
        let runs =
            split_by_size(&self.details.entries, sizes.put_record_bytes, NewEntry::size_bytes);
        runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end))
    }

    /// Stages some entries. With none, it only waits as the put would: behind its user's earlier
    /// writes, and until the log has room.
    pub fn stage<R: 'static>(
        &self,
        entries: Range<usize>,
        now: Timestamp,
        wrap: fn(()) -> R,
    ) -> Result<Command<R>> {
        Command::new(Part { put: self.clone(), entries }, Stamp::default(), now, wrap)
    }

    /// The put itself. `is_staged` says whether all of its parts were taken.
    pub fn finish<R: 'static>(
        &self,
        is_staged: bool,
        stamp: Stamp,
        now: Timestamp,
        wrap: fn(Session) -> R,
    ) -> Result<Command<R>> {
        Command::new(End { put: self.clone(), is_staged }, stamp, now, wrap)
    }

    fn checked<T>(&self, details: T) -> Checked<T> {
        Checked { key: self.key.clone(), when_full: WhenFull::Refuse, size_bytes: 0, details }
    }

    /// Whether exactly the first `count` entries are staged, at the positions that follow the session's.
    fn has_staged(&self, count: usize, transaction: &mut Transaction<'_>) -> Result<bool> {
        let start = transaction.head().map(|old| old.position).unwrap_or_default();
        Ok(transaction.staged()? == Some((start, count as u64)))
    }
}

struct End {
    put: LargePut,
    is_staged: bool,
}

impl Write for End {
    type Reply = Session;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.put.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        Ok(self.put.clone().checked(self))
    }

    fn decide(
        Self { put, is_staged }: &Self,
        transaction: &mut Transaction<'_>,
    ) -> Result<Answer<Session>> {
        if !is_staged || !put.has_staged(put.details.entries.len(), transaction)? {
            return Put::decide(&put.details, transaction);
        }
        put::check_allowed(&put.details, transaction)?;
        let ttl = transaction.head().map(|old| old.ttl).unwrap_or_default();
        let adopt = Step::Adopt { incarnation: transaction.next_incarnation(), ttl };
        transaction.record(vec![adopt, Step::Publish { updated: put.details.updated }])?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Put::answer_retry(first)
    }
}

struct Part {
    put: LargePut,
    entries: Range<usize>,
}

impl Write for Part {
    type Reply = ();
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.put.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        Ok(self.put.clone().checked(self))
    }

    fn decide(
        Self { put, entries }: &Self,
        transaction: &mut Transaction<'_>,
    ) -> Result<Answer<()>> {
        if entries.is_empty() {
            return Ok(Answer::Ready(()));
        }
        put::check_allowed(&put.details, transaction)?;
        let mut steps = Vec::new();
        if entries.start == 0 {
            let position = transaction.head().map(|old| old.position).unwrap_or_default();
            steps.push(Step::StageEarly { position });
        } else if !put.has_staged(entries.start, transaction)? {
            return Err(Error::Unavailable("another write has come between".into()));
        }
        steps.push(Step::PushStaged {
            entries: new_entry::recorded(&put.details.entries[entries.clone()]),
        });
        transaction.record(steps)?;
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
