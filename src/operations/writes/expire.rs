//! Deletes a session whose time to live has run out.

use serde::{Deserialize, Serialize};

use crate::{
    Result, SessionKey, Timestamp,
    model::Change,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Deletes a session if its time to live has run out, and returns whether it had. If there is no such
/// session, it does the same for the user's keys. The store does this by itself.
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
        let (app, now) = (transaction.key().app(), transaction.now());
        let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
        let user;
        let step = match transaction.head() {
            Some(head) => {
                is_due(head.deadline(app, transaction.store_meta())).then_some(Step::Expire)
            }
            None => {
                user = transaction.user()?;
                // Erasing the user would end the group, and so cost a sync for each user.
                let removals = user.state.iter().map(|(key, _)| Change { key, value: None });
                is_due(user.deadline(app, transaction.store_meta()))
                    .then(|| Step::Share { changes: removals.collect() })
            }
        };
        let Some(step) = step else { return Ok(Answer::Ready(false)) };
        transaction.record(vec![step])?;
        Ok(Answer::Ready(true))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<bool> {
        Ok(true)
    }
}
