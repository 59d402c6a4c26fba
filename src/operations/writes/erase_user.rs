//! Deletes all that a user has in one app.

use serde::{Deserialize, Serialize};

use crate::{
    Result, SessionKey, Timestamp,
    operations::{
        retry::FirstAttempt,
        transaction::{Remembered, Transaction},
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Deletes a user's sessions and user state in one app, and returns how many sessions there were.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EraseUser {
    /// The app.
    pub app: String,
    /// The user.
    pub user: String,
}

impl EraseUser {
    /// The request for this user.
    pub fn new(app: &str, user: &str) -> Self {
        Self { app: app.into(), user: user.into() }
    }
}

impl Write for EraseUser {
    type Reply = u64;
    type Details = ();

    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }

    fn check(self, _now: Timestamp) -> Result<Checked<()>> {
        let key = SessionKey::of_user(&self.app, &self.user);
        Ok(Checked::adding_nothing(key, ()))
    }

    fn decide((): &(), transaction: &mut Transaction<'_>) -> Result<Answer<u64>> {
        // A record would put the id of a user who has been erased back into the files.
        let user = transaction.user()?;
        if !user.exists() {
            return Ok(Answer::Ready(0));
        }
        let count = user.counts.sessions;
        let remembered = Remembered { reply_number: count, ..Default::default() };
        transaction.record_and_remember(vec![Step::EraseUser], remembered)?;
        Ok(Answer::Ready(count))
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<u64> {
        Ok(first.reply_number())
    }
}
