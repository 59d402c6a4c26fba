//! Changes which state keys an app's sessions are listed by.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Scope, SessionKey, Timestamp,
    model::limits,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Changes which keys of its sessions' own state an app has indexed. That makes lists by their values
/// faster, and changes no result.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetIndexedKeys {
    /// The app.
    pub app: String,
    /// All of its indexed keys from now on.
    pub keys: Vec<String>,
}

impl SetIndexedKeys {
    /// The request for this app.
    pub fn new(app: &str, keys: Vec<String>) -> Self {
        Self { app: app.into(), keys }
    }
}

impl Write for SetIndexedKeys {
    type Reply = ();
    type Details = Vec<String>;

    fn app(&self) -> Option<&str> {
        Some(&self.app)
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Vec<String>>> {
        let Self { app, mut keys } = self;
        keys.sort_unstable();
        keys.dedup();
        if keys.len() > limits::INDEXED_KEYS {
            return Err(Error::invalid(format!(
                "an app can have at most {} indexed keys",
                limits::INDEXED_KEYS
            )));
        }
        keys.iter().try_for_each(|key| limits::check_id("indexed key", key))?;
        if let Some(key) = keys.iter().find(|key| Scope::of(key) != Scope::Session) {
            return Err(Error::invalid(format!(
                "only a session's own keys can be indexed, and {key:?} is not one"
            )));
        }
        Ok(Checked::adding_nothing(SessionKey::of_user(&app, ""), keys))
    }

    fn decide(keys: &Vec<String>, transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        let present = transaction.store_meta().indexed_keys.get(transaction.key().app());
        if *keys != present.cloned().unwrap_or_default() {
            transaction.record(vec![Step::SetIndexedKeys { keys: keys.clone() }])?;
        }
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
