//! Changes an app's or a user's state, with no session.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Scope, SessionKey, State, Timestamp,
    operations::{
        retry::FirstAttempt,
        state_change::StateChange,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
};

/// Sets and removes `app:` and `user:` keys, with no session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PatchShared {
    /// The app.
    pub app: String,
    /// The user whose `user:` keys are meant.
    pub user: String,
    /// The `app:` and `user:` keys to set.
    #[serde(default)]
    pub set: State,
    /// The `app:` and `user:` keys to remove first.
    #[serde(default)]
    pub remove: Vec<String>,
}

impl PatchShared {
    /// A patch that has no keys yet.
    pub fn new(app: &str, user: &str) -> Self {
        Self { app: app.into(), user: user.into(), set: State::new(), remove: Vec::new() }
    }
}

impl Write for PatchShared {
    type Reply = ();
    type Details = StateChange;

    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }

    fn check(self, _now: Timestamp) -> Result<Checked<StateChange>> {
        let change = StateChange::new(self.set, self.remove)?;
        if let Some(own) = change.changes().find(|change| change.scope() == Scope::Session) {
            return Err(Error::invalid(format!(
                "the key {:?} belongs to a session: a shared key starts with \"app:\" or \"user:\"",
                own.key
            )));
        }
        Ok(Checked {
            key: SessionKey::of_user(&self.app, &self.user),
            when_full: change.when_full(),
            size_bytes: change.size_bytes(),
            details: change,
        })
    }

    fn decide(change: &StateChange, transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        let only_removes_user_keys =
            change.changes().all(|change| change.value.is_none() && change.scope() == Scope::User);
        // A record would put the id of a user who has been erased back into the files.
        if only_removes_user_keys && !transaction.user()?.exists() {
            return Ok(Answer::Ready(()));
        }
        if let Some(step) = change.share_step() {
            transaction.record(vec![step])?;
        }
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
