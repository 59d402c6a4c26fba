//! Cuts a session's history back to a point.

use serde::{Deserialize, Serialize};

use crate::{
    Point, Result, Session, SessionKey, Timestamp, Version,
    operations::{
        retry::FirstAttempt,
        state_change::cut_step,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
};

/// Cuts a session's history back to a point, and restores its own state to what it was there.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rewind {
    /// The session.
    pub key: SessionKey,
    /// Where its history will end.
    pub to: Point,
    /// The version that the session must have.
    pub expected: Option<Version>,
}

impl Rewind {
    /// Rewinds the session, whatever its version.
    pub fn new(key: SessionKey, to: Point) -> Self {
        Self { key, to, expected: None }
    }
}

impl Write for Rewind {
    type Reply = Session;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        Ok(Checked::adding_nothing(self.key.clone(), self))
    }

    fn decide(rewind: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        transaction.check_version(rewind.expected)?;
        let past = transaction.past_state(&rewind.key, &rewind.to)?;
        transaction.record(vec![cut_step(&past, past.updated)?])?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}
