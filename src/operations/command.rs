//! Commands: checked writes of any kind, which the committer can treat alike.

use super::{
    Stamp, StoreAccess,
    retry::{self, FirstAttempt},
    transaction::Transaction,
    write::{Answer, Checked, Write},
};
use crate::{
    Result, SessionKey, Timestamp,
    files::WhenFull,
    model::{KeyRef, limits},
    storage::{
        history::FileSet,
        projection::{Projections, Record, Step},
    },
};

/// About how much memory a command holds, apart from its events and state.
const OVERHEAD_BYTES: usize = 256;

/// A checked write, with its time. `R` is the type that holds the reply to any write.
pub(crate) struct Command<R> {
    pub key: SessionKey,
    pub now: Timestamp,
    pub stamp: Stamp,
    /// About how much memory the command holds.
    pub size_bytes: usize,
    /// Whether it waits while the log is at its bound.
    pub adds_data: bool,
    when_full: WhenFull,
    write: Box<dyn AnyWrite<R>>,
}

impl<R: 'static> Command<R> {
    /// Checks a write. `wrap` turns its own kind of reply into an `R`.
    pub fn new<W: Write + 'static>(
        write: W,
        stamp: Stamp,
        now: Timestamp,
        wrap: fn(W::Reply) -> R,
    ) -> Result<Self> {
        let Checked { key, when_full, size_bytes, details } = write.check(now)?;
        limits::check_key(&key)?;
        Ok(Self {
            key,
            now,
            stamp,
            size_bytes: OVERHEAD_BYTES + size_bytes,
            adds_data: when_full == WhenFull::Refuse,
            // Other replicas will apply it, so this one may not refuse while it has any space.
            when_full: if stamp.order.is_some() { WhenFull::Allow } else { when_full },
            write: Box::new(TypedWrite::<W, R> { details, wrap }),
        })
    }

    /// Decides the command. If it changes anything, its records have been given to `store`.
    pub fn decide(&self, store: &mut dyn StoreAccess) -> Result<Answer<R>> {
        let mut transaction =
            Transaction::begin(store, &self.key, self.now, self.stamp, self.when_full)?;
        self.write.decide(&mut transaction)
    }

    /// The reply to a command that was applied before. `None` if it is to be decided.
    pub fn earlier_reply(&self, projections: &Projections, files: &FileSet) -> Result<Option<R>> {
        let first = retry::first_attempt(&self.key, self.now, self.stamp, projections, files)?;
        first.map(|first| self.write.answer_retry(&first)).transpose()
    }

    /// The record for a retry that has stored nothing. An earlier attempt may still be on its way,
    /// and must not take effect after the caller has gone on. `None` if this is not a retry.
    pub fn declined_record(&self) -> Option<Record<'static>> {
        let (request_id, age) = self.stamp.request_id().zip(self.stamp.first_sent_ago)?;
        let mut steps = vec![Step::Declined { request_id, age }];
        steps.extend(self.stamp.order().map(|order| Step::Ordered { order }));
        // No purge follows this record, so it must not name a user who may have been erased.
        let key = KeyRef { app: "", user: "", id: "" };
        Some(Record { time: self.now, key, basis: None, steps })
    }
}

/// A [`Write`] whose own types are hidden.
trait AnyWrite<R>: Send {
    fn decide(&self, transaction: &mut Transaction<'_>) -> Result<Answer<R>>;
    fn answer_retry(&self, first: &FirstAttempt<'_>) -> Result<R>;
}

struct TypedWrite<W: Write, R> {
    details: W::Details,
    wrap: fn(W::Reply) -> R,
}

impl<W: Write, R: 'static> AnyWrite<R> for TypedWrite<W, R> {
    fn decide(&self, transaction: &mut Transaction<'_>) -> Result<Answer<R>> {
        Ok(W::decide(&self.details, transaction)?.map(self.wrap))
    }

    fn answer_retry(&self, first: &FirstAttempt<'_>) -> Result<R> {
        W::answer_retry(first).map(self.wrap)
    }
}
