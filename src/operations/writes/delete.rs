//! Deletes a session.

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

/// Deletes a session, and returns whether it existed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Delete {
    /// The session.
    pub key: SessionKey,
}

impl Delete {
    /// The request for this session.
    pub fn new(key: SessionKey) -> Self {
        Self { key }
    }
}

impl Write for Delete {
    type Reply = bool;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        Ok(Checked::adding_nothing(self.key.clone(), self))
    }

    fn decide(_: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<bool>> {
        let exists = transaction.head().is_some();
        if exists {
            transaction.record(vec![Step::Delete])?;
        }
        Ok(Answer::Ready(exists))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<bool> {
        Ok(true)
    }
}
