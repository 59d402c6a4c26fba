//! Deletes a session whose time to live has run out.

use serde::{Deserialize, Serialize};

use crate::{
    Result, SessionKey, Timestamp,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Deletes a session if its time to live has run out, and returns whether it had. The store does
/// this by itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Expire {
    /// The session.
    pub key: SessionKey,
}

impl Expire {
    /// The request for this session.
    pub fn new(key: SessionKey) -> Self {
        Self { key }
    }
}

impl Write for Expire {
    type Reply = bool;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        Ok(Checked::adding_nothing(self.key.clone(), self))
    }

    fn decide(_: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<bool>> {
        let deadline = transaction.head().and_then(|head| head.deadline(&transaction.store_meta()));
        let has_expired = deadline.is_some_and(|deadline| deadline <= transaction.now());
        if has_expired {
            transaction.record(vec![Step::Delete])?;
        }
        Ok(Answer::Ready(has_expired))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<bool> {
        Ok(true)
    }
}
