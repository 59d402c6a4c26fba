//! Answers a command whose request id has been seen, or may have been.

use std::time::Duration;

use super::{Action, Command};
use crate::{
    Error, Result, Session, State,
    model::KeyRef,
    op::Reply,
    projection::{Projections, Receipt, Record, Step},
};

/// Allows for the time that a retry spends on its way here.
const TRANSIT: Duration = Duration::from_secs(1);

impl Command {
    /// The answer for a command that has a receipt, unless it is to be decided anew.
    pub fn earlier_answer(
        &self,
        receipt: Receipt,
        projections: &Projections,
    ) -> Result<Option<Reply>> {
        match receipt.declined {
            None => self.reply_again(receipt, projections).map(Some),
            Some(age) if self.stamp.first_sent_ago >= Some(age) => Ok(None),
            Some(_) => Err(Error::invalid("a later attempt at this write has been answered")),
        }
    }

    /// The record for a retry that stores nothing. An earlier attempt may still be on its way, and
    /// must not take effect after the caller has gone on.
    pub fn declined(&self) -> Option<Record<'_>> {
        let declined =
            Step::Declined { request_id: self.stamp.request_id?, age: self.stamp.first_sent_ago? };
        let ordered = self.stamp.order.map(|order| Step::Ordered { order });
        let record = self.record([declined].into_iter().chain(ordered).collect());
        // No purge follows this record, so it must not name a user who may have been erased.
        Some(Record { key: KeyRef { app: "", user: "", id: "" }, ..record })
    }

    /// The reply that the original got. A session in it has the original's version, so a handle
    /// that has since gone stale stays stale.
    fn reply_again(&self, receipt: Receipt, projections: &Projections) -> Result<Reply> {
        let session = || {
            let gone = || Session {
                updated: receipt.time,
                ..Session::new(self.key.clone(), State::new(), Vec::new())
            };
            Session {
                version: receipt.version,
                ..projections.summary(&self.key).unwrap_or_else(gone)
            }
        };
        Ok(match self.action {
            Action::Create { .. } => Reply::Create(session()),
            Action::Append { .. } => Reply::Append(receipt.version),
            Action::Put { .. } => Reply::Put(session()),
            Action::Delete => Reply::Delete(true),
            Action::Expire => Reply::Expire(true),
            Action::Patch { .. } => Reply::Patch(session()),
            Action::PatchShared { .. } => Reply::PatchShared(()),
            Action::Rewind { .. } => Reply::Rewind(session()),
            Action::Fork { .. } => Reply::Fork(session()),
            Action::SetTtl { .. } => Reply::SetTtl(session()),
            Action::SetDefaultTtl { .. } => Reply::SetDefaultTtl(()),
            Action::EraseUser => Reply::EraseUser(receipt.count),
            Action::Flush | Action::Purged { .. } | Action::Touch | Action::TouchDefaultTtl => {
                Reply::Flush(())
            }
            Action::Pop => {
                let gone = || {
                    Error::OutcomeUnknown(
                        "the pop was applied, but its event is no longer known".into(),
                    )
                };
                Reply::Pop(Some(
                    projections.receipts.popped(receipt.request_id).ok_or_else(gone)?.clone(),
                ))
            }
        })
    }

    /// Refuses a retry that has no receipt, if its first attempt is old enough to have lost one.
    pub fn check_retry(&self, projections: &Projections) -> Result<()> {
        let Some(age) = self.stamp.first_sent_ago else { return Ok(()) };
        let has_receipt =
            self.stamp.request_id.and_then(|id| projections.receipts.get(id)).is_some();
        let may_be_forgotten = projections.globals.receipts_forgotten.is_some_and(|forgotten| {
            projections.receipts.time_since(forgotten, self.now) <= age.saturating_add(TRANSIT)
        });
        if may_be_forgotten && !has_receipt {
            return Err(Error::OutcomeUnknown(
                "the first attempt is too old to be remembered".into(),
            ));
        }
        Ok(())
    }
}
