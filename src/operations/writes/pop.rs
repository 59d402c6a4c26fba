//! Removes a session's last event.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Event, Result, SessionKey, Timestamp, Version,
    operations::{
        retry::FirstAttempt,
        state_change::cut_step,
        transaction::{Remembered, Transaction},
        write::{Answer, Checked, Write},
    },
    storage::projection::PoppedEvent,
};

/// Rewinds a session to just before its last event, and returns that event if there was one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pop {
    /// The session.
    pub key: SessionKey,
    /// The version that the session must have.
    pub expected: Option<Version>,
}

impl Pop {
    /// Pops from the session, whatever its version.
    pub fn new(key: SessionKey) -> Self {
        Self { key, expected: None }
    }
}

impl Write for Pop {
    type Reply = Option<Event>;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        Ok(Checked::adding_nothing(self.key.clone(), self))
    }

    fn decide(pop: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<Option<Event>>> {
        transaction.check_version(pop.expected)?;
        let Some((event, before)) = transaction.last_event()? else {
            return Ok(Answer::Ready(None));
        };
        let entry = event.entry();
        let popped = PoppedEvent { entry_bytes: entry.bytes(), position: event.position };
        let remembered = Remembered { popped: Some(popped), ..Default::default() };
        transaction.record_and_remember(vec![cut_step(&before, before.updated)?], remembered)?;
        Ok(Answer::Ready(Some(event)))
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Option<Event>> {
        first.popped_event().map(Some).ok_or_else(|| {
            Error::OutcomeUnknown("this pop is a retry, and the store no longer has the event that its first attempt removed".into())
        })
    }
}
